"""Outages, limits, wrong clocks and refusals, with nobody watching."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from famulus import Input
from famulus.core.entries import Question, Resumed
from famulus.core.jobs import Job
from famulus.core.people import Address
from famulus.engine import waiting
from famulus.engine.dispatch import dispatch
from famulus.features.jobs.scheduler import Scheduler
from famulus.features.jobs.subscriptions import Subscription, Subscriptions
from famulus.safety.grants import Grants
from tests.fakes.chat import Call, Reply
from tests.helpers import eventually, next_event, offered, slash

DOWN = Reply("Overloaded", status=503)
YEAR = 365


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(waiting, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(waiting, "LONGEST_PAUSE", 0.05)


async def statuses(jobs):
    return [run.status for run in reversed(await jobs.runs("", 50))]


async def notices(engine):
    return [delivery.message for delivery in await engine.journal.outbox.undelivered(0)]


async def test_runs_wait_out_an_outage_and_the_owner_is_told_once(engine, jobs, clock, model, sent):
    model.respond = lambda body: DOWN
    await jobs.create("1m", prompt="Remind me of the oven.")
    minutely = await jobs.create("every 1m", prompt="Check.")
    await clock.pass_(minutes=1)
    await clock.pass_(minutes=3)
    ((_, notice),) = await sent()
    assert "keeps trying" in notice and await statuses(jobs) == ["model", "model"]
    model.respond = lambda body: "Here it is."
    await engine.settle()
    assert await statuses(jobs) == ["ok", "ok"] and len(await sent()) == 3
    assert (await jobs.find(minutely.id)).state == "scheduled"


async def test_a_waiting_run_holds_up_no_other_and_can_be_stopped(engine, setup, jobs, clock, model, session):
    await setup.apply(engine, cron={"max_parallel_jobs": 1})
    model.respond = lambda body: DOWN
    job = await jobs.create("every 1m", prompt="Check.")
    await jobs.create("2m", prompt="The oven!", no_agent=True)
    await clock.pass_(minutes=2)
    assert await statuses(jobs) == ["model", "ok"]
    await slash(session, f"/cron stop {job.id}")
    await engine.settle()
    assert await statuses(jobs) == ["failed", "ok"] and (await jobs.find(job.id)).failures == 0


async def test_an_outage_that_outlasts_the_wait_pauses_nothing(engine, setup, jobs, clock, model, sent):
    await setup.apply(engine, agent={"outage_wait": 0})
    model.respond = lambda body: DOWN
    job = await jobs.create("every 1m", prompt="Check.")
    for _ in range(5):
        await clock.pass_(minutes=1)
    assert (await jobs.find(job.id)).state == "scheduled" and len(await sent()) == 1


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ("echo 'curl: (6) Could not resolve host: a.example' >&2; exit 6", "scheduled"),
        ("exit 75", "scheduled"),
        ("no-such-program", "paused"),
    ],
)
async def test_only_a_script_that_needs_a_person_pauses_its_job(jobs, clock, script, caplog, text, state):
    job = await jobs.create("every 1m", name="Probe", script=script(text), no_agent=True)
    for _ in range(3):
        await clock.pass_(minutes=1)
    assert (await jobs.find(job.id)).state == state and await statuses(jobs) == ["failed"] * 3
    assert "'Probe'" in caplog.messages[-1] and "failed The script job.sh exited" in caplog.messages[-1]


@pytest.mark.parametrize("relief", ["the next day", "the button"])
async def test_the_daily_limit_holds_jobs(engine, setup, jobs, clock, model, session, relief):
    await setup.apply(engine, spend_limit={"day": 1})
    model.script(Reply("Dear.", usage=(1_000_000, 0, 0)), "One.", "Two.")
    await (await engine.new_session()).run("Spend it all.")
    made = [await jobs.create("every 1m", prompt=prompt) for prompt in ("One", "Two")]
    await clock.pass_(minutes=1)
    (notice,) = await notices(engine)
    assert "limit for today" in notice.text and await statuses(jobs) == ["model", "model"]
    if relief == "the button":
        await slash(session, notice.actions[0].command)
    else:
        await engine.journal.db.write(lambda tx: tx.run("UPDATE spending SET at = at - 86400"))
    await engine.settle()
    assert await statuses(jobs) == ["ok", "ok"]
    assert [(await jobs.find(job.id)).state for job in made] == ["scheduled"] * 2


@pytest.mark.parametrize("restarted", [False, True])
async def test_jobs_return_to_their_times_after_the_clock_was_ahead(engine, jobs, clock, restarted):
    schedules = ("every 5m", "0 9 * * *", "3h")
    made = [await jobs.create(schedule, prompt=schedule, no_agent=True) for schedule in schedules]
    await clock.pass_(days=YEAR)
    if restarted:
        (fresh := Scheduler(engine)).clock = clock._scheduler.clock
        clock._scheduler = fresh
    assert not await clock.pass_(days=-YEAR)
    assert [job.next_run_at for job in await jobs.all()] == [job.next_run_at for job in made]
    assert len(await clock.pass_(minutes=180)) == 3


async def test_a_clock_that_was_behind_repeats_nothing(jobs, clock):
    daily = await jobs.create("0 9 * * *", prompt="Daily", no_agent=True)
    await jobs.create("1h", prompt="Once", no_agent=True)
    assert len(await clock.pass_(minutes=180)) == 2
    assert not await clock.pass_(days=-50 * YEAR) and not await clock.pass_(days=50 * YEAR)
    assert [job.next_run_at for job in await jobs.all()] == [daily.next_run_at + 86400]


async def test_a_run_that_is_set_aside_names_its_own_command(engine, jobs, clock, model, sent):
    job = await jobs.create("every 1h", prompt="Check.")
    model.respond = lambda body: DOWN
    (run_id,) = await clock.pass_(minutes=60)
    session = await engine.session(run_id)
    session.turn.log.add(Resumed(), Resumed(), replace(session.turn.waits_for, until=0))
    await session.turn.log.flush()
    await engine.background.cancel()
    await engine.journal.db.write(lambda tx: tx.run("UPDATE sessions SET holder = '1-dead'"))
    await clock.pass_()
    text = (await sent())[-1][1]
    assert "set this request aside" in text and f"/cron run {job.id}" in text and "/retry" not in text


async def test_a_long_output_goes_along_as_a_file(engine, jobs, clock):
    output = "0123456789" * 3000
    await jobs.create("1m", prompt=output, no_agent=True)
    await clock.pass_(minutes=1)
    (message,) = await notices(engine)
    assert len(message.text) < 16_200 and Path(message.attachments[0].path).read_text() == output


@pytest.fixture
async def notes(engine, setup):
    if not (await engine.host()).protection.confined:
        pytest.skip("needs a sandbox")
    (folder := Path(setup.env["HOME"], "notes")).mkdir()
    return folder


@pytest.mark.parametrize("way", ["write_file", "terminal", "script"])
async def test_a_refused_run_is_blocked_until_its_button_is_pressed(
    engine, jobs, clock, model, session, script, notes, caplog, way
):
    caplog.set_level(logging.INFO)
    command = f"echo hi >> {notes}/log.md; echo Done."
    call = Call(way, {"command": command} if way == "terminal" else {"path": f"{notes}/log.md", "content": "hi\n"})
    model.respond = lambda body: "Done." if body["messages"][-1]["role"] == "tool" else call
    fields = {"script": script(command), "no_agent": True} if way == "script" else {"prompt": "Log."}
    job = await jobs.create("every 1m", name="Diary", **fields)
    for _ in range(2):
        await clock.pass_(minutes=1)
    assert await statuses(jobs) == ["blocked"] * 2
    assert any("'Diary'" in line and "blocked" in line and str(notes) in line for line in caplog.messages)
    (button,) = [action for notice in await notices(engine) for action in notice.actions]
    await slash(session, button.command)
    await clock.pass_(minutes=1)
    assert (await statuses(jobs))[-1] == "ok" and (notes / "log.md").read_text() == "hi\n"
    await jobs.remove(job.id)
    assert not await Grants(engine.journal).all()


async def test_a_job_asks_for_what_it_needs_when_it_is_made(engine, jobs, session, model, notes):
    job = {"schedule": "every 1d", "prompt": "Append the date to ~/notes/log.md.", "needs": ["host a.example"]}
    model.script(Call("cronjob", {"action": "create", **job}), "Done.")
    with session.events() as feed:
        sent = await session.submit(Input("Every night", attended=True))
        for answer in ("no", "job"):
            await session.answer((await next_event(feed, Question)).id, answer)
    await session.result(sent)
    ((made,), (grant,)) = await jobs.all(), await Grants(engine.journal).all()
    assert (grant.kind, grant.subject, grant.job) == ("folder", str(notes), made.id)


async def test_a_command_says_what_a_new_job_still_needs(session, notes):
    text = (await slash(session, "/cron add 1d POST ~/notes/log.md to https://a.example/in")).text
    assert f"famulus allow folder {notes} --job" in text and "famulus allow host a.example --job" in text


async def test_a_command_in_a_chat_has_a_button_for_each_need(session, engine, monkeypatch):
    sent = []

    async def send(message):
        sent.append(message)

    monkeypatch.setattr(engine.journal.outbox, "send", send)
    typed = Input("/cron add 1d POST to https://a.example/in", reply_to=Address("telegram", "1"))
    assert (await dispatch(session, typed, "chat")).text == ""
    await slash(session, sent[0].actions[0].command)
    (grant,) = await Grants(engine.journal).all()
    assert (grant.subject, grant.job in sent[0].text) == ("a.example", True)


@pytest.mark.slow
def test_a_command_at_a_terminal_asks_for_each_need(setup, famulus):
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "wb", 0) as keys, os.fdopen(terminal) as tty:
        keys.write(b"n\ny\n")
        command = [sys.executable, "-m", "famulus", "cron", "add", "1d", "POST to https://a.example https://b.example"]
        subprocess.run(command, stdin=tty, stderr=tty, env=setup.env, cwd=setup.workspace, check=True, timeout=120)
    assert [row["subject"] for row in json.loads(famulus("approvals", "list", "--json").stdout)] == ["b.example"]


async def test_a_job_from_before_grants_gets_the_hosts_that_it_names(engine, jobs, clock, script):
    text = "curl https://me:pw@b.example/x -o report.zip"
    await jobs.store.add(Job("old", prompt="Read https://a.example/news and setup.py.", script=script(text)))
    await jobs.create("1d", prompt="Read https://new.example/.")
    await clock.pass_()
    granted = await Grants(engine.journal).all()
    assert {(grant.subject, grant.job) for grant in granted} == {("a.example", "old"), ("b.example", "old")}


@pytest.mark.parametrize(("toolsets", "has_terminal"), [(None, False), (("terminal",), True)])
async def test_a_webhook_gets_no_terminal_or_files_unless_named(engine, clock, model, toolsets, has_terminal):
    model.script("Seen.")
    hooks = Subscriptions(engine)
    await hooks.set_off(await hooks.add(Subscription("issues", task=Job(toolsets=toolsets))), "", "{}", {}, {})
    await clock.pass_()
    tools = offered(await eventually(lambda: model.requests[-1]))
    assert ("terminal" in tools) == has_terminal and not {"read_file", "write_file", "execute_code"} & tools.keys()
