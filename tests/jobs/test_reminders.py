"""Reminders as conversation, and quiet hours."""

import asyncio
import os
from contextlib import asynccontextmanager

import pytest

from famulus.core.entries import Input
from famulus.core.errors import BadInput
from famulus.features.jobs import quiet
from famulus.features.jobs.at_terminal import TerminalReminders
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.reminders import terminals
from tests.fakes.chat import Call
from tests.gateway.chatting import ask, shown
from tests.gateway.running import gateway_here
from tests.helpers import eventually, said, slash
from tests.jobs.test_in_chat import telegram

__all__ = ["telegram"]


@asynccontextmanager
async def open_terminal(engine):
    screen = []
    serving = asyncio.create_task(TerminalReminders(engine, screen.append).serve())
    await eventually(lambda: any(terminals(engine.config.home).glob("*.lock")))
    try:
        yield screen
    finally:
        serving.cancel()
        await asyncio.wait([serving])


async def test_a_reminder_has_buttons_and_is_known_to_the_next_message(setup, model, telegram):
    model.script(Call("cronjob", {"action": "remind", "schedule": "0.3s", "prompt": "Call *Mum*"}), "Will do.")
    async with gateway_here(setup) as gateway:
        await ask(telegram, "Remind me in a moment.", "Will do.")
        reminder, jobs = await shown(telegram, "Call *Mum*"), Jobs(gateway.engine)
        [job] = await jobs.all(completed=True)
        assert len(model.requests) == 2 and list(reminder.buttons) == ["Done", "Snooze 1 hour", "Tomorrow"]
        model.script(Call("cronjob", {"action": "snooze", "job_id": job.id, "schedule": "20m"}), "Later.", "Hi.")
        await ask(telegram, "Snooze that.", "Later.")
        await ask(telegram, "Hello.", "Hi.")
        assert said(model.requests[-1]).count(f'reminder {job.id}: "Call *Mum*"') == 1
        assert "from outside" not in said(model.requests[-1])
        telegram.press(reminder, "Tomorrow")
        await shown(telegram, "09:00")
        assert len(await jobs.all()) == 1
        telegram.press(reminder, "Done")
        await shown(telegram, "Done: 'Call *Mum*'.")
        assert not await jobs.all()


async def test_snoozing_one_that_repeats_keeps_its_times(jobs, clock, sent):
    job = await jobs.create("daily at 8", prompt="Pills", no_agent=True)
    await clock.pass_(minutes=50)
    await jobs.snooze(job.id, "for 10m")
    await jobs.snooze(job.id, "30m")
    await clock.pass_(minutes=10)
    assert len(await sent()) == 1
    await clock.pass_(minutes=20)
    assert len(await sent()) == 2 and (await jobs.tick_off(job.id)).next_run_at == job.next_run_at + 86400
    with pytest.raises(BadInput, match="single time"):
        await jobs.snooze(job.id, "every 2h")


async def test_an_open_terminal_gets_it_without_a_gateway_and_runs_no_other_job(engine, session, model, sent):
    async with open_terminal(engine) as screen:
        other = await Jobs(engine).create("0.01s", prompt="Tides")
        await Jobs(engine).create("0.1s", prompt="Tea", no_agent=True)
        await eventually(lambda: screen)
    assert "Reminder: Tea" in screen[0] and not await sent() and not await Jobs(engine).runs(other.id, 1)
    model.script("ok")
    await session.run(Input("Snooze that.", attended=True))
    assert '"Tea"' in said(model.requests[0])


async def test_the_home_channel_gets_it_when_the_terminal_is_idle_or_closed(engine, clock, sent):
    for minutes in (5, 10):
        await Jobs(engine).create(f"{minutes}m", prompt=f"After {minutes}", no_agent=True)
    async with open_terminal(engine) as screen:
        os.utime(next(terminals(engine.config.home).glob("*.lock")), (0, 0))
        await clock.pass_(minutes=5)
        await eventually(lambda: screen)
    await clock.pass_(minutes=5)
    assert await sent() == [("telegram:1", "After 5"), ("telegram:1", "After 10")]


async def test_one_that_reached_nobody_is_shown_by_the_next_terminal(setup, engine, clock):
    del setup.env["TELEGRAM_BOT_TOKEN"]
    await setup.apply(engine)
    await Jobs(engine).create("5m", prompt="Bins", no_agent=True)
    await clock.pass_(minutes=5)
    async with open_terminal(engine) as screen:
        assert "Bins" in (await eventually(lambda: screen))[0]


@pytest.mark.parametrize("hours", ["22:00 09:30", "7am to 9:30am"])
async def test_quiet_hours_hold_what_is_not_urgent(each_database, engine, session, jobs, clock, sent, hours):
    await slash(session, f"/quiet set {hours}")
    await jobs.create("every 1h", prompt="Water", no_agent=True)
    await jobs.create("daily at 8:10", prompt="Pills", no_agent=True, urgent=True)
    await jobs.create("1h", prompt="Wake up", no_agent=True)
    for _ in range(2):
        await clock.pass_(minutes=60)
    assert await quiet.release(engine, clock()) and {text for _, text in await sent()} == {"Pills", "Wake up"}
    assert "waiting: 1" in (await slash(session, "/quiet")).text
    await clock.pass_(minutes=20)
    assert not await quiet.release(engine, clock()) and [text for _, text in await sent()][2:] == ["Water"]
