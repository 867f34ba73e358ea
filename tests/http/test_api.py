"""The OpenAI-compatible server, through the official client."""

import asyncio
import base64
import json
import threading

import httpx2
import openai
import pytest

from famulus.chat.gateway_status import set_paused
from famulus.core.entries import TurnEnd
from famulus.core.errors import BadInput
from famulus.gateway.http.endpoints import api_endpoint
from tests.fakes.chat import Call, Reply
from tests.helpers import bodies, eventually, said
from tests.models.vendors import openai_validator

KEY = "a-key-for-the-tests"
AUTH = {"Authorization": f"Bearer {KEY}"}
TODO = Call("todo", {})
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture
async def origin(serve):
    return await serve("api_server", KEY=KEY)


@pytest.fixture
async def api(origin):
    transport = httpx2.AsyncClient(trust_env=False)
    async with openai.AsyncOpenAI(base_url=f"{origin}/v1", api_key=KEY, http_client=transport) as opened:
        yield opened


async def chat(api, *messages, stream=False):
    if not stream:
        return (await api.chat.completions.create(model="famulus", messages=messages)).choices[0].message.content
    async with api.chat.completions.stream(model="famulus", messages=messages) as events:
        return (await events.get_final_completion()).choices[0].message.content


async def test_models_and_a_completion_with_its_usage(api, engine, model):
    assert [listed.id async for listed in api.models.list()] == [(await api.models.retrieve("famulus")).id]
    model.script(Reply(calls=[TODO], usage=(100, 5, 0)), Reply("Nothing to do.", usage=(120, 7, 100)))
    messages = [{"role": "system", "content": "Speak like a sailor."}, user("What is left?")]
    done = await api.chat.completions.create(model="any", messages=messages, temperature=0.2)
    assert (done.choices[0].message.content, done.choices[0].finish_reason) == ("Nothing to do.", "stop")
    assert (done.usage.prompt_tokens, done.usage.completion_tokens) == (220, 12)
    assert "like a sailor" in said(model.requests[0], "system")
    assert [info.source for info in await engine.journal.sessions.recent()] == ["api_server"]


@pytest.mark.parametrize("stream", [False, True])
async def test_a_known_history_continues_its_session_and_a_regenerated_one_branches(api, engine, model, stream):
    model.script(Reply("Looking.", calls=[TODO]), "Nothing.", "Sure.", "Certain.")
    first = await chat(api, user("What is left?"), stream=stream)
    assert first == ("Looking.\n\nNothing." if stream else "Nothing.")
    history = [user("What is left?"), {"role": "assistant", "content": first}]
    assert await chat(api, *history, user("Sure?"), stream=stream) == "Sure."
    assert model.requests[2]["messages"][:4] == model.requests[1]["messages"]
    assert len(await engine.journal.sessions.recent()) == 1
    await chat(api, *history, user("Certain?"), stream=stream)
    assert said(model.requests[3], "tool") and "Sure" not in str(model.requests[3]["messages"])


async def test_a_history_from_elsewhere_and_an_image(api, setup, model):
    model.script("ok")
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
    asked = user([{"type": "text", "text": "And this?"}, image])
    await chat(api, user("I am Ada."), {"role": "assistant", "content": "Hello, Ada."}, asked)
    assert [message["role"] for message in model.requests[0]["messages"]] == ["system", "user", "assistant", "user"]
    assert [file.read_bytes() for file in (setup.home / "files" / "api").iterdir()] == [base64.b64decode(PIXEL)]


async def test_text_arrives_while_it_is_written(api, model):
    model.script(Reply("One two three four five six.", hold=(hold := threading.Event())))
    options = {"stream": True, "stream_options": {"include_usage": True}}
    text = ""
    async for chunk in await api.chat.completions.create(model="famulus", messages=[user("Count.")], **options):
        text += "".join(choice.delta.content or "" for choice in chunk.choices)
        if text:
            hold.set()
    assert text == "One two three four five six." and chunk.usage.total_tokens


@pytest.mark.slow
async def test_responses_continue_by_id_and_by_conversation(api, model):
    model.always("ok")
    model.script("Hello, Ada.", "You are Ada.")
    first = await api.responses.create(model="famulus", input="I am Ada.", instructions="Be brief.")
    async with api.responses.stream(
        model="famulus", input=[user("Who am I?")], previous_response_id=first.id
    ) as events:
        deltas = [event.delta async for event in events if event.type == "response.output_text.delta"]
        second = await events.get_final_response()
    assert "".join(deltas) == second.output_text == "You are Ada." and "I am Ada." in said(model.requests[1])
    assert (await api.responses.retrieve(first.id)).output_text == "Hello, Ada."
    for text in ("I am Bo.", "Who am I?"):
        await api.responses.create(model="famulus", input=text, conversation="kitchen")
    assert "I am Bo." in said(model.requests[3]) and "Ada" not in said(model.requests[3])
    with pytest.raises(openai.NotFoundError):
        await api.responses.create(model="famulus", input="Hello.", previous_response_id="resp_absent-1")


async def test_requests_at_once_get_their_own_answers(api, model):
    model.respond = lambda body: said(body)[-1]
    first = await api.responses.create(model="famulus", input="0")
    asks = (api.responses.create(model="famulus", input=text, previous_response_id=first.id) for text in "123")
    assert [response.output_text for response in await asyncio.gather(*asks)] == list("123")


async def test_a_failed_turn_is_an_error_that_the_client_does_not_repeat(api, model):
    model.respond = lambda body: Reply("No such model", status=404)
    with pytest.raises(openai.InternalServerError, match="No such model"):
        await chat(api, user("Hello."))
    assert len(model.requests) == 1
    with pytest.raises(openai.APIError, match="No such model"):
        await chat(api, user("Hello."), stream=True)
    events = [event async for event in await api.responses.create(model="famulus", input="Hello.", stream=True)]
    assert "No such model" in events[-1].response.error.message


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_stops_its_turn(api, engine, model, stream):
    model.script(Reply("Too late.", delay=120))
    asking = asyncio.create_task(chat(api, user("Hello."), stream=stream))
    await eventually(lambda: model.requests)
    (session,) = engine.running_sessions()
    asking.cancel()
    assert [end.status for end in await eventually(lambda: bodies(session, TurnEnd))] == ["cancelled"]


async def test_refusals(origin, client, engine, model):
    async def status(body, headers=AUTH):
        content = json.dumps(body) if isinstance(body, dict) else body
        reply = await client.post(f"{origin}/v1/chat/completions", content=content, headers=headers)
        assert reply.json()["error"]["message"]
        return reply.status_code, reply.headers.get("retry-after")

    async def endless():
        for _ in range(11):
            yield b" " * 2**20

    good = {"messages": [user("Hello.")]}
    not_an_image = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,é"}}]
    assert await status(good, {}) == await status(good, {"Authorization": "Bearer é".encode()}) == (401, None)
    for bad in (b"{", b"\xff", b"[" * 100_000, {"messages": []}, {"messages": [user(not_an_image)]}):
        assert await status(bad) == (400, None)
    assert await status(good | {"n": 2}) == await status(good | {"tool_choice": "required"}) == (400, None)
    assert await status(b" " * (10 * 2**20 + 1)) == await status(endless()) == (413, None)
    await set_paused(engine.journal, True)
    assert await status(good) == (503, "60") and not model.requests


async def test_the_rate_limit_is_not_used_up_by_wrong_keys(serve, client):
    url = f"{await serve('api_server', KEY=KEY, RATE_LIMIT='2')}/v1/models"
    assert {(await client.get(url)).status_code for _ in range(40)} == {401, 429}
    replies = [await client.get(url, headers=AUTH) for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429] and int(replies[2].headers["retry-after"])


async def test_a_new_key_applies_without_a_restart(origin, client, engine, setup, is_up):
    async def accepts(key):
        try:
            return (await client.get(f"{origin}/v1/models", headers={"Authorization": f"Bearer {key}"})).is_success
        except httpx2.TransportError:
            return False

    setup.env["API_SERVER_KEY"] = "another-key"
    await setup.apply(engine)
    await eventually(lambda: accepts("another-key"))
    assert not await accepts(KEY)


@pytest.mark.parametrize(
    ("variables", "says"),
    [({}, "needs a key"), ({"KEY": "short", "HOST": "0.0.0.0"}, "16 characters"), ({"PORT": "http"}, "a number")],
)
def test_it_does_not_start_unsafely(setup, variables, says):
    setup.env |= {f"API_SERVER_{name}": value for name, value in {"ENABLED": "1", **variables}.items()}
    with pytest.raises(BadInput, match=says):
        api_endpoint(setup.config())


@pytest.mark.slow
async def test_replies_fit_the_specification(origin, client, model):
    model.always("ok")

    async def post(path, **body):
        text = (await client.post(f"{origin}/v1/{path}", json={"model": "famulus", **body}, headers=AUTH)).text
        lines = [line.removeprefix("data: ") for line in text.splitlines() if line.startswith(("data: {", "{"))]
        return list(map(json.loads, lines))

    usage = {"stream": True, "stream_options": {"include_usage": True}}
    replies = {
        "ListModelsResponse": [(await client.get(f"{origin}/v1/models", headers=AUTH)).json()],
        "CreateChatCompletionResponse": await post("chat/completions", messages=[user("Hello.")]),
        "CreateChatCompletionStreamResponse": await post("chat/completions", messages=[user("Hello.")], **usage),
        "Response": await post("responses", input="Hello."),
        "ResponseStreamEvent": await post("responses", input="Hello.", stream=True),
        "ErrorResponse": await post("responses"),
    }
    model.script(Reply("No such model", status=404))
    replies["ResponseStreamEvent"] += await post("responses", input="Hello.", stream=True)
    for schema, values in replies.items():
        validator = openai_validator(schema)
        errors = [error for value in values for error in validator.iter_errors(value)]
        # `nullable` is OpenAPI 3.0's, and unknown to JSON Schema.
        assert values and [e.message for e in errors if not (e.instance is None and e.schema.get("nullable"))] == []
