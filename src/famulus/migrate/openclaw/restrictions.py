"""What OpenClaw was told not to do. Where Famulus has no exact match, the nearest stricter setting is taken."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from famulus.migrate.model import Imported
from famulus.migrate.openclaw.config import Settings
from famulus.migrate.reading import dig, words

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


def read(found: Imported, config: Settings) -> None:
    def both(key: str) -> list[Any]:
        """The home's and the agent's: each can only narrow the other."""
        return [value for value in (config.get(key), dig(config.agent, key)) if value]

    denied = [name for each in both("tools.deny") for name in words(each)]
    denied += [tool for key, tool in _SWITCHES.items() if config.get(key) is False]
    denied += ["exec"] * ("deny" in both("tools.exec.security"))
    off = _ours([*denied, *_beyond_workspace_access(found, config)])
    extra = [name for each in both("tools.alsoAllow") for name in words(each)]
    profiles = [_PROFILES.get(str(profile), []) for profile in both("tools.profile")[-1:]]
    for allowed in (*map(words, both("tools.allow")), *profiles):
        off |= _ours(["*"]) - _ours([*allowed, *extra])
    if off:
        found.settings.setdefault("agent", {})["disabled_toolsets"] = sorted(off)
    for name in denied:
        if not _ours([name]):
            why = "Famulus has no tool of that name. If an MCP server has, list it under that server's tools.exclude."
            found.report.add("check", "settings", f"tools.deny: {name}", why)
    if "allowlist" in both("tools.exec.security") or "always" in both("tools.exec.ask"):
        found.settings.setdefault("approvals", {})["mode"] = "manual"
    _read_sandbox(found, config)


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
