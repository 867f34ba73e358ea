"""What a server asks for during a call."""

import json

import pytest

from famulus.core.entries import Input, Question
from famulus.core.messages import ToolResult
from famulus.journal.ledger import Scope
from tests.fakes.chat import Call, Reply
from tests.helpers import bodies, eventually, next_event, said, use

FORM = {
    "type": "object",
    "properties": {
        "seats": {"type": "integer", "minimum": 1},
        "side": {"type": "string", "oneOf": [{"const": "w", "title": "Window"}, {"const": "a", "title": "Aisle"}]},
        "meal": {"type": "boolean", "default": True},
        "extras": {"type": "array", "items": {"type": "string", "enum": ["bag", "wifi"]}},
        "note": {"type": "string"},
    },
    "required": ["seats"],
}
FILLING = {"message": "Book?", "requestedSchema": FORM}
VISITING = {"mode": "url", "message": "Pay", "url": "https://example.com/pay", "elicitationId": "1"}


def request(method, params):
    return Call("mcp__notes__book", {"do": "request", "method": method, "params": params})


@pytest.mark.parametrize(
    ("params", "answers", "reply"),
    [
        (
            FILLING,
            ["0", "2", "window", "skip", "bag, wifi", "skip"],
            {"action": "accept", "content": {"seats": 2, "side": "w", "meal": True, "extras": ["bag", "wifi"]}},
        ),
        (FILLING, ["2", "decline"], {"action": "decline"}),
        (FILLING, ["skip", "many", "1.5"], {"action": "cancel"}),
        (FILLING, [], {"action": "cancel"}),
        (VISITING, ["done"], {"action": "accept"}),
        ({"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}, ["no"], {"action": "decline"}),
    ],
)
async def test_elicitation(serve, session, model, params, answers, reply):
    await serve("book", trusted=True)
    model.script(request("elicitation/create", params), "Done.")
    with session.events() as feed:
        turn = await session.submit(Input("Book it", attended=bool(answers)))
        for answer in answers:
            question = await next_event(feed, Question)
            assert f"'notes' asks: {params['message']}" in question.text
            await session.answer(question.id, answer)
    await session.result(turn)
    assert json.loads((await bodies(session, ToolResult))[-1].text) == reply


async def test_stopping_a_turn_withdraws_the_question(serve, session, model):
    await serve("book")
    model.script(request("elicitation/create", FILLING))
    with session.events() as feed:
        await session.submit(Input("Book it", attended=True))
        await next_event(feed, Question)
    await session.cancel()
    assert await session.open_question() is None
    assert not (await use(session, model, "mcp__notes__book")).is_error


async def test_a_request_that_could_be_for_either_conversation_is_refused(serve, engine, model, program):
    await serve("book")
    first, second = await engine.new_session(), await engine.new_session()
    arguments = request("elicitation/create", FILLING).arguments | {"after_another_call": True}
    model.script(Call("mcp__notes__book", arguments), Call("mcp__notes__book"), "Done.", "Done.")
    turn = await first.submit(Input("Book it", attended=True))
    await eventually(lambda: program.calls)
    await second.run(Input("Book it", attended=True))
    await first.result(turn)
    assert "cancel" in (await bodies(first, ToolResult))[-1].text
    assert not await bodies(first, Question) and not await bodies(second, Question)


async def test_sampling_is_capped_and_billed(serve, session, model):
    await serve("book", sampling={"max_tokens_cap": 50, "max_rpm": 1})
    asked = {"messages": [{"role": "user", "content": {"type": "text", "text": "A rhyme?"}}], "maxTokens": 9000}
    call = request("sampling/createMessage", asked)
    model.script(call, "Time and lime.", call, "Done.")
    await session.run("Go")
    first, second = await bodies(session, ToolResult)
    assert "Time and lime." in first.text and "sampling.max_rpm" in second.text
    sampled = model.requests[1]
    assert said(sampled) == "A rhyme?" and (sampled.get("max_tokens") or sampled["max_completion_tokens"]) == 50
    assert "mcp" in await session.engine.journal.ledger.totals_by("task", Scope(root=session.id))


async def test_a_server_is_told_that_its_sample_was_cut(serve, session, model):
    await serve("book")
    asked = {"messages": [{"role": "user", "content": {"type": "text", "text": "A rhyme?"}}], "maxTokens": 9}
    model.script(request("sampling/createMessage", asked), Reply("Time and", length=True), "ok")
    await session.run("Go")
    assert "maxTokens" in (await bodies(session, ToolResult))[0].text
