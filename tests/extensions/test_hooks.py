import json

import pytest

from famulus.core.events import Notice
from tests.helpers import next_event, said, slash, use

TODO = {"todos": [{"content": "wash"}]}


@pytest.mark.parametrize(
    "command", ["""echo '{"decision": "block", "reason": "not on Sundays"}'""", "echo not on Sundays >&2; exit 2"]
)
async def test_a_shell_hook_blocks_the_calls_it_matches(setup, engine, session, model, command):
    await setup.apply(engine, hooks={"pre_tool_call": [{"command": command, "matcher": "to.o"}]})
    blocked = await use(session, model, "todo", **TODO)
    assert blocked.is_error and "not on Sundays" in blocked.text
    assert not (await use(session, model, "skills_list")).is_error


async def test_a_shell_hook_reads_the_call_as_data_and_adds_context(setup, engine, session, model):
    hooks = {
        "post_tool_call": [{"command": "cat > seen.json"}],
        "pre_llm_call": [{"command": """echo '{"context": "It is raining."}'"""}],
    }
    await setup.apply(engine, hooks=hooks)
    await use(session, model, "skills_list", query="$(touch pwned)")
    seen = json.loads((setup.workspace / "seen.json").read_text())
    assert (seen["tool_name"], seen["tool_input"]["query"]) == ("skills_list", "$(touch pwned)")
    assert not (setup.workspace / "pwned").exists() and "It is raining." in said(model.requests[0])


@pytest.mark.parametrize(
    ("event", "hook", "why"),
    [
        ("pre_tool_call", {"command": "exit 7"}, "7"),
        ("pre_tool_call", {"command": "sleep 9", "timeout": 0.1}, "over"),
        ("pre_tool_call", {"command": "echo '{decision: block}'"}, "JSON"),
        ("post_tool_call", {"command": "exit 7"}, "7"),
    ],
)
async def test_a_broken_hook_is_reported_and_only_a_guard_blocks(setup, engine, session, model, event, hook, why):
    await setup.apply(engine, hooks={event: [hook]})
    with session.events() as feed:
        result = await use(session, model, "todo", **TODO)
        assert result.is_error == (hook["command"] in result.text) == (event == "pre_tool_call")
        assert why in (await next_event(feed, Notice)).text.partition("failed")[2]


async def test_a_python_hook_hears_its_events_and_can_block(setup, engine, session, model):
    (folder := setup.home / "hooks/diary").mkdir(parents=True)
    (folder / "HOOK.yaml").write_text("name: diary\nevents: ['agent:*', 'session:*', 'command:*', pre_tool_call]\n")
    (folder / "handler.py").write_text(
        "from pathlib import Path\n"
        "async def handle(event_type, context):\n"
        "    with Path(context['cwd'], 'events').open('a') as file:\n"
        "        print(event_type, file=file)\n"
        "    return {'action': 'block', 'message': 'no lists'}\n"
    )
    await setup.apply(engine)
    assert "no lists" in (await use(session, model, "todo", **TODO)).text
    await slash(session, "/new")
    assert (setup.workspace / "events").read_text().split() == [
        *("session:start", "agent:start", "agent:step", "pre_tool_call", "agent:step", "agent:end"),
        *("session:end", "command:new", "session:reset"),
    ]


@pytest.mark.parametrize("manifest", ["events: [pre_tool_call", "event: pre_tool_call", ""])
async def test_a_hook_whose_events_are_unknown_blocks_until_it_is_mended(setup, engine, session, model, manifest):
    (folder := setup.home / "hooks/guard").mkdir(parents=True)
    (folder / "HOOK.yaml").write_text(manifest)
    await setup.apply(engine)
    blocked = await use(session, model, "todo", **TODO)
    assert blocked.is_error and "guard/HOOK.yaml" in blocked.text
    (folder / "HOOK.yaml").write_text("events: [gateway:startup]")
    await setup.apply(engine)
    assert not (await use(session, model, "todo", **TODO)).is_error


def test_a_hook_on_a_misspelt_event_is_pointed_out(famulus, setup):
    setup.configure(hooks={"pre_tool_cal": [{"command": "true"}]})
    assert "Did you mean 'pre_tool_call'" in famulus("hooks", "list").stderr
