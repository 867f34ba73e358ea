"""What Hermes was told not to do, where Famulus has no setting of that name. The nearest stricter one is taken."""

import re
from collections.abc import Iterator
from typing import Any

from famulus.channels import built_in_manifests
from famulus.config.schema import resolve_key
from famulus.core.errors import NotFound
from famulus.migrate import limits
from famulus.migrate.model import Imported
from famulus.migrate.reading import dig, section, words

_VARIABLE = re.compile(
    r"(TELEGRAM|DISCORD|SLACK|WHATSAPP|MATRIX|MATTERMOST|SIGNAL|DINGTALK|FEISHU|WECOM|WEIXIN)_"
    r"(ALLOWED_(?:CHANNELS|CHATS|ROOMS|TOPICS)|IGNORED_(?:CHANNELS|THREADS)|(?:DM|GROUP)_POLICY)"
)
_STAYS_BEHIND = ("dashboard", "desktop", "display", "kanban", "lsp", "plugins", "secrets", "updates", "voice")
"""Parts of Hermes that do not come over, so that their rules have nothing to limit here."""


def read(found: Imported) -> None:
    data = found.settings
    for name in list(found.variables):
        if (match := _VARIABLE.fullmatch(name)) and (value := found.variables.pop(name)):
            limits.put(found.settings, f"platforms.{match[1].lower()}.{match[2].lower()}", value)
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
    if dig(data, "security.website_blocklist.enabled"):
        limits.close(found, ["security", "website_blocklist"], dig(data, "security.website_blocklist.shared_files"))
    _read_the_rest(found)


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
            case ("provider_routing", *_):
                why = "Famulus does not choose among OpenRouter's providers. Set this in your OpenRouter account."
                found.report.add("check", "settings", ".".join(keys), why)
            case ("providers" | "model_catalog" | "computer_use", *_):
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
