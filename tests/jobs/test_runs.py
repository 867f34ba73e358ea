import asyncio
import threading
import time
from datetime import datetime

import pytest

from famulus.app.compose import open_engine
from famulus.chat import targets
from famulus.chat.gateway_status import set_paused
from famulus.core.errors import BadInput, FamulusError, NotFound, Refused
from famulus.core.jobs import Job
from famulus.core.people import Address
from famulus.features.jobs import views
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.journal.jobs import JobStore
from tests.fakes.chat import Call, Reply
from tests.helpers import eventually, said, slash


async def statuses(jobs):
    return [run.status for run in reversed(await jobs.store.runs(limit=100))]


async def test_a_job_runs_at_its_time_in_a_fresh_session(engine, jobs, clock, model, sent):
    job = await jobs.create("45 7 * * 0,2,4", prompt="Check the tides.", name="Tides")
    assert not await clock.pass_(minutes=34) and not model.requests
    model.script("High at noon.", "ok")
    (run,) = await clock.pass_(minutes=1)
    assert await sent() == [("telegram:1", "**Tides**\n\nHigh at noon.")]
    info = await engine.journal.sessions.get(run)
    assert (run, info.source, info.job) == (f"cron_{job.id}_20310304_074500", "cron", job.id)
    assert "cronjob" not in str(model.requests[0]["tools"])
    await clock.pass_(days=2)
    assert len(model.requests[1]["messages"]) == 2


async def test_the_zone_is_stored_and_confirmed(engine, setup, jobs):
    await setup.apply(engine, timezone="Asia/Bangkok")
    job = await jobs.create("daily at 18:15", prompt="Stretch.")
    await setup.apply(engine, timezone="Europe/Paris")
    text = await views.confirmation(engine, await jobs.find(job.id))
    assert "(Asia/Bangkok): Tue 2031-03-04 18:15; Wed 2031-03-05 18:15; Thu 2031-03-06 18:15" in text
    assert "famulus gateway start" in text


@pytest.mark.parametrize("night", ["2031-03-29T23:00Z", "2031-10-25T22:00Z"])
async def test_a_skipped_or_repeated_time_runs_once(jobs, clock, night):
    clock.now = datetime.fromisoformat(night).timestamp()
    await jobs.create("30 2 * * *", zone="Europe/Paris", prompt="Hello.", no_agent=True)
    assert sum([len(await clock.pass_(minutes=10)) for _ in range(36)]) == 1


async def test_silence_is_saved_but_not_delivered(jobs, clock, model, sent):
    await jobs.create("every 1h", prompt="Look.")
    replies = ["[SILENT]\n", "NO_REPLY", "All is well.\n[SILENT]", "The log says [SILENT] twice."]
    model.script(*replies)
    for _ in replies:
        await clock.pass_(minutes=60)
    assert [run.output.strip() for run in reversed(await jobs.store.runs())] == [reply.strip() for reply in replies]
    assert [text.splitlines()[-1] for _, text in await sent()] == [replies[-1]]


async def test_missed_runs_collapse_into_one_that_says_it_is_late(jobs, model, clock, sent):
    model.script("ok")
    job = await jobs.create("daily at 8", prompt="Look.")
    assert len(await clock.pass_(days=3)) == 1
    assert not await clock.pass_(minutes=1)
    ((_, text),) = await sent()
    assert "late: it was due Tue 2031-03-04 08:00" in text
    assert (await views.job_rows(jobs.engine, [await jobs.find(job.id)]))[0]["next_run_at"].startswith("2031-03-07T08")


async def test_without_catching_up_a_miss_is_announced(engine, setup, jobs, clock, model, sent):
    await setup.apply(engine, cron={"catch_up_missed": False})
    await jobs.create("daily at 8", prompt="Look.")
    await clock.pass_(days=3)
    assert await statuses(jobs) == ["missed"] and not model.requests
    assert "missed its time" in (await sent())[0][1]


async def test_a_job_ends_after_its_count_and_what_it_delivered_is_kept(engine, setup, jobs, clock):
    await setup.apply(engine, cron={"output_retention": 2})
    job = await jobs.create("every 1m", prompt="Hello.", no_agent=True, repeat=4)
    assert [len(await clock.pass_(minutes=1)) for _ in range(5)] == [1, 1, 1, 1, 0]
    assert await statuses(jobs) == ["ok"] * 4 and not await jobs.all()
    await jobs.edit(job.id, repeat=5)
    assert [len(await clock.pass_(minutes=1)) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(("deliver", "lengths"), [("local", [20_000]), ("origin", [20_000, 16_000, 16_000])])
async def test_old_runs_keep_only_the_message_that_they_sent(engine, setup, jobs, clock, deliver, lengths):
    await setup.apply(engine, cron={"output_retention": 1})
    setup.config().home.scripts.mkdir(exist_ok=True)
    (setup.config().home.scripts / "long.sh").write_text("printf %020000d 0")
    job = await jobs.create("every 1m", script="long.sh", no_agent=True, deliver=deliver)
    for _ in range(3):
        await clock.pass_(minutes=1)
    assert [len(run.output) for run in await jobs.store.runs(job.id)] == lengths


async def test_a_damaged_old_run_does_not_stop_its_job(each_database, engine, setup, jobs, clock):
    await setup.apply(engine, cron={"output_retention": 1})
    await jobs.create("every 1m", prompt="Hello.", no_agent=True)
    await clock.pass_(minutes=1)
    await engine.journal.db.write(lambda tx: tx.run("UPDATE job_runs SET body = '{'"))
    assert len(await clock.pass_(minutes=1)) == 1
    assert [run.status for run in await jobs.store.runs(limit=1)] == ["ok"]


async def test_a_job_never_overlaps_itself_and_an_interval_counts_from_its_end(jobs, clock, model):
    job = await jobs.create("every 1m", prompt="Look.")
    model.script(Reply("Slow.", hold=(hold := threading.Event())))
    first = asyncio.create_task(clock.pass_(minutes=1))
    await eventually(lambda: model.requests)
    second = asyncio.create_task(clock.pass_(minutes=5))
    with pytest.raises(Refused, match="already running"):
        await jobs.run_now(job.id)
    hold.set()
    await asyncio.gather(first, second)
    assert await statuses(jobs) == ["ok"]
    assert (await jobs.find(job.id)).next_run_at == clock.now + 60


async def test_two_processes_share_the_due_runs(setup, jobs, clock, model, sent):
    model.always("ok")
    for number in range(6):
        await jobs.create("1m", prompt=f"Job {number}.")
    async with open_engine(setup.config()) as other:
        other.shared(Scheduler).clock = clock
        await asyncio.gather(clock.pass_(minutes=1), other.shared(Scheduler).tick())
    assert len(model.requests) == len(await sent()) == 6


async def test_the_parallel_limit_makes_runs_wait(engine, setup, jobs, clock, model):
    model.always("ok")
    await setup.apply(engine, cron={"max_parallel_jobs": 1})
    for name in "abc":
        await jobs.create("1m", prompt=name)
    model.script(Reply("Slow.", hold=(hold := threading.Event())))
    ticking = asyncio.create_task(clock.pass_(minutes=1))
    await eventually(lambda: model.requests)
    assert await statuses(jobs) == ["model", "waiting", "waiting"]
    hold.set()
    assert len(await ticking) == 3


@pytest.mark.parametrize("status", [401, 402])
async def test_repeated_billing_or_key_failures_pause_the_job_and_tell_the_owner(engine, clock, model, sent, status):
    jobs = Jobs(engine)
    job = await jobs.create("every 30m", prompt="Look.", deliver="telegram:-100")
    model.respond = lambda body: Reply("No", status=status)
    assert [len(await clock.pass_(minutes=30)) for _ in range(5)] == [1, 1, 1, 0, 0]
    notices = await sent()
    assert [to for to, _ in notices] == ["owner"] * 3 and f"/cron resume {job.id}" in notices[-1][1]
    assert ((await jobs.find(job.id)).state, (await jobs.resume(job.id)).failures) == ("paused", 0)


async def test_a_denied_call_and_a_spending_limit_are_reported(engine, setup, jobs, clock, model, sent):
    await setup.apply(engine, approvals={"mode": "manual"})
    await jobs.create("every 1h", prompt="Tidy.")
    model.script(Call("terminal", {"command": "touch note"}), "[SILENT]")
    await clock.pass_(minutes=60)
    await setup.apply(engine, spend_limit={"job": 0.000001})
    await clock.pass_(minutes=60)
    denied, *_, limit = [text for _, text in await sent()]
    assert "not allowed to run unattended:\n• touch note" in denied and "spend_limit.job" in limit


async def test_a_failed_delivery_is_shown_and_resent_without_a_rerun(engine, jobs, clock, model):
    model.script("ok")
    job = await jobs.create("1m", prompt="Look.")
    await clock.pass_(minutes=1)
    (delivery,) = await engine.journal.outbox.undelivered(0)
    await engine.journal.outbox.fail(delivery.id, "502 Bad Gateway")
    (row,) = await views.job_rows(engine, [job])
    assert (row["last_status"], row["last_delivery"]) == ("ok", "failed") and "502" in row["last_delivery_error"]
    await jobs.resend(job.id)
    assert (await engine.journal.outbox.next_for(Address("telegram", "1"))).message == delivery.message
    assert (await views.job_rows(engine, [job]))[0]["last_delivery"] == "pending" and len(model.requests) == 1


async def test_a_target_that_has_gone_loses_no_output(engine, model, setup, jobs, clock, sent):
    model.script("ok")
    job = await jobs.create("1m", prompt="Look.", deliver="telegram:5")
    await setup.apply(engine, platforms={"telegram": {"enabled": False}})
    await clock.pass_(minutes=1)
    assert (await jobs.output(job.id)).output == "ok" and "saved but not delivered" in (await sent())[0][1]


@pytest.mark.parametrize(
    ("deliver", "private"),
    [("origin", True), ("local", True), ("telegram:7", True), ("telegram:-100", False), ("origin,telegram:-1", False)],
)
async def test_private_memory_stays_out_of_groups(engine, setup, jobs, clock, model, deliver, private):
    model.script("ok")
    (setup.home / "memories").mkdir()
    (setup.home / "memories" / "USER.md").write_text("Is allergic to quinces.")
    await targets.owner_chats(engine.journal).put("telegram", Address("telegram", "7"))
    await jobs.create("1m", prompt="Look.", deliver=deliver)
    await clock.pass_(minutes=1)
    assert ("quinces" in str(model.requests)) == private


async def test_chaining_skills_model_and_toolsets(setup, jobs, clock, model):
    model.script("ok")
    (skill := setup.home / "skills" / "haiku").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: haiku\ndescription: Verse.\n---\nCount five, seven, five.")
    await jobs.create("1m", prompt="Rain until Friday.", name="weather", no_agent=True, deliver="local")
    fields = {"context_from": ("weather",), "skills": ("haiku",), "model": "small", "toolsets": ("todo",)}
    await jobs.create("2m", prompt="Write it up.", **fields)
    await clock.pass_(minutes=1)
    await clock.pass_(minutes=1)
    (request,) = model.requests
    assert "Rain until Friday." in said(request) and "five, seven" in said(request)
    assert request["model"] == "small" and [tool["function"]["name"] for tool in request["tools"]] == ["todo"]


async def test_a_pause_holds_new_runs_only(engine, jobs, clock, model):
    await jobs.create("1m", prompt="First.")
    await jobs.create("2m", prompt="Second.")
    model.script(Reply("Slow.", hold=(hold := threading.Event())), "ok")
    running = asyncio.create_task(clock.pass_(minutes=1))
    await eventually(lambda: model.requests)
    await set_paused(engine.journal, True)
    hold.set()
    await running
    await clock.pass_(minutes=1)
    assert await statuses(jobs) == ["ok"]
    await set_paused(engine.journal, False)
    await clock.pass_()
    assert await statuses(jobs) == ["ok", "ok"]


async def test_removing_a_job_stops_its_turn(jobs, clock, model, sent):
    job = await jobs.create("1m", prompt="Look.")
    model.script(Reply("Slow.", delay=120))
    running = asyncio.create_task(clock.pass_(minutes=1))
    await eventually(lambda: model.requests)
    await jobs.remove(job.id)
    await running
    assert not await sent() and not await statuses(jobs)


async def test_the_service_sleeps_until_something_changes(engine, sent, monkeypatch):
    jobs, looks, outlook = Jobs(engine, chat=Address("telegram", "1")), [], JobStore.outlook
    hourly = jobs.schedule("every 1h")
    await asyncio.gather(*(jobs.adopt(Job(f"j{n}", schedule=hourly, prompt="Look.")) for n in range(500)))
    monkeypatch.setattr(JobStore, "outlook", lambda store: looks.append(1) or outlook(store))
    engine.spawn(engine.shared(Scheduler).serve(), "cron")
    await asyncio.sleep(0.6)
    assert len(looks) <= 2
    job = await jobs.create("0.2s", prompt="Tea.", no_agent=True)
    assert await eventually(sent) == [("telegram:1", "Tea.")]
    assert job.next_run_at <= (await jobs.output(job.id)).started_at <= time.time()


@pytest.mark.parametrize(
    ("schedule", "fields", "says"),
    [
        ("today at 7am", {}, "has passed"),
        ("1h", {"prompt": " "}, "something to do"),
        ("1h", {"deliver": "telegramm"}, "telegram"),
        ("1h", {"script": "absent.sh"}, "no script"),
        ("1h", {"script": "../config.yaml"}, "must be in"),
        ("1h", {"script": "~nobody-here/" + "x" * 5000 + "\0"}, "no script"),
        ("1h", {"on_change": True}, "needs a script"),
        ("1h", {"repeat": 3}, "every 30m"),
        ("1h", {"skills": ("absent",)}, "absent"),
        ("1h", {"toolsets": ("termnal",)}, "terminal"),
        ("1h", {"context_from": ("absent",)}, "no job"),
        ("1h", {"workdir": "/absent/folder"}, "no folder"),
        ("1h", {"backend": "absent"}, "no back end"),
        ("1h", {"zone": "Mars/Olympus"}, "not a time zone"),
    ],
)
async def test_a_bad_job_is_refused_at_creation(jobs, schedule, fields, says):
    with pytest.raises(FamulusError, match=says):
        await jobs.create(schedule, **{"prompt": "Look.", **fields})
    assert not await jobs.all(completed=True)


async def test_adopted_jobs_keep_their_state(jobs, model, clock):
    model.script("ok")
    daily = jobs.schedule("0 9 * * *", "Asia/Tokyo")
    counted = await jobs.adopt(Job("a1", schedule=daily, prompt="A.", repeat=5, completed=4, next_run_at=clock.now + 5))
    paused = await jobs.adopt(Job("b2", schedule=daily, prompt="B.", state="paused"))
    broken = await jobs.adopt(Job("c3", schedule=daily, script="absent.py"))
    assert (counted.next_run_at, paused.next_run_at, broken.state) == (clock.now + 5, None, "paused")
    assert "absent.py" in broken.paused_reason
    with pytest.raises(BadInput, match="already"):
        await jobs.adopt(paused)
    await clock.pass_(minutes=1)
    assert [job.id for job in await jobs.all()] == ["b2", "c3"]
    with pytest.raises(NotFound):
        await jobs.output("b2")


async def test_a_week_with_nothing_due_costs_no_request(engine, clock, model):
    model.script("ok")
    await Jobs(engine).create("in 8 days", prompt="Look.")
    assert not [run for _ in range(7 * 4) for run in await clock.pass_(minutes=360)] and not model.requests
    assert len(await clock.pass_(days=2)) == len(model.requests) == 1


async def test_insights_name_the_jobs_that_spent(session, jobs, clock, model):
    made = [await jobs.create("every 1h", prompt="Look.", name=name) for name in ("Tides", "Moon")]
    model.always("Fine.")
    await clock.pass_(minutes=60)
    await jobs.remove(made[1].id)
    twin = await jobs.create("every 1h", prompt="Look again.", name="Moon")
    await clock.pass_(minutes=60)
    shown = (await slash(session, "/insights 7")).text
    assert "`Tides`" in shown and made[0].id not in shown
    assert f"Moon ({made[1].id})" in shown and f"Moon ({twin.id})" in shown
