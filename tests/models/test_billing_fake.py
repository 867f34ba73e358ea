"""The month's bill is only as true as the fake that adds it up."""

import pytest

from tests.fakes.billing import PromptCache, Tokens
from tests.fakes.chat import Rejected


def request(*blocks, **fields):
    """Each block is a number of tokens, or that and the lifetime that it is marked with."""
    content = []
    for block in blocks:
        tokens, lifetime = block if isinstance(block, tuple) else (block, None)
        marker = {"cache_control": {"type": "ephemeral", "ttl": lifetime}} if lifetime else {}
        content.append({"type": "text", "text": "word" * tokens, **marker})
    return {"model": "claude", "messages": [{"role": "user", "content": content}], **fields}


@pytest.mark.parametrize(("lifetime", "seconds"), [("5m", 300), ("1h", 3600)])
def test_an_entry_lives_from_its_last_use(lifetime, seconds):
    cache, body = PromptCache(), request((2000, lifetime), 10)
    times = (0, seconds - 1, 2 * seconds - 2, 3 * seconds)
    assert [cache.charge(body, now).read for now in times] == [0, 2000, 2000, 0]


def test_only_earlier_breakpoints_within_twenty_blocks_are_found():
    def read(body):
        (cache := PromptCache()).charge(request(2000, (10, "5m")), 0)
        return cache.charge(body, 1).read

    assert read(request(2000, 10, *[1] * 18, (1, "5m"))) == 2010
    assert read(request(2000, 10, *[1] * 19, (1, "5m"))) == 0
    assert read(request(2000, (11, "5m"))) == 0
    assert read(request(2000, (10, "5m"), tool_choice={"type": "none"})) == 0


def test_lifetimes_can_be_mixed_longest_first_and_each_has_its_price():
    cache = PromptCache()
    assert cache.charge(request((1000, "5m")), 0) == Tokens(plain=1000), "too short to cache"
    cache.charge(request((2000, "1h")), 0)
    used = cache.charge(request(2000, (300, "1h"), (40, "5m"), 5), 1)
    assert used == Tokens(plain=5, read=2000, written=40, written_for_an_hour=300)
    assert (used + Tokens(output=100)).dollars == pytest.approx((15 + 600 + 150 + 1800 + 1500) / 1e6)
    for refused in (request((2000, "5m"), (1, "1h")), request(*[(2000, "5m")] * 5)):
        with pytest.raises(Rejected):
            cache.charge(refused, 2)
