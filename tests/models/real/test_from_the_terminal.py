"""The embedded model through the real command."""

import json
import re

import pytest

from famulus.models.embedded.server import EmbeddedServer
from famulus.support.posix.locks import FileLock, is_locked
from tests.cli.test_repl import Terminal
from tests.fakes.hub import FakeHub
from tests.helpers import eventually
from tests.models.real.toys import make_toy

pytestmark = pytest.mark.slow


async def stopped(home):
    await eventually(lambda: not any(map(is_locked, home.glob("run/llama-*/keeper"))))


def tokens_read(home):
    """For each request, by the server's own account."""
    log = (home / "logs/llama.log").read_text()
    return [int(count) for count in re.findall(r"prompt eval time = +[\d.]+ ms / +(\d+) tokens", log)]


@pytest.mark.timeout(600)
async def test_granite_does_an_errand_from_a_fresh_home_reading_only_the_message(granite, serve, setup, famulus):
    pytest.importorskip("xllamacpp", reason="needs the local extra")
    hub = serve(FakeHub({"granite-4.0-350m-Q8_0.gguf": granite.read_bytes()}))
    setup.env |= {"HF_ENDPOINT": hub.origin, "LLAMA_ARG_THREADS": "1", "LLAMA_ARG_N_PREDICT": "100"}
    # The model chooses its own calls, so it gets no tool that could reach the network.
    offline = "platform_toolsets: {cli: [file, memory]}"
    setup.home.joinpath("config.yaml").write_text(f"model: {{keep_loaded: 0}}\n{offline}")
    famulus("model", "local", hub.REPOSITORY)
    await eventually(lambda: list(setup.home.glob("cache/prompts/*.bin")), 400)
    await stopped(setup.home)
    start = tokens_read(setup.home)[-1]

    famulus("-z", "Create a new file named greeting.txt with the content: hello")
    assert "hello" in (setup.workspace / "greeting.txt").read_text().lower()
    assert sum(tokens_read(setup.home)) < start / 2


@pytest.mark.parametrize("arguments", [(), ("-z", "Hello")])
async def test_a_terminal_shows_loading_and_reading(arguments, env, setup, tmp_path):
    toy = str(make_toy("dense", tmp_path / "toy-1b.gguf"))
    model = {"provider": "local", "default": toy, "keep_loaded": 0}
    setup.home.joinpath("config.yaml").write_text(json.dumps({"model": model, "platform_toolsets": {"cli": ["none"]}}))
    setup.home.joinpath("SOUL.md").write_text("Be kind. " * 300)
    env["LLAMA_ARG_N_PREDICT"] = "4"
    slow_start = FileLock(EmbeddedServer(setup.config(), toy)._folder / "keeper")
    slow_start.acquire()
    with Terminal(setup, *arguments) as terminal:
        terminal.expect("Loading the model")
        slow_start.release()
        terminal.expect("prompt:")  # the REPL redraws only the letters that change
        if not arguments:
            terminal.type("Hello\r")
        terminal.expect("cut short")
    await stopped(setup.home)
