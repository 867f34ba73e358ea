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
        ({"tools": {"byProvider": {"a/b-1.5": {"profile": "coding"}}}}, {"web_extract"}, {"terminal"}),
        ({"tools": {"toolsBySender": {"*": {"deny": ["exec"]}}}}, {"terminal"}, {"patch"}),
        ({"tools": {"fs": {"workspaceOnly": True}}}, {"read_file", "patch"}, {"terminal"}),
        ({"tools": {"subagents": {"tools": {"deny": ["exec"]}}}}, {"delegate_task"}, {"terminal"}),
        ({"tools": {"sandbox": {"tools": {"deny": ["exec"]}}}}, set(), {"terminal"}),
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


@pytest.mark.parametrize(
    ("rules", "enabled"),
    [
        ({"dmPolicy": "disabled"}, False),
        ({"dm": {"policy": "disabled"}}, False),
        ({"accounts": {"default": {"dm": {"enabled": False}}}}, False),
        ({"direct": {"7": {"tools": {"deny": ["exec"]}}}}, False),
        ({"dmPolicy": "allowlist", "dms": {"7": {"historyLimit": 5}}}, None),
    ],
)
async def test_a_platform_whose_rules_cannot_hold_is_off(claw, setup, rules, enabled):
    report = await claw({"channels": {"discord": rules}})
    assert setup.config().settings.platforms["discord"].enabled is enabled
    assert any(name.startswith("discord: ") for name in report["check"]) == (enabled is False)


@pytest.mark.parametrize(("mode", "backend", "off"), [("non-main", "docker", ("browser",)), ("off", "local", ())])
async def test_a_sandbox_keeps_its_limits(claw, setup, mode, backend, off):
    tools = {"elevated": {"enabled": False}, "sandbox": {"tools": {"deny": ["browser"]}}}
    report = await claw({"tools": tools, "agents": {"defaults": {"sandbox": {"mode": mode}}}})
    settings = setup.config().settings
    assert (settings.terminal.backend, settings.agent.disabled_toolsets) == (backend, off)
    assert "tools.elevated" in report["check"]


async def test_the_approvals_file_restricts_too(move, setup, tmp_path):
    approvals = json.dumps({"defaults": {"security": "deny"}, "agents": {"main": {"ask": "always"}}})
    await move(write(tmp_path / "claw", {"openclaw.json": "{}", "exec-approvals.json": approvals}), "openclaw")
    settings = setup.config().settings
    assert "terminal" in settings.agent.disabled_toolsets and settings.approvals.mode == "manual"


@pytest.mark.parametrize(
    ("rules", "variables", "chats"),
    [
        ("allowed_channels: 'C1,C2'", "", ("C1", "C2")),
        ("ignored_channels: [C2]", "SLACK_ALLOWED_CHANNELS=C1,C2", ("C1",)),
        ("", "SLACK_IGNORED_CHANNELS=C2", ()),
        ("group_policy: disabled", "", ()),
        ("allowed_channels: '', group_policy: open", "", None),
    ],
)
async def test_hermes_keeps_its_groups(move, setup, tmp_path, rules, variables, chats):
    await move(write(tmp_path / "hermes", {"config.yaml": f"slack: {{{rules}}}", ".env": variables}))
    assert setup.config().settings.platforms.get("slack", PlatformSettings()).allowed_chats == chats


async def test_hermes_keeps_its_other_restrictions(move, setup, tmp_path):
    config = "terminal: {docker_network: false}\nskills: {disabled: [a], platform_disabled: {slack: [b]}}\n"
    variables = "HERMES_WRITE_SAFE_ROOT=/srv\nWHATSAPP_DM_POLICY=disabled\n"
    report = await move(write(tmp_path / "hermes", {"config.yaml": config, ".env": variables}))
    settings = setup.config().settings
    assert (settings.terminal.network, settings.platforms["whatsapp"].enabled) == (False, False)
    assert (settings.skills.disabled, settings.agent.disabled_toolsets) == (("a", "b"), ("patch", "write_file"))
    assert {"HERMES_WRITE_SAFE_ROOT", "whatsapp: dm_policy"} <= report["check"].keys() and not report["left"]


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
