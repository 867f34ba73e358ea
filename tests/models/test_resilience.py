"""Retries, key pools, fallbacks, auxiliary models and proxies."""

import time
from email.utils import formatdate

import pytest

from famulus.core.errors import ModelError
from famulus.core.messages import AssistantMessage
from famulus.core.model import Completed, Retrying, Usage
from famulus.models.faults import classify
from famulus.models.provider import Endpoint, Provider, Route
from famulus.models.providers import PROVIDERS
from famulus.models.vault import Credential, Vault
from tests.fakes.chat import FakeModel, Reply
from tests.models.helpers import answer, deltas

ENDPOINT = Endpoint(Route("groq", PROVIDERS["groq"], "m", "", "chat_completions"), client=None, key="k")


def keys_used(fake):
    return [headers.get("authorization", "").removeprefix("Bearer ") for headers in fake.headers]


@pytest.fixture
def spare(serve):
    return serve(FakeModel())


@pytest.mark.slow
async def test_retry_after_is_waited_out(chat, connect):
    chat.always("ok")
    chat.script(Reply(status=429, headers={"Retry-After": "0.2"}))
    started = time.monotonic()
    assert (await deltas(connect(chat).get()))[0].delay == 0.2
    assert time.monotonic() - started >= 0.2


async def test_a_very_long_wait_and_the_retry_setting_end_the_attempts(chat, connect):
    chat.script(Reply(status=429, headers={"Retry-After": formatdate(time.time() + 3600)}), Reply(status=500))
    with pytest.raises(ModelError) as caught:
        await answer(connect(chat).get())
    assert caught.value.retry_after == pytest.approx(3600, abs=60)
    with pytest.raises(ModelError):
        await answer(connect(chat, agent={"api_max_retries": 0}).get())
    assert len(chat.requests) == 2


async def test_a_server_that_is_down_is_named(connect):
    with FakeModel() as gone:
        model = connect(gone).get()
    with pytest.raises(ModelError, match=f"Cannot reach .* at {gone.url} .* Check that the server is running"):
        await answer(model)


@pytest.mark.parametrize(("status", "expected"), [(401, "abb"), (402, "abb"), (429, "abb"), (400, "aa"), (500, "aaa")])
async def test_only_a_keys_own_faults_bench_it(chat, connect, configure, status, expected):
    chat.always("ok")
    for key in "ab":
        Vault(configure().home).add("custom", Credential(key))
    chat.script(Reply(status=status))
    model = connect(chat).get()
    if status == 400:
        with pytest.raises(ModelError):
            await answer(model)
    else:
        await answer(model)
    await answer(model)
    assert "".join(keys_used(chat)) == expected


async def test_a_fallback_answers_with_its_own_key_and_is_kept_for_a_while(chat, spare, connect, configure):
    spare.script("ok", "ok")
    Vault(configure().home).add("custom", Credential("pooled"))
    chat.respond = lambda body: Reply(status=503)
    fallbacks = [{"provider": "no-such", "model": "x"}, {"model": "spare", "base_url": spare.url}]
    catalog = connect(chat, {"api_key": "main"}, fallback_providers=fallbacks)
    seen = await deltas(catalog.get())
    assert "Falling back to custom:spare" in [delta for delta in seen if isinstance(delta, Retrying)][-1].reason
    assert seen[-1].message.model == "custom:spare"
    await answer(catalog.get())
    assert (len(chat.requests), keys_used(spare)) == (4, ["", ""])
    spare.window = 9000
    assert await catalog.window("custom:spare") == 9000


async def test_when_all_fail_each_reason_is_given(chat, spare, connect):
    chat.script(Reply("No credit", status=402))
    spare.script(Reply("Bad key", status=401))
    with pytest.raises(ModelError, match=r"(?s)No credit.*Bad key") as caught:
        await answer(connect(chat, fallback_providers=[{"model": "spare", "base_url": spare.url}]).get())
    assert caught.value.fault == "quota"


async def test_an_overflow_is_for_the_caller_and_not_for_a_fallback(chat, spare, connect):
    chat.window = 10
    with pytest.raises(ModelError, match="too long"):
        await answer(connect(chat, fallback_providers=[{"model": "spare", "base_url": spare.url}]).get())
    assert not spare.requests


async def test_a_task_uses_its_own_model_and_else_the_main_one(chat, connect):
    chat.always("ok")
    catalog = connect(chat, auxiliary={"compression": {"model": "cheap"}, "vision": {"provider": "auto"}})
    chat.script("ok", "ok", Reply(status=404))
    for task in ("compression", "vision", "compression"):
        await answer(catalog.get(task=task))
    assert [request["model"] for request in chat.requests] == ["cheap", "fake-model", "cheap", "fake-model"]


async def test_requests_go_through_the_proxy(chat, connect):
    chat.script("ok")
    chat.ROUTE = "http://model.invalid/v1/chat/completions"
    catalog = connect(None, {"default": "m", "base_url": "http://model.invalid/v1"}, env={"HTTP_PROXY": chat.origin})
    assert (await answer(catalog.get())).text == "ok"


async def test_a_plugin_adds_a_row_or_a_protocol(chat, connect):
    chat.script("ok")

    async def echo(endpoint, request):
        yield Completed(AssistantMessage(f"{endpoint.route.model}: {request.messages[-1].text}"), Usage())

    rows = {"acme": Provider("Acme", chat.url, ("ACME_KEY",)), "echo": Provider("Echo", protocol=echo)}
    catalog = connect(providers=rows, env={"ACME_KEY": "k"})
    assert (await answer(catalog.get("acme:one"))).model == "acme:one"
    assert (await answer(catalog.get("echo:two"))).text == "two: Hello"
    assert await catalog.window("echo:two") == 128_000
    assert keys_used(chat) == ["k"]


@pytest.mark.parametrize(
    ("status", "error", "fault", "window"),
    [
        (400, {"type": "exceed_context_size_error", "n_prompt_tokens": 20000, "n_ctx": 16384}, "overflow", 16384),
        (
            400,
            "This model's maximum prompt length is 131072 but the request contains 140000 tokens",
            "overflow",
            131072,
        ),
        (400, "The prompt (total length 5000) is longer than the maximum model length of 4096", "overflow", 4096),
        (400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length", "overflow", 32768),
        (400, "prompt token count of 70123 exceeds the limit of 64000", "overflow", 64000),
        (400, "Your request exceeded model token limit: 262144 (requested: 290000)", "overflow", 262144),
        (400, "Current length is 9000 while limit is 8192", "overflow", 8192),
        (400, "Input tokens exceed the configured limit of 272000 tokens.", "overflow", 272000),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens).", "overflow", 8192),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens", "overflow", 4096),
        (400, "Your input exceeds the context window of this model.", "overflow", None),
        (413, "<html><title>413 Request Entity Too Large</title></html>", "overflow", None),
        (429, {"code": "insufficient_quota", "message": "You exceeded your current quota"}, "quota", None),
        (429, "You exceeded your current quota, please check your plan and billing details.", "rate", None),
        (429, "Too many tokens, please wait before trying again.", "rate", None),
        (400, "Your credit balance is too low to access the API.", "quota", None),
        (400, "API key not valid. Please pass a valid API key.", "auth", None),
        (None, {"type": "overloaded_error"}, "outage", None),
        (None, {"code": 429, "message": "Provider returned error"}, "rate", None),
        (404, "model not found", "request", None),
    ],
)
def test_vendors_errors_are_classed(status, error, fault, window):
    classed = classify(ENDPOINT, status, {"error": error})
    assert (classed.fault, classed.window) == (fault, window)
    assert "<html" not in str(classed)


def test_a_delay_in_the_body_counts_too():
    assert classify(ENDPOINT, 429, {"error": {"details": [{"retryDelay": "17s"}]}}).retry_after == 17
    assert "GROQ_API_KEY" in str(classify(ENDPOINT, 401, "No"))
