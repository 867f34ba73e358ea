"""What OpenClaw was told not to do. Where Famulus has no exact match, the nearest stricter setting is taken."""

from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from famulus.migrate.model import Imported
from famulus.migrate.openclaw.config import Settings
from famulus.migrate.reading import dig, section, words

_TOOLS = {
    "exec": ("terminal", "code_execution"),
    "bash": ("terminal", "code_execution"),
    "process": ("process",),
    "read": ("read_file", "search_files"),
    "write": ("write_file",),
    "edit": ("patch",),
    "apply_patch": ("patch",),
    "web_search": ("web_search",),
    "web_fetch": ("web_extract",),
    "browser": ("browser",),
    "cron": ("cronjob",),
    "gateway": ("famulus",),
    "message": ("messaging",),
    "image": ("vision",),
    "image_generate": ("image_gen",),
    "tts": ("tts",),
    "memory_search": ("memory",),
    "memory_get": ("memory",),
    "sessions_list": ("session_search",),
    "sessions_history": ("session_search",),
    "sessions_spawn": ("delegation",),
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
    "group:openclaw": "*",
}
_PROFILES = {
    "minimal": [],
    "coding": ["group:fs", "group:runtime", "group:sessions", "group:memory", "image"],
    "messaging": ["group:messaging", "sessions_list", "sessions_history"],
    "full": ["*"],
}
_SWITCHES = {
    "browser.enabled": "browser",
    "cron.enabled": "cron",
    "tools.web.search.enabled": "web_search",
    "tools.web.fetch.enabled": "web_fetch",
}
_WITHOUT_MATCH: dict[str, tuple[Callable[[Any], object], str]] = {
    "tools.fs.workspaceOnly": (bool, "group:fs"),
    "tools.subagents.tools": (bool, "sessions_spawn"),
    "tools.sessions.visibility": (lambda value: value in ("self", "tree"), "sessions_history"),
    "tools.message.crossContext.allowWithinProvider": (lambda value: value is False, "message"),
    "tools.message.crossContext.allowAcrossProviders": (lambda value: value is False, "message"),
    "browser.evaluateEnabled": (lambda value: value is False, "browser"),
    "browser.ssrfPolicy.hostnameAllowlist": (bool, "browser"),
}
"""Limits on a tool that Famulus cannot set: whether a value is one, and the tool that is off instead."""


def read(found: Imported, config: Settings, approvals: list[Any]) -> None:
    """`approvals` are the parts of `exec-approvals.json` that hold for this agent, the most specific first."""

    def both(key: str) -> list[Any]:
        return [value for value in _values(config, key) if value]

    def for_commands(key: str) -> list[Any]:
        return both(f"tools.exec.{key}") + [dig(each, key) for each in approvals if dig(each, key)][:1]

    denied = [name for each in both("tools.deny") for name in words(each)]
    denied += [tool for key, tool in _SWITCHES.items() if config.get(key) is False]
    denied += ["exec"] * ("deny" in for_commands("security"))
    off = _ours([*denied, *_beyond_workspace_access(found, config)])
    extra = [name for each in both("tools.alsoAllow") for name in words(each)]
    profiles = [_PROFILES.get(str(profile), []) for profile in both("tools.profile")[-1:]]
    for allowed in (*map(words, both("tools.allow")), *profiles):
        off |= _ours(["*"]) - _ours([*allowed, *extra])
    for key, tools in _finer_limits(config):
        off |= tools
        why = f"Famulus has no rule as fine, so these are off for all: {', '.join(sorted(tools)) or 'none'}."
        found.report.add("check", "settings", key, f"{why} See agent.disabled_toolsets.")
    if off:
        found.settings.setdefault("agent", {})["disabled_toolsets"] = sorted(off)
    for name in denied:
        if not _ours([name]):
            why = "Famulus has no tool of that name. If an MCP server has, list it under that server's tools.exclude."
            found.report.add("check", "settings", f"tools.deny: {name}", why)
    if "allowlist" in for_commands("security") or "always" in for_commands("ask"):
        found.settings.setdefault("approvals", {})["mode"] = "manual"
    _read_sandbox(found, config)
    _read_elevated(found, config)


def _values(config: Settings, key: str) -> list[Any]:
    """The home's and the agent's: each can only narrow the other."""
    return [config.get(key), dig(config.agent, key)]


def _finer_limits(config: Settings) -> Iterator[tuple[str, set[str]]]:
    """Rules for some models, senders or uses only, each with the tools that it limits."""
    for key in ("tools.byProvider", "tools.toolsBySender"):
        if policies := [policy for each in _values(config, key) for policy in section(each).values()]:
            yield key, _forbidden(policies)
    policies = _values(config, "tools.sandbox.tools")
    if any(policies) and config.get("agents.defaults.sandbox.mode") not in (None, "off"):
        yield "tools.sandbox.tools", _forbidden(policies)
    for key, (limits, tool) in _WITHOUT_MATCH.items():
        if any(map(limits, _values(config, key))):
            yield key, _ours([tool])


def _forbidden(policies: list[Any]) -> set[str]:
    off = set()
    for policy in map(section, policies):
        off |= _ours(words(policy.get("deny")))
        profile = _PROFILES.get(str(policy.get("profile") or "full"), [])
        for allowed in (words(policy.get("allow")) or ["*"], profile):
            off |= _ours(["*"]) - _ours([*allowed, *words(policy.get("alsoAllow"))])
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


def _ours(names: Iterable[str]) -> set[str]:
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
    if network == "none" or (mode == "all" and not network):  # which is OpenClaw's default
        found.settings.setdefault("terminal", {})["network"] = False
    if mode == "non-main":
        found.settings.setdefault("terminal", {})["sandbox"] = "required"
        why = "One back end serves all chats here, so all commands must be sandboxed. See terminal.backend."
        found.report.add("check", "settings", "sandbox.mode", why)
