"""Nothing that the other agent was forbidden becomes allowed in silence."""

import json
from contextlib import ExitStack

import pytest

from famulus.core.settings.gateway import PlatformSettings
from famulus.migrate import openclaw
from famulus.migrate.reading import Snapshots
from famulus.models.providers import PROVIDERS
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
        ({"tools": {"byProvider": {"a/b-1.5": {"profile": "messaging"}}}}, {"terminal"}, set()),
        ({"tools": {"profile": "coding"}}, set(), {"terminal", "web_extract"}),
        ({"tools": {"allow": ["group:openclaw"]}}, {"terminal", "read_file"}, {"web_extract"}),
        ({"tools": {"exec": {"mode": "deny"}}}, {"terminal"}, {"patch"}),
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


@pytest.mark.parametrize(
    ("config", "off"),
    [
        ({"tools": {"profile": "full", "sessions": {"visibility": "all"}}}, ()),
        ({"session": {"sendPolicy": {"default": "allow"}}}, ()),
        ({"channels": {"discord": {"actions": {"messages": True, "roles": False}}}}, ()),
        ({"channels": {"telegram": {"actions": {"sendMessage": False}}}}, ("messaging",)),
        ({"channels": {"slack": {"accounts": {"a": {"actions": {"messages": False}}}}}}, ("messaging",)),
        ({"channels": {"slack": {"configWrites": False}}}, ("famulus",)),
        ({"tools": {"message": {"crossContext": {"allowWithinProvider": False}}}}, ("messaging",)),
        ({"tools": {"message": {"crossContext": {"allowAcrossProviders": False}}}}, ("messaging",)),
        ({"tools": {"sessions": {"visibility": "channel"}}}, ("session_search",)),
        ({"browser": {"evaluateEnabled": False}}, ("browser",)),
        ({"browser": {"ssrfPolicy": {"hostnameAllowlist": ["a.test"]}}}, ("browser",)),
        ({"browser": {"ssrfPolicy": {"allowedHostnames": ["a.test"]}}}, ("browser",)),
        ({"security": {"installPolicy": {"enabled": True, "exec": {"command": "/bin/judge"}}}}, ("skill_manage",)),
        ({"security": {"installPolicy": {"enabled": False}}}, ()),
        ({"tools": {"agentToAgent": {"enabled": False}}}, ("session_search",)),
        ({"agents": {"defaults": {"sandbox": {"sessionToolsVisibility": "spawned"}}}}, ("session_search",)),
        ({"agents": {"list": [{"id": "main", "subagents": {"allowAgents": ["a"]}}]}}, ("delegation",)),
        ({"tools": {"web": {"fetch": {"ssrfPolicy": {"allowRfc2544BenchmarkRange": True}}}}}, ()),
        ({"tools": {"exec": {"approvalRunningNoticeMs": 10000}}}, ()),
        ({"agents": {"defaults": {"sandbox": {"mode": "off", "docker": {"readOnlyRoot": True}}}}}, ()),
        ({"tools": {"notYetInvented": {"denyList": ["a"]}}}, ("all",)),
        ({"gateway": {"nodes": {"denyCommands": ["camera.snap"]}}, "plugins": {"allow": ["browser"]}}, ()),
        ({"plugins": {"allow": ["a"]}}, ("browser",)),
        ({"plugins": {"entries": {"browser": {"enabled": False}}, "slots": {"memory": "none"}}}, ("browser", "memory")),
        (
            {"tools": {"exec": {"host": "node"}}, "commands": {"restart": False}},
            ("code_execution", "famulus", "terminal"),
        ),
        ({"tools": {"media": {"image": {"scope": {"default": "deny"}}}}}, ("vision",)),
        (
            {"proxy": {"proxyUrl": "http://p.test"}},
            ("browser", "code_execution", "terminal", "web_extract", "web_search"),
        ),
        ({"agents": {"defaults": {"blockStreamingDefault": "on"}}, "commands": {"ownerAllowFrom": ["1"]}}, ()),
        ({"agents": {"defaults": {"compaction": {"identifierPolicy": "strict"}}}}, ()),
        ({"tools": {"exec": {"safeBins": ["jq"], "applyPatch": {"workspaceOnly": True}}}}, ("patch",)),
        ({"tools": {"deny": ["automations", "view_image"]}}, ("cronjob", "vision")),
        ({"tools": {"deny": ["group:plugins"]}}, ("mcp",)),
        ({"tools": {"deny": ["mail__send"]}}, ("mcp-mail",)),
        ({"tools": {"deny": ["ma*"]}}, ("mcp-mail",)),
        ({"tools": {"deny": ["mail-2__send"]}}, ("mcp",)),
        ({"agents": {"defaults": {"sandbox": {"mode": "non-main"}}}}, ("mcp",)),
    ],
)
async def test_only_the_limited_tools_are_off(claw, setup, config, off):
    await claw({"mcp": {"servers": {"mail": {"command": "a"}, "news": {"command": "b"}}}, **config})
    assert setup.config().settings.agent.disabled_toolsets == off


@pytest.mark.parametrize(
    ("tools", "is_off"),
    [({"allow": ["read"]}, True), ({"allow": ["bundle-mcp"]}, False), ({"profile": "coding"}, False)],
)
async def test_an_allowlist_covers_mcp(claw, setup, tools, is_off):
    report = await claw({"tools": tools, "mcp": {"servers": {"mail": {"command": "a"}}}})
    assert ("mcp" in setup.config().settings.agent.disabled_toolsets) == ("MCP servers" in report["check"]) == is_off


@pytest.mark.parametrize(
    ("policy", "discord", "slack"),
    [
        ({"rules": [{"action": "deny", "match": {"channel": "discord", "chatType": "group"}}]}, (None, ()), None),
        ({"rules": [{"action": "deny", "match": {"rawKeyPrefix": "agent:main:discord:"}}]}, (False, None), None),
        ({"default": "deny"}, (False, None), False),
    ],
)
async def test_nothing_is_said_where_sending_was_denied(claw, setup, policy, discord, slack):
    channels = {name: {"requireMention": False} for name in ("discord", "slack")}
    report = await claw({"session": {"sendPolicy": policy}, "channels": channels})
    settings = setup.config().settings
    assert (settings.platforms["discord"].enabled, settings.platforms["discord"].allowed_chats) == discord
    assert (settings.platforms["slack"].enabled, settings.agent.disabled_toolsets) == (slack, ("messaging",))
    assert "discord: session.sendPolicy" in report["check"]


async def test_an_agent_keeps_only_its_skills(move, setup, tmp_path):
    files = {f"skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: Does it.\n---\nDo it.\n" for name in "ab"}
    agents = {"defaults": {"skills": ["b"]}, "list": [{"id": "main", "skills": ["a"]}]}
    await move(write(tmp_path / "claw", {"openclaw.json": json.dumps({"agents": agents}), **files}), "openclaw")
    disabled = set(setup.config().settings.skills.disabled)
    assert "a" not in disabled and disabled > {"b"}


async def test_blocked_hosts_and_audio_stay_off(claw, setup):
    browser = {"ssrfPolicy": {"blockedHostnames": ["*.ads.test"]}}
    await claw({"browser": browser, "tools": {"media": {"audio": {"enabled": False}}}})
    settings = setup.config().settings
    assert (settings.security.website_blocklist, settings.stt.enabled) == (("*.ads.test",), False)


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
        ("slack", {"teams": {"9": {"tools": {"deny": ["exec"]}}}}, ()),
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
        ({"direct": {"7": {"skills": []}}}, False),
        ({"execApprovals": {"enabled": True, "approvers": ["7"]}}, False),
        ({"allowBots": False, "accounts": {"default": {}, "other": {"allowFrom": ["7"]}}, "enabled": True}, None),
        ({"execApprovals": {"enabled": False}, "errorPolicy": "once"}, None),
        ({"dmPolicy": "allowlist", "dms": {"7": {"historyLimit": 5}}}, None),
    ],
)
async def test_a_platform_whose_rules_cannot_hold_is_off(claw, setup, rules, enabled):
    report = await claw({"channels": {"discord": rules}})
    assert setup.config().settings.platforms.get("discord", PlatformSettings()).enabled is enabled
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
        ("", "SLACK_GROUP_ALLOWED_USERS=U1", ()),
        ("thread_require_mention: false, allow_bots: none", "SLACK_REQUIRE_MENTION=true", None),
        ("group_allow_admin_from: [U1]", "", ()),
        ("group_rules: {C1: {policy: disabled}}", "", ()),
        ("allowed_channels: '', group_policy: open", "", None),
    ],
)
async def test_hermes_keeps_its_groups(move, setup, tmp_path, rules, variables, chats):
    await move(write(tmp_path / "hermes", {"config.yaml": f"slack: {{{rules}}}", ".env": variables}))
    assert setup.config().settings.platforms.get("slack", PlatformSettings()).allowed_chats == chats


@pytest.mark.parametrize("preset", ["full", "user-data"])
@pytest.mark.parametrize(("key", "value"), [("allow_admin_from", "[U1]"), ("require_admin_for_exec_approval", "true")])
async def test_hermes_commands_for_admins_only(move, setup, tmp_path, key, value, preset):
    (setup.home / "config.yaml").write_text("platforms: {slack: {streaming: false}}\n")
    config = f"gateway:\n  platforms:\n    slack:\n      extra: {{{key}: {value}}}\n"
    report = await move(write(tmp_path / "hermes", {"config.yaml": config}), preset=preset)
    assert setup.config().settings.platforms["slack"] == PlatformSettings(enabled=False, streaming=False)
    assert "platforms.slack.enabled" in report["check"][f"slack: {key}"]


async def test_only_the_allowed_bundled_skills_are_on(claw, setup):
    await claw({"skills": {"allowBundled": ["github"]}})
    disabled = setup.config().settings.skills.disabled
    assert "research" in disabled and "github" not in disabled


async def test_a_job_does_not_deliver_to_a_denied_group(move, tmp_path):
    policy = {"rules": [{"action": "deny", "match": {"channel": "telegram", "chatType": "group"}}]}
    config = {"session": {"sendPolicy": policy}, "channels": {"telegram": {"allowFrom": ["7"]}}}
    daily = {"schedule": {"expr": "0 9 * * *"}, "payload": {"message": "Report."}}
    jobs = [daily | {"name": to, "delivery": {"channel": "telegram", "to": to}} for to in ("-5", "7")]
    files = {"openclaw.json": json.dumps(config), "cron/jobs.json": json.dumps({"jobs": jobs})}
    check = (await move(write(tmp_path / "claw", files), "openclaw"))["check"]
    assert "It is paused" in check["-5"] and "It is paused" not in check.get("7", "")


async def test_hermes_defaults_and_conveniences_switch_nothing_off(move, setup, tmp_path):
    config = {
        "security": {"approval": {"transport": "builtin"}, "allow_data_training_tiers_noninteractive": False},
        "cron": {"allow_agent_scheduling": False},
        "computer_use": {"allow_unsigned_driver": False},
        "delegation": {"subagent_auto_approve": True},
        "gateway": {"media_delivery_allow_dirs": ["/srv"]},
        "provider_routing": {"sort": "price", "require_parameters": True},
        "terminal": {"backend": "docker", "docker_extra_args": ["--gpus", "all", "--shm-size=1g"]},
        "discord": {"approval_mentions": True},
        "slack": {"ignore_other_user_mentions": True},
    }
    report = await move(write(tmp_path / "hermes", {"config.yaml": json.dumps(config)}))
    settings = setup.config().settings
    assert not settings.agent.disabled_toolsets and "provider_routing" not in report["check"]
    assert all(platform == PlatformSettings() for platform in settings.platforms.values())


async def test_hermes_keeps_its_other_restrictions(move, setup, tmp_path):
    config = "terminal: {docker_network: false}\nskills: {disabled: [a], platform_disabled: {slack: [b]}}\n"
    variables = "HERMES_WRITE_SAFE_ROOT=/srv\nWHATSAPP_DM_POLICY=disabled\n"
    report = await move(write(tmp_path / "hermes", {"config.yaml": config, ".env": variables}))
    settings = setup.config().settings
    assert (settings.terminal.network, settings.platforms["whatsapp"].enabled) == (False, False)
    assert (settings.skills.disabled, settings.agent.disabled_toolsets) == (("a", "b"), ("patch", "write_file"))
    assert {"HERMES_WRITE_SAFE_ROOT", "whatsapp: dm_policy"} <= report["check"].keys() and not report["left"]


async def test_chats_of_another_agent_or_of_a_denied_plugin_are_closed(claw, setup):
    matches = [
        {"channel": "telegram", "peer": {"kind": "group", "id": "-5"}},
        {"channel": "signal"},
        {"channel": "slack", "accountId": "other"},
    ]
    await claw(
        {
            "bindings": [{"agentId": "family", "match": match} for match in matches],
            "channels": {name: {"requireMention": False} for name in ("telegram", "signal", "slack", "msteams")},
            "plugins": {"deny": ["msteams"]},
        }
    )
    states = {name: (each.enabled, each.allowed_chats) for name, each in setup.config().settings.platforms.items()}
    assert states == {"telegram": (None, ()), "signal": (False, None), "slack": (None, None), "teams": (False, None)}


async def test_a_container_keeps_its_limits(claw, setup):
    docker = {"memory": "1.5g", "cpus": 0.5, "pidsLimit": 64, "network": "filtered", "seccompProfile": "/a.json"}
    await claw({"agents": {"defaults": {"sandbox": {"mode": "all", "docker": docker}}}})
    settings = setup.config().settings
    terminal = settings.terminal
    assert (terminal.container_memory, terminal.container_cpu, terminal.container_pids) == (1536, 0.5, 64)
    assert terminal.network is False and "terminal" in settings.agent.disabled_toolsets


def test_a_job_keeps_its_tools_and_stays_off_with_the_scheduler(tmp_path):
    job = {"schedule": {"expr": "0 9 * * *"}, "payload": {"message": "Report.", "toolsAllow": ["read"]}}
    files = {"openclaw.json": '{"cron": {"enabled": false}}', "cron/jobs.json": json.dumps([job])}
    [found] = openclaw.read(write(tmp_path / "claw", files), {"HOME": str(tmp_path)}, Snapshots(ExitStack(), None))
    assert [(each.job.state, each.job.toolsets) for each in found.jobs] == [("paused", ("read_file", "search_files"))]


async def test_hermes_restrictions_whose_names_do_not_say_so(move, setup, tmp_path):
    config = {
        "platform_toolsets": {"webhook": ["hermes-webhook"], "cli": ["hermes-cli", "no_mcp"]},
        "agent": {"disabled_toolsets": ["search"]},
        "terminal": {"backend": "docker", "docker_extra_args": ["--read-only"]},
        "delegation": {"orchestrator_enabled": False},
        "mcp_servers": {"a": {"command": "a", "sampling": {"allowed_models": ["small"]}}},
        "platforms": {"email": {"skip_attachments": True}},
        "privacy": {"redact_pii": True},
    }
    variables = "TERMINAL_DOCKER_NETWORK=false\nSIGNAL_ACCOUNT=+15550100\n"
    await move(write(tmp_path / "hermes", {"config.yaml": json.dumps(config), ".env": variables}))
    settings = setup.config().settings
    assert settings.platform_toolsets["webhook"] == ("web", "vision", "clarify")
    assert settings.agent.disabled_toolsets == ("code_execution", "mcp", "terminal", "web_search")
    assert (settings.terminal.network, settings.delegation.max_spawn_depth) == (False, 1)
    assert not settings.mcp_servers["a"].sampling.enabled
    assert settings.platforms["email"].enabled is False
    assert settings.platforms["signal"] == PlatformSettings(enabled=False, allowed_chats=())


@pytest.mark.parametrize(
    ("provider", "rule"),
    [
        ("openrouter", "provider_routing: {data_collection: deny}"),
        ("bedrock", "bedrock: {guardrail: {guardrail_identifier: g}}"),
    ],
)
async def test_a_provider_whose_rules_cannot_be_sent_stays_behind(move, setup, tmp_path, provider, rule):
    choice = f"{{provider: {provider}, model: m}}"
    config = f"{rule}\nmodel: {{provider: {provider}, default: m}}\nfallback_providers: [{choice}]\n"
    files = {"config.yaml": config, ".env": f"{PROVIDERS[provider].key_env[0]}=key-1234\n"}
    await move(write(tmp_path / "hermes", files), secrets=True)
    config = setup.config()
    assert not config.settings.model.default and not config.settings.fallback_providers
    assert "key-1234" not in config.env.values()


async def test_settings_that_cannot_be_read_allow_nothing(move, setup, tmp_path):
    files = {"config.yaml": "agent: {disabled_toolsets: [terminal", ".env": "TELEGRAM_ALLOWED_USERS=7\n"}
    await move(write(tmp_path / "hermes", files))
    settings = setup.config().settings
    assert (settings.agent.disabled_toolsets, settings.platforms["telegram"].enabled) == (("all",), False)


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
