"""Which models count as small."""

import pytest

from famulus.core.model import Fit
from famulus.models.probe import parameters_in
from tests.fakes.chat import FakeModel


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("HuggingFaceTB/SmolLM3-3B", 3e9),
        ("granite-4.0-350m-Q8_0", 350e6),
        ("qwen2.5:1.5b-instruct", 1.5e9),
        ("Qwen3.6-35B-A3B-Q4_K_M", 35e9),
        ("mixtral:8x7b", 56e9),
        ("gemma-3n-E4B-it", 4e9),
        ("Qwen2.5-14B-Instruct-1M", 14e9),
        ("/srv/7b/other.gguf", None),
        ("claude-sonnet-5-5[1m]", None),
        ("MiniMax-M2-4bit", None),
        ("gpt-4o-mini", None),
    ],
)
def test_a_name_tells_the_size(name, count):
    assert parameters_in(name) == count


@pytest.mark.parametrize(
    ("window", "settings", "small"),
    [
        (200_000, {}, False),
        (32_768, {}, True),
        (32_768, {"price": {"input": 3, "output": 15}}, False),
        (32_768, {"default": "gpt-4o"}, False),
        (32_768, {"default": "qwen3-32b"}, False),
        (200_000, {"default": "llama-3.2-3b"}, True),
        (4096, {"default": "qwen3-32b"}, True),
        (32_768, {"size": "large"}, False),
        (200_000, {"size": "small"}, True),
    ],
)
async def test_size_window_and_place_decide_unless_the_setting_does(serve, connect, window, settings, small):
    catalog = connect(serve(FakeModel(window=window)), settings)
    assert await catalog.fit(catalog.get().id) == Fit(small=small)


@pytest.mark.parametrize(("count", "small"), [(3_075_098_624, True), (30_532_122_624, False)])
async def test_llama_cpp_reports_the_size(chat, connect, count, small):
    chat.pages["/v1/models"] = {"data": [{"id": chat.MODEL, "owned_by": "llamacpp", "meta": {"n_params": count}}]}
    chat.pages["/props"] = {"default_generation_settings": {"n_ctx": 32_768}}
    assert await connect(chat).fit("custom:fake-model") == Fit(small=small, local=True)


async def test_ollama_reports_the_size(chat, connect):
    loaded = {"name": chat.MODEL, "context_length": 32_768, "details": {"parameter_size": "29.9B"}}
    chat.pages |= {"/v1/models": {"data": [{"id": chat.MODEL, "owned_by": "library"}]}, "/api/ps": {"models": [loaded]}}
    assert await connect(chat).fit("custom:fake-model") == Fit(small=False, local=True)
