"""What the engine may rely on, whatever the protocol."""

import asyncio
import base64
import json
import threading

import pytest

from famulus.core.errors import ModelError
from famulus.core.messages import Attachment, ToolResult, UserMessage
from famulus.core.model import ReasoningDelta, Request, Retrying, TextDelta, ToolSpec, Usage
from tests.fakes.chat import Call, Reply
from tests.fakes.protocols import FAKES, FakeBedrock, FakeGemini, signature
from tests.models.helpers import HELLO, PNG, answer, deltas


@pytest.fixture(params=FAKES)
def fake(request, serve):
    return serve(FAKES[request.param]())


@pytest.fixture
def model(fake, connect):
    return connect(fake, {"api_key": "secret-key"}).get()


def results(message):
    return [ToolResult(call.id, call.name, "contents") for call in message.calls]


async def test_text_and_reasoning_stream_and_usage_is_counted(fake, model):
    fake.script(Reply("Grüße\u2028世界 🎉", reasoning="Let me see.", usage=(100, 20, 60)))
    *pieces, completed = await deltas(model)
    assert [type(piece) for piece in pieces] == [ReasoningDelta, ReasoningDelta, TextDelta, TextDelta]
    assert "".join(piece.text for piece in pieces[2:]) == completed.message.text == "Grüße\u2028世界 🎉"
    assert (completed.message.reasoning, completed.message.model) == ("Let me see.", model.id)
    assert completed.usage == Usage(100, 20, 60)
    assert any(value.endswith("secret-key") for value in fake.headers[0].values())


async def test_parallel_calls_go_there_and_back(fake, model):
    fake.script(Reply("Reading.", [Call("read", {"path": "a"}), Call("read", {})]), "Done.")
    first = await answer(model)
    assert [json.loads(call.arguments) for call in first.calls] == [{"path": "a"}, {}]
    assert len({call.id for call in first.calls}) == 2
    assert (await answer(model, HELLO, first, *results(first))).text == "Done."


async def test_broken_arguments_are_delivered_verbatim(fake, model):
    if isinstance(fake, FakeGemini):
        fake.script(Reply(events=[{"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}]), "Again.")
        assert (await answer(model)).text == "Again."
    else:
        fake.script(Call("read", "{path: 'a',"))
        assert (await answer(model)).calls[0].arguments == "{path: 'a',"


async def test_half_a_call_is_never_delivered(fake, model):
    fake.respond = lambda body: Reply(calls=[Call("read", {"path": "long"})], cut=True)
    with pytest.raises(ModelError, match="broke before the reply ended") as caught:
        await deltas(model)
    assert (caught.value.fault, len(fake.requests)) == ("outage", 4)


async def test_a_stream_that_closes_politely_but_early_is_retried(fake, model):
    content, _ = fake.events(Reply("Half of it", [Call("read", {"path": "a"})]), 1, 1, 0)
    fake.script(Reply(events=content[:-1]), "Whole.")
    seen = await deltas(model)
    assert any(isinstance(delta, Retrying) for delta in seen)
    assert (seen[-1].message.text, seen[-1].message.calls) == ("Whole.", ())


async def test_the_output_limit(fake, model):
    fake.script(Reply("Cut", length=True), Reply(calls=[Call("read", {"path": "a"})], length=True))
    assert (await deltas(model, max_tokens=77))[-1].cut_short
    assert b":77" in fake.raw[0]
    with pytest.raises(ModelError) as caught:
        await deltas(model)
    assert (caught.value.fault, caught.value.usage.output) == ("truncated", 4)


async def test_thinking_that_uses_up_the_limit_is_a_cut_reply(fake, model):
    fake.script(Reply(reasoning="Let me see", length=True))
    completed = (await deltas(model))[-1]
    assert (completed.message.text, completed.cut_short, len(fake.requests)) == ("", True, 1)


async def test_an_empty_reply_is_retried_and_still_counted(fake, model):
    fake.script(Reply(usage=(10, 1, 0)), Reply("Here.", usage=(10, 2, 0)))
    wasted, *_, completed = await deltas(model)
    assert (wasted.usage, completed.message.text, completed.usage) == (Usage(10, 1), "Here.", Usage(10, 2))


async def test_an_empty_reply_to_tool_results_is_delivered(fake, model):
    fake.script(Reply("Noted.", [Call("read")]), Reply())
    first = await answer(model)
    (completed,) = await deltas(model, HELLO, first, *results(first))
    assert (completed.message.text, completed.cut_short, len(fake.requests)) == ("", False, 2)


@pytest.mark.parametrize(
    ("status", "fault", "attempts"),
    [(401, "auth", 1), (402, "quota", 1), (429, "rate", 4), (503, "outage", 4), (400, "request", 1)],
)
async def test_errors_are_classed_and_only_passing_ones_retried(fake, model, status, fault, attempts):
    fake.respond = lambda body: Reply("Their words about secret-key", status=status)
    with pytest.raises(ModelError, match="Their words") as caught:
        await deltas(model)
    assert (caught.value.fault, len(fake.requests)) == (fault, attempts)
    assert "secret-key" not in str(caught.value)


async def test_an_error_inside_the_stream_is_not_speech(fake, model):
    error = {"throttlingException": {"message": "Slow"}} if isinstance(fake, FakeBedrock) else fake.error(500, "Slow")
    fake.script(Reply(events=[{"type": "error", **error} if "error" in error else error]), "Fine.")
    retry, *_, completed = await deltas(model)
    assert "Slow" in retry.reason
    assert completed.message.text == "Fine."


async def test_an_overflow_teaches_the_window_to_later_processes(fake, model, connect):
    fake.window = 1000
    with pytest.raises(ModelError) as caught:
        await deltas(model, UserMessage("long " * 1000))
    assert (caught.value.fault, caught.value.window, len(fake.requests)) == ("overflow", 1000, 1)
    assert await connect(fake).window(model.id) == 1000
    assert not fake.probes


async def test_images_are_sent_from_users_and_from_tools(fake, model, tmp_path):
    (tmp_path / "dot.jpg").write_bytes(PNG)
    (tmp_path / "junk.png").write_text("not an image")
    dot, junk, gone = (Attachment(str(tmp_path / name), "image/jpeg") for name in ("dot.jpg", "junk.png", "gone.png"))
    asked = UserMessage("Look", (dot, junk, gone, Attachment("notes.pdf")), context="Monday")
    fake.script(Call("read"), "ok")
    first = await answer(model, asked)
    await answer(model, asked, first, ToolResult(first.calls[0].id, "read", "A dot.", attachments=(dot,)))
    sent = fake.raw[-1].decode()
    assert sent.count(base64.b64encode(PNG).decode()) == 2
    assert "jpeg" not in sent
    assert all(words in sent for words in ("Monday", "the file is gone", "it is not a PNG"))


async def test_reasoning_returns_intact_but_only_to_its_own_family(fake, model, connect):
    fake.always("ok")
    fake.script(Reply(calls=[Call("read")], reasoning="Private."))
    first = await answer(model)
    proof = signature("Private.") if type(fake) is not FAKES["chat_completions"] else "Private."
    await answer(connect(fake).get(), HELLO, first, *results(first))
    await answer(connect(fake).get("stranger"), HELLO, first, *results(first))
    assert [proof.encode() in raw for raw in fake.raw] == [False, True, False]


async def test_each_request_extends_the_last(fake, model):
    fake.script(Reply("One.", [Call("read")], reasoning="Hm."), Call("read", {"path": "b"}), "Two.", "Three.")
    history = [HELLO]
    for _ in range(4):
        reply = await answer(model, *history)
        history += [reply, *(results(reply) or [UserMessage("More")])]
    markers = (b',"cache_control":{"type":"ephemeral"}', b',{"cachePoint":{"type":"default"}}')
    sent = [raw.replace(markers[0], b"").replace(markers[1], b"") for raw in fake.raw]
    assert all(sent[step + 1].startswith(sent[step].removesuffix(b"]}")) for step in range(3))


async def test_a_bare_schema_and_a_lone_surrogate_break_nothing(fake, model):
    fake.script("ok")
    await answer(model, UserMessage("caf\udce9.txt"), tools=[ToolSpec("odd", "", {"type": "object"})])
    assert b'"properties":{}' in fake.raw[0]


async def test_cancelling_leaves_the_model_usable(fake, model):
    fake.always("ok")
    fake.script(Reply("Never finished", hold=threading.Event()))
    started = asyncio.Event()

    async def listen():
        async for _ in model.stream(Request("", [HELLO])):
            started.set()

    task = asyncio.create_task(listen())
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await answer(model)).text == "ok"


async def test_models_are_listed(fake, connect):
    aws = {"provider": "bedrock", "api_key": "token"} if isinstance(fake, FakeBedrock) else {}
    listed = await connect(fake, aws).list_models()
    assert [(model.id, model.window) for model in listed] == [(fake.MODEL, None if aws else fake.window)]


async def test_one_conversation_passes_through_every_protocol(serve, connect):
    pytest.importorskip("botocore")
    history = [HELLO]
    for kind in [*FAKES.values()] * 2:
        fake = serve(kind(Reply("Next.", [Call("read"), Call("read")], reasoning=f"By {kind.__name__}.")))
        reply = await answer(connect(fake).get(), *history, reasoning_effort="high")
        history += [reply, *results(reply)]
        assert len(fake.requests) == 1
    assert len(history) == 31
