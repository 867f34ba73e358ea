"""Following long work from a chat."""

import asyncio

import pytest

from famulus import ToolContext, tool
from famulus.features.jobs.jobs import Jobs
from tests.fakes.chat import Call
from tests.gateway.chatting import ask, shown
from tests.gateway.running import gateway_here, settled
from tests.helpers import eventually

PLAN = Call("todo", {"todos": [{"content": "Dig *deep*", "status": "in_progress"}, {"content": "Plant"}]})
DUG = Call("todo", {"todos": [{"id": "1", "status": "completed"}], "merge": True})


@pytest.fixture
def chores(setup, monkeypatch):
    """A tool, each call of which lasts until `done` is released."""
    setup.configure(gateway={"progress_after": 0.01})
    monkeypatch.setattr("famulus.gateway.progress.LOOK_SECONDS", 0.05)
    done = asyncio.Semaphore(0)

    @tool("garden", effect="idempotent")
    async def toil(ctx: ToolContext, on: str) -> str:
        """Takes a while."""
        await done.acquire()
        return "done"

    return toil, done


async def test_one_message_follows_the_work_across_a_restart(setup, telegram, model, chores):
    toil, done = chores
    model.script(PLAN, Call("toil", {"on": "beds"}), DUG, Call("toil", {"on": "seeds"}), "Planted.")
    async with gateway_here(setup, toil):
        message = await ask(telegram, "Do the garden.", "Now: toil beds")
        assert "▸ Dig *deep*\n☐ Plant" in message.text and list(message.buttons) == ["Stop"]
        status = await ask(telegram, "/status", "Model")
        assert "▸ Dig *deep*" in status.text and "Now: toil beds" in status.text and "Gateway" in status.text
    async with gateway_here(setup, toil):
        done.release()
        await eventually(lambda: "✓ Dig" in message.text and "toil seeds" in message.text)
        done.release()
        await shown(telegram, "Planted.")
        await eventually(lambda: message.text.startswith("Finished in"))
    assert not message.buttons and len(telegram.messages()) == 3


async def test_stop_is_for_that_turn_and_its_person(setup, telegram, model, chores):
    model.script(Call("toil", {"on": "beds"}), Call("toil", {"on": "paths"}))
    async with gateway_here(setup, chores[0]) as gateway:
        message = await ask(telegram, "Do the garden.", "Now: toil beds")
        [session] = gateway.engine.running_sessions()
        old = f"/work stop {session.id} {session.turn.log.transcript.turn[0].seq}"
        await ask(telegram, old, "someone else's", user=2)
        telegram.press(message, "Stop")
        await eventually(lambda: message.text.startswith("Stopped after"))
        await ask(telegram, "Do the paths.", "Now: toil paths")
        await ask(telegram, old, "already ended")
        await ask(telegram, "/work", "toil paths")


async def test_a_short_turn_gets_no_such_message(gateway, telegram, model):
    model.script(PLAN, "Planned.")
    await ask(telegram, "Plan it.", "Planned.")
    await settled(gateway)
    assert telegram.texts() == ["Planned."]


@pytest.mark.parametrize("name", ["2*3*4 and __init__.py", "[a](b) <i>x</i> ~~y~~ &amp; \\*", "# 1 **up**date"])
async def test_a_persons_words_in_a_commands_answer_stay_as_they_are(gateway, telegram, name):
    await Jobs(gateway.engine).create("every 2h", prompt="Tides", name=name)
    assert name in (await ask(telegram, "/cron list", "every 2h")).text
    assert name in (await ask(telegram, f"/title {name}")).text
    assert name in (await ask(telegram, "/status", "Model")).text


async def test_a_turn_that_ends_right_after_a_restart_closes_its_message(setup, telegram, model, chores, monkeypatch):
    toil, done = chores
    model.script(Call("toil", {"on": "beds"}), "Dug.")
    async with gateway_here(setup, toil):
        message = await ask(telegram, "Do the garden.", "Now: toil beds")
    monkeypatch.setattr("famulus.gateway.progress.LOOK_SECONDS", 600)
    done.release()
    async with gateway_here(setup, toil):
        await eventually(lambda: message.text.startswith("Finished in"))


async def test_no_such_message_comes_after_a_question_that_is_still_open(setup, telegram, model, chores):
    toil, done = chores
    model.script(Call("clarify", {"question": "Which bed?"}), Call("toil", {"on": "roses"}), "Planted.")
    async with gateway_here(setup, toil):
        await ask(telegram, "Do the garden.", "Which bed?")
        await asyncio.sleep(0.2)
        assert not any("waiting for an answer" in text for text in telegram.texts())
        telegram.say("The roses")
        await shown(telegram, "Now: toil roses")
        done.release()
        await shown(telegram, "Planted.")
