"""`setup`, `status`, `logs`, `/personality` and quick commands."""

import json
import logging
from contextlib import ExitStack

import pytest

from famulus.app import logs
from famulus.core.errors import BadInput, FamulusError, NotFound, Refused
from famulus.core.people import Principal
from famulus.support.log_reading import LogReader
from tests.helpers import said, slash
from tests.upkeep.helpers import state_of, write


def test_setup_from_options_saves_only_what_works(setup, cli, model, telegram):
    model.script("ok", "ok")
    write(config := setup.home / "config.yaml", f"platforms:\n  telegram:\n    base_url: {telegram.origin}\n")
    assert "famulus model" in cli("setup", code=1)
    options = ["--model", "fake-model", "--base-url", model.url, "--api-key-stdin", "--platform", "telegram"]
    assert "Telegram works" in cli("setup", *options, "--backend", "local", stdin="s3cret-key\n")
    assert model.headers[-1]["authorization"] == "Bearer s3cret-key"
    assert "s3cret-key" not in (saved := config.read_text())
    assert "Did you mean" in cli("setup", "--backend", "dokcer", code=1)
    assert "stays fake-model" in cli("setup")
    assert config.read_text() == saved
    assert cli("-z", "Hello?") == "ok\n"


def test_setup_for_the_portal(setup, cli, model):
    model.script("ok")
    setup.env["NOUS_BASE_URL"] = model.url
    cli("setup", "--portal", "--model", "fake-model", "--api-key-stdin", stdin="portal-key")
    assert (setup.config().settings.model.provider, setup.config().env["NOUS_API_KEY"]) == ("nous", "portal-key")


def test_the_wizard_asks_little_and_enter_changes_nothing(setup, cli, model, monkeypatch, tmp_path):
    model.script("ok")
    monkeypatch.setattr("famulus.ui.cli.commands.setup.interactive", lambda: True)
    (setup.home / "config.yaml").unlink()
    write(tmp_path / "user/.hermes/SOUL.md", "Old soul.")
    answers = ["n", model.url, "", "", "", "", ""]
    output = cli("setup", stdin="\n".join(answers) + "\n")
    assert "Hermes Agent is in" in output and setup.config().settings.model.default == "fake-model"
    before = state_of(setup.home)
    cli("setup", stdin="\n" * 5)
    assert state_of(setup.home) == before


def test_the_wizard_migrates_when_told_to(setup, cli, monkeypatch, tmp_path):
    monkeypatch.setattr("famulus.ui.cli.commands.setup.interactive", lambda: True)
    write(tmp_path / "user/.hermes/memories/USER.md", "Lives in Lyon.")
    write(tmp_path / "user/.hermes/.env", "GROQ_API_KEY=gsk-1a2b3c4d\n")
    cli("setup", stdin="y\nn\n" + "\n" * 4)
    assert "Lyon" in cli("memory", "show") and "GROQ_API_KEY" not in setup.config().env


def test_a_tool_is_not_said_to_be_on_while_its_toolset_is_off(setup, cli):
    setup.configure(agent={"disabled_toolsets": ["file"]})
    assert "famulus tools enable file" in cli("tools", "enable", "read_file", code=1)


def test_status_contacts_nothing_and_survives_a_broken_config(setup, cli, model):
    cli("cron", "create", "every 2h", "Water the plants")
    status = cli("status", "--json")
    assert (status["model"], status["jobs"], status["gateway"]) == ("custom:fake-model", 1, None)
    assert "No gateway is running" in (shown := cli("status")) and not model.requests
    assert f"Next job:      {status['next_job'][:16]}\n" in shown
    write(setup.home / "config.yaml", "model: [")
    assert "config.yaml" in cli("status")


def test_logs_reach_into_rotated_files_and_keep_tracebacks_whole(setup, cli):
    write(setup.home / "logs/agent.log.1", "2020-01-01 10:00:00,000 ERROR x[1]: old\n    Traceback\n")
    write(setup.home / "logs/agent.log", "2999-01-01 10:00:00,000 INFO x[1]: new \x1b]0;title\x07one\n")
    assert cli("logs", "-n", "1") == "2999-01-01 10:00:00,000 INFO x[1]: new one\n"
    assert [record["level"] for record in cli("logs", "--json")] == ["ERROR", "INFO"]
    assert cli("logs", "--level", "WARNING").endswith("old\n    Traceback\n")
    assert cli("logs", "--since", "30m") == cli("logs", "--grep", "NEW") == cli("logs", "-n", "1")
    assert cli("logs", "gateway", "--json") == []
    cli("logs", "../config", code=2)


def test_following_loses_nothing_at_a_rotation(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MAX_BYTES", 20)
    log = logs.LogFile(path := tmp_path / "agent.log")
    with ExitStack() as stack:
        followed = LogReader(path, stack).follow()
        monkeypatch.setattr("famulus.support.log_reading._POLL_SECONDS", 0)
        for number in range(12):
            log.emit(logging.makeLogRecord({"msg": f"line {number}"}))
            assert next(followed).text == f"line {number}"


async def test_a_personality_takes_effect_without_rewriting_the_prompt(setup, engine, session, model):
    model.always("ok")
    await setup.apply(engine, personalities={"Pirate": "Talk like a pirate.", "poet": {"tone": "wistful"}})
    await session.run("Hello.")
    assert "Tone: wistful" in (await slash(session, "/personality")).text
    with pytest.raises(NotFound, match="Did you mean 'pirate'"):
        await slash(session, "/personality pirat")
    await slash(session, "/personality pirate")
    await session.run("Again.")
    first, second = model.requests
    assert "Talk like a pirate." in said(second) and said(first, "system") == said(second, "system")

    await setup.apply(engine, agent={"personality": "poet"})
    await (await engine.new_session()).run("Hello.")
    await slash(plain := await engine.new_session(), "/personality none")
    await plain.run("Hello.")
    assert ["wistful" in json.dumps(request) for request in model.requests[2:]] == [True, False]


@pytest.mark.slow
async def test_debug_shows_findings_and_errors(setup, session):
    write(setup.home / "hooks/idle/HOOK.yaml", "name: idle\n")
    write(setup.home / "logs/errors.log", "2020-01-01 10:00:00,000 ERROR x[1]: It broke.\n")
    text = (await slash(session, "/debug")).text
    assert "names no events" in text and "It broke." in text


async def test_quick_commands(setup, engine, session, model):
    setup.env["MY_TOKEN"] = "t0ken-1a2b3c4d5e"
    quick = {
        "say": {"type": "exec", "command": 'printf "<%s>" "$@"; echo t0ken-1a2b3c4d5e; exit 3'},
        "slow": {"command": "sleep 60", "timeout": 0.05},
        "call": {"type": "alias", "target": "/title"},
        "echo": {"target": "/say"},
        "brief": {"target": "Brief me on"},
        "loop": {"target": "/loop"},
    }
    await setup.apply(engine, quick_commands=quick)
    text = (await slash(session, "/say 'a b' $(id);id")).text
    assert "<a b><$(id);id>" in text and "exit code 3" in text and "t0ken" not in text
    for line in ("/say hi", "/echo hi"):
        with pytest.raises(Refused):
            await slash(session, line, "chat", principal=Principal("telegram:2"))
    with pytest.raises(FamulusError, match="stopped after"):
        await slash(session, "/slow")
    await slash(session, "/call Plans")
    assert session.info.title == "Plans"
    assert (await slash(session, "/brief Mars")).submit.text == "Brief me on Mars"
    with pytest.raises(BadInput, match="cannot lead to another"):
        await slash(session, "/loop")
    assert not model.requests
