"""From settings and typed names to an address. Nothing here sends a request."""

import subprocess
import sys

import pytest

from famulus.core.errors import FamulusError, ModelError
from famulus.models.provider import Provider
from famulus.models.providers import PROVIDERS
from famulus.models.routes import Router
from famulus.models.vault import Credential, Vault
from tests.models.helpers import answer

INHERITED = """openrouter openai-api openai-codex anthropic nous gemini vertex bedrock azure-foundry copilot copilot-acp
xai xai-oauth deepseek zai kimi-coding kimi-coding-cn minimax minimax-oauth minimax-cn alibaba alibaba-coding-plan
qwen-oauth stepfun xiaomi tencent-tokenhub huggingface nvidia ollama-cloud opencode-zen opencode-go kilocode arcee gmi
deepinfra fireworks novita upstage lmstudio custom"""


def test_a_saved_key_counts_at_once(configure):
    config = configure(model={"provider": "openrouter", "default": "a/b"})
    router = Router(config)
    assert router.main().keys == router.typed("c/d").keys == ()
    Vault(config.home).add("openrouter", Credential("saved"))
    assert router.main().keys == router.typed("c/d").keys == ("saved",)
    config.home.auth.unlink()
    assert router.main().keys == router.typed("c/d").keys == ()


def test_the_table(configure):
    assert set(INHERITED.split()) <= set(PROVIDERS)
    assert sum(not row.unusable for row in PROVIDERS.values()) >= 40
    for name, row in PROVIDERS.items():
        if row.base_url:
            assert Router(configure()).typed(f"{name}:model").base_url == row.base_url
        else:
            assert row.note


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("qwen3:8b", "ollama:qwen3:8b"),
        ("mistral:7b-instruct", "ollama:mistral:7b-instruct"),
        ("mistral:latest", "ollama:mistral:latest"),
        ("mistral:mistral-large", "mistral:mistral-large"),
        ("hf.co/a/b:Q4", "ollama:hf.co/a/b:Q4"),
        ("OpenAI:gpt-5", "openai-api:gpt-5"),
        ("openrouter:a/b:free", "openrouter:a/b:free"),
        ("bedrock:us.amazon.nova-v1:0", "bedrock:us.amazon.nova-v1:0"),
        ("custom:my-box:big", "my-box:big"),
        ("ollama:odd:tag", "ollama:odd:tag"),
    ],
)
def test_typed_names(configure, typed, expected):
    box = [{"name": "My Box", "base_url": "http://box.invalid/v1"}]
    router = Router(configure(model={"provider": "ollama", "default": "x"}, custom_providers=box))
    assert router.typed(typed).id == router.typed(expected).id == expected


@pytest.mark.parametrize(
    ("model", "choice", "message"),
    [
        ({}, "", "No model is configured. Run `famulus model`"),
        ({"default": "m"}, "", "No provider is set"),
        ({"default": "m", "provider": "ollama"}, "antropic:claude", "Did you mean 'anthropic'"),
        ({"default": "m", "provider": "nope"}, "", "not a known provider"),
        ({"default": "m", "provider": "custom"}, "", "needs an address"),
        ({"default": "m", "base_url": "localhost:8080"}, "", "not a web address"),
        ({"default": "m", "base_url": "http://localhost:port"}, "", "not a web address"),
        ({"default": "m", "provider": "ollama", "api_mode": "respones"}, "", "Did you mean 'responses'"),
        ({}, "qwen-oauth:qwen", "does not borrow"),
        ({}, "ollama:", "No model is named"),
    ],
)
async def test_a_bad_choice_is_explained(connect, model, choice, message):
    catalog = connect(None, model)
    with pytest.raises(FamulusError, match=message):
        catalog.get(choice)


async def test_a_missing_or_mangled_key_is_explained_before_any_request(connect, chat):
    with pytest.raises(ModelError, match="Acme needs a key"):
        await answer(connect(providers={"acme": Provider("Acme", "https://model.invalid")}).get("acme:m"))
    with pytest.raises(ModelError, match="Paste it again"):
        await answer(connect(chat, {"api_key": "sk-…"}).get())


def test_a_key_implies_a_model_but_a_general_token_does_not(configure):
    assert not Router(configure({"GITHUB_TOKEN": "t", "HF_TOKEN": "t"})).implied_model()
    keys = {"OPENROUTER_API_KEY": "a", "ANTHROPIC_API_KEY": "b"}
    assert Router(configure(keys)).implied_model()
    assert Router(configure(keys)).main().provider_id == "openrouter"
    assert Router(configure(keys, model={"default": "claude-opus-5"})).main().keys == ("b",)
    assert Router(configure(keys, model={"default": "anthropic/claude-opus-5"})).main().keys == ("a",)


def test_a_key_goes_only_to_its_own_server(configure):
    env = {"OPENAI_API_KEY": "real", "OLLAMA_BASE_URL": "http://box.invalid/v1"}
    router = Router(
        configure(env, model={"default": "m", "provider": "openai", "base_url": "http://a", "api_key": "own"})
    )
    assert router.main().keys == router.typed("other").keys == ("own",)
    assert router.typed("groq:m").keys == ()
    assert router.typed("ollama-cloud:m").base_url == "https://ollama.com/v1"
    assert Router(configure(env, model={"default": "m", "base_url": "http://a/v1"})).main().keys == ()


@pytest.mark.parametrize(
    ("env", "typed", "url", "protocol"),
    [
        ({}, "openai:gpt-5", "https://api.openai.com/v1", "responses"),
        ({"OPENAI_BASE_URL": "http://a/v1/"}, "openai:m", "http://a/v1", "chat_completions"),
        ({"GLM_BASE_URL": "http://a/v4"}, "zai:m", "http://a/v4", "chat_completions"),
        ({"OLLAMA_HOST": "0.0.0.0"}, "ollama:m", "http://127.0.0.1:11434/v1", "chat_completions"),
        ({}, "opencode-zen:claude-opus-5", "https://opencode.ai/zen/v1", "anthropic_messages"),
        ({}, "copilot:gpt-5-mini", "https://api.githubcopilot.com", "chat_completions"),
        ({}, "copilot:gpt-5.4", "https://api.githubcopilot.com", "responses"),
    ],
)
def test_address_and_protocol(configure, env, typed, url, protocol):
    route = Router(configure(env)).typed(typed)
    assert (route.base_url, route.protocol) == (url, protocol)


def test_no_protocol_or_sdk_is_imported_until_it_is_used():
    script = "import sys, famulus.models.catalog; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    unwanted = ("wire.chat", "wire.messages", "clouds", "sign_in", "embedded", "genai_prices", "botocore", "pydantic")
    assert not [name for name in loaded if name.endswith(unwanted)]
