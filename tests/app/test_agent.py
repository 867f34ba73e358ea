import pytest

from famulus import Agent, ToolContext, tool
from tests.fakes.chat import Call
from tests.helpers import said


@tool("shop", effect="read")
async def stock(ctx: ToolContext, item: str) -> str:
    """How much is left."""
    return f"3 kg of {item}"


def test_an_agent_holds_a_conversation_with_a_tool_of_your_own(setup, model):
    model.script(Call("stock", {"item": "flour"}), "Three kilos.", "Flour.")
    with Agent(home=setup.home, workspace=setup.workspace, tools=[stock], toolsets=["shop"]) as agent:
        assert agent.run("How much flour?").text == "Three kilos."
        assert agent.run("/title Stock").text == "Title: Stock"
    assert [entry["function"]["name"] for entry in model.requests[0]["tools"]] == ["stock"]
    with Agent(home=setup.home, resume="Stock") as agent:
        assert agent.run("Of what?").text == "Flour."
    assert "3 kg of flour" in said(model.requests[-1], "tool")


async def test_the_async_form(setup, model):
    model.script("ok")
    async with Agent(home=setup.home, workspace=setup.workspace) as agent:
        assert (await agent.arun("Hello")).text == "ok"


def test_running_outside_with_says_how(setup):
    with pytest.raises(RuntimeError, match="with Agent"):
        Agent().run("Hello")
