"""The gateway as a service: its file, its variables, and its life under the stand-ins and a real systemd."""

import asyncio
import json
import os
import plistlib
import shutil
import signal
import subprocess
import sys

import pytest

from famulus.app.compose import open_engine
from famulus.chat.gateway_status import gateway_running
from famulus.chat.health import read_health
from famulus.config.secrets import read_secrets
from famulus.core.errors import FamulusError
from famulus.core.home import Home
from famulus.core.jobs import Job
from famulus.gateway import control
from famulus.gateway.system_service import Launchd, Systemd
from famulus.gateway.variables import shortfalls
from famulus.journal.jobs import JobStore
from tests.fakes import managers
from tests.fakes.chat import Call
from tests.fakes.systemd import user_manager
from tests.fakes.telegram import TOKEN
from tests.gateway.chatting import ask
from tests.helpers import eventually
from tests.upkeep.conftest import cli  # noqa: F401

OTHERS_KEYS = dict.fromkeys(
    ("XAI_API_KEY", "GITHUB_TOKEN", "EXA_API_KEY", "AWS_SECRET_ACCESS_KEY", "VERCEL_TOKEN"), "x"
)


@pytest.fixture
def manager(setup, tmp_path):
    """The stand-ins' folder."""
    folder = managers.install(tmp_path / "managers")
    setup.env["PATH"] = f"{folder}:{setup.env['PATH']}"
    yield folder
    control.stop(Home(setup.home))


@pytest.fixture
def key_in_shell(setup):
    setup.configure(model={"api_key": "${MY_KEY}"})
    setup.env["MY_KEY"] = "from-the-shell"


def saved(setup):
    return read_secrets(setup.home / ".env", {})[0]


async def shortfall_of(setup):
    async with open_engine(setup.config()) as engine:
        return await shortfalls(engine)


@pytest.mark.parametrize(
    ("settings", "needed"),
    [
        ({"model": {"provider": "openrouter"}}, "OPENROUTER_API_KEY OPENROUTER_BASE_URL"),
        ({"model": {"default": "claude-sonnet-4-5"}}, "ANTHROPIC_API_KEY ANTHROPIC_WORKSPACE_ID"),
        ({"model": {"provider": "ollama", "default": "m"}}, "OLLAMA_HOST"),
        ({"fallback_providers": [{"provider": "groq"}]}, "GROQ_API_KEY"),
        ({"fallback_providers": [{"provider": "groq", "key_env": "MINE"}]}, "MINE"),
        ({"auxiliary": {"compression": {"provider": "vertex", "model": "m"}}}, "GOOGLE_CLOUD_PROJECT"),
        ({"delegation": {"model": "deepseek:m", "backend": "modal"}}, "DEEPSEEK_API_KEY MODAL_TOKEN_ID"),
        ({"mcp_servers": {"a": {"command": "${HOME}/a", "env": {"T": "${A}", "U": "${env:B:-b} $${C}"}}}}, "A B"),
        ({"terminal": {"env_passthrough": ["GH_TOKEN"]}}, "GH_TOKEN"),
        ({"web": {"backend": "tavily"}, "tts": {"provider": "elevenlabs"}}, "TAVILY_API_KEY ELEVENLABS_API_KEY"),
        ({"memory": {"provider": "honcho"}}, "HONCHO_API_KEY HONCHO_BASE_URL"),
        ({}, "TELEGRAM_BOT_TOKEN TELEGRAM_ALLOWED_USERS TELEGRAM_OWNER API_SERVER_ENABLED API_SERVER_KEY"),
    ],
)
async def test_what_is_configured_needs_its_variables_and_no_others(setup, settings, needed):
    if "model" in settings:
        setup.settings.clear()
    setup.configure(**settings)
    values = {"OPENROUTER_BASE_URL": "http://127.0.0.1:1", "API_SERVER_ENABLED": "true"}
    setup.env |= OTHERS_KEYS | {"C": "c"} | {name: values.get(name, name.lower()) for name in needed.split()}
    (found,) = await shortfall_of(setup)
    assert sorted(found.unsaved) == sorted(needed.split())
    assert found.stops_model == ("model" in settings)
    found.save()
    assert not (await shortfall_of(setup))[0].unsaved


async def test_jobs_and_hosted_profiles_count_too(setup, engine):
    (profile := setup.home / "profiles/work").mkdir(parents=True)
    (profile / "config.yaml").write_text("model: {provider: groq}")
    setup.configure(
        gateway={"profile_routes": [{"profile": name, "platform": "telegram"} for name in ("work", "gone")]}
    )
    setup.env |= OTHERS_KEYS | {"GROQ_API_KEY": "g"}
    await JobStore(engine.journal.db).add(Job("a", "report", prompt="Report", model="xai:m", backend="vercel"))
    assert [(each.home.root, sorted(each.unsaved)) for each in await shortfall_of(setup)] == [
        (setup.home, ["VERCEL_TOKEN", "XAI_API_KEY"]),
        (profile, ["GROQ_API_KEY"]),
    ]


@pytest.mark.parametrize(
    ("line", "after"), [("", "from-the-shell"), ("${ELSEWHERE}", "from-the-shell"), ("another", "another")]
)
async def test_a_line_is_replaced_only_if_it_gives_the_service_nothing(setup, key_in_shell, line, after):
    setup.env["ELSEWHERE"] = setup.env.pop("MY_KEY") if "$" in line else ""
    (setup.home / ".env").write_text(f"MY_KEY={line}\n")
    (found,) = await shortfall_of(setup)
    found.save()
    assert saved(setup) == {"MY_KEY": after} and found.different == ["MY_KEY"] * (line == "another")


async def test_the_machines_settings_go_in_the_unit_unless_they_hold_a_secret(setup):
    setup.env |= {"http_proxy": "http://127.0.0.1:1", "HTTPS_PROXY": "http://me:hunter2@127.0.0.1:1"}
    unit = Systemd(Home(setup.home), setup.env).definition().decode()
    assert '"http_proxy=http://127.0.0.1:1"' in unit and '"TZ=UTC"' in unit and "hunter2" not in unit
    assert list((await shortfall_of(setup))[0].unsaved) == ["HTTPS_PROXY"]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    base = tmp_path / '100% "odd" $home\\'
    manager = Systemd(Home(base / "profiles/work"), {"HOME": str(tmp_path), "FAMULUS_HOME": str(base)})
    (unit := tmp_path / manager.file.name).write_bytes(manager.definition())
    assert '100%% \\"odd\\" $home\\\\"' in unit.read_text() and '"-p" "work" "gateway" "run"' in unit.read_text()
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    done = subprocess.run(["systemd-analyze", "--user", "verify", unit], env=env, capture_output=True, text=True)
    # A setting that it does not know is only remarked on.
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("desktop", "domain"), [(True, "gui"), (False, "user")])
def test_an_agent_starts_with_or_without_a_desktop(setup, manager, desktop, domain):
    managers.install(manager, desktop=desktop)
    agent = Launchd(home := Home(setup.home), setup.env)
    agent.check()
    for step in (agent.install, agent.install, agent.start):
        control.stop(home)
        step()
        control.await_start(home)
        assert [path.name for path in manager.glob("loaded-*")] == [f"loaded-{domain}"]
    assert plistlib.loads(agent.file.read_bytes())["EnvironmentVariables"]["FAMULUS_HOME"] == str(setup.home)

    control.stop(home)  # The Mac restarts, and is reached over SSH.
    (manager / f"loaded-{domain}").unlink()
    managers.install(manager, desktop=False)
    Launchd(home, setup.env).start()
    control.await_start(home)
    agent.uninstall()
    assert not agent.file.exists() and not list(manager.glob("loaded-*"))


@pytest.mark.slow
def test_setup_saves_the_key_and_the_doctor_notices_when_it_goes(setup, manager, key_in_shell, cli):  # noqa: F811
    assert "service" not in [finding["check"] for finding in cli("doctor", "--offline", "--json")]
    output = cli("setup", "--service")
    assert "Saved MY_KEY" in output and "from-the-shell" not in output and gateway_running(Home(setup.home))
    assert saved(setup) == {"MY_KEY": "from-the-shell"}
    (setup.home / ".env").unlink()
    assert "The service does not see MY_KEY" in cli("doctor", "--offline", code=1)
    cli("doctor", "--offline", "--fix")
    assert saved(setup) == {"MY_KEY": "from-the-shell"}


def test_a_service_that_could_not_answer_is_not_installed(setup, manager, key_in_shell, cli, monkeypatch):  # noqa: F811
    monkeypatch.setattr("famulus.ui.cli.commands.gateway.interactive", lambda: True)
    assert "was not installed" in cli("gateway", "install", stdin="n\n", code=1)
    assert not saved(setup) and not Systemd(Home(setup.home), setup.env).file.exists()


def test_a_service_that_does_not_come_up_is_not_called_started(manager, cli, monkeypatch):  # noqa: F811
    (manager / "systemctl").write_text("#!/bin/sh\n")
    monkeypatch.setattr(control, "START_SECONDS", 0)
    assert "did not start" in cli("gateway", "install", code=1)


def test_a_manager_that_cannot_be_reached_is_found_before_anything_is_stopped(setup, manager):
    (manager / "no-bus").touch()
    with pytest.raises(FamulusError, match=r"(?s)connect to bus.*famulus gateway start"):
        Systemd(Home(setup.home), setup.env).check()


@pytest.mark.slow
async def test_under_a_real_systemd(setup, telegram, model, key_in_shell):
    home, unit = Home(setup.home), Systemd(Home(setup.home), setup.env).file
    model.respond = lambda body: "Here."
    with user_manager({name: setup.env[name] for name in ("HOME", "PYTHONPATH", "FAMULUS_NO_DISCOVERY")}) as login:

        async def run(*command):
            done = await asyncio.to_thread(subprocess.run, [*login, *command], env=setup.env, capture_output=True)
            assert done.returncode == 0, done.stderr
            return done.stdout.decode()

        async def gateway(*words):
            return await run(sys.executable, "-m", "famulus", "gateway", *words)

        async def shown(name):
            return (await run("systemctl", "--user", "show", "--value", "-p", name, unit.name)).strip()

        assert "Saved MY_KEY, TELEGRAM_" in await gateway("install")
        assert saved(setup)["TELEGRAM_BOT_TOKEN"] == TOKEN and TOKEN not in unit.read_text()
        assert [await shown(name) for name in ("UnitFileState", "OOMPolicy")] == ["enabled", "continue"]
        model.script(Call("terminal", {"command": "echo $((6 * 7))"}))
        await ask(telegram, "hello", "Here.")
        assert "42" in model.requests[1]["messages"][-1]["content"]

        pid = read_health(home).pid
        assert pid == int(await shown("MainPID"))
        os.kill(pid, signal.SIGKILL)
        await eventually(lambda: (health := read_health(home)) and health.pid != pid)
        await ask(telegram, "still there?", "Here.")

        await gateway("install")  # over a running one
        await gateway("stop")
        while (state := await shown("ActiveState")) in ("active", "deactivating"):
            await asyncio.sleep(0.05)
        assert state == "inactive"  # and not about to be restarted
        await gateway("start")
        assert json.loads(await gateway("status", "--json"))["pid"] == int(await shown("MainPID"))

        await gateway("uninstall")
        assert not gateway_running(home) and not list(unit.parent.rglob("famulus*"))
