"""What Hermes was told not to do, where Famulus has no setting of that name. The nearest stricter one is taken."""

import re
from typing import Any

from famulus.migrate.model import Imported
from famulus.migrate.reading import dig, section, words

_VARIABLE = re.compile(
    r"(TELEGRAM|DISCORD|SLACK|WHATSAPP|MATRIX|MATTERMOST|SIGNAL|DINGTALK|FEISHU|WECOM|WEIXIN)_"
    r"(ALLOWED_(?:CHANNELS|CHATS|ROOMS|TOPICS)|IGNORED_(?:CHANNELS|THREADS)|(?:DM|GROUP)_POLICY)"
)


def read(found: Imported) -> None:
    data = found.settings
    for name in list(found.variables):
        if (match := _VARIABLE.fullmatch(name)) and (value := found.variables.pop(name)):
            _put(found, f"platforms.{match[1].lower()}.{match[2].lower()}", value)
    for platform, own in section(data, "platforms").items():
        _read_platform(found, platform, own)
    if section(data, "terminal").pop("docker_network", None) is False:
        _narrow(found, "terminal.docker_network", "terminal.network", False, "Commands have no network.")
    if by_platform := section(section(data, "skills").pop("platform_disabled", None)):
        skills = [skill for each in (dig(data, "skills.disabled"), *by_platform.values()) for skill in words(each)]
        _narrow(found, "skills.platform_disabled", "skills.disabled", sorted(set(skills)), "They are off everywhere.")
    if found.variables.pop("HERMES_WRITE_SAFE_ROOT", ""):
        tools = sorted({*words(dig(data, "agent.disabled_toolsets")), "write_file", "patch"})
        _narrow(found, "HERMES_WRITE_SAFE_ROOT", "agent.disabled_toolsets", tools, "Tools that write files are off.")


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
    _put(found, ours, value)
    found.report.add("check", "settings", theirs, f"{why} See {ours}.")


def _put(found: Imported, dotted: str, value: object) -> None:
    *outer, key = dotted.split(".")
    place = found.settings
    for name in outer:
        place[name] = section(place.get(name))
        place = place[name]
    place[key] = value
