import json
import sys

import pytest

from famulus.core.people import Address
from famulus.features.memory.store import Memory
from famulus.journal.audit import Audit
from tests.fakes.chat import Call
from tests.helpers import said


@pytest.fixture
def call(engine):
    from mcp import Client

    from famulus.features.mcp.serving import build

    async def call(tool, /, **arguments):
        async with Client(build(engine)) as client:
            result = await client.call_tool(tool, arguments)
        return ("Error: " if result.is_error else "") + result.content[0].text

    return call


async def test_asking_and_reading_back(setup, engine, call, model):
    setup.env["SHOP_TOKEN"] = "hunter2hunter2"
    await setup.apply(engine)
    model.script("Rye is cheaper.", "By a tenth.")
    first = json.loads(await call("ask", prompt="Which flour? My key is hunter2hunter2"))
    second = json.loads(await call("ask", prompt="By how much?", session=first["session"]))
    assert second == {"session": first["session"], "status": "done", "answer": "By a tenth."}
    assert "Which flour?" in said(model.requests[-1])
    assert [(row["session"], row["source"]) for row in json.loads(await call("sessions_list"))] == [
        (first["session"], "mcp")
    ]
    messages = await call("session_read", session=first["session"])
    assert len(json.loads(messages)) == 4 and "hunter2" not in messages
    assert json.loads(await call("session_search", query="rye"))[0]["content"] == "Rye is cheaper."
    assert (await call("session_read", session="nowhere")).startswith("Error")
    assert (await call("ask", prompt=" ")).startswith("Error")


async def test_a_client_can_approve_nothing(setup, engine, call, model):
    await setup.apply(engine, approvals={"mode": "manual"})
    model.script(Call("write_file", {"path": "new.txt", "content": "x"}), "I could not.")
    await call("ask", prompt="Write a file")
    assert "nobody is here" in said(model.requests[-1], "tool") and not (setup.workspace / "new.txt").exists()


async def effects(engine):
    return [(effect.tool, effect.outcome) async for effect in Audit(engine.journal.db).effects()]


async def test_memory(engine, call, model):
    assert await call("memory_add", content="Prefers rye", target="user") == "Saved."
    assert json.loads(await call("memory_read")) == [{"target": "user", "text": "Prefers rye"}]
    assert [note.source for note in await Memory(engine.config, engine.journal).notes()] == ["mcp"]
    assert await effects(engine) == [("memory", "ok")]
    assert await call("sessions_list") == "[]" and not model.requests


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"hooks": {"pre_tool_call": [{"command": "echo Not today >&2; exit 2"}]}}, "Not today"),
        ({"approvals": {"deny": ["memory *"]}}, "forbid"),
        ({"agent": {"disabled_toolsets": ["memory"]}}, "switched off"),
    ],
)
async def test_a_clients_own_calls_pass_the_gate(setup, engine, call, settings, words):
    await setup.apply(engine, **settings)
    assert words in await call("memory_add", content="Prefers rye")
    assert await call("memory_read") == "[]"


async def test_skills(setup, call):
    (folder := setup.home / "skills" / "order-flour").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: order-flour\ndescription: Order flour\n---\nRing the mill.\n")
    (folder / "mills.md").write_text("North Mill")
    (folder / "link.md").symlink_to(setup.home / "config.yaml")
    assert {"name": "order-flour", "description": "Order flour"} in json.loads(await call("skills_list"))
    assert "Ring the mill." in await call("skill_view", name="order-flour")
    assert await call("skill_view", name="order-flour", file_path="mills.md") == "North Mill"
    for outside in ("../../config.yaml", "link.md"):
        assert (await call("skill_view", name="order-flour", file_path=outside)).startswith("Error")


async def test_sending(setup, engine, call):
    assert "/sethome" in await call("send_message", text="Hello")
    setup.env |= {"TELEGRAM_BOT_TOKEN": "123456:abcdefgh", "TELEGRAM_HOME_CHANNEL": "42"}
    await setup.apply(engine)
    assert "Queued" in await call("send_message", text="Bread is ready")
    assert (await engine.journal.outbox.next_for(Address("telegram", "42"))).message.text == "Bread is ready"
    assert await effects(engine) == [("send_message", "ok")]
    assert "not a known chat" in await call("send_message", text="Hello", target="telegram:43")


@pytest.mark.slow
async def test_the_command_over_stdio(setup, model):
    from mcp import Client, StdioServerParameters

    argv = ["-m", "famulus", "mcp", "serve"]
    model.script("Hello.")
    async with Client(
        StdioServerParameters(command=sys.executable, args=argv, env=setup.env, cwd=setup.workspace)
    ) as client:
        assert "Hello." in (await client.call_tool("ask", {"prompt": "Hi"})).content[0].text
