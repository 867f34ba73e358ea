"""The ways in which real servers depart from the protocol that they claim."""

import pytest

from famulus.app.compose import open_engine
from famulus.core.errors import ModelError
from famulus.core.messages import AssistantMessage, Attachment, ToolCall, ToolResult, UserMessage
from famulus.models.wire.schemas import object_schema
from tests.fakes.chat import Call, FakeModel, Reply, chunk
from tests.fakes.protocols import FakeBedrock, FakeGemini, FakeMessages, FakeResponses
from tests.fakes.strict import FakeDeepSeek
from tests.models.helpers import HELLO, PNG, answer, deltas

FOREIGN_TURN = [AssistantMessage(calls=(ToolCall("toolu_01", "read", "{}"),)), ToolResult("toolu_01", "read", "")]


def streamed(*deltas):
    return Reply(events=[*map(chunk, deltas), chunk({}, "stop"), "[DONE]"])


def piece(name=None, arguments="", **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("read", '{"n":1}', index=0, id="a"), piece("read", '{"n":2}', index=0, id="b")],
        [piece("read", '{"n":1}', index=0), piece("read", '{"n":2}', index=0)],
        [piece("read", '{"n"'), piece(None, ":1}"), piece("read", '{"n":2}')],
        [piece("read", '{"n":1}', index=0, id="a"), piece("read", '{"n":2}', index=1, id="a")],
        [piece("read", index=0, id="a"), piece("read", '{"n":2}', index=1, id="b"), piece(None, '{"n":1}', index=0)],
        [
            piece("read", '{"n"', index=0, id="a"),
            piece("read", ":1}", index=0, id="a"),
            piece("read", {"n": 2}, id="b"),
        ],
    ],
    ids=["one index", "no ids", "no index", "one id", "interleaved", "repeated name and an object"],
)
async def test_calls_are_told_apart(chat, connect, pieces):
    chat.script(streamed(*pieces))
    calls = (await answer(connect(chat).get())).calls
    assert [(call.name, call.arguments.replace(" ", "")) for call in calls] == [
        ("read", '{"n":1}'),
        ("read", '{"n":2}'),
    ]
    assert len({call.id for call in calls} - {""}) == 2


async def test_a_minted_id_serves_call_and_result(chat, connect):
    chat.script(streamed(piece("read", "{}", index=0)), "ok")
    model = connect(chat).get()
    first = await answer(model)
    await answer(model, HELLO, first, ToolResult(first.calls[0].id, "read", ""))
    call, result = chat.requests[-1]["messages"][-2:]
    assert call["tool_calls"][0]["id"] == result["tool_call_id"] == first.calls[0].id
    assert result["content"] == "(empty)"


async def test_a_thought_signature_returns_on_its_call_but_not_to_gemma(chat, connect):
    chat.always("ok")
    extra = {"google": {"thought_signature": "c2ln"}}
    chat.script(
        streamed(piece("read", "{}", index=0, id="a"), piece("read", "{}", index=1, id="b", extra_content=extra))
    )
    first = await answer(connect(chat).get("gemini-3-pro"))
    for name, expected in (("gemini-3-flash", [None, extra]), ("gemma-4", [None, None])):
        await answer(connect(chat).get(name), HELLO, first)
        assert [call.get("extra_content") for call in chat.requests[-1]["messages"][2]["tool_calls"]] == expected


async def test_deepseek_gets_reasoning_on_every_turn_with_calls(chat, connect):
    chat.script(Reply(calls=[Call("read")], reasoning="Mine."), "ok")
    first = await answer(connect(chat, {"provider": "deepseek"}).get())
    await answer(connect(chat, {"provider": "deepseek"}).get(), HELLO, first, *FOREIGN_TURN)
    turns = [message for message in chat.requests[-1]["messages"] if message["role"] == "assistant"]
    assert [turn["reasoning_content"] for turn in turns] == ["Mine.", " "]


@pytest.mark.parametrize(("provider", "refusals"), [("deepseek", 0), ("custom", 1)])
async def test_deepseek_gets_reasoning_on_turns_without_calls_too(serve, connect, provider, refusals):
    fake = serve(FakeDeepSeek(Reply("Hi.", reasoning="Mine."), "ok"))
    fake.allow(rejected=True)
    model = connect(fake, {"provider": provider}).get()
    await answer(model, HELLO, await answer(model), HELLO)
    assert (fake.requests[-1]["messages"][2]["reasoning_content"], len(fake.rejected)) == ("Mine.", refusals)


async def test_openrouter_gets_whole_reasoning_blocks_and_cache_markers(chat, connect):
    parts = [{"text": "Let me "}, {"text": "see."}, {"signature": "sig"}]
    details = ({"reasoning_details": [{"type": "reasoning.text", "index": 0, **part}]} for part in parts)
    chat.script(streamed(*details, {"content": "Hi."}), "ok")
    model = connect(chat, {"provider": "openrouter"}).get("anthropic/claude-sonnet-5")
    await answer(model, HELLO, await answer(model), HELLO, reasoning_effort="low")
    system, _, reply, last = chat.requests[-1]["messages"]
    assert reply["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "Let me see.", "signature": "sig"}
    ]
    assert system["content"][0]["cache_control"] == last["content"][0]["cache_control"] == {"type": "ephemeral"}
    assert chat.requests[-1]["reasoning"] == {"effort": "low"}


async def test_mistral_gets_short_ids_and_no_user_after_a_tool(chat, connect):
    chat.script("ok")
    await answer(connect(chat, {"provider": "mistral"}).get(), HELLO, *FOREIGN_TURN, HELLO)
    messages = chat.requests[0]["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert len(messages[3]["tool_call_id"]) == 9


async def test_a_refused_signature_is_dropped_once_and_for_all_but_new_ones_are_kept(serve, connect):
    fake = serve(FakeMessages(Reply("One.", reasoning="Old."), Reply("Two.", reasoning="New."), "ok"))
    fake.allow(rejected=True)
    first = await answer(connect(fake).get())
    first.opaque.data[0][2]["signature"] = "stale"
    second = await answer(connect(fake).get(), HELLO, first, HELLO)
    await answer(connect(fake).get(), HELLO, first, HELLO, second, HELLO)
    assert len(fake.rejected) == 1
    assert b"Old." not in fake.raw[-1]
    assert b"New." in fake.raw[-1]


async def test_unsigned_thinking_is_never_replayed(serve, connect):
    fake = serve(FakeMessages())
    content, ending = fake.events(Reply("Hi.", reasoning="Hm."), 1, 1, 0)
    fake.script(Reply(events=[event for event in content + ending if "signature_delta" not in str(event)]))
    reply = await answer(connect(fake).get())
    assert (reply.reasoning, reply.opaque) == ("Hm.", None)


async def test_the_phase_of_a_message_is_returned(serve, connect):
    fake = serve(FakeResponses())
    content, ending = fake.events(Reply("Looking.", [Call("read")]), 1, 1, 0)
    content[0]["item"]["phase"] = "commentary"
    fake.script(Reply(events=content + ending), "ok")
    await answer(connect(fake).get(), HELLO, await answer(connect(fake).get()))
    assert fake.requests[-1]["input"][1] == {"type": "message", "role": "assistant", "content": "Looking."} | {
        "phase": "commentary"
    }


async def test_notices_do_not_become_system_messages(chat, connect):
    chat.script("ok")
    await answer(connect(chat).get(), HELLO, AssistantMessage("Hi."), UserMessage("A job ended.", notice=True))
    assert [message["role"] for message in chat.requests[0]["messages"]] == ["system", "user", "assistant", "user"]


@pytest.mark.parametrize(
    ("complaint", "lowered"),
    [
        (
            "'max_tokens' or 'max_completion_tokens' is too large: 8000. This model's maximum context length is 4096 "
            "tokens and your request has 96 input tokens (8000 > 4096 - 96).",
            4000,
        ),
        (
            "This model's maximum context length is 4096 tokens. However, you requested 8096 tokens (96 in the "
            "messages, 8000 in the completion). Please reduce the length of the messages or completion.",
            4000,
        ),
        ("max_tokens=8000 cannot be greater than max_model_len=max_total_tokens=4096.", 4096),
        ("max_tokens: 8000 > 4096, which is the maximum allowed number of output tokens for x-20240307", 4096),
        ("input length and `max_tokens` exceed context limit: 197000 + 8000 > 200000", 3000),
    ],
)
async def test_too_large_an_output_limit_is_lowered_without_compacting(chat, connect, complaint, lowered):
    chat.script(Reply(complaint, status=400), "ok")
    catalog = connect(chat)
    assert (await answer(catalog.get(), max_tokens=8000)).text == "ok"
    assert [request["max_tokens"] for request in chat.requests] == [8000, lowered]
    assert await catalog.window(catalog.get().id) == chat.window


@pytest.mark.parametrize(
    ("field", "complaint"),
    [
        ("stream_options", "Unrecognized request argument supplied: stream_options"),
        ("reasoning_effort", "Unsupported parameter: 'reasoning_effort' is not supported with this model."),
        ("max_tokens", "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
        ("image_url", "image input is not supported - hint: you may need to provide the mmproj"),
        ("tool_choice", "tool_choice 'required' is incompatible with thinking enabled"),
    ],
)
async def test_a_refused_field_is_left_out_from_then_on(chat, connect, tmp_path, field, complaint):
    (tmp_path / "dot.png").write_bytes(PNG)
    asked = UserMessage("Look", (Attachment(str(tmp_path / "dot.png"), "image/png"),))
    chat.respond = lambda body: Reply(complaint, status=400) if f"'{field}'" in str(body) else "ok"
    for _ in range(2):
        await answer(connect(chat).get(), asked, max_tokens=99, reasoning_effort="low", tool_choice="required")
    assert len(chat.requests) == 3


@pytest.mark.parametrize(
    ("kind", "name", "expected"),
    [
        (FakeMessages, "claude-opus-4-6", b'"output_config":{"effort":"medium"}'),
        (FakeMessages, "claude-sonnet-5-5", b'"thinking":{"type":"adaptive","display":"summarized"}'),
        (FakeMessages, "claude-haiku-4-5-20251001", b'"budget_tokens":8192'),
        (FakeMessages, "claude-sonnet-4-20250514", b'"budget_tokens":8192'),
        (FakeGemini, "gemini-2.5-pro", b'"thinkingBudget":8192'),
        (FakeGemini, "gemini-3.8-flash", b'"thinkingLevel":"MEDIUM"'),
        (FakeResponses, "gpt-5", b'"reasoning":{"effort":"medium"'),
    ],
)
async def test_effort_is_put_in_each_models_terms(serve, connect, kind, name, expected):
    fake = serve(kind())
    fake.always("ok")
    await answer(connect(fake).get(name), reasoning_effort="medium")
    assert expected in fake.raw[0]


ALWAYS_THINKS = '"thinking.type.disabled" is not supported for this model. Use "thinking.type.adaptive" and more.'
THINKS_BETWEEN = 'To turn thinking off on this model, send "thinking": {"type": "between_tools"} instead.'


@pytest.mark.parametrize(
    ("kind", "name", "effort", "refused", "complaint", "instead"),
    [
        (FakeMessages, "claude-opus-5-5", "none", "disabled", ALWAYS_THINKS, "low"),
        (FakeMessages, "claude-sonnet-5-5", "none", "disabled", THINKS_BETWEEN, "between_tools"),
        (FakeMessages, "claude-opus-4-6", "xhigh", "xhigh", "output_config.effort: Input should be 'low'", "high"),
        (FakeGemini, "gemini-3.8-flash", "none", "MINIMAL", "Thinking level MINIMAL is not supported.", "LOW"),
        (FakeResponses, "gpt-6.1-sol", "none", "none", "'none' is not supported with the 'gpt-6.1-sol' model", "low"),
        (FakeResponses, "gpt-5.2", "max", "max", "'max' is not supported with the 'gpt-5.2' model", "xhigh"),
        (FakeModel, "thinker", "none", "none", "Reasoning is mandatory for this endpoint.", "low"),
    ],
)
async def test_a_refused_effort_becomes_the_nearest_and_others_still_count(
    serve, connect, kind, name, effort, refused, complaint, instead
):
    fake = serve(kind())
    fake.respond = lambda body: Reply(complaint, status=400) if f"'{refused}'" in str(body) else "ok"
    for wanted in (effort, effort, "medium"):
        await answer(connect(fake).get(name), reasoning_effort=wanted)
    _, first, second, medium = map(str, fake.requests)
    assert first == second
    assert f"'{instead}'" in first
    assert "'medium'" in medium.lower()


@pytest.mark.parametrize("kind", [FakeModel, FakeMessages, FakeBedrock])
async def test_claude_is_told_to_cache_a_conversation_at_any_address_but_not_a_single_question(serve, connect, kind):
    model = connect(fake := serve(kind("ok", "ok"))).get("claude-sonnet-5-5")
    await answer(model)
    await answer(model, cache_key="")
    assert [b'"cache_control"' in raw or b'"cachePoint"' in raw for raw in fake.raw] == [True, False]


@pytest.mark.parametrize(
    "ending",
    [
        [chunk({}, "MAX_TOKENS")],
        [chunk({}, "length"), chunk({}, "stop")],
        [{"choices": [{"finish_reason": "stop", "native_finish_reason": "max_output_tokens"}]}],
        [chunk({}, "stop"), {"usage": {"prompt_tokens": 9, "completion_tokens": 50}}],
    ],
)
async def test_a_cut_is_noticed_however_it_is_told(chat, connect, ending):
    chat.script(Reply(events=[chunk({"content": "Half"}), *ending]))
    assert (await deltas(connect(chat).get(), max_tokens=50))[-1].cut_short


async def test_a_reply_that_the_server_gave_up_on_is_asked_for_again(chat, connect):
    chat.script(Reply(events=[chunk({"content": "Half"}), chunk({}, "insufficient_system_resource")]), "ok")
    assert (await answer(connect(chat).get())).text == "ok"


async def test_claude_has_room_to_think(serve, connect):
    await answer(connect(fake := serve(FakeMessages("ok"))).get())
    assert fake.requests[0]["max_tokens"] == 32_000


async def test_a_server_that_does_not_stream(chat, connect):
    whole = {"choices": [{"message": {"content": "All at once."}, "finish_reason": "stop"}]}
    chat.handle = lambda exchange: exchange.answer(whole)
    assert (await answer(connect(chat).get())).text == "All at once."


@pytest.mark.parametrize("page", [b"<html>Welcome</html>", b"7", b'{"choices": "none"}'])
async def test_something_that_is_no_model_gets_a_plain_error(chat, connect, page):
    chat.handle = lambda exchange: exchange.answer(page)
    with pytest.raises(ModelError, match=r"base_url|Try again"):
        await answer(connect(chat).get())


async def test_a_filtered_reply_is_an_error_and_not_retried(chat, connect):
    chat.script(Reply(events=[chunk({}, "content_filter")]))
    with pytest.raises(ModelError, match="declined"):
        await answer(connect(chat).get())


async def test_calls_with_one_index_or_no_id_all_run_and_are_replayed_whole_after_a_restart(setup, model):
    model.always("ok")
    extra = {"google": {"thought_signature": "c2ln"}}
    marks = [{"id": "a", "extra_content": extra}, {"id": "b"}, {"id": "c"}, {}]
    calls = [piece("read_file", f'{{"path":"{n}"}}', index=n // 3, **fields) for n, fields in enumerate(marks)]
    for n in range(4):
        (setup.workspace / str(n)).write_text(f"file {n}")
    model.script(streamed(*calls))
    setup.configure(model={"default": "gemini-3-pro"})
    await ask_and_resume(setup)
    first, later = (request["messages"][2:7] for request in model.requests[1:])
    assert later == first and later[0]["tool_calls"][0]["extra_content"] == extra
    assert all(f"file {n}" in result["content"] for n, result in enumerate(later[1:]))
    assert [call["id"] for call in later[0]["tool_calls"]] == [result["tool_call_id"] for result in later[1:]]


async def test_deepseeks_reasoning_is_replayed_after_a_restart(setup, model):
    model.always("ok")
    setup.configure(model={"provider": "deepseek"})
    model.script(Reply(calls=[Call("todo")], reasoning="Mine."))
    await ask_and_resume(setup)
    assert [request["messages"][2]["reasoning_content"] for request in model.requests[1:]] == ["Mine."] * 2


async def ask_and_resume(setup):
    async with open_engine(setup.config(), workspace=setup.workspace) as engine:
        session = await engine.new_session()
        await session.run("Today")
    async with open_engine(setup.config(), workspace=setup.workspace) as engine:
        await (await engine.session(session.id)).run("Tomorrow")


def test_a_servers_schema_may_hold_half_a_surrogate_pair():
    schema = {"type": "object", "properties": {"mood": {"type": "string", "description": "Such as \ud83d"}}}
    assert object_schema(schema) == schema
