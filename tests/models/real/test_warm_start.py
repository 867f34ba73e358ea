"""What a real llama.cpp has to read, counted in tokens, across launches and between other requests."""

import asyncio
import struct
from typing import NamedTuple

import pytest

from famulus.core.messages import AssistantMessage, UserMessage
from famulus.core.model import Preparing, Request
from famulus.support.posix.locks import is_locked
from tests.helpers import eventually
from tests.models.helpers import READ
from tests.models.real.toys import ARCHITECTURES, make_toy

pytestmark = pytest.mark.slow

SYSTEM = "You are a careful assistant. " * 40
FRAMING = 30
"""The tokens that the template puts round one message, and a few to spare."""
BATCH = 64
"""A hybrid model may have to go back by this many."""


class Reply(NamedTuple):
    text: str
    read: int
    """The tokens that the server had to read for it, those of the prompt's start included."""
    progress: list


class Launches:
    def __init__(self, connect, env, home, file):
        self._connect, self._env, self._home, self.file = connect, env, home, file
        self.catalog = self.another_process()

    def another_process(self):
        model = {"provider": "local", "default": str(self.file), "keep_loaded": 0, "context_length": 4096}
        return self._connect(None, model, env=self._env)

    @property
    def saved(self):
        return sorted(self._home.glob("cache/prompts/*"))

    async def again(self):
        await self.catalog.aclose()
        await eventually(lambda: not any(map(is_locked, self._home.glob("run/llama-*/keeper"))))
        self.catalog = self.another_process()

    async def ask(self, *texts, system=SYSTEM, key="one", catalog=None, **options):
        """`texts` are the user's and the model's in turn. With none, the model is only warmed."""
        messages = [(AssistantMessage if index % 2 else UserMessage)(text) for index, text in enumerate(texts)]
        request = Request(system, messages, [READ], max_tokens=8 if texts else 0, cache_key=key, **options)
        deltas = [delta async for delta in (catalog or self.catalog).get().stream(request)]
        progress = [delta for delta in deltas if isinstance(delta, Preparing)]
        read = sum(step.total for step in progress if step.done == step.total)
        if not texts:
            return Reply("", read, progress)
        end = deltas[-1]
        assert progress[-1].total == end.usage.input - end.usage.cache_read
        return Reply(end.message.text, read, progress)


@pytest.fixture
def kind():
    return "hybrid"


@pytest.fixture
def launches(kind, connect, env, setup, tmp_path):
    return Launches(connect, env, setup.home, make_toy(kind, tmp_path / "toy.gguf"))


@pytest.mark.parametrize("kind", ARCHITECTURES)
async def test_a_second_launch_reads_only_the_new_message(launches):
    cold = await launches.ask("Hello")
    assert cold.read > len(SYSTEM)
    await launches.again()
    warm = await launches.ask("Hello", key="two")
    assert warm.read < len("Hello") + FRAMING
    assert warm.text == cold.text
    assert (await launches.ask("Hello", warm.text, "Go on", key="two")).read < 3 * FRAMING
    assert (await launches.ask("\n\nSomething else", key="three")).read < 2 * FRAMING


@pytest.mark.parametrize("kind", ARCHITECTURES)
async def test_other_requests_cost_a_conversation_nothing(launches):
    await launches.ask()
    await launches.again()
    history = ["A long question. " * 30]
    others = (
        {"system": "Summarise this.", "key": ""},
        {"system": "Review this. " * 20, "key": "review"},
        {"key": "another conversation"},
    )
    for other in others:
        history += [(await launches.ask(*history)).text, "Go on"]
        await launches.ask("Aside", **other)
        assert (await launches.ask(*history)).read < 3 * FRAMING + BATCH, other
        history += ["Done", "More"]
    await launches.ask("Aside", **others[0])
    assert (await launches.ask("Hello", key="new")).read < 2 * FRAMING


async def test_only_the_start_is_saved_and_privately(launches):
    await launches.ask("My PIN is 4711", system="The user said: my PIN is 4711.", key="")
    await launches.ask("Hello", "Hi", "Again", system="From an old release. Memory: my PIN is 4711.", key="old")
    assert not launches.saved
    await launches.ask("My PIN is 4711")
    (file,) = launches.saved
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)

    def as_tokens(word):
        return struct.pack(f"<{len(word)}i", *(ord(letter) - ord("!") for letter in word))

    assert as_tokens("careful") in file.read_bytes()
    assert as_tokens("4711") not in file.read_bytes()


async def test_a_damaged_stale_or_foreign_state_is_never_used(launches):
    cold = await launches.ask("Hello")
    (file,) = launches.saved
    whole = file.read_bytes()
    for damaged in (whole[:100], whole[:-5000] + b"\xff" * 5000):
        await launches.again()
        file.write_bytes(damaged)
        assert (await launches.ask("Hello"))[:2] == cold[:2]
    assert (await launches.ask("Hello", key="mended")).read < 2 * FRAMING
    assert (await launches.ask("Hello", system=f"Now: {SYSTEM}")).read > len(SYSTEM)
    await launches.again()
    make_toy("hybrid", launches.file, seed=1)
    assert (await launches.ask("Hello")).read == cold.read


async def test_a_request_that_arrives_during_warming_follows_its_progress(launches):
    system, other = SYSTEM * 3, launches.another_process()
    warming, reply = await asyncio.gather(launches.ask(system=system), launches.ask("Hi", system=system, catalog=other))
    assert warming.progress[0] == reply.progress[0] == Preparing()
    assert len(launches.saved) == 1
    steps = [step for step in warming.progress + reply.progress if step.total > len(system)]
    assert sum(step.done == 0 for step in steps) <= 2
    assert len({step.done for step in steps}) > 5
    assert reply.progress[-1].total < FRAMING
    assert (await launches.ask(system=system)).progress == []


async def test_a_model_only_thinks_when_an_effort_is_set(launches):
    usual, none, high = [(await launches.ask("Hi", reasoning_effort=effort)).text for effort in ("", "none", "high")]
    assert usual == none != high
