"""Refusals that depend on the account, on one file or on one tool, and not on the model."""

import pytest

from famulus.core.errors import ModelError
from famulus.core.messages import AssistantMessage, Attachment, UserMessage
from famulus.core.model import ToolSpec
from famulus.models.wire.schemas import plain_schema
from tests.fakes.chat import FakeModel, Reply
from tests.fakes.strict import FakeGroq, FakeLlamaGrammar, FakeMoonshot, FakeOpenRouter, FakeXai
from tests.models.helpers import HELLO, PNG, answer

LONG = UserMessage("long " * 8000)


@pytest.fixture
def picture(tmp_path):
    def picture(name, data=PNG):
        (tmp_path / name).write_bytes(data)
        return UserMessage("Look", (Attachment(str(tmp_path / name), "image/png"),))

    return picture


async def test_what_the_credit_affords_is_the_limit_of_one_request(serve, connect):
    model = connect(fake := serve(FakeOpenRouter("ok", "ok"))).get()
    await answer(model)
    fake.affordable = 100_000
    await answer(model)
    assert [request.get("max_tokens") for request in fake.requests] == [None, 3395, None]
    fake.affordable = 12
    with pytest.raises(ModelError, match="out of credit"):
        await answer(model)


async def test_an_output_limit_is_lowered_to_fit_the_plan(serve, connect):
    fake = serve(FakeGroq())
    fake.always("ok")
    assert (await answer(connect(fake).get(), max_tokens=12_000)).text == "ok"
    assert 7800 < fake.requests[1]["max_tokens"] < 8000


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (413, "tokens per minute: Limit 1000"),
        (413, "Request too large on tokens per minute (TPM): Limit 8000, Requested 9000"),
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 31538."),
    ],
)
async def test_a_request_above_the_plan_goes_to_the_fallback_at_once(chat, serve, connect, status, words):
    chat.script(Reply(words, status=status))
    catalog = connect(chat, fallback_providers=[{"model": "spare", "base_url": serve(FakeModel("ok")).url}])
    assert (await answer(catalog.get(), LONG, AssistantMessage("Yes."), HELLO)).model == "custom:spare"
    assert (len(chat.requests), await catalog.window(catalog.get().id)) == (1, chat.window)


async def test_without_a_fallback_the_plan_is_named_if_shortening_cannot_help(serve, connect):
    with pytest.raises(ModelError, match=r"your plan.*Limit 8000") as caught:
        await answer(connect(serve(FakeGroq())).get(), LONG)
    assert caught.value.fault == "rate"


async def test_without_a_fallback_a_conversation_is_summarised_to_fit_the_plan(serve, setup, engine):
    fake = serve(FakeGroq("long " * 2500, "long " * 2500))
    fake.always("ok")
    await setup.apply(engine, model={"base_url": fake.url})
    session = await engine.new_session()
    assert [(await session.run("More")).status for _ in range(3)] == ["done"] * 3
    assert await session.window() == 8000


@pytest.mark.parametrize("in_stream", [False, True])
async def test_a_garbled_call_is_retried_and_its_words_teach_nothing(chat, connect, picture, in_stream):
    error = FakeGroq.garbled("unsupported vision, credit balance, prompt is too long")
    chat.script(Reply(events=[error]) if in_stream else Reply(status=400, error=error), "ok")
    assert (await answer(connect(chat).get(), picture("dot.png"))).text == "ok"
    assert chat.requests[0] == chat.requests[1]


async def test_words_that_an_error_echoes_teach_nothing(chat, connect, picture):
    chat.script(Reply(status=422, error={"detail": [{"msg": "Bad field", "input": "images are not supported"}]}))
    with pytest.raises(ModelError, match="Bad field"):
        await answer(connect(chat).get(), picture("dot.png"))


@pytest.mark.parametrize(
    "words",
    [
        "You uploaded an unsupported image. Please make sure your image is valid.",
        "The image data you provided does not represent a valid image.",
        "Unsupported MIME type: image/gif",
        "Could not process image",
    ],
)
async def test_a_damaged_picture_hides_neither_later_ones_nor_other_conversations(chat, connect, picture, words):
    chat.respond = lambda body: Reply(words, status=400) if "base64,iVBORw0KGgo=" in str(body) else "ok"
    damaged, sound = picture("bad.png", PNG[:8]), picture("dot.png")
    for history, images in (([damaged], 0), ([damaged, AssistantMessage("No."), sound], 1), ([sound], 1)):
        await answer(connect(chat).get(), *history)
        assert chat.raw[-1].count(b"base64,") == images
        assert (b"bad.png is not shown: the provider could not read it" in chat.raw[-1]) == (damaged in history)


ODD = {
    "type": "object",
    "$defs": {"Node": {"properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}}},
    "properties": {
        "model": {"enum": ["a/b", "c"], "description": "Which."},
        "name": {"type": ["string", "null"], "pattern": r"\S"},
        "size": {"type": "integer", "anyOf": [{"minimum": 1}, {"type": "string", "const": "all"}]},
        "tree": {"allOf": [{"$ref": "#/$defs/Node"}]},
        "pattern": {},
    },
    "required": ["model", "gone"],
}


@pytest.mark.parametrize("kind", [FakeMoonshot, FakeXai, FakeLlamaGrammar])
async def test_a_refused_schema_is_made_plain_from_then_on(serve, connect, kind):
    fake = serve(kind("ok", "ok"))
    fake.allow(rejected=True)
    for _ in range(2):
        assert (await answer(connect(fake).get(), tools=[ToolSpec("odd", "", ODD)])).text == "ok"
    assert len(fake.rejected) == 1


def test_a_plain_schema_still_tells_the_rules():
    plain = plain_schema(ODD)
    model, name, size, tree, _ = plain["properties"].values()
    assert model == {"type": "string", "description": 'Which. {"enum": ["a/b", "c"]}'}
    assert name == {"type": "string", "description": '{"pattern": "\\\\S"}'}
    assert [choice["type"] for choice in size["anyOf"]] == ["integer", "string"]
    assert (tree["properties"]["children"]["items"]["type"], plain["required"]) == ("object", ["model"])


def test_a_schema_that_is_only_itself_ends():
    assert plain_schema({"properties": {"a": {"$ref": "#/properties/a"}}})["properties"] == {"a": {"type": "string"}}
