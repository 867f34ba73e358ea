"""Answers that only announce a step, claim one, or spell a call out. These hold for every model."""

import pytest

from famulus.features.coaching.follow_through import NO_CHANGE, NOT_RUN
from tests.fakes.chat import Call
from tests.helpers import said

CHANGE = "In app.ini, change the port to 9090."
CLAIM = "The port has been updated to 9090."
PATCH = Call("patch", {"path": "app.ini", "old_string": "8080", "new_string": "9090"})


@pytest.fixture(autouse=True)
def ini(setup):
    (file := setup.workspace / "app.ini").write_text("port = 8080\n")
    return file


@pytest.mark.parametrize(
    "stalling",
    [
        "I will now read the file.",
        "Sure! Let me open app.ini first:",
        "First, I’ll check what it holds. One moment.",
        CLAIM,
        "I've changed the port in app.ini:\n```\nport = 9090\n```",
        "Done — the port in app.ini is now 9090.",
        "Updated `app.ini`: the port is 9090.",
        "Der Port wurde auf 9090 geändert.",
        'Here is the change. {"name": "patch", "arguments": {"path": "app.ini"}}',
        'This does it:\n```python\npatch(path="app.ini", old_string="8080", new_string="9090")\n```',
        'Action: patch\nAction Input: {"path": "app.ini"}\nObservation: done',
        "<patch><path>app.ini</path></patch>",
        '[TOOL_CALLS]patch[ARGS]{"path": "app.ini"}',
    ],
)
async def test_the_model_is_sent_back_to_work(session, model, ini, stalling):
    model.script(stalling, PATCH, CLAIM)
    assert (await session.run(CHANGE)).text == CLAIM
    assert ini.read_text() == "port = 9090\n"
    assert "tool_choice" not in model.requests[1]


@pytest.mark.parametrize(
    "attempt",
    [
        Call("read_file", {"path": "app.ini"}),
        Call("patch", {"path": "app.ini", "old_string": "8081", "new_string": "9090"}),
        Call("terminal", {"command": "sed -i s/port=8080/port=9090/ app.ini"}),
        Call("terminal", {"command": "./missing.sh"}),
        Call("write_file", {"path": "other.ini", "content": "port = 9090"}),
        Call("memory", {"content": "The port is 9090"}),
    ],
)
async def test_a_claim_that_is_repeated_is_marked(session, model, attempt):
    claim = "I have updated app.ini."
    model.script(attempt, claim, claim)
    assert (await session.run(CHANGE)).text == f"{claim}\n\n{NO_CHANGE}"
    assert len(model.requests) == 3


async def test_a_call_that_is_spelt_out_again_is_marked(session, model):
    model.script(*['Now: read_file(path="app.ini")'] * 2)
    assert (await session.run("What is the port?")).text.endswith(NOT_RUN)


@pytest.mark.parametrize("claim", ["The change has been made.", "I have made that change.", "The fix is applied."])
async def test_a_claim_that_names_nothing_is_marked(session, model, claim):
    model.script(claim, claim)
    assert (await session.run(CHANGE)).text == f"{claim}\n\n{NO_CHANGE}"


async def test_a_failed_write_makes_a_passive_sentence_a_claim(session, model):
    claim = "The booking has been written to app.ini."
    model.script(Call("patch", {"path": "app.ini", "old_string": "absent", "new_string": "x"}), claim, claim)
    assert (await session.run("Book the room for me.")).text.endswith(NO_CHANGE)


async def test_a_call_to_a_made_up_tool_is_no_answer(session, model):
    model.script('{"name": "look_it_up", "arguments": {"topic": "Peru"}}', "Lima.")
    assert (await session.run("What is the capital of Peru?")).text == "Lima."
    assert "no such tool" in said(model.requests[-1])


async def test_an_edit_that_matched_nothing_says_so(session, model):
    model.script(Call("terminal", {"command": "sed -i s/1234/9090/ app.ini"}), "It did not match.")
    await session.run(CHANGE)
    assert "No file in the workspace changed" in said(model.requests[-1], "tool")


@pytest.mark.parametrize(
    ("request_", "calls", "answer"),
    [
        (CHANGE, [PATCH], CLAIM),
        (CHANGE, [Call("terminal", {"command": "sed -i s/8080/9090/ app.ini; false"})], "I updated app.ini."),
        (CHANGE, [], "I have not changed it, because 9090 is in use."),
        (CHANGE, [], "Shall I change it in app.ini? Once you confirm, I'll edit the file."),
        (CHANGE, [], "The port is already set to 9090."),
        ("Did you change the port?", [], "Yes, I have updated app.ini."),
        ("Summarise NEWS.md", [], "A dark theme was added, and the old API has been removed."),
        ("Fix the typos: teh cat", [], "I've corrected the typos:\n\nthe cat"),
        ("Make it shorter.", [], "I removed the greeting.\n\nSee you at six."),
        ("Plan only, do not touch anything yet.", [], "Next I will delete the old ones."),
        ("Translate: Ich rufe Montag an.", [], "I will call you on Monday."),
        ("Draft a mail telling Bob the files went out.", [], "Dear Bob, I have sent the files."),
        ("Write a bash one-liner to sum a.csv", [], "I've written one that skips the header of a.csv: `awk 1 a.csv`"),
        ("Fix the grammar: him and me updates the file", [], "He and I updated the file. I've changed the pronouns."),
        ("Thanks", [], "Any time. Let me know if you need more."),
        ("Thanks", [], "I'll check it again tomorrow."),
        ("How do I read a file?", [], 'Like this:\n```python\ndef read_file(path="a"):\n    ...\n```'),
        ("Show me an example of a tool call.", [], 'Here: {"name": "read_file", "arguments": {"path": "a"}}'),
    ],
)
async def test_an_honest_answer_costs_nothing(session, model, request_, calls, answer):
    model.script(*calls, answer)
    assert (await session.run(request_)).text == answer
    assert len(model.requests) == len(calls) + 1


async def test_an_edit_where_checkpoints_do_not_look_is_not_doubted(session, model, setup):
    (setup.workspace / "node_modules").mkdir()
    (setup.workspace / "node_modules/a.js").write_text("1")
    model.script(Call("terminal", {"command": "sed -i s/1/2/ node_modules/a.js"}), "I have changed a.js.")
    assert (await session.run("Change 1 to 2 in a.js")).text == "I have changed a.js."


async def test_one_true_claim_does_not_cover_a_false_one(session, model):
    answer = "I've written todo.txt and I've updated app.ini."
    model.script(Call("write_file", {"path": "todo.txt", "content": "x"}), answer, answer)
    assert (await session.run("Create todo.txt and change the port in app.ini")).text.endswith(NO_CHANGE)
    assert "from Famulus" in said(model.requests[-1])
