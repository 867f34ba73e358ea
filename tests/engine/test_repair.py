import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from famulus.core.messages import AssistantMessage, ToolCall
from famulus.engine.repair import repair, tool_name
from tests.fakes.chat import Call
from tests.helpers import said, use

TOOLS = ("terminal", "read_file", "write_file", "mcp__notes__pin")


def calls_in(message):
    calls = repair(message, TOOLS, (), amid_prose=True).calls
    return [(call.name, json.loads(call.arguments)) for call in calls if not call.error]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("ReadFile", "read_file"),
        ("functions.read-file", "read_file"),
        ("termnal", "terminal"),
        ("bash", "terminal"),
        ("terminal<|channel|>commentary", "terminal"),
        ("frobnicate", None),
        ("mcp__notes__unpin", None),
    ],
)
def test_names(written, meant):
    assert tool_name(written, TOOLS) == meant


@pytest.mark.parametrize(
    "arguments",
    [
        '{"command": "echo a,}",}',
        "{'command': 'echo a,}'}",
        '```json\n{"command": "echo a,}"}\n```',
        json.dumps('{"command": "echo a,}"}'),
    ],
)
def test_nearly_right_arguments_are_read(arguments):
    message = AssistantMessage(calls=(ToolCall("1", "terminal", arguments),))
    assert calls_in(message) == [("terminal", {"command": "echo a,}"})]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(min_size=1), st.data())
@pytest.mark.slow
def test_arguments_cut_anywhere_are_never_completed(command, data):
    whole = json.dumps({"command": command, "timeout": 100})
    cut = whole[: data.draw(st.integers(1, len(whole) - 1))]
    (call,) = repair(AssistantMessage(calls=(ToolCall("1", "terminal", cut),)), TOOLS, ()).calls
    assert call.error and call.arguments == "{}"


@pytest.mark.parametrize(
    "text",
    [
        'Sure.\n<tool_call>\n{"name": "terminal", "arguments": {"command": "ls `pwd`"}}\n</tool_call>',
        '<tool_call>{"name": "terminal", "arguments": {"command": "ls `pwd`"}}',
        "<tool_call><function=terminal><parameter=command>\nls `pwd`\n</parameter></function></tool_call>",
        '<function=terminal>{"command": "ls `pwd`"}</function>',
        '{"name": "terminal", "parameters": {"command": "ls `pwd`"}}',
        '```json\n{"name": "terminal", "arguments": {"command": "ls `pwd`"}}\n```',
        '[TOOL_CALLS][{"name": "terminal", "arguments": {"command": "ls `pwd`"}}]',
        '{"name": "terminal", "arguments": {"command": "ls `pwd`"}}\n\nThe folder holds three files.',
        '{"tool": "terminal", "args": {"command": "ls `pwd`"},}',
        'Sure.\n<invoke name="terminal"><parameter name="command">ls `pwd`</parameter></invoke>',
        '<function_calls>\n<invoke name="terminal">\n<parameter name="command">ls `pwd`</parameter>\n</invoke>',
        '<minimax:tool_call><invoke name="terminal"><parameter name="command">ls `pwd`</parameter></invoke>',
        '<｜DSML｜invoke name="terminal"><｜DSML｜parameter name="command" string="true">ls `pwd`</｜DSML｜parameter>'
        "</｜DSML｜invoke>",
        "<tool_call>terminal\n<arg_key>command</arg_key>\n<arg_value>ls `pwd`</arg_value>\n</tool_call>",
        'Thought: look.\nAction: terminal\nAction Input: {"command": "ls `pwd`"}\nObservation: three files',
        'Action: terminal\n```json\n{"command": "ls `pwd`"}\n```',
    ],
)
def test_a_call_written_as_text_is_made(text):
    assert calls_in(AssistantMessage(text)) == [("terminal", {"command": "ls `pwd`"})]


@pytest.mark.parametrize(
    "text",
    [
        'A call looks like this:\n```\n<tool_call>{"name": "terminal", "arguments": {}}</tool_call>\n```',
        'You could send {"name": "terminal", "arguments": {"command": "ls"}} to it.',
        '{"name": "Ada", "arguments": {"strong": true}}',
        "Models use a <tool_call> tag.",
        'The trace reads:\n\nAction: terminal\nAction Input: {"command": "ls"}\n\nI ignored it.',
        '```json\n{"name": "terminal", "arguments": {"command": "ls"}}\n```\nThis is only an example.',
        pytest.param(" " * 50_000 + "\n" * 50_000 + "x", id="blank"),
        'Action: review\n{"owner": "Ada"}',
        'ReAct has this form:\n```\nAction: terminal\n{"command": "ls"}\n```',
    ],
)
def test_talk_about_a_call_stays_talk(text):
    assert repair(AssistantMessage(text), TOOLS, ()) == AssistantMessage(text)


@pytest.mark.parametrize(
    "text",
    [
        '<invoke name="write_file"><parameter name="path">a</parameter><parameter name="content">hal',
        'Action: write_file\nAction Input: {"path": "a", "content": "hal',
    ],
)
def test_a_written_call_that_breaks_off_is_answered_and_not_run(text):
    (call,) = repair(AssistantMessage(text), TOOLS, (), amid_prose=True).calls
    assert call.error and call.arguments == "{}"


def test_ids_that_a_server_reuses_are_replaced():
    twice = AssistantMessage(calls=(ToolCall("0", "terminal", "{}"),) * 2 + (ToolCall("old", "terminal", "{}"),))
    ids = [call.id for call in repair(twice, TOOLS, {"old"}).calls]
    assert ids[0] == "0" and len({*ids, "old"}) == 4


async def test_loose_types_are_forgiven(session, model, probe):
    await use(session, model, "look", at=7, times="2", tags='["a"]')
    await use(session, model, "look", at="x", times=None, tags="a")
    assert probe.ran == [("look", "7", 2, ["a"]), ("look", "x", 1, ["a"])]


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (Call("frobnicate", {}), "Your tools: "),
        (Call("look", {"att": "x"}), "Did you mean 'at'?"),
        (Call("look", {}), "Missing `at`"),
        (Call("look", {"at": "x", "times": "many"}), "Expected `int`, got `str` - at `times`"),
        (Call("look", '{"at": "x'), "Send the call again"),
    ],
)
async def test_a_bad_call_gets_an_error_to_act_on(session, model, probe, call, advice):
    model.script(call, "Sorry.")
    assert (await session.run("Go")).text == "Sorry."
    assert advice in said(model.requests[-1], "tool") and not probe.ran
