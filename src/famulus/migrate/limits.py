"""The rule for a setting that has no match here: if it forbade something, what it limited comes over switched off.

Each agent's `restrictions` knows its real settings. Both gain new ones faster than any list could follow, so what is
left over is judged by the words in its name.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from famulus.channels import built_in_manifests
from famulus.features.skills.document import listed
from famulus.migrate.model import Imported
from famulus.migrate.reading import dig, section, words

_FORBIDS = re.compile(
    r"\b(deny\w*|denied|block(ed|list)|blacklist|ignored?|excluded?|requires?|restrict\w*|strict|only|policy"
    r"|security|admins?|approv\w+|visibility|disabled?|safe|teams|guilds|groups)\b"
)
_PERMITS = re.compile(r"\b(allow\w*|whitelist)\b")
_NO = ("false", "no", "off", "0", "none")
_OPEN = ("*", "open", "all", "any", "full", "allow", "true", "yes", "1")
_HOLDS_ANYWAY = re.compile(
    r"(?<!thread )require mention|require inline mention|allow (room )?mention|ignore (no mention|stories)"
    r"|allow (bots|all users|any attachment|private|unsafe|lazy|insecure)|dangerously|allowed roles|owner allow from"
    r"|require sender|dialog policy|sync policy|disable (link previews|topic auto|fallback|lazy)|tool loop"
    r"|safe bin|user token|use access groups|auto approve|approval mentions|ignore other user|allow agent scheduling"
    r"|allow (uploaded|symlink|provider)|allow dirs|profile allowlist|(error|settings) policy|^transport"
    r"|\b(ms|seconds|timeout|at)$"
)
"""Famulus's defaults are as strict, or the name only sounds like a restriction."""
_IN_GROUPS = re.compile(r"\b(groups?|guilds?|teams|rooms?|channels?|topics?|threads?|mention)\b")
_COMMANDS = ("terminal", "code_execution")
_TOOLS = {
    r"install\w*": ("skill_manage",),
    r"skills?": ("skills",),
    r"browser": ("browser",),
    r"web|links": ("web", "browser"),
    r"website": ("web", "browser", *_COMMANDS),
    r"agent to agent|sessions?": ("session_search",),
    r"subagents?|delegation": ("delegation",),
    r"exec|bash|terminal|sandbox|docker|elevated|approvals|code": _COMMANDS,
    r"patch": ("patch",),
    r"fs|files?": ("file",),
    r"model": ("famulus",),
    r"cron": ("cronjob",),
    r"memory": ("memory",),
    r"mcp": ("mcp",),
    r"messages?|delivery": ("messaging",),
    r"media": ("vision", "stt", "messaging"),
    r"tts": ("tts",),
}
_LISTS_THAT_FORBID = (
    "agent.disabled_toolsets",
    "approvals.deny",
    "platform_toolsets",
    "security.website_blocklist",
    "skills.disabled",
)
_STRICT_CHOICES: dict[str, object] = {
    "approvals.mode": "manual",
    "curator.enabled": False,
    "delegation.max_spawn_depth": 1,
    "memory.memory_enabled": False,
    "memory.user_profile_enabled": False,
    "memory.write_approval": True,
    "skills.write_approval": True,
    "stt.enabled": False,
    "terminal.network": False,
    "terminal.sandbox": "required",
    "unauthorized_dm_behavior": "ignore",
}


def close(found: Imported, keys: Sequence[str], value: object, *, platform: str = "") -> None:
    """For a setting that does not move. `keys` is its path, within its platform if it has one. `*` is every one."""
    for path, rule in _restrictions(keys, value):
        name = ".".join(path)
        if platform:
            for each in platforms_in_use(found) if platform == "*" else [platform]:
                close_platform(found, name, each, only_groups=bool(_IN_GROUPS.search(_spelled(path[0]))))
        elif (tools := _tools_of(path)) != ("all",) or rule is not False:  # Else it turns off a feature that we lack.
            close_tools(found, name, tools)


def close_tools(found: Imported, rule: str, tools: Sequence[str], reason: str = "Famulus has no such rule") -> None:
    off = {*words(dig(found.settings, "agent.disabled_toolsets")), *tools}
    put(found.settings, "agent.disabled_toolsets", sorted(off))
    why = f"{reason}, so these tools are off: {', '.join(tools)}. To have them, see agent.disabled_toolsets."
    found.report.add("check", "settings", rule, why)


def close_platform(found: Imported, rule: str, platform: str, *, only_groups: bool = False) -> None:
    ours = f"platforms.{platform}.{'allowed_chats' if only_groups else 'enabled'}"
    put(found.settings, ours, [] if only_groups else False)
    effect = "it answers in no group" if only_groups else "the platform is off"
    why = f"Famulus has no such rule, so {effect}. To do without the rule, run `famulus config unset {ours}`."
    found.report.add("check", "platforms", f"{platform}: {rule}", why)


def close_for_unread_files(found: Imported) -> None:
    """A file of settings that could not be read may have forbidden anything."""
    for line in found.report.with_outcome("left"):
        if line.part == "settings" and line.name.endswith((".yaml", ".json", ".json5")):
            close_tools(found, line.name, ["all"], "Its restrictions could not be read")
            for platform in platforms_in_use(found):
                close_platform(found, line.name, platform)


def only_restrictions(settings: dict[str, Any]) -> dict[str, Any]:
    """The part of Famulus's settings that forbids something."""
    lists, strict = list(_LISTS_THAT_FORBID), dict(_STRICT_CHOICES)
    kept: dict[str, Any] = {}
    for platform in section(settings, "platforms"):
        lists.append(f"platforms.{platform}.allowed_chats")
        strict[f"platforms.{platform}.enabled"] = False
        strict[f"platforms.{platform}.unauthorized_dm_behavior"] = "ignore"
    if dig(settings, "terminal.backend") not in (None, "", "local"):  # Commands never ran freely on this machine.
        put(kept, "terminal.sandbox", "required")
    for name in (*lists, *strict):
        if (value := dig(settings, name)) is not None and value == strict.get(name, value):
            put(kept, name, value)
    return kept


def put(settings: dict[str, Any], dotted: str, value: object) -> None:
    *outer, key = dotted.split(".")
    for name in outer:
        settings[name] = section(settings.get(name))
        settings = settings[name]
    settings[key] = value


def _restrictions(keys: Sequence[str], value: object) -> Iterator[tuple[Sequence[str], object]]:
    name = _spelled(keys[-1])
    if value is None or _HOLDS_ANYWAY.search(name):
        return
    if not isinstance(value, dict):
        if _forbids(name, value):
            yield keys, value
    elif value.get("enabled") is False:  # A rule that is off forbids nothing, but a tool that is off stays so.
        if any(re.fullmatch(rf"({tool})( search)?", name) for tool in _TOOLS):
            yield keys, value
    elif len(keys) > 1 and (_FORBIDS.search(name) or _PERMITS.search(name)):
        if not all(_is_harmless(_spelled(str(key)), inner) for key, inner in value.items()):
            yield keys, value
    else:
        for key, inner in value.items():
            yield from _restrictions((*keys, str(key)), inner)


def _is_harmless(name: str, value: object) -> bool:
    """For one part of a rule."""
    return bool(_HOLDS_ANYWAY.search(name) or (_PERMITS.search(name) and value is True))


def _forbids(name: str, value: object) -> bool:
    said = {str(item).strip().lower() for item in listed(value)} - {""}
    if _PERMITS.search(name):
        return value is False or (bool(said) and said.isdisjoint(_OPEN))
    if not _FORBIDS.search(name):
        return False
    is_choice = re.search("policy|security|visibility", name)
    return bool(said - set(_OPEN if is_choice else _NO))


def _tools_of(keys: Sequence[str]) -> tuple[str, ...]:
    """By the innermost key that names some. If none does, nothing can be ruled out."""
    for key in reversed(keys):
        for pattern, tools in _TOOLS.items():
            if re.search(rf"\b({pattern})\b", _spelled(key)):
                return tools
    return ("all",)


def platforms_in_use(found: Imported) -> list[str]:
    by_variable = (
        manifest.id
        for manifest in built_in_manifests()
        if any(name.startswith(manifest.variable_name("")) for name in found.variables)
    )
    return sorted({*by_variable, *section(found.settings, "platforms")})


def _spelled(key: str) -> str:
    """`allowedHostnames` and `ALLOWED_HOSTNAMES` as plain words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", key).lower()
