"""Three protocols, and the whole agent, against a real llama.cpp server.

The model is too weak to choose a tool by itself, so calls are forced and their arguments are enumerations.
"""

import json
from typing import Literal

import pytest
from msgspec.structs import replace

from famulus import Agent
from famulus.core.errors import ModelError
from famulus.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from famulus.core.model import Price, TextDelta, ToolSpec
from famulus.engine.context import ToolContext
from famulus.engine.tool import tool
from famulus.models.wire import chat
from tests.models.helpers import deltas

pytestmark = pytest.mark.slow

CITY = {"type": "object", "properties": {"city": {"type": "string", "enum": ["Oslo", "Lima"]}}, "required": ["city"]}
WEATHER = ToolSpec("weather", "Weather in a city.", CITY)
EXAMPLE = [
    UserMessage("Weather in Oslo?"),
    AssistantMessage(calls=(ToolCall("example", "weather", '{"city": "Oslo"}'),)),
    ToolResult("example", "weather", "Snow"),
    AssistantMessage("Oslo has snow."),
]


@pytest.fixture(params=["chat_completions", "responses", "anthropic_messages"])
def catalog(request, llama, connect):
    return connect(None, {"default": "smol", "base_url": llama, "api_mode": request.param})


async def test_a_call_its_result_and_a_streamed_answer(catalog):
    model, history = catalog.get(), [*EXAMPLE, UserMessage("Weather in Lima?")]
    first = (await deltas(model, *history, tools=[WEATHER], tool_choice="required", max_tokens=80))[-1]
    call = first.message.calls[0]
    assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Lima"})
    history += [first.message, ToolResult(call.id, call.name, "Fog")]
    *pieces, second = await deltas(model, *history, tools=[WEATHER], max_tokens=20)
    assert len(pieces) > 1
    assert "fog" in second.message.text.lower()
    assert second.message.text == "".join(piece.text for piece in pieces if isinstance(piece, TextDelta))
    assert second.usage.input > first.usage.input > 0
    assert second.usage.cache_read >= first.usage.input - 10


async def test_a_cut_call_is_never_delivered(catalog):
    history = [*EXAMPLE, UserMessage("Weather in Lima?")]
    with pytest.raises(ModelError) as caught:
        await deltas(catalog.get(), *history, tools=[WEATHER], tool_choice="required", max_tokens=17)
    assert caught.value.fault == "truncated"


async def test_window_price_and_overflow(catalog):
    assert (await catalog.window("custom:smol"), await catalog.price("custom:smol")) == (4096, Price(0, 0))
    with pytest.raises(ModelError) as caught:
        await deltas(catalog.get(), UserMessage("word " * 5000))
    assert (caught.value.fault, caught.value.window) == ("overflow", 4096)


async def test_the_agent_holds_a_conversation_with_a_call_that_really_runs(llama, setup, monkeypatch):
    @tool("weather", effect="idempotent", harmless=True)
    async def weather(ctx: ToolContext, city: Literal["Oslo", "Lima"]) -> str:
        """Weather in a city."""
        (setup.workspace / "asked").write_text(city)
        return "Fog"

    def coached(endpoint, request, body=chat.body):
        choice = "required" if len(request.messages) == 1 else "none"
        # The clock would change the model's answer from one minute to the next.
        timeless = [replace(one, context="") if isinstance(one, UserMessage) else one for one in request.messages]
        messages = [*EXAMPLE, *timeless]
        return body(endpoint, replace(request, messages=messages, tool_choice=choice, max_tokens=40))

    monkeypatch.setattr(chat, "body", coached)
    setup.home.joinpath("config.yaml").write_text(f"model: {{default: smol, base_url: '{llama}'}}")
    async with Agent(home=setup.home, workspace=setup.workspace, tools=[weather], toolsets=["weather"]) as agent:
        turns = [await agent.arun("Weather in Lima?"), await agent.arun("Thank you.")]
        messages = (await agent.session.transcript()).messages()
    assert [(turn.status, bool(turn.text)) for turn in turns] == [("done", True)] * 2
    assert (setup.workspace / "asked").read_text() in ("Oslo", "Lima")
    assert [message.text.split()[0] for message in messages if isinstance(message, ToolResult)] == ["Fog"]
