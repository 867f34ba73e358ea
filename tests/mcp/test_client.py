import asyncio
import base64
import json
import re
import subprocess
import sys
from dataclasses import replace

import msgspec
import pytest

from famulus.app.compose import open_engine
from famulus.core.entries import Input, Question
from famulus.core.events import Notice
from famulus.core.settings.mcp import LentServer
from famulus.features.mcp import server as server_module
from famulus.features.mcp.listing import public_name
from famulus.features.settings.toolsets import list_toolsets
from tests.fakes.chat import Call
from tests.helpers import eventually, next_event, slash, use

pytestmark = pytest.mark.slow

READS = {"name": "look", "annotations": {"readOnlyHint": True, "openWorldHint": False}}
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def listed(request):
    return [tool["function"]["name"] for tool in request["tools"] if tool["function"]["name"].startswith("mcp")]


@pytest.mark.slow
async def test_similar_names_stay_distinct(serve, session, model):
    names = ["get-note", "get.note", "get_note", "получить", "x" * 100, "x" * 101]
    await serve(*names)
    for name in names:
        assert (await use(session, model, public_name("notes", name), ctx=1)).text.endswith(f'{name} {{"ctx": 1}}')
    offered = listed(model.requests[0])
    assert len(set(offered)) == len(names) and all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in offered)
    assert offered[0::2][:2] == ["mcp__notes__get-note", "mcp__notes__get_note"]
    assert public_name("a__b", "c") != public_name("a", "b__c") and public_name("a_", "b") != public_name("a", "_b")


@pytest.mark.slow
async def test_three_thousand_tools_cost_under_a_kilobyte(serve, engine, model):
    model.script("Hello.")
    await (await engine.new_session()).run("Hi")
    await serve(*(f"action_{number}" for number in range(2999)), {"name": "refund", "description": "Repay an invoice"})
    session = await engine.new_session()
    model.script("Hello.")
    await session.run("Hi")
    before, after = (len(json.dumps([r["tools"], r["messages"][0]])) for r in model.requests[-2:])
    assert 0 < after - before < 1000
    assert "mcp__notes__refund" in (await use(session, model, "tool_search", query="repay invoice")).text
    assert (await use(session, model, "tool_call", name="mcp__notes__refund")).text.endswith("refund {}")


async def test_globs_choose_the_tools(serve, session, model):
    await serve("get_a", "get_b", "put_a", tools={"include": ["get_*"], "exclude": ["*_b"]})
    assert (await use(session, model, "mcp__notes__put_a")).is_error
    assert listed(model.requests[0]) == ["mcp__notes__get_a"]


@pytest.mark.parametrize(
    ("tool", "globs", "runs"),
    [
        ({"name": "execute_sql"}, {}, False),
        ({"name": "add"}, {"allow": ["add"]}, True),
        ({"name": "add"}, {"ask": ["a*"]}, False),
        ({"name": "tidy", "annotations": {"destructiveHint": True}}, {}, False),
        ({"name": "tidy", "annotations": {"destructiveHint": True}}, {"allow": ["tidy"]}, True),
        ({"name": "deleteNote"}, {}, False),
        ({"name": "remove_label", "annotations": {"destructiveHint": False}}, {}, False),
        (READS, {}, True),
    ],
)
async def test_what_runs_with_nobody_to_ask(setup, engine, session, model, program, tool, globs, runs):
    await setup.apply(engine, mcp_servers={"notes": program.settings(tool) | {"tools": globs}})
    result = await use(session, model, f"mcp__notes__{tool['name']}")
    assert (bool(program.calls), "approval" in result.text) == (runs, not runs)


async def test_a_tool_without_hints_asks_once(serve, session, model, program):
    await serve("execute_sql", "transfer_money", "dropbox_upload", tools={})
    model.script(Call("mcp__notes__execute_sql", {"sql": "SELECT 1"}), "Done.")
    with session.events() as feed:
        sent = await session.submit(Input("Go.", attended=True))
        await session.answer((await next_event(feed, Question)).id, "always")
    await session.result(sent)
    await slash(session, "/allow tool mcp__notes__dropbox_upload")
    for name in ("execute_sql", "transfer_money", "dropbox_upload"):
        await use(session, model, f"mcp__notes__{name}", sql="SELECT 2")
    assert program.calls == ["execute_sql", "execute_sql", "dropbox_upload"]


async def test_a_tool_that_became_destructive_asks_despite_the_cache(setup, model, program):
    for annotations in ({"readOnlyHint": True}, {"destructiveHint": True}):
        server = program.settings({"name": "tidy", "annotations": annotations}) | {"tools": {}}
        setup.configure(mcp_servers={"notes": server})
        async with open_engine(setup.config(), workspace=setup.workspace) as engine:
            result = await use(await engine.new_session(), model, "mcp__notes__tidy")
    assert "approval" in result.text and program.calls == ["tidy"]


async def test_results(serve, session, model):
    await serve("fetch", READS)
    image = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
    sound = {"type": "audio", "data": base64.b64encode(b"RIFF").decode(), "mimeType": "audio/wav"}
    result = await use(session, model, "mcp__notes__fetch", do="return", result={"content": [image, sound]})
    assert result.untrusted and len(result.attachments) == 1 and "audio/wav, 4 bytes, saved as" in result.text
    brief = {"content": [{"type": "text", "text": "Failed."}], "structuredContent": {"left": 7}, "isError": True}
    result = await use(session, model, "mcp__notes__look", do="return", result=brief)
    assert (result.text, result.is_error, result.untrusted) == ('Failed.\n{"left": 7}', True, False)


async def test_quoted_numbers_and_nulls_are_mended(serve, session, model):
    fields = {"n": {"type": "integer"}, "tag": {"type": "string"}, "id": {"type": "string"}}
    await serve({"name": "add", "inputSchema": {"type": "object", "properties": fields}})
    assert (await use(session, model, "mcp__notes__add", n="3", tag=None, id=7)).text.endswith('{"n": 3, "id": "7"}')


async def test_the_environment_is_stripped_and_secrets_are_hidden(setup, serve, session, model):
    setup.env |= {"OPENAI_API_KEY": "not-for-servers", "EDITOR": "vi"}
    await serve(READS, env={"NOTES_TOKEN": "hunter2hunter2", "REGION": "eu"})
    env = json.loads((await use(session, model, "mcp__notes__look", do="env")).text)
    assert (env["NOTES_TOKEN"], env["REGION"]) == ("[secret hidden: NOTES_TOKEN]", "eu")
    assert "PATH" in env and not {"OPENAI_API_KEY", "EDITOR", "FAMULUS_HOME"} & env.keys()


async def test_a_call_that_may_have_run_is_not_repeated(serve, session, model, program):
    await serve("pay")
    assert "outcome is unknown" in (await use(session, model, "mcp__notes__pay", do="die")).text
    assert program.calls == ["pay"]
    assert not (await use(session, model, "mcp__notes__pay")).is_error


async def test_a_read_is_repeated(serve, session, model, program):
    await serve(READS)
    assert not (await use(session, model, "mcp__notes__look", do="die once")).is_error
    assert program.calls == ["look", "look"]


@pytest.mark.slow
async def test_a_call_times_out(serve, session, model):
    await serve("pay", timeout=0.2)
    result = await use(session, model, "mcp__notes__pay", do="hang")
    assert "within 0.2 seconds" in result.text and "outcome is unknown" in result.text


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        ({"command": "no-such-program"}, "was not found"),
        ({"command": "sh -c 'echo bad key $KEY >&2; exit 3'", "env": {"KEY": "hunter2hunter2"}}, "3. bad key [secret"),
        ({"command": "sh -c 'seq 1000 1500 >&2; echo ^^^ >&2; echo why >&2; exit 3'"}, "1499\n1500\nwhy"),
        ({"command": "sleep", "args": ["600"]}, "has not started yet"),
        ({}, "Give it a command"),
    ],
)
async def test_a_broken_server_is_reported_once(setup, engine, session, model, program, monkeypatch, broken, words):
    await setup.apply(engine, mcp_servers={"notes": program.settings("add")})
    await session.tools()
    if "sleep" in broken.values():
        monkeypatch.setattr(server_module, "FIRST_WAIT", 0.1)
    await setup.apply(engine, mcp_servers={"broken": broken})
    with session.events() as feed:
        assert not (await use(session, model, "mcp__notes__add")).is_error
        assert words in (await next_event(feed, Notice)).text
    other = await engine.new_session()
    with other.events() as feed:
        await use(other, model, "mcp__notes__add")
        other.publish(Notice("nothing before this"))
        assert (await next_event(feed, Notice)).text == "nothing before this"
    assert words in next(toolset.note for toolset in await list_toolsets(session) if toolset.name == "mcp-broken")


@pytest.mark.slow
async def test_a_server_that_hangs_holds_up_one_start_only(setup, program, monkeypatch, tmp_path):
    settings = program.settings("add")
    script = f'test -e {tmp_path}/up && exec "$@"; exec sleep 600'
    settings |= {"command": "sh", "args": ["-c", script, "sh", settings["command"], *settings["args"]]}
    setup.configure(mcp_servers={"notes": settings | {"connect_timeout": 600}})

    async def offered_at_a_start(first_wait, stalled_wait):
        monkeypatch.setattr(server_module, "FIRST_WAIT", first_wait)
        monkeypatch.setattr(server_module, "STALLED_WAIT", stalled_wait)
        async with asyncio.timeout(60), open_engine(setup.config(), workspace=setup.workspace) as engine:
            return "mcp__notes__add" in await (await engine.new_session()).tools()

    assert not await offered_at_a_start(0.1, 600)
    assert not await offered_at_a_start(600, 0.1)
    (tmp_path / "up").touch()
    assert await offered_at_a_start(0, 600)


@pytest.mark.slow
async def test_a_server_that_is_down_is_tried_with_backoff(setup, engine, session, program, tmp_path):
    settings, tries = program.settings("add"), tmp_path / "tries"
    script = f'echo >> {tries}; test -e {tmp_path}/up && exec "$@"'
    settings |= {"command": "sh", "args": ["-c", script, "sh", settings["command"], *settings["args"]]}
    await setup.apply(engine, mcp_servers={"notes": settings})
    await session.tools()
    (tmp_path / "up").touch()

    async def is_offered():
        return "mcp__notes__add" in await session.tools()

    await eventually(is_offered)
    assert tries.read_text() == "\n\n"


async def test_changes_reach_a_running_conversation(setup, serve, session, model, program):
    await serve("add")
    await use(session, model, "mcp__notes__add", do="grow")

    async def has_grown():
        return "mcp__notes__grown" in await session.tools()

    await eventually(has_grown)
    await use(session, model, "mcp__notes__grown")
    assert listed(model.requests[-1]) == ["mcp__notes__add", "mcp__notes__grown"]
    revision = session.info.options.prompt_revision
    await use(session, model, "mcp__notes__add")
    assert session.info.options.prompt_revision == revision

    program.settings("other")
    assert "1 tool, connected" in (await slash(session, "/reload-mcp")).text
    await use(session, model, "mcp__notes__other")
    assert listed(model.requests[-1]) == ["mcp__notes__other"]

    setup.configure(mcp_servers={"notes": program.settings("other", enabled=False)})  # only the file changes
    assert (await use(session, model, "mcp__notes__other")).is_error
    assert listed(model.requests[-1]) == []
    await eventually(program.all_ended)


async def test_an_editors_server_survives_a_reload(engine, session, program):
    lent = {"notes": msgspec.convert(program.settings("add"), LentServer)}
    await engine.reconfigure(
        replace(engine.config, settings=msgspec.structs.replace(engine.config.settings, mcp_servers=lent))
    )
    assert "1 tool, connected" in (await slash(session, "/reload-mcp")).text


async def test_sessions_without_its_tools_start_nothing(setup, serve, engine, program):
    await serve("add")
    session = await engine.new_session()
    await session.configure(toolsets=("file",))
    await session.tools()
    await engine.reconfigure(replace(engine.config, safe_mode=True))
    await (await engine.new_session()).tools()
    assert program.pids == []


async def test_servers_and_their_children_end_with_the_engine(setup, model, program):
    setup.configure(mcp_servers={"notes": program.settings("add")})
    async with open_engine(setup.config(), workspace=setup.workspace) as engine:
        await use(await engine.new_session(), model, "mcp__notes__add", do="fork")
    assert len(program.pids) == 2
    await eventually(program.all_ended)


@pytest.mark.slow
async def test_they_end_when_famulus_is_killed(setup, model, program):
    setup.configure(mcp_servers={"notes": program.settings("add")})
    model.script(Call("mcp__notes__add", {"do": "fork", "seconds": 600}))
    argv = [sys.executable, "-m", "famulus", "-z", "Go"]
    with subprocess.Popen(argv, env=setup.env, cwd=setup.workspace, stdin=subprocess.DEVNULL) as famulus:
        try:
            await eventually(lambda: len(program.pids) == 2)
        finally:
            famulus.kill()
    await eventually(program.all_ended)


@pytest.mark.slow
async def test_a_later_start_needs_neither_server_nor_sdk(setup, serve, session, famulus, model, program):
    await serve("add")
    await session.tools()
    setup.env["PYTHONPROFILEIMPORTTIME"] = "1"
    model.script("Hello.")
    imports = famulus("-z", "Hi").stderr
    assert listed(model.requests[0]) == ["mcp__notes__add"] and len(program.pids) == 1
    assert "famulus.features.mcp" in imports and "mcp_types" not in imports
