"""What OpenClaw was told not to do. Where Famulus has no exact match, the nearest stricter setting is taken."""

import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from famulus.features.skills.catalog import BUNDLED, scan
from famulus.features.skills.document import listed, slug
from famulus.migrate import limits
from famulus.migrate.model import Imported
from famulus.migrate.openclaw.channels import account_of, channel_of, denies_sending, platform_of
from famulus.migrate.openclaw.config import Settings
from famulus.migrate.reading import dig, section, words

_TOOLS = {
    "exec": ("terminal", "code_execution"),
    "bash": ("terminal", "code_execution"),
    "process": ("process",),
    "read": ("read_file", "search_files"),
    "write": ("write_file", "skill_manage"),
    "edit": ("patch",),
    "apply_patch": ("patch",),
    "web_search": ("web_search",),
    "web_fetch": ("web_extract",),
    "browser": ("browser",),
    "cron": ("cronjob",),
    "automations": ("cronjob",),
    "gateway": ("famulus",),
    "message": ("messaging",),
    "image": ("vision",),
    "view_image": ("vision",),
    "image_generate": ("image_gen",),
    "tts": ("tts",),
    "memory_search": ("memory",),
    "memory_get": ("memory",),
    "sessions_list": ("session_search",),
    "sessions_history": ("session_search",),
    "sessions_search": ("session_search",),
    "sessions_spawn": ("delegation",),
    "bundle-mcp": ("mcp",),
}
_GROUPS = {
    "group:runtime": "exec bash process",
    "group:fs": "read write edit apply_patch",
    "group:web": "web_*",
    "group:ui": "browser",
    "group:automation": "cron gateway",
    "group:messaging": "message",
    "group:memory": "memory_*",
    "group:sessions": "sessions_*",
    "group:media": "image image_generate tts",
    "group:openclaw": "web_* browser cron gateway message memory_* sessions_* image image_generate tts",
    "group:plugins": "bundle-mcp",
}
_PROFILES = {
    "minimal": [],
    "coding": [
        "group:fs",
        "group:runtime",
        "group:web",
        "group:sessions",
        "group:memory",
        "cron",
        "image",
        "image_generate",
        "bundle-mcp",
    ],
    "messaging": ["group:messaging", "sessions_list", "sessions_history", "bundle-mcp"],
    "full": ["*"],
}
_SWITCHES = {
    "browser.enabled": "browser",
    "cron.enabled": "cron",
    "tools.web.search.enabled": "web_search",
    "tools.web.fetch.enabled": "web_fetch",
    "tools.media.image.enabled": "image",
}
_WITHOUT_MATCH: dict[str, tuple[Callable[[Any], object], str]] = {
    "tools.fs.workspaceOnly": (bool, "group:fs"),
    "tools.subagents.tools": (bool, "sessions_spawn"),
    "tools.sessions.visibility": (lambda value: value in ("self", "tree", "channel"), "sessions_history"),
    "tools.message.crossContext.allowWithinProvider": (lambda value: value is False, "message"),
    "tools.message.crossContext.allowAcrossProviders": (lambda value: value is False, "message"),
    "session.sendPolicy": (denies_sending, "message"),
    "browser.evaluateEnabled": (lambda value: value is False, "browser"),
    "tools.media.image.scope": (denies_sending, "image"),
    "tools.exec.host": (lambda value: value == "node", "exec"),
    "commands.restart": (lambda value: value is False, "gateway"),
    "plugins.slots.memory": (lambda value: value == "none", "group:memory"),
    "proxy": (lambda value: bool(value) and dig(value, "enabled") is not False, "group:web browser exec"),
}
"""Limits on a tool that Famulus cannot set: whether a value is one, and the tools that are off instead."""
_ACTIONS_WE_LACK = ("roles", "moderation", "presence", "channels", "sticker")
"""Off by default in OpenClaw, and nothing that Famulus's messaging does."""
_STAYS_BEHIND = re.compile(
    r"(gateway|plugins|hooks|nodeHost|canvasHost|discovery|ui|logging|diagnostics|update|acp|talk|bindings|secrets"
    r"|accessGroups|broadcast|models|env|cli|audit|security\.audit|approvals\.(exec|plugin)"
    r"|agents\.defaults\.(compaction|contextPruning))\b"
)
"""Parts of OpenClaw that do not come over, so that their rules have nothing to limit here."""


def read(found: Imported, config: Settings, approvals: list[Any]) -> None:
    """`approvals` are the parts of `exec-approvals.json` that hold for this agent, the most specific first."""

    def both(key: str) -> list[Any]:
        return [value for value in _values(config, key) if value]

    def for_commands(key: str) -> list[Any]:
        return both(f"tools.exec.{key}") + [dig(each, key) for each in approvals if dig(each, key)][:1]

    denied = [name for each in both("tools.deny") for name in words(each)]
    denied += [tool for key, tool in _SWITCHES.items() if config.get(key) is False]
    denied += ["exec"] if "deny" in for_commands("security") + for_commands("mode") else []
    off = tools_here([*denied, *_beyond_workspace_access(found, config)]) | _servers(denied, config)
    extra = [name for each in both("tools.alsoAllow") for name in words(each)]
    profiles = [_PROFILES.get(str(profile), []) for profile in both("tools.profile")[-1:]]
    for allowed in (*map(words, both("tools.allow")), *profiles):
        off |= tools_here(["*"]) - tools_here([*allowed, *extra])
    for key, tools in _finer_limits(config):
        off |= tools
        why = f"Famulus has no rule as fine, so these are off for all: {', '.join(sorted(tools)) or 'none'}."
        found.report.add("check", "settings", key, f"{why} See agent.disabled_toolsets.")
    if off:
        found.settings.setdefault("agent", {})["disabled_toolsets"] = sorted(off)
    if config.names("mcp.servers") and (servers := sorted(name for name in off if name.startswith("mcp"))):
        why = f"Not all their tools were allowed, so these are off: {', '.join(servers)}. See agent.disabled_toolsets."
        found.report.add("check", "settings", "MCP servers", why)
    for name in denied:
        if not tools_here([name]) and not _servers([name], config):
            why = "Famulus has no tool of that name. If an MCP server has, list it under that server's tools.exclude."
            found.report.add("check", "settings", f"tools.deny: {name}", why)
    asks = any(mode not in ("full", "deny") for mode in for_commands("mode"))
    if asks or "allowlist" in for_commands("security") or "always" in for_commands("ask"):
        found.settings.setdefault("approvals", {})["mode"] = "manual"
    if hosts := words(config.get("browser.ssrfPolicy.blockedHostnames")):
        found.settings.setdefault("security", {})["website_blocklist"] = hosts
    if config.get("tools.media.audio.enabled") is False or denies_sending(config.get("tools.media.audio.scope")):
        found.settings.setdefault("stt", {})["enabled"] = False
    _read_sandbox(found, config)
    _read_elevated(found, config)


def read_the_rest(found: Imported, config: Settings, *, is_main: bool) -> None:
    """Comes last, since it takes whatever nothing else has read."""
    for name, _ in config.unread() if is_main else ():
        found.report.add("left", "settings", name, "Famulus has no such setting.")
    for name, value in (*config.unread(), *config.unread_of_agent()):
        match keys := name.split("."):
            case ["channels" | "commands", *_] if not is_main:  # a profile gets no platforms
                pass
            case ["channels", channel, "accounts", account, *inner]:
                if inner and account == account_of(config, channel):
                    limits.close(found, inner, value, platform=platform_of(channel))
            case ["channels", channel, *inner] if inner:
                limits.close(found, inner, value, platform="*" if channel == "defaults" else platform_of(channel))
            case ["commands", *_]:
                limits.close(found, keys, value, platform="*")
            case ["agents", "defaults", "sandbox", *_] if config.get("agents.defaults.sandbox.mode") == "off":
                pass
            case _ if not _STAYS_BEHIND.match(name):
                limits.close(found, keys, value)
    _read_plugins(found, config)
    if is_main:
        _read_bindings(found, config)


def _read_plugins(found: Imported, config: Settings) -> None:
    """OpenClaw's browser and its channels are plugins."""

    def is_off(name: str) -> bool:
        switches = (config.get("plugins.enabled"), config.get(f"plugins.entries.{name}.enabled"))
        return False in switches or name in words(config.get("plugins.deny"))

    if is_off("browser") or "browser" not in (words(config.get("plugins.allow")) or ["browser"]):
        limits.close_tools(found, "plugins: browser", ["browser"])
    for platform in limits.platforms_in_use(found):
        if is_off(channel_of(platform)):
            limits.close_platform(found, "plugins", platform)


def _read_bindings(found: Imported, config: Settings) -> None:
    """Chats that went to another agent would here reach the main one, with its tools and its files."""
    for binding in listed(config.get("bindings")):
        match = section(binding, "match")
        channel = str(match.get("channel") or "")
        is_ours = (match.get("accountId") or "*") in ("*", account_of(config, channel))
        if channel and is_ours and dig(binding, "agentId") != config.agent["id"]:
            in_groups = dig(match, "peer.kind") in ("group", "channel") or bool(match.get("guildId"))
            limits.close_platform(found, "bindings", platform_of(channel), only_groups=in_groups)


def read_skills(found: Imported, config: Settings) -> None:
    """Famulus lists the skills that are off, so this needs `found.skills`."""
    if bundled := words(config.get("skills.allowBundled")):
        own = {skill.name for skill in found.skills}
        _only_skills(found, "skills.allowBundled", scan({BUNDLED: "home"}).skills.keys() - own, bundled)
    if (allowed := config.get("agents.defaults.skills")) is None:
        return
    extra = words(config.get("skills.load.extraDirs"))
    folders = [BUNDLED, *(Path(each).expanduser() if each.startswith("~/") else Path(each) for each in extra)]
    known = {skill.name for skill in found.skills} | scan(dict.fromkeys(folders, "home")).skills.keys()
    _only_skills(found, "the agent's list of skills", known, words(allowed))


def _only_skills(found: Imported, rule: str, known: set[str], allowed: list[str]) -> None:
    off = known - set(map(slug, allowed))
    skills = found.settings.setdefault("skills", {})
    skills["disabled"] = sorted({*skills.get("disabled", ()), *off})
    why = "All others are off, but one that is added later will be on. See skills.disabled."
    found.report.add("check", "settings", rule, why)


def _values(config: Settings, key: str) -> list[Any]:
    """The home's and the agent's: each can only narrow the other."""
    return [config.get(key), dig(config.agent, key)]


def _finer_limits(config: Settings) -> Iterator[tuple[str, set[str]]]:
    """Rules for some models, senders or uses only, each with the tools that it limits."""
    for key in ("tools.byProvider", "tools.toolsBySender"):
        if policies := [policy for each in _values(config, key) for policy in section(each).values()]:
            yield key, _forbidden(policies, config)
    policies = _values(config, "tools.sandbox.tools")
    if config.get("agents.defaults.sandbox.mode") not in (None, "off"):
        off = _forbidden(policies, config)
        named = [name for each in policies for key in ("allow", "alsoAllow") for name in words(dig(each, key))]
        if config.names("mcp.servers") and "mcp" not in tools_here(named):  # a sandbox has them only if it names them
            off.add("mcp")
        if off:
            yield "tools.sandbox.tools", off
    for name in config.names("channels"):
        channel = f"channels.{name}"
        for place in (channel, *(f"{channel}.accounts.{each}" for each in config.names(f"{channel}.accounts"))):
            actions = section(config.get(f"{place}.actions"))
            if any(is_on is False and action not in _ACTIONS_WE_LACK for action, is_on in actions.items()):
                yield f"{place}.actions", tools_here(["message"])
            if config.get(f"{place}.configWrites") is False:
                yield f"{place}.configWrites", tools_here(["gateway"])
    for key, (is_limit, tools) in _WITHOUT_MATCH.items():
        if any(map(is_limit, _values(config, key))):
            yield key, tools_here(tools.split())


def _servers(denied: list[str], config: Settings) -> set[str]:
    """The toolsets of the MCP servers that may have one of these tools, which OpenClaw calls `server__tool`."""
    prefixes = {name: re.sub(r"[^a-z0-9_-]", "-", name.lower()) + "__" for name in config.names("mcp.servers")}
    off = set()
    for pattern in map(str.lower, denied):
        start, star, _ = pattern.partition("*")
        hit = {name for name, own in prefixes.items() if start.startswith(own) or (star and own.startswith(start))}
        off |= {f"mcp-{name}" for name in hit}
        if "__" in pattern and not hit:  # OpenClaw shortens and numbers some prefixes
            off.add("mcp")
    return off


def _forbidden(policies: list[Any], config: Settings) -> set[str]:
    off = set()
    for policy in map(section, policies):
        denied = words(policy.get("deny"))
        off |= tools_here(denied) | _servers(denied, config)
        profile = _PROFILES.get(str(policy.get("profile") or "full"), [])
        for allowed in (words(policy.get("allow")) or ["*"], profile):
            off |= tools_here(["*"]) - tools_here([*allowed, *words(policy.get("alsoAllow"))])
    return off


def _read_elevated(found: Imported, config: Settings) -> None:
    """Who may leave the sandbox. An owner can let a command out of the local one, but nobody out of a container."""
    if not any(dig(each, "enabled") is False or dig(each, "allowFrom") for each in _values(config, "tools.elevated")):
        return
    terminal = found.settings.setdefault("terminal", {})
    if config.get("agents.defaults.sandbox.mode") == "non-main":
        terminal["backend"] = config.get("agents.defaults.sandbox.backend") or "docker"
    if "backend" in terminal:
        why = f"All commands run on the {terminal['backend']} back end, which none can leave. See terminal.backend."
    else:
        why = "OpenClaw had no sandbox to leave. Here commands have one, and leaving it takes an owner's approval."
    found.report.add("check", "settings", "tools.elevated", why)


def tools_here(names: Iterable[str]) -> set[str]:
    patterns = [pattern for name in names for pattern in _GROUPS.get(name.lower(), name.lower()).split()]
    return {ours for theirs in _TOOLS for each in patterns if fnmatchcase(theirs, each) for ours in _TOOLS[theirs]}


def _beyond_workspace_access(found: Imported, config: Settings) -> list[str]:
    """The tools that could do more to the workspace than the sandbox allowed."""
    mode, access = (config.get(f"agents.defaults.sandbox.{key}") for key in ("mode", "workspaceAccess"))
    if mode == "off" or access not in ("ro", "none") or (mode, access) == ("all", "none"):  # a container has its own
        return []
    why = "The tools that could go beyond it are off, commands included. See agent.disabled_toolsets."
    found.report.add("check", "settings", "sandbox.workspaceAccess", why)
    return ["group:runtime", *(["write", "edit"] if access == "ro" else ["group:fs"])]


def _read_sandbox(found: Imported, config: Settings) -> None:
    mode, network = (config.get(f"agents.defaults.sandbox.{key}") for key in ("mode", "docker.network"))
    # No network is OpenClaw's default, and one of the user's own may filter what leaves.
    if network not in (None, "", "bridge") or (mode == "all" and not network):
        found.settings.setdefault("terminal", {})["network"] = False
    if "sandbox" in _values(config, "tools.exec.host"):
        found.settings.setdefault("terminal", {})["sandbox"] = "required"
    for key in ("seccompProfile", "apparmorProfile", "ulimits", "dns"):
        if mode in ("all", "non-main") and config.get(f"agents.defaults.sandbox.docker.{key}"):
            limits.close_tools(found, f"sandbox.docker.{key}", _TOOLS["exec"])
    if mode == "non-main":
        found.settings.setdefault("terminal", {})["sandbox"] = "required"
        why = "One back end serves all chats here, so all commands must be sandboxed. See terminal.backend."
        found.report.add("check", "settings", "sandbox.mode", why)
