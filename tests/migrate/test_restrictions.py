"""Nothing that the other agent was forbidden becomes allowed in silence."""

import json

import pytest

from tests.migrate.homes import write

pytestmark = pytest.mark.usefixtures("empty")


@pytest.fixture
def claw(move, tmp_path):
    return lambda config: move(write(tmp_path / "claw", {"openclaw.json": json.dumps(config)}), "openclaw")


@pytest.mark.parametrize(
    ("config", "gone", "kept"),
    [
        ({"tools": {"deny": ["exec"]}}, {"terminal", "execute_code"}, {"read_file"}),
        ({"tools": {"exec": {"security": "deny"}}}, {"terminal"}, {"patch"}),
        ({"tools": {"allow": ["group:fs"], "deny": ["WRITE"]}}, {"terminal", "write_file"}, {"read_file"}),
        ({"tools": {"profile": "messaging"}}, {"terminal", "read_file"}, set()),
        ({"agents": {"list": [{"id": "main", "tools": {"deny": ["web_*"]}}]}}, {"web_extract"}, {"terminal"}),
    ],
)
async def test_denied_tools_stay_off(engine, claw, setup, config, gone, kept):
    assert not (await claw(config))["left"]
    await setup.apply(engine, agent={"disabled_toolsets": setup.config().settings.agent.disabled_toolsets})
    assert (await (await engine.new_session()).tools()).keys() & (gone | kept) == kept


async def test_other_restrictions_move_or_ask_for_attention(claw, setup):
    groups = {"*": {"requireMention": True}, "-5": {"requireMention": False}}
    report = await claw(
        {
            "agents": {"defaults": {"sandbox": {"workspaceAccess": "ro", "docker": {"network": "none"}}}},
            "channels": {"telegram": {"groups": groups, "groupPolicy": "disabled"}, "slack": {"requireMention": False}},
            "mcp": {"servers": {"a": {"command": "a", "disabled": True}}},
            "messages": {"tts": {"provider": "edge"}},
        }
    )
    settings = setup.config().settings
    telegram, slack = settings.platforms["telegram"], settings.platforms["slack"]
    assert (telegram.require_mention, telegram.free_response_chats, slack.require_mention) == (True, ("-5",), False)
    assert (settings.terminal.network, settings.mcp_servers["a"].enabled) == (False, False)
    assert {"agents.defaults.sandbox.workspaceAccess", "channels.telegram.groupPolicy"} <= report["check"].keys()
    assert "tts.provider" in report["left"] and "tts.provider" not in report["moved"]


@pytest.mark.slow
def test_a_first_agent_without_files(famulus, setup, tmp_path):
    config = json.dumps({"agents": {"list": [{"id": "main"}, {"id": "books"}]}})
    source = write(tmp_path / "claw", {"openclaw.json": config, "workspace-books/SOUL.md": "Tally."})
    assert famulus("migrate", "openclaw", "--source", str(source), "--yes").returncode == 0
    assert (setup.home / "profiles/books/SOUL.md").read_text() == "Tally.\n"


async def test_hermes_settings_that_are_no_models_or_that_instruct(move, setup, tmp_path):
    config = "auxiliary: {transient_retries: 2}\nagent: {system_prompt: Never pay.}\n"
    report = await move(write(tmp_path / "hermes", {"config.yaml": config, "SOUL.md": "Be brief.\n"}))
    assert set(report["left"]) == {"auxiliary.transient_retries"} and not setup.config().settings.auxiliary
    assert (setup.home / "SOUL.md").read_text() == "Be brief.\n\nNever pay.\n"
