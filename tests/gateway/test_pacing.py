"""Which posts wait for the platform's rate."""

import asyncio
import pickle
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from famulus.channels.telegram import MANIFEST
from famulus.core.channel import ChannelError, Post
from famulus.core.entries import Outgoing
from famulus.core.people import Address
from famulus.gateway import limits as throttle
from famulus.gateway.limits import Pace
from famulus.gateway.link import Link
from tests.gateway.running import gateway_here, settled

POST = Post(Address("telegram", "a"), "hi", "hi", (), False, "key")


async def refuse(link, seconds):
    async def send(post):
        raise ChannelError("rate", "Too Many Requests", retry_after=seconds)

    link.channel = SimpleNamespace(send=send)
    with pytest.raises(ChannelError):
        await link.post(POST)


def once_an_hour(*, replies_exempt):
    limits = replace(MANIFEST.limits, per_second=1 / 3600, chat_interval=3600, replies_exempt=replies_exempt)
    return Link(replace(MANIFEST, limits=limits))


async def goes_at_once(link, chat, *, for_reply):
    try:
        async with asyncio.timeout(0), link.throttle.slot(chat, for_reply=for_reply):
            return True
    except TimeoutError:
        return False


@pytest.mark.parametrize(("exempt", "for_reply"), [(True, False), (False, True), (False, False)])
async def test_posts_keep_to_the_rate(exempt, for_reply):
    link = once_an_hour(replies_exempt=exempt)
    assert [await goes_at_once(link, chat, for_reply=for_reply) for chat in "ab"] == [True, False]


async def test_exempt_replies_keep_only_to_their_chats_rate():
    link = once_an_hour(replies_exempt=True)
    assert [await goes_at_once(link, chat, for_reply=True) for chat in "aaaabc"] == [True] * 3 + [False, True, True]
    assert not link.is_free("d")
    assert link.throttle.wait("other") <= 3600


@pytest.mark.parametrize(("wary_for", "asked", "second_goes"), [(600, 0.001, False), (0, 900, False), (0, 0.001, True)])
async def test_replies_are_paced_for_a_while_after_a_refusal(monkeypatch, wary_for, asked, second_goes):
    monkeypatch.setattr(throttle, "WARY_SECONDS", wary_for)
    await refuse(link := once_an_hour(replies_exempt=True), asked)
    await asyncio.sleep(0.002)
    assert [await goes_at_once(link, chat, for_reply=True) for chat in "bc"] == [True, second_goes]


@pytest.mark.parametrize(("notices", "replies", "others_wait"), [(0, 1, False), (60, 1, False), (0, 200, True)])
async def test_a_refusal_holds_every_chat_only_after_a_rush_of_replies(notices, replies, others_wait):
    link = Link(MANIFEST)
    for chat in range(notices):
        await goes_at_once(link, f"notice {chat}", for_reply=False)
    assert all([await goes_at_once(link, str(chat), for_reply=True) for chat in range(replies)])
    await refuse(link, 60)
    assert (link.throttle.wait("other") > 30) == others_wait


@pytest.mark.parametrize(("replied_in", "chat"), [("bcdefghijk", "other"), ("aaa", "a")], ids=["all chats", "one chat"])
async def test_a_hold_stops_a_post_that_had_its_slot_already(replied_in, chat):
    link = Link(replace(MANIFEST, limits=replace(MANIFEST.limits, per_second=5, chat_interval=0.2)))

    async def notify():
        async with link.throttle.slot(chat):
            pass

    assert all([await goes_at_once(link, each, for_reply=True) for each in replied_in])
    notice = asyncio.create_task(notify())
    await asyncio.sleep(0)
    await refuse(link, 60)
    assert not (await asyncio.wait([notice], timeout=0.3))[0]
    notice.cancel()


@pytest.mark.slow
async def test_a_rush_of_replies_arrives_once_each_where_telegram_counts_them_too(setup, telegram):
    chats = range(100, 260)
    async with gateway_here(setup, paced=True) as gateway:
        replies = (Outgoing(Address("telegram", str(chat)), "Yes.", reply_to="1") for chat in chats)
        await asyncio.gather(*map(gateway.engine.journal.outbox.send, replies))
        await settled(gateway)
    assert sorted((message.chat, message.text) for message in telegram.shown) == [(chat, "Yes.") for chat in chats]
    assert all("Too Many Requests" in violation for violation in telegram.violations)
    assert len(telegram.violations) < 35  # little more than those that were under way at the first
    telegram.violations.clear()


def test_a_pace_forgets_idle_keys(monkeypatch):
    pace, clock = Pace(1, 3), [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    assert [pace.book("a") for _ in range(5)] == [0, 0, 0, 1, 2]
    for key in range(5000):
        clock[0] += 0.1
        pace.book(str(key))
    assert len(pickle.dumps(pace)) < 2000  # all 5,000 keys would take 80 kB
