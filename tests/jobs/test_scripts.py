import asyncio

import pytest
from msgspec.structs import replace

from famulus.app.compose import open_engine
from famulus.core.people import Address
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from tests.fakes.chat import Call, Reply
from tests.helpers import eventually, said, slash


async def test_output_feeds_the_prompt_and_only_named_secrets_reach_it(engine, setup, jobs, clock, model, script):
    model.script("ok")
    (setup.home / ".env").write_text("SHOP_REGION=north\nOTHER_REGION=south\n")
    await setup.apply(engine, terminal={"env_passthrough": ["SHOP_REGION"]})
    name = script("import os\nprint('regions', os.getenv('SHOP_REGION'), os.getenv('OTHER_REGION'))", "my job.py")
    await jobs.create("1m", prompt="Sum up.", script=name)
    await clock.pass_(minutes=1)
    assert "regions north None" in said(model.requests[0])


async def test_a_script_is_sandboxed(engine, setup, jobs, clock, script):
    if not (await engine.host()).protection.confined:
        pytest.skip("no sandbox works here")
    name = script(f"touch inside; touch {setup.home}/outside; echo done")
    await jobs.create("1m", script=name, no_agent=True, workdir=str(setup.workspace))
    await clock.pass_(minutes=1)
    assert (setup.workspace / "inside").exists() and not (setup.home / "outside").exists()


async def test_a_script_is_under_undo_and_pushes_out_nothing_of_the_agents(engine, setup, session, jobs, clock, script):
    if not (await engine.host()).protection.watched:
        pytest.skip("commands cannot be watched here")
    await setup.apply(engine, checkpoints={"max_snapshots": 2})
    await session.call("write_file", {"path": "note", "content": "The agent's"})
    (log := setup.workspace / "log").write_text("")
    await jobs.create("every 1m", script=script("echo -n x >> log"), no_agent=True, workdir=str(setup.workspace))
    for _ in range(12):
        await clock.pass_(minutes=1)
    listing = (await slash(session, "/rollback")).text
    assert "job.sh, for the job" in listing
    await slash(session, "/rollback 12")
    assert log.read_text() == "x" * 10
    await slash(session, "/rollback last")
    assert not (setup.workspace / "note").exists() and log.read_text() == "x" * 10


@pytest.mark.parametrize("sandbox", ["auto", "off"])
async def test_what_undo_could_not_restore_blocks_a_script(engine, setup, session, jobs, clock, script, sandbox):
    await setup.apply(engine, checkpoints={"max_file_mb": 1}, terminal={"sandbox": sandbox})
    (data := setup.workspace / "data").write_bytes(b"x" * 2**21)
    (setup.workspace / "old").touch()
    job = await jobs.create(
        "every 1m", script=script(": > data && rm old"), no_agent=True, workdir=str(setup.workspace)
    )
    with data.open("a"):  # With reflinks, its size alone would be no obstacle.
        (run,) = await clock.pass_(minutes=1)
    assert (await jobs.store.run(run)).status == "blocked" and data.stat().st_size
    [notice] = await engine.journal.outbox.undelivered(0)
    assert "2 MB" in notice.message.text
    assert notice.message.actions[0].command == f"/allow no-undo {data} --job {job.id}"

    await slash(session, notice.message.actions[0].command)
    await clock.pass_(minutes=1)
    assert not data.stat().st_size
    await slash(session, "/rollback 1")
    assert (setup.workspace / "old").exists()


async def test_a_large_file_stops_no_script_that_plainly_leaves_it_alone(engine, setup, jobs, clock, script):
    await setup.apply(engine, checkpoints={"max_file_mb": 1}, terminal={"sandbox": "off"})
    (setup.workspace / "film").write_bytes(b"x" * 2**21)
    text = "#!/bin/bash\ndf -h . | tail -1\ndate >> checked"
    await jobs.create("every 1m", script=script(text), no_agent=True, workdir=str(setup.workspace))
    await clock.pass_(minutes=1)
    assert (setup.workspace / "checked").exists()


async def test_a_job_that_the_first_release_made_in_a_group_has_the_groups_files(engine, setup, jobs, clock, model):
    (diary := setup.workspace / "diary").write_text("zebra")
    job = await Jobs(engine, chat=Address("telegram", "-1"), shared=True).create("1m", prompt="Read the diary.")
    await jobs.store.change(job.id, lambda job: replace(job, group=""))
    model.script(Call("read_file", {"path": str(diary)}), "Done.")
    (run,) = await clock.pass_(minutes=1)
    assert (await engine.session(run)).info.place == "telegram:-1"
    assert "zebra" not in str(model.requests)


@pytest.mark.parametrize(
    ("text", "fields", "status", "message"),
    [
        ("echo 'Disk at 91%'; echo noise >&2", {"no_agent": True}, "ok", "Disk at 91%"),
        ("\ufeffname=café\r\necho $name.\r\n", {"no_agent": True}, "ok", "café."),
        ("true", {"no_agent": True}, "silent", None),
        ("""echo looked; echo '{"wakeAgent": false}'""", {}, "skipped", None),
        ("echo 'no route' >&2; exit 3", {}, "failed", "exited with code 3.\nno route"),
        ("sleep 100", {}, "failed", "(cron.script_timeout_seconds)."),
    ],
)
async def test_runs_that_cost_no_tokens(engine, setup, jobs, clock, model, sent, script, text, fields, status, message):
    await setup.apply(engine, cron={"script_timeout_seconds": 0.3 if "sleep" in text else 60})
    await jobs.create("1m", script=script(text), **fields)
    (run,) = await clock.pass_(minutes=1)
    assert (await jobs.store.run(run)).status == status and not model.requests
    assert [message in text for _, text in await sent()] == ([True] if message else [])


async def test_on_change_wakes_the_model_until_a_change_has_been_reported(jobs, clock, model, script):
    await jobs.create("every 1m", prompt="Report.", script=script("echo 10"), on_change=True)
    model.script("It is 10.", Reply("Refused", status=400), "It is 12.")
    for price in (10, 10, 12, 12, 12):
        script(f"echo {price}")
        await clock.pass_(minutes=1)
    assert [run.status for run in await jobs.store.runs()][::-1] == ["ok", "skipped", "failed", "ok", "skipped"]
    assert "It is 10." in said(model.requests[-1])


async def test_an_interrupted_script_is_reported_and_not_repeated(setup, script):
    log = setup.home / "workspace" / "log"
    async with open_engine(setup.config()) as engine:
        job = await Jobs(engine).create("1d", script=script("echo ran >> log; sleep 100"), no_agent=True)
        await Jobs(engine).run_now(job.id)
        engine.spawn(engine.shared(Scheduler).serve(), "cron")
        await eventually(lambda: log.exists() and log.read_text())
    async with open_engine(setup.config()) as engine:
        await asyncio.wait_for(engine.shared(Scheduler).tick(), 60)
        (notice,) = await engine.journal.outbox.undelivered(0)
    assert "may or may not have done its work" in notice.message.text and log.read_text() == "ran\n"
