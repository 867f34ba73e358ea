"""Skills hold their code, and a review sees all of it."""

import json

import pytest

from famulus.core.entries import Entry
from famulus.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from famulus.features.skills.review import digest
from famulus.features.skills.review.reviewer import review
from tests.fakes.chat import Call
from tests.helpers import said
from tests.skills.helpers import learned, manage, put, text

SCRIPT = "".join(f'print("step {number}", {number} * 2)\n' for number in range(100))
WRITE = Call("write_file", {"path": "tally.py", "content": SCRIPT})


def answer(*edits):
    return json.dumps({"edits": [{"name": "tally", **edit} for edit in edits]})


def create(body):
    return {"action": "create", "content": text("tally", "Tally the votes.", body)}


def write(path, content):
    return {"action": "write_file", "file_path": path, "content": content}


async def test_a_review_sees_the_whole_script_labelled_results_and_only_related_skills(library, session, model):
    put(library.root, "vote-count", text("vote-count", "Count the votes of a poll."))
    put(library.root, "coffee", text("coffee", "Descale the club's espresso machine after a hard winter.", "x" * 9000))
    model.script(WRITE, "Done.", '{"edits": []}')
    await session.run("Count the votes in the club's file, and write a summary.")
    await review(session, 0, "a test")
    shown = said(model.requests[-1])
    assert SCRIPT in shown and "RESULT of write_file #1 (ok)" in shown
    assert shown.count("# Existing skill") == 1 and "skill vote-count" in shown


def test_a_crowded_record_drops_what_failed_and_never_cuts_a_script():
    bodies = [UserMessage("Tally them.")]
    for number in range(20):
        call = ToolCall(str(number), "terminal", json.dumps({"command": f"# try {number}\n{SCRIPT}"}))
        bodies += [AssistantMessage(calls=(call,)), ToolResult(call.id, "terminal", "x" * 3000, exit_code=number != 7)]
    record = digest.record([Entry(0, "", None, 0, body) for body in bodies], 9000)
    assert len(record) < 9100 and "Tally them." in record and f"# try 7\n{SCRIPT}" in record
    assert record.count("# try") == record.count(SCRIPT) and "left out" in record


@pytest.mark.parametrize("path", ["tally.py", "./tally.py", "/home/me/work/tally.py", "~/work/tally.py"])
async def test_a_skill_cannot_point_at_a_loose_script(library, session, model, path):
    model.script(Call("terminal", {"command": "cat > tally.py <<EOF\nprint(1)\nEOF"}), "Done.")
    await session.run("Tally the votes.")
    result = await manage(session, model, "create", "tally", content=text("tally", body=f"Run `python3 {path}`."))
    assert "lies outside the skill" in result.text and not library.find("tally")


async def test_a_script_that_the_user_named_may_stay_where_it_is(library, session, model):
    model.script(WRITE, "Done.")
    await session.run("Write tally.py for the project.")
    await manage(session, model, "create", "tally", content=text("tally", body="Run `python3 tally.py`."))
    assert library.find("tally")


async def test_a_review_moves_the_script_in_with_a_check(library, session, model, sandbox):
    model.script(WRITE, "Done.")
    await session.run("Tally the votes.")
    edits = create("Run ${FAMULUS_SKILL_DIR}/scripts/tally.py."), write("scripts/tally.py", SCRIPT)
    model.script(answer(*edits), answer(*edits, write("scripts/check.sh", "python3 scripts/tally.py | grep -q 198")))
    await review(session, 0, "a test")
    assert "has a script but no check" in said(model.requests[-1])
    assert (library.get("tally").folder / "scripts/tally.py").read_text() == SCRIPT


async def test_a_review_may_rewrite_a_script_that_it_was_shown(library, session, model):
    learned(library, "tally", text("tally", "Tally the votes."), {"scripts/tally.py": SCRIPT})
    model.script(Call("skill_view", {"name": "tally"}), "Done.", answer(write("scripts/tally.py", "print(2)\n")))
    await session.run("Who won?")
    (changed,) = await review(session, 0, "a test")
    assert SCRIPT in said(model.requests[-1]) and changed.revision == 2
