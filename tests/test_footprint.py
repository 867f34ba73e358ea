"""What every start costs, without a clock: launch time and idle memory are mostly imports."""

import subprocess
import sys

import pytest

from tests.fakes.telegram import TOKEN, FakeTelegram
from tests.gateway.running import gateway_process

TRACED = ("-X", "importtime", "-m", "famulus")
ONLY_WHEN_USED = {
    "cachetools",
    "cryptography",
    "famulus.features.memory.recall.questions",
    "famulus.features.memory.store",
    "famulus.features.skills.changes",
    "famulus.safety.shell",
    "famulus.upkeep",
    "genai_prices",
    "json5",
    "lxml",
    "markdown_it",
    "mcp",
    "numpy",
    "playwright",
    "prompt_toolkit",
    "psycopg",
    "pydantic",
    "rich",
    "starlette",
    "statistics",
    "tree_sitter",
    "uvicorn",
}

pytestmark = pytest.mark.slow


def imported(trace):
    return {line.rpartition("|")[2].strip() for line in trace.splitlines() if line.startswith("import time:")}


def test_a_single_turn_imports_nothing_that_it_does_not_use(setup, model):
    model.script("Hi.")
    command = [sys.executable, *TRACED, "-z", "Hello"]
    done = subprocess.run(command, env=setup.env, cwd=setup.workspace, capture_output=True, text=True, check=True)
    modules = imported(done.stderr)
    assert "famulus.engine.loop" in modules
    assert not modules & {*ONLY_WHEN_USED, "famulus.engine.view", "famulus.gateway", "famulus.features.jobs.scheduler"}


def test_a_command_that_asks_no_model_imports_no_http_client(setup):
    command = [sys.executable, *TRACED, "cron", "list"]
    done = subprocess.run(command, env=setup.env, cwd=setup.workspace, capture_output=True, text=True, check=True)
    modules = imported(done.stderr)
    assert "famulus.models.catalog" in modules
    assert "httpx2" not in modules


async def test_an_idle_gateway_imports_nothing_that_it_does_not_use(setup):
    with FakeTelegram() as telegram:
        setup.env |= {"TELEGRAM_BOT_TOKEN": TOKEN, "TELEGRAM_ALLOWED_USERS": "1"}
        setup.configure(platforms={"telegram": {"base_url": telegram.origin}})
        async with gateway_process(setup, program=TRACED):
            modules = imported((setup.home.parent / "gateway.out").read_text())
    assert {"famulus.channels.telegram.updates", "famulus.features.skills.curator"} <= modules
    assert not modules & {*ONLY_WHEN_USED, "famulus.hosts.sandbox"}


def test_the_first_request_from_an_empty_home_stays_small(setup, famulus, model):
    model.script("Hi.")
    setup.configure(agent={"disabled_toolsets": ["tts", "stt", "browser", "web"]})  # as without their extras
    famulus("-z", "Hello")
    assert len(model.raw[0].replace(bytes(setup.workspace), b"~")) <= 8600
