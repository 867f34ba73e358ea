"""Nothing that the other agent was forbidden becomes allowed in silence."""

import json

import pytest

from famulus.core.settings.gateway import PlatformSettings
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
        ({"agents": {"defaults": {"sandbox": {"workspaceAccess": "ro"}}}}, {"terminal", "patch"}, {"read_file"}),
        ({"agents": {"defaults": {"sandbox": {"workspaceAccess": "none"}}}}, {"terminal", "read_file"}, set()),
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
    assert (telegram.allowed_chats, slack.allowed_chats) == ((), None)
    assert {"sandbox.workspaceAccess", "telegram: groups"} <= report["check"].keys()
    assert "tts.provider" in report["left"] and "tts.provider" not in report["moved"]


@pytest.mark.parametrize(
    ("platform", "rules", "chats"),
    [
        ("telegram", {"groupPolicy": "allowlist", "groups": {"*": {"requireMention": True}}}, None),
        ("telegram", {"groups": {"-5": {}, "-6": {"enabled": False}, "-7": {"allowFrom": ["1"]}}}, ("-5",)),
        ("telegram", {"groups": {"*": {}, "-6": {"tools": {"deny": ["exec"]}}}}, ()),
        ("telegram", {"allowFrom": ["1", "2"], "groupAllowFrom": ["tg:1"]}, ()),
        ("slack", {"groupPolicy": "allowlist"}, ()),
        ("discord", {"guilds": {"9": {"channels": {"3": {"allow": True}, "4": {"allow": False}}}}}, ("3",)),
    ],
)
async def test_no_group_is_opened(claw, setup, platform, rules, chats):
    await claw({"channels": {platform: {"requireMention": False, **rules}}})
    assert setup.config().settings.platforms.get(platform, PlatformSettings()).allowed_chats == chats


async def test_hermes_keeps_its_groups(move, setup, tmp_path):
    await move(write(tmp_path / "hermes", {"config.yaml": "slack: {allowed_channels: 'C1,C2'}"}))
    assert setup.config().settings.platforms["slack"].allowed_chats == ("C1", "C2")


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
