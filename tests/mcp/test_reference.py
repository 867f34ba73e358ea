"""The official reference servers, and a server on the 2026 protocol made with the official SDK."""

import asyncio
import sys
from subprocess import PIPE

import pytest

from famulus.core.entries import Input, Question
from famulus.core.messages import ToolResult
from tests.fakes.chat import Call
from tests.helpers import bodies, eventually, next_event, slash, use
from tests.mcp.conftest import UNASKED

pytestmark = pytest.mark.slow

# The reference server listens on all interfaces unless it is made not to.
ON_LOOPBACK = """
const net = require("net"), listen = net.Server.prototype.listen;
net.Server.prototype.listen = function () {
    return listen.call(this, +process.env.PORT, "127.0.0.1", () => console.log("port", this.address().port));
};
"""
MODERN = """
from typing import Annotated
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("modern")

class Guest(BaseModel):
    name: str

def who() -> Elicit[Guest]:
    return Elicit("Who is coming?", Guest)

@server.tool()
async def greet(ctx: Context, guest: Annotated[Guest, Resolve(who)]) -> str:
    server.add_tool(lambda: "", name="grown")
    await ctx.notify_tools_changed()
    return f"Hello {guest.name}, by {ctx.protocol_version}"

server.run()
"""


async def test_everything_over_stdio(setup, npm, engine, session, model):
    await setup.apply(
        engine, mcp_servers={"all": {**UNASKED, "command": npm("mcp-server-everything"), "args": ["stdio"]}}
    )
    assert "5" in (await use(session, model, "mcp__all__get-sum", a=2, b=3)).text
    assert "[image/png, " in (await use(session, model, "mcp__all__get-tiny-image")).text
    assert "temperature" in (await use(session, model, "mcp__all__get-structured-content", location="Chicago")).text
    assert "demo://resource/dynamic/text/{resourceId}" in (await use(session, model, "mcp__all__list_resources")).text
    assert (
        "Resource 1"
        in (await use(session, model, "mcp__all__read_resource", uri="demo://resource/dynamic/text/1")).text
    )
    assert "args-prompt" in (await use(session, model, "mcp__all__list_prompts")).text
    assert (
        "Oslo"
        in (await use(session, model, "mcp__all__get_prompt", name="args-prompt", arguments={"city": "Oslo"})).text
    )
    assert "New York" in (await slash(session, '/all.args-prompt "New York"')).submit.text

    model.script(Call("mcp__all__trigger-sampling-request", {"prompt": "A rhyme?"}), "Time and lime.", "Done.")
    await session.run("Sample")
    assert "Time and lime." in (await bodies(session, ToolResult))[-1].text
    assert "decline" in await answering(session, model, "mcp__all__trigger-elicitation-request", "decline")


@pytest.mark.parametrize(("mode", "path"), [("streamableHttp", "mcp"), ("sse", "sse")])
async def test_everything_over_http_through_a_restart(setup, npm, engine, session, model, tmp_path, mode, path):
    (preload := tmp_path / "loopback.cjs").write_text(ON_LOOPBACK)
    argv, port = (npm("node"), "-r", preload, npm("mcp-server-everything"), mode), "0"
    for _ in range(2):
        process = await asyncio.create_subprocess_exec(*argv, env=setup.env | {"PORT": port}, stdout=PIPE)
        try:
            port = await anext(line.split()[1].decode() async for line in process.stdout if line.startswith(b"port"))
            await setup.apply(engine, mcp_servers={"all": {**UNASKED, "url": f"http://127.0.0.1:{port}/{path}"}})
            assert "Echo: hi" in (await use(session, model, "mcp__all__echo", message="hi")).text
            assert "decline" in await answering(session, model, "mcp__all__trigger-elicitation-request", "decline")
        finally:
            process.kill()
            await process.wait()


async def test_filesystem(setup, npm, engine, session, model):
    (note := setup.workspace / "note.txt").write_text("Buy flour")
    await setup.apply(engine, mcp_servers={"fs": {"command": npm("mcp-server-filesystem"), "args": ["."]}})
    assert (await use(session, model, "mcp__fs__read_text_file", path=str(note))).text.endswith("Buy flour")
    assert "approval" in (await use(session, model, "mcp__fs__write_file", path=str(note), content="Gone")).text
    assert note.read_text() == "Buy flour"
    await answering(session, model, "mcp__fs__write_file", "once", path=str(note), content="Bought")
    assert note.read_text() == "Bought"


async def test_the_2026_protocol(setup, engine, session, model):
    await setup.apply(engine, mcp_servers={"new": {**UNASKED, "command": sys.executable, "args": ["-c", MODERN]}})

    async def has(name):
        return f"mcp__new__{name}" in await session.tools()

    await eventually(lambda: has("greet"))
    assert "Hello Ada, by 2026-" in await answering(session, model, "mcp__new__greet", "Ada")
    await eventually(lambda: has("grown"))


async def answering(session, model, tool, answer, **arguments):
    model.script(Call(tool, arguments), "Done.")
    with session.events() as feed:
        turn = await session.submit(Input("Go", attended=True))
        await session.answer((await next_event(feed, Question)).id, answer)
    await session.result(turn)
    return (await bodies(session, ToolResult))[-1].text
