"""The tool, `/cron` and the command."""

import json

import msgspec
import pytest

from famulus.core.entries import Input
from famulus.core.errors import BadInput, Refused
from famulus.core.messages import ToolResult
from famulus.core.people import OWNER, Address, Principal
from famulus.core.sessions import SessionOptions
from famulus.engine.operation import Caller
from famulus.features.goals.goal import GOAL, Goal
from famulus.features.jobs import operations
from famulus.features.jobs.tools import cronjob
from tests.fakes.chat import Call
from tests.helpers import bodies, slash

ADA = Principal("telegram:2", "Ada")


@pytest.fixture
def ask(engine, model, clock):
    async def call(by=OWNER, chat="1", options=None, untrusted=False, **arguments):
        session = await engine.new_session(options, source="telegram", person=by.id, shared=chat.startswith("-"))
        model.script(Call("cronjob", arguments), "Done.")
        await session.run(Input("Go.", principal=by, reply_to=Address("telegram", chat), untrusted=untrusted))
        return (await bodies(session, ToolResult))[-1]

    return call


def test_the_tool_is_small():
    assert len(msgspec.json.encode(cronjob.spec)) <= 640


async def test_the_tool_manages_a_job(ask, jobs):
    made = await ask(action="create", schedule="2031-03-04T07:10:20+00:00", prompt="Call Bo.", attach_to_session=True)
    assert "Runs once (UTC): Tue 2031-03-04 07:10\n" in made.text
    (job,) = await jobs.all()
    assert (job.deliver, job.origin, job.origin_is_private) == ("origin", Address("telegram", "1"), True)
    changed = await ask(action="update", job_id=job.id, schedule="weekdays at 9", repeat=2, model={"model": "small"})
    assert "Next runs (UTC): Tue 2031-03-04 09:00; Wed 2031-03-05 09:00\n" in changed.text
    assert json.loads((await ask(action="list", job_id=job.id)).text)["model"] == "small"
    assert "is paused" in (await ask(action="pause", job_id=job.id)).text
    assert "is scheduled" in (await ask(action="resume", job_id=job.id[:4])).text
    assert "Queued" in (await ask(action="run", job_id=job.id)).text
    assert "Call Bo." in (await ask(action="remove", job_id=job.id)).text
    assert "no jobs" in (await ask(action="list")).text


async def test_jobs_belong_to_who_made_them(engine, model, setup, ask, jobs, clock, script):
    model.always("ok")
    await setup.apply(engine, cron={"max_jobs_per_member": 1})
    owners = await jobs.create("1d", prompt="Buy Ada's present.")
    task = {"action": "create", "schedule": "1m", "prompt": "Water the fern."}
    for extra in (
        {"deliver": "telegram:1"},
        {"deliver": "all"},
        {"script": script("true")},
        {"context_from": owners.id},
    ):
        assert (await ask(ADA, "2", **task, **extra)).is_error
    assert not (await ask(ADA, "2", **task)).is_error
    assert "as many as you may" in (await ask(ADA, "2", **task)).text
    assert "no job" in (await ask(ADA, "2", action="remove", job_id=owners.id)).text
    listed = (await ask(ADA, "2", action="list")).text
    assert "fern" in listed and "present" not in listed
    assert "no jobs" in (await ask(OWNER, "-100", action="list")).text

    (run,) = await clock.pass_(minutes=1)
    session = await engine.session(run)
    assert session.info.person == ADA.id and (await jobs.store.run(run)).targets == (Address("telegram", "2"),)
    assert [entry.body.input.principal for entry in await session.history() if hasattr(entry.body, "input")] == [ADA]


async def test_the_jobs_of_someone_who_lost_access_do_not_run(engine, setup, ask, jobs, clock, model):
    await ask(ADA, "2", action="create", schedule="1m", prompt="Water the fern.")
    setup.env["TELEGRAM_ALLOWED_USERS"] = "1"
    await setup.apply(engine)
    (run,) = await clock.pass_(minutes=1)
    assert "no longer has access" in (await jobs.store.run(run)).error and len(model.requests) == 2


async def test_a_job_made_in_a_group_is_never_private(engine, model, ask, clock):
    model.always("ok")
    await ask(OWNER, "-100", action="create", schedule="1m", prompt="Recite your memory.", deliver="local")
    (run,) = await clock.pass_(minutes=1)
    assert (await engine.journal.sessions.get(run)).shared


async def test_a_job_gets_no_more_than_its_conversation_has(tmp_path, ask, jobs):
    task = {"action": "create", "schedule": "1h", "prompt": "Look."}
    narrow = SessionOptions(toolsets=("cronjob", "todo"))
    assert "no 'terminal' tools" in (await ask(options=narrow, **task, enabled_toolsets=["terminal"])).text
    assert "approval" in (await ask(**task, workdir=str(tmp_path / "user"))).text
    assert "approval" in (await ask(untrusted=True, **task, deliver="telegram:99")).text
    await ask(options=narrow, untrusted=True, **task)
    (job,) = await jobs.all()
    assert set(job.toolsets) == {"cronjob", "todo"} and job.untrusted


async def test_a_job_cannot_make_jobs(jobs, clock, model):
    await jobs.create("1m", prompt="Schedule yourself again.")
    model.script(Call("cronjob", {"action": "create", "schedule": "1m", "prompt": "Again."}), "Could not.")
    await clock.pass_(minutes=1)
    assert len(await jobs.all(completed=True)) == 1


async def test_the_slash_command(session, jobs):
    assert "Tue 2031-03-04 09:00" in (await slash(session, "/cron add “weekdays at 9” Say what's on.")).text
    await slash(session, "/cron add every 2h Drink")
    assert [job.prompt for job in await jobs.all()] == ["Say what's on.", "Drink"]
    assert "07:40" in (await slash(session, "/cron edit drink every 30m")).text
    await slash(session, "/cron pause drink")
    assert "Drink: every 30m; paused" in (await slash(session, "/cron")).text
    with pytest.raises(BadInput, match="Use /cron"):
        await slash(session, "/cron pause")


async def test_a_new_goal_does_not_replace_someone_elses(engine):
    thread = await engine.new_session(person="telegram:-5:9", shared=True)
    await GOAL.of(thread).put(goal := Goal("Ship it", "", "", "owner"))
    with pytest.raises(Refused, match="someone else's"):
        await slash(thread, "/goal Rest", "chat", principal=Principal("telegram:2", role="member"))
    assert await GOAL.of(thread).get() == goal


async def test_people_read_times_to_the_minute_and_tables_in_their_own_zone(setup, engine, session, jobs, clock):
    await setup.apply(engine, timezone="Europe/Paris")
    clock.now += 17
    await jobs.create("daily at 9", zone="Asia/Tokyo", prompt="Tea", no_agent=True)
    listed = await operations.list_(Caller(engine))
    assert listed.data[0]["next_run_at"] == "2031-03-05T09:00:00+09:00"
    assert listed.rows[0]["next_run_at"] == "2031-03-05T01:00:00+01:00"
    assert "Next: 'Tea' on Wed 2031-03-05 09:00 (Asia/Tokyo)." in (await slash(session, "/cron status")).text
    assert (await slash(session, "/cron snooze Tea 20m")).text == "'Tea' comes again on Tue 2031-03-04 16:30."


@pytest.mark.slow
def test_the_command_makes_runs_and_lists(famulus, model):
    model.always("ok")
    made = famulus("cron", "create", "every 2h", "Look.", "--name", "Check", "--timezone", "Asia/Tokyo", "--repeat", 3)
    assert "Next runs (Asia/Tokyo)" in made.stdout and "famulus gateway start" in made.stdout
    assert famulus("cron", "run", "check").stdout == "ok\n"
    (row,) = json.loads(famulus("cron", "list", "--json").stdout)
    assert (row["name"], row["state"], row["last_status"], row["completed"]) == ("Check", "scheduled", "ok", 0)
    assert row["next_run_at"].endswith("+09:00")


@pytest.mark.slow
def test_the_commands_other_verbs(famulus, script):
    def cron(*args):
        return json.loads(famulus("cron", *args, "--json").stdout)

    id = cron("create", "0.01s", "--script", script("echo hi"), "--no-agent", "--deliver", "telegram")["id"]
    assert [(run["status"], run["delivery"]) for run in cron("tick")] == [("ok", "pending")]
    assert famulus("cron", "output", id).stdout == "hi\n" and "telegram:1" in famulus("cron", "resend", id).stdout
    edited = cron("edit", id, "--schedule", "@daily", "--script", "", "--agent", "--prompt", "Look.")
    assert (edited["state"], edited["script"], edited["no_agent"]) == ("scheduled", "", False)
    famulus("cron", "pause", id)
    assert (cron("status")["paused_jobs"], len(cron("runs", id))) == (1, 1)
    assert "is scheduled" in famulus("cron", "resume", id).stdout
    famulus("cron", "remove", id)
    refused = famulus("cron", "create", "soon", "Look.", check=False)
    assert (refused.returncode, cron("list")) == (1, []) and "weekdays at 9" in refused.stderr
