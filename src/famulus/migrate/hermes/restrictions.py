"""What Hermes was told not to do, where Famulus has no setting of that name. The nearest stricter one is taken."""

import re
from collections.abc import Iterator
from typing import Any

from famulus.channels import built_in_manifests
from famulus.config.schema import resolve_key
from famulus.core.errors import NotFound
from famulus.core.platforms import is_true
from famulus.engine.toolsets import HERMES_WEBHOOK
from famulus.features.skills.document import listed
from famulus.migrate import limits
from famulus.migrate.model import Imported
from famulus.migrate.reading import dig, section, words
from famulus.models.providers import PROVIDERS

_VARIABLE = re.compile(
    r"(TELEGRAM|DISCORD|SLACK|WHATSAPP|MATRIX|MATTERMOST|SIGNAL|DINGTALK|FEISHU|WECOM|WEIXIN)_"
    r"(ALLOWED_(?:CHANNELS|CHATS|ROOMS|TOPICS)|IGNORED_(?:CHANNELS|THREADS)|(?:DM|GROUP)_POLICY)"
)
_STAYS_BEHIND = ("dashboard", "desktop", "display", "kanban", "lsp", "plugins", "secrets", "updates", "voice")
"""Parts of Hermes that do not come over, so that their rules have nothing to limit here."""
_TOOLSETS = {
    "search": ("web_search",),
    "safe": ("web", "vision", "image_gen"),
    "debugging": ("terminal", "web", "file"),
    "coding": (
        *("web", "terminal", "file", "vision", "skills", "browser", "todo", "memory", "session_search", "clarify"),
        *("code_execution", "delegation"),
    ),
    "hermes-webhook": HERMES_WEBHOOK,
}
"""Those that Famulus does not have under the same name."""
_CONFINING_FLAG = re.compile(r"--(net|dns|read-only|security|cap-drop|runtime|user|pids|ulimit|memory|cpu)|\B-[um]\b")
_HIDES_PEOPLE_ON = ("bluebubbles", "signal", "telegram", "whatsapp")


def read(found: Imported) -> None:
    data = found.settings
    for name in list(found.variables):
        if (match := _VARIABLE.fullmatch(name)) and (value := found.variables.pop(name)):
            limits.put(found.settings, f"platforms.{match[1].lower()}.{match[2].lower()}", value)
    if "SIGNAL_ACCOUNT" in found.variables and not found.variables.get("SIGNAL_GROUP_ALLOWED_USERS"):
        limits.put(data, "platforms.signal.group_policy", "disabled")  # Hermes's default, for Signal alone
    for platform, own in section(data, "platforms").items():
        _read_platform(found, platform, own)
    _read_toolsets(found)
    _read_containers(found)
    _read_privacy(found)
    if section(data, "delegation").pop("orchestrator_enabled", None) is False:
        limits.put(data, "delegation.max_spawn_depth", 1)
    if by_platform := section(section(data, "skills").pop("platform_disabled", None)):
        skills = [skill for each in (dig(data, "skills.disabled"), *by_platform.values()) for skill in words(each)]
        _narrow(found, "skills.platform_disabled", "skills.disabled", sorted(set(skills)), "They are off everywhere.")
    if found.variables.pop("HERMES_WRITE_SAFE_ROOT", ""):
        tools = sorted({*words(dig(data, "agent.disabled_toolsets")), "write_file", "patch"})
        _narrow(found, "HERMES_WRITE_SAFE_ROOT", "agent.disabled_toolsets", tools, "Tools that write files are off.")
    if dig(data, "security.website_blocklist.enabled"):
        limits.close(found, ["security", "website_blocklist"], dig(data, "security.website_blocklist.shared_files"))
    _read_the_rest(found)


def toolsets_here(found: Imported, names: list[str]) -> list[str]:
    """For a list of what is on. Here a preset such as `hermes-cli` includes the MCP servers."""
    servers = section(found.settings, "mcp_servers")
    if "no_mcp" in names and servers and any(name.startswith("hermes-") or name == "all" for name in names):
        limits.close_tools(found, "no_mcp", ["mcp"])
    return [f"mcp-{name}" if name in servers else name for name in _renamed(names)]


def _renamed(toolsets: list[str]) -> list[str]:
    return list(dict.fromkeys(ours for name in toolsets for ours in _TOOLSETS.get(name, [name])))


def _read_toolsets(found: Imported) -> None:
    data = found.settings
    servers = section(data, "mcp_servers")
    if off := words(dig(data, "agent.disabled_toolsets")):
        limits.put(data, "agent.disabled_toolsets", toolsets_here(found, off))
    for platform, names in section(data, "platform_toolsets").items():
        if names:
            data["platform_toolsets"][platform] = toolsets_here(found, words(names))
    if is_true(found.variables.pop("HERMES_SAFE_MODE", "")):
        limits.close_tools(found, "HERMES_SAFE_MODE", ["mcp"])
    for name, server in servers.items():
        if section(server, "sampling").pop("allowed_models", None):
            server["sampling"]["enabled"] = False
            why = f"The server cannot use the model at all. See mcp_servers.{name}.sampling.enabled."
            found.report.add("check", "settings", f"{name}: sampling.allowed_models", why)


def _read_containers(found: Imported) -> None:
    terminal = section(found.settings, "terminal")
    if str(terminal.pop("docker_network", "")).lower() in ("false", "no", "off", "0"):
        _narrow(found, "terminal.docker_network", "terminal.network", False, "Commands have no network.")
    if terminal.get("backend") == "docker" and _CONFINING_FLAG.search(str(terminal.get("docker_extra_args"))):
        limits.close_tools(found, "terminal.docker_extra_args", ["terminal", "code_execution"])


def _read_privacy(found: Imported) -> None:
    """Rules on what reaches a model's provider."""
    data = found.settings
    if dig(data, "privacy.redact_pii") is True:
        for platform in limits.platforms_in_use(found):
            if platform in _HIDES_PEOPLE_ON:
                limits.close_platform(found, "privacy.redact_pii", platform)
    routing = section(data, "provider_routing")
    if routing.get("only") or routing.get("ignore") or routing.get("data_collection") == "deny":
        _leave_provider(found, "provider_routing", "openrouter", "Set the same rule in your OpenRouter account")
    if dig(data, "bedrock.guardrail.guardrail_identifier"):
        _leave_provider(found, "bedrock.guardrail", "bedrock", "Enforce the guardrail in your AWS account")


def _leave_provider(found: Imported, rule: str, provider: str, remedy: str) -> None:
    """Its keys stay behind, and so does every choice of a model that names it."""

    def uses_it(choice: object) -> bool:
        return any(provider in str(dig(choice, key)) for key in ("provider", "base_url"))

    data = found.settings
    for name in PROVIDERS[provider].key_env:
        found.variables.pop(name, None)
    found.keys = [(owner, key) for owner, key in found.keys if owner != provider]
    if uses_it(data.get("model")):
        del data["model"]
    for key in {"auxiliary", "providers"} & data.keys():
        data[key] = {name: choice for name, choice in section(data, key).items() if not uses_it(choice)}
    for key in {"fallback_providers", "custom_providers"} & data.keys():
        data[key] = [choice for choice in listed(data[key]) if not uses_it(choice)]
    why = f"Famulus cannot send this rule, so {provider}'s keys and models stay behind. {remedy}, then `famulus setup`."
    found.report.add("check", "settings", rule, why)


def _read_the_rest(found: Imported) -> None:
    platforms = {manifest.variable_name(""): manifest.id for manifest in built_in_manifests()}
    for name, text in found.variables.items():
        if prefix := max(filter(name.startswith, platforms), key=len, default=""):
            if (own := name.removeprefix(prefix)) != "ALLOWED_USERS":
                limits.close(found, [own], text, platform=platforms[prefix])
        elif name.startswith("HERMES_MEDIA_"):
            limits.close(found, [name], text)
    for keys, value in list(_unknown(found.settings, ())):
        match keys:
            case ("platforms", platform, *inner) if inner:
                limits.close(found, inner, value, platform=platform)
            case ("gateway", *_):  # Its rules are on the files that go out.
                limits.close(found, ("gateway", "delivery", *keys[1:]), value)
            case ("providers" | "provider_routing" | "model_catalog" | "computer_use", *_):
                pass  # None of our tools has a part in these.
            case _ if keys[0] not in _STAYS_BEHIND:
                limits.close(found, keys, value)


def _unknown(data: dict[str, Any], outer: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in data.items():
        keys = (*outer, key)
        if keys == ("mcp_servers",):  # Its blocks have many spellings, which are sorted out later.
            continue
        try:
            resolve_key(".".join(part.replace(".", "\\.") for part in keys))
        except NotFound:
            yield keys, value
        else:
            yield from _unknown(section(value), keys)


def _read_platform(found: Imported, platform: str, own: dict[str, Any]) -> None:
    def take(*keys: str) -> list[str]:
        return [word for key in keys for word in words(own.pop(key, None))]

    direct, group = ("".join(take(key)).lower() for key in ("dm_policy", "group_policy"))
    if direct == "allowlist":
        own["unauthorized_dm_behavior"] = "ignore"
    if direct == "disabled":
        why = "Direct messages cannot be off alone, so the platform is."
        _narrow(found, f"{platform}: dm_policy", f"platforms.{platform}.enabled", False, why)
    if take("allow_admin_from"):
        why = "Commands cannot be limited to a list of people, so the platform is off."
        _narrow(found, f"{platform}: allow_admin_from", f"platforms.{platform}.enabled", False, why)
    if own.pop("skip_attachments", None) is True:
        limits.close_platform(found, "skip_attachments", platform)
    chats, ignored = take("allowed_chats", "allowed_channels", "allowed_rooms"), take("ignored_channels")
    finer = [rule for rule in take("allowed_topics", "ignored_threads", "group_allow_from") if rule != "*"]
    finer += [*take("group_allow_admin_from"), *section(own.pop("group_rules", None))]
    if finer or "*" in ignored or group == "disabled":
        chats = []
    elif not ignored and group != "allowlist" and (not chats or "*" in chats):
        return
    chats = [chat for chat in chats if chat not in ("*", *ignored)]
    why = f"It answers in {', '.join(chats) or 'no group'}. Here groups can only be allowed whole, and by their ids."
    _narrow(found, f"{platform}: groups", f"platforms.{platform}.allowed_chats", chats, why)


def _narrow(found: Imported, theirs: str, ours: str, value: object, why: str) -> None:
    limits.put(found.settings, ours, value)
    found.report.add("check", "settings", theirs, f"{why} See {ours}.")
