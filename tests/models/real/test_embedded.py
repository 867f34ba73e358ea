"""From a home with no key to an answer from a model that Famulus downloads, starts and stops."""

import json

import httpx2
import pytest

from famulus.core.errors import ModelError
from famulus.core.messages import UserMessage
from famulus.support.posix.locks import is_locked
from tests.fakes.hub import FakeHub
from tests.helpers import eventually
from tests.models.helpers import answer

pytestmark = pytest.mark.slow


async def test_download_start_share_and_stop(env, gguf, serve, setup, famulus, connect):
    hub = serve(FakeHub({"smol-Q8_0.gguf": gguf.read_bytes()}))
    env["HF_ENDPOINT"], hub.drops = hub.origin, 1
    setup.home.joinpath("config.yaml").write_text(
        "model: {keep_loaded: 0, context_length: 2048}\nplatform_toolsets: {cli: [none]}"
    )
    famulus("model", "local", hub.REPOSITORY)
    assert famulus("model").stdout == "local:smol-Q8_0\n"
    await eventually(lambda: list(setup.home.glob("cache/prompts/*.bin")))
    (keeper,) = setup.home.glob("run/llama-*/keeper")
    await eventually(lambda: not is_locked(keeper))

    model = {"provider": "local", "default": "smol-Q8_0", "keep_loaded": 0, "context_length": 2048}
    one, two = connect(None, model, env=env), connect(None, model, env=env)
    question = UserMessage("What is the capital of France?")
    assert "Paris" in (await answer(one.get(), question, tools=[], max_tokens=12)).text
    address = json.loads(keeper.with_name("ready").read_text())
    assert httpx2.post(f"{address['url']}/chat/completions", json={}, trust_env=False).status_code == 401
    await answer(two.get(), question, tools=[], max_tokens=2)
    await one.aclose()
    await answer(two.get(), question, tools=[], max_tokens=2)
    assert json.loads(keeper.with_name("ready").read_text()) == address
    await two.aclose()
    await eventually(lambda: not is_locked(keeper))
    with pytest.raises(httpx2.ConnectError):
        httpx2.get(address["url"], trust_env=False)


async def test_a_model_that_does_not_load_is_explained(env, tmp_path, connect):
    (tmp_path / "bad.gguf").write_bytes(b"GGUF" + bytes(100))
    catalog = connect(None, {"provider": "local", "default": str(tmp_path / "bad.gguf"), "keep_loaded": 0}, env=env)
    with pytest.raises(ModelError, match=r"could not load .* Try a smaller model.*llama\.log"):
        await answer(catalog.get())
