import asyncio
import itertools
import sys
from pathlib import Path

import pytest

from famulus.app.compose import open_engine
from famulus.core.jobs import Job
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from tests.fakes.chat import Reply
from tests.helpers import eventually


async def test_a_run_cut_off_in_its_turn_resumes_and_is_delivered_once(setup, model, script):
    model.script(Reply("Never seen.", delay=120), "The result.")
    async with open_engine(setup.config()) as engine:
        await Jobs(engine).create("0.01s", prompt="Look.", script=script("echo ran >> log"), deliver="telegram")
        engine.spawn(engine.shared(Scheduler).serve(), "cron")
        await eventually(lambda: model.requests)
    async with open_engine(setup.config()) as engine:
        assert [len(await engine.shared(Scheduler).tick()) for _ in range(2)] == [1, 0]
        (delivery,) = await engine.journal.outbox.undelivered(0)
    assert delivery.message.text.endswith("The result.") and model.requests[0] == model.requests[1]
    assert (setup.home / "workspace" / "log").read_text() == "ran\n"


@pytest.mark.slow
async def test_a_kill_after_any_commit_gives_one_message_and_no_second_script(engine, model, setup, sent, script):
    model.always("ok")
    jobs, log, outcomes = Jobs(engine), setup.home / "workspace" / "log", set()
    for fatal in itertools.count(1):
        log.unlink(missing_ok=True)
        task = {"prompt": "Look.", "script": script("echo ran >> log"), "deliver": "telegram"}
        await jobs.adopt(Job(f"job{fatal}", schedule=jobs.schedule("2020-01-01"), **task))
        dying = Path(__file__).with_name("dying.py")
        process = await asyncio.create_subprocess_exec(sys.executable, dying, str(fatal), env=setup.env)
        survived = await process.wait() == 0
        await engine.shared(Scheduler).tick()
        (run,) = await jobs.store.runs(f"job{fatal}")
        outcomes.add(run.status)
        assert len(await sent()) == fatal
        assert log.read_text() == "ran\n" if run.status == "ok" else "may or may not" in run.error
        if survived:
            break
    assert fatal > 6 and outcomes == {"ok", "failed"}
