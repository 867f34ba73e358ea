import asyncio

import pytest

from famulus import Input
from famulus.core.entries import Masked, Summarised
from famulus.core.people import Address
from famulus.features.conversations import resting
from tests.fakes.chat import Call, Reply
from tests.helpers import bodies, said

NOTES = "Goal: plan the trip."


class Hour:
    """Stands in for the hour's sleep."""

    def __init__(self):
        self.over = asyncio.Event()

    async def sleep(self, seconds):
        await self.over.wait()

    async def passes(self):
        rests = [task for task in asyncio.all_tasks() if task.get_name().startswith("rest of")]
        self.over.set()
        await asyncio.gather(*rests, return_exceptions=True)
        self.over.clear()


@pytest.fixture
async def hour(monkeypatch, setup, engine):
    await setup.apply(engine, compression={"quiet_tokens": 5000, "protect_last_n": 4})
    monkeypatch.setattr(resting, "asyncio", hour := Hour())
    monkeypatch.setattr(resting, "QUIET_SECONDS", 0)
    return hour


async def chat(session, model, *replies, reply_to=Address("telegram", "1")):  # noqa: B008
    for number, steps in enumerate(replies):
        model.script(*steps)
        assert (await session.run(Input(f"Question {number}.", reply_to=reply_to))).status == "done"
    await session.engine.settle()


READING = [[Call("look", {"at": f"page {number} ", "times": 400}), f"Answer {number}."] for number in range(3)]
TALK = [[f"Answer {number}. " + "words " * 800] for number in range(5)]


async def test_a_quiet_chat_puts_old_output_aside_and_keeps_every_word_that_was_said(hour, session, model, probe):
    await chat(session, model, *READING)
    assert not await bodies(session, Masked), "not while the cache is warm"
    await hour.passes()
    await chat(session, model, ["ok"])
    sent = model.requests[-1]
    assert "page 0 " * 400 not in said(sent, "tool") and "read_file" in said(sent, "tool")
    assert "page 2 " * 400 in said(sent, "tool")
    assert all(f"Answer {number}." in said(sent, "assistant") for number in range(3))


async def test_a_quiet_chat_that_is_still_large_is_summarised_before_the_next_message(hour, session, model):
    await chat(session, model, *TALK)
    model.script(NOTES)
    await hour.passes()
    await chat(session, model, ["ok"])
    sent = model.requests[-1]
    assert NOTES in said(sent) and "Answer 0." not in said(sent, "assistant") and "Answer 4." in said(sent, "assistant")


async def test_tidying_does_not_count_as_activity(hour, engine, session, model, probe):
    await chat(session, model, *READING, *TALK)
    (before,) = await engine.journal.sessions.recent()
    model.script(NOTES)
    await hour.passes()
    assert await bodies(session, Masked) and await bodies(session, Summarised)
    assert await engine.journal.sessions.recent() == [before], "an idle or daily reset goes by the time of the update"


async def test_a_summary_that_fails_leaves_the_chat_whole(hour, session, model):
    await chat(session, model, *TALK)
    model.script(Reply("Your key is wrong.", status=401))
    await hour.passes()
    await chat(session, model, ["ok"])
    assert "Answer 0." in said(model.requests[-1], "assistant")


@pytest.mark.parametrize("why", ["terminal", "left", "no limit", "no compression", "carried on elsewhere"])
async def test_some_conversations_are_left_alone(why, hour, setup, engine, session, model, monkeypatch):
    await chat(session, model, *TALK, **({"reply_to": None} if why == "terminal" else {}))
    if why == "left":
        await session.close()
    elif why == "carried on elsewhere":
        monkeypatch.setattr(resting, "QUIET_SECONDS", 3600)
    elif why != "terminal":
        await setup.apply(engine, compression={"quiet_tokens": None} if why == "no limit" else {"enabled": False})
    await hour.passes()
    assert not await bodies(session, Summarised)
