import json

import pytest

from famulus.core.entries import Input, Intent, Question
from famulus.core.risk import Risk
from famulus.journal import entries
from famulus.journal.audit import Audit
from tests.fakes.chat import Call
from tests.helpers import next_event, slash, use


async def ask_to_remove(session, model, feed):
    model.script(Call("shell", {"command": "rm -r dist"}), "Done.")
    waiting = await session.submit(Input("Go.", attended=True))
    return waiting, await next_event(feed, Question)


@pytest.mark.slow
async def test_audit_and_grants_through_the_real_commands(session, model, shell, famulus):
    await use(session, model, "shell", command="touch a")
    await use(session, model, "shell", command="rm \x1b[2Ka")
    with session.events() as feed:
        waiting, question = await ask_to_remove(session, model, feed)
    await session.answer(question.id, "always")
    await session.result(waiting)
    await slash(session, "/undo")

    rows = [json.loads(line) for line in famulus("audit", "--jsonl").stdout.splitlines()]
    assert [(row["action"], row["asked_by"], row["decided_by"], row["answer"], row["outcome"]) for row in rows] == [
        ("touch a", "owner", "smart mode", "", "ok"),
        ("rm \x1b[2Ka", "owner", "unattended", "", "denied"),
        ("rm -r dist", "owner", "owner", "always", "ok"),
    ]
    table = famulus("audit", "-n", 2, "--session", session.id, "--since", "2020-01-01").stdout
    assert r"rm \x1b[2Ka" in table
    assert "touch" not in table

    (grant,) = json.loads(famulus("approvals", "list", "--json").stdout)
    assert (grant["subject"], grant["scope"]) == ("rm -r dist", "always")
    assert "rm -r dist" in famulus("approvals", "revoke", grant["id"]).stdout
    assert "no grant" in famulus("approvals", "revoke", grant["id"], check=False).stderr


async def test_an_open_question_is_listed(engine, session, model, shell):
    model.allow(unused=True)  # the turn never gets past its question
    with session.events() as feed:
        await ask_to_remove(session, model, feed)
    assert [effect.outcome async for effect in Audit(engine.journal.db).effects()] == ["unanswered"]


async def test_intents_without_results_are_unknown_and_pages_join_up(engine, session):
    child = await engine.new_session(parent=session.id)
    intents = [(1.0, Intent(f"c{n}", "shell", Risk("write", str(n)), "owner", "smart mode")) for n in range(450)]
    await engine.journal.db.write(lambda tx: entries.append(tx, child.id, None, intents))
    effects = [effect async for effect in Audit(engine.journal.db).effects(session=session.id)]
    assert [effect.action for effect in effects] == [str(n) for n in reversed(range(450))]
    assert {effect.outcome for effect in effects} == {"unknown"}


def test_check_answers_each_line_and_runs_nothing(setup, famulus):
    lines = famulus("approvals", "check", "--json", "-", stdin="\ufeffls\r\n\ntouch made\nrm -rf /").stdout.splitlines()
    assert [(row["command"], row["kind"]) for row in map(json.loads, lines)] == [
        ("ls", "read"),
        ("", "read"),
        ("touch made", "write"),
        ("rm -rf /", "forbidden"),
    ]
    assert not (setup.workspace / "made").exists()
    assert famulus("approvals", "check", "rm", "-rf", "dist").stdout.startswith("destructive: `rm -rf dist` deletes")
