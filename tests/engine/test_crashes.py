import itertools
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from famulus.app.compose import open_engine
from famulus.core.messages import ToolResult, UserMessage
from famulus.journal.audit import Audit
from tests.engine import dying
from tests.fakes.chat import Call, Reply
from tests.helpers import bodies


def was_killed(setup, commit, moment="after"):
    command = [sys.executable, "-P", dying.__file__, str(commit), moment]
    done = subprocess.run(command, env=setup.env, cwd=setup.workspace, capture_output=True, text=True)
    assert done.returncode in (0, -signal.SIGKILL), done.stderr
    return done.returncode != 0


async def resume(setup):
    async with open_engine(setup.config(), workspace=setup.workspace) as engine:
        session, end = await dying.run_turn(engine)
        return end, await bodies(session, ToolResult), await bodies(session, UserMessage)


def effects(setup):
    file = setup.workspace / "effects"
    return file.read_text().split() if file.exists() else []


def outbox(setup):
    with closing(sqlite3.connect(setup.home / "state.db")) as db:
        return [body for (body,) in db.execute("SELECT body FROM outbox")]


def three_steps(body):
    steps = [
        Reply(calls=[Call("append", {"word": "one"}), Call("count")]),
        Call("append", {"word": "two"}),
        "All done.",
    ]
    return steps[sum(message["role"] == "assistant" for message in body["messages"])]


async def check_recovery(setup, commit):
    """Resumes the turn that was killed, and then empties the home for the next."""
    end, results, messages = await resume(setup)
    assert end.text == "All done." and len(results) == 3, commit
    assert [message.text for message in messages] == [dying.INPUT.text]
    assert len(outbox(setup)) == 1 and "All done." in outbox(setup)[0]
    for word, result in zip(("one", "two"), (r for r in results if r.name == "append"), strict=True):
        allowed = (0, 1) if "outcome is unknown" in result.text else (1,)
        assert effects(setup).count(word) in allowed, (commit, result)
    for file in (*setup.home.glob("state.db*"), setup.workspace / "effects"):
        file.unlink(missing_ok=True)
    shutil.rmtree(setup.home / "run")


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_kill_at_any_commit_loses_nothing_and_repeats_no_effect(setup, model, moment):
    model.respond = three_steps
    for commit in itertools.count(1):
        if not was_killed(setup, commit, moment):
            break
        await check_recovery(setup, commit)
    assert commit > 8


@pytest.mark.parametrize(("commit", "moment"), [(3, "after"), (6, "before"), (8, "after")])
async def test_a_kill_early_midway_or_late_loses_nothing_and_repeats_no_effect(setup, model, commit, moment):
    model.respond = three_steps
    assert was_killed(setup, commit, moment)
    await check_recovery(setup, commit)


async def test_an_effect_whose_result_was_lost_is_reported_as_unknown(setup, model):
    model.respond = three_steps
    assert was_killed(setup, 0)
    _, results, _ = await resume(setup)
    assert effects(setup) == ["one", "two"]
    assert "outcome is unknown" in results[0].text
    async with open_engine(setup.config()) as engine:
        assert [effect.outcome async for effect in Audit(engine.journal.db).effects()] == ["ok", "unknown"]


@pytest.mark.slow
async def test_a_turn_that_kills_the_process_three_times_is_set_aside(setup, model):
    model.respond = lambda body: Call("append", {"word": str(len(body["messages"]))})
    assert [was_killed(setup, 0) for _ in range(4)] == [True, True, True, False]
    end, _, _ = await resume(setup)
    assert end.fault == "crash" and "set this request aside" in outbox(setup)[0]
