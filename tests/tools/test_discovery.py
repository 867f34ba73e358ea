import json

from famulus.engine.registry import ToolSource
from famulus.engine.tool import Tool
from tests.helpers import use


async def echo(ctx, **arguments):
    return json.dumps(arguments)


def crowd(engine):
    schema = {"type": "object", "properties": {"id": {"type": "string"}}}
    described = {f"get_record_{n}": f"Fetch record type {n}." for n in range(3000)}
    described["refundInvoice"] = "Pay a customer back."
    tools = [
        Tool(f"mcp__erp__{name}", text, echo, "mcp-erp", deferred=True, schema=schema)
        for name, text in described.items()
    ]

    async def source(session):
        return tools

    engine.registry.add(ToolSource("erp", source))


async def test_thousands_of_tools_cost_a_line_and_can_be_found_and_called(engine, session, model):
    model.always("ok")
    await session.run("Hello")
    crowd(engine)
    session = await engine.new_session()
    await session.run("Hello")
    assert 0 < len(json.dumps(model.requests[1])) - len(json.dumps(model.requests[0])) < 100

    found = await use(session, model, "tool_search", query="refunding invoices")
    assert json.loads(found.text.splitlines()[0])["name"] == "mcp__erp__refundInvoice"
    assert len((await use(session, model, "tool_search", query="mcp-erp")).text) < 10_000
    through = await use(session, model, "tool_call", name="mcp__erp__refundInvoice", arguments='{"id": "7"}')
    direct = await use(session, model, "mcp__erp__refundInvoice", id="7")
    assert through.text == direct.text == '{"id": "7"}'
    assert model.requests[-1]["tools"] == model.requests[0]["tools"]


async def test_no_match_says_what_there_is(session, model):
    assert "delegate_task" in (await use(session, model, "tool_search", query="zzz")).text


async def test_a_tool_that_is_switched_off_cannot_be_reached_indirectly(session, model):
    await session.configure(without=("todo",))
    assert "no tool 'todo'" in (await use(session, model, "tool_call", name="todo")).text
