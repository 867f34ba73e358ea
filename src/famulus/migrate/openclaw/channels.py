"""OpenClaw's chat channels, as the variables of Famulus's platforms."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from famulus.features.skills.document import listed
from famulus.migrate import reading
from famulus.migrate.model import ForeignJob, Imported
from famulus.migrate.openclaw.config import Settings
from famulus.migrate.openclaw.databases import Database
from famulus.migrate.reading import dig, section, words

_PLATFORMS = {"msteams": "teams", "googlechat": "google_chat"}
_LISTS_ITS_GROUPS = ("discord", "slack", "matrix")
"""Where `groupPolicy: allowlist` goes by the group. Elsewhere it goes by the sender."""
_VARIABLES = {
    "telegram": {"botToken": "BOT_TOKEN"},
    "discord": {"token": "BOT_TOKEN"},
    "slack": {"botToken": "BOT_TOKEN", "appToken": "APP_TOKEN"},
    "signal": {"account": "ACCOUNT", "httpUrl": "HTTP_URL"},
    "matrix": {"accessToken": "ACCESS_TOKEN", "homeserver": "HOMESERVER"},
    "mattermost": {"botToken": "TOKEN", "baseUrl": "URL"},
    "feishu": {"appId": "APP_ID", "appSecret": "APP_SECRET"},
    "line": {"channelAccessToken": "CHANNEL_ACCESS_TOKEN", "channelSecret": "CHANNEL_SECRET"},
    "bluebubbles": {"serverUrl": "SERVER_URL", "password": "PASSWORD"},
    "teams": {"appId": "CLIENT_ID", "appPassword": "CLIENT_SECRET", "tenantId": "TENANT_ID"},
    "irc": {"host": "SERVER", "nick": "NICKNAME"},
}


def platform_of(channel: str) -> str:
    return _PLATFORMS.get(channel, channel)


def channel_of(platform: str) -> str:
    return next((theirs for theirs, ours in _PLATFORMS.items() if ours == platform), platform)


def bare_id(channel: str, id: str) -> str:
    """Without the prefixes that OpenClaw accepts, as in `telegram:group:-100`."""
    return re.sub(rf"(?i)^(({re.escape(channel)}|tg|user|channel|group|room):)+", "", id)


def read(found: Imported, config: Settings, state: Database) -> None:
    for channel in config.names("channels"):
        if channel != "defaults":
            _read_channel(found, config, channel)
    for row in state.rows("channel_pairing_allow_entries"):
        channel, account = str(row.get("channel_key")), row.get("account_id")
        if account == account_of(config, channel):
            _allow(found, channel, words([row.get("entry")]))
        else:
            found.report.add("left", "allowlists", f"{channel}/{account}", "Only one account of a platform moves.")
    for path in reading.children(found.root / "credentials", found.report, "allowlists"):
        match = re.fullmatch(r"([a-z]+)(?:-(.+))?-allowFrom\.json", path.name)
        if match and match[2] in (None, "default", account_of(config, match[1])):
            _allow(found, match[1], words(dig(reading.json_in(path, found.report, "allowlists"), "allowFrom")))
        else:
            why = "Link or approve it again: see `famulus gateway setup`."
            found.report.add("left", "files", f"credentials/{path.name}", why)
    _read_send_policy(found, config)


def denies_sending(policy: object) -> bool:
    return bool(_denials(policy))


def _denials(policy: object) -> list[object]:
    """What each denying rule of `session.sendPolicy` matches. An empty match is everything."""
    matches = [dig(rule, "match") for rule in listed(dig(policy, "rules")) if dig(rule, "action") == "deny"]
    return [*matches, {}] if dig(policy, "default") == "deny" else matches


def _read_send_policy(found: Imported, config: Settings) -> None:
    channels = {name for name in config.names("channels") if name != "defaults"}
    channels |= {name for name in _VARIABLES if f"{name.upper()}_BOT_TOKEN" in found.variables}
    for match in _denials(config.get("session.sendPolicy")):
        channel, kind, *prefixes = (
            str(dig(match, key) or "").lower() for key in ("channel", "chatType", "keyPrefix", "rawKeyPrefix")
        )
        parts = {kind, *":".join(prefixes).split(":")}
        for platform in map(platform_of, sorted({channel} if channel else channels & parts or channels)):
            own = found.settings.setdefault("platforms", {}).setdefault(platform, {})
            if parts & {"group", "channel"}:
                own["allowed_chats"] = []
                why = f"It answers in no group. See platforms.{platform}.allowed_chats."
            else:
                own["enabled"] = False
                why = f"Famulus has no such rules, so the platform is off. See platforms.{platform}.enabled."
            found.report.add("check", "platforms", f"{platform}: session.sendPolicy", why)
            found.jobs = [_held_back(found, job, platform, own.get("enabled") is not False) for job in found.jobs]


def _held_back(found: Imported, foreign: ForeignJob, platform: str, direct_is_open: bool) -> ForeignJob:
    """Paused, if it may deliver where sending was denied. Only a listed user's id is known to be no group."""
    name, _, chat = foreign.job.deliver.partition(":")
    is_direct = not chat or chat in words(found.variables.get(f"{platform.upper()}_ALLOWED_USERS"))
    if name != platform or foreign.job.state != "scheduled" or (is_direct and direct_is_open):
        return foreign
    why = "OpenClaw's session.sendPolicy denied sending there. `famulus cron resume` starts it all the same."
    return foreign._replace(job=replace(foreign.job, state="paused", paused_reason=why))


def account_of(config: Settings, channel: str) -> str:
    accounts = config.names(f"channels.{channel}.accounts")
    return "default" if "default" in accounts or not accounts else accounts[0]


def _read_channel(found: Imported, config: Settings, channel: str) -> None:
    platform, account = platform_of(channel), account_of(config, channel)

    def get(key: str) -> object:
        own, shared = (
            config.get(f"channels.{channel}.accounts.{account}.{key}"),
            config.get(f"channels.{channel}.{key}"),
        )
        return shared if own is None else own

    for key, suffix in _VARIABLES.get(platform, {}).items():
        config.set_variable(f"{platform.upper()}_{suffix}", get(key))
    _allow(found, channel, words(get("allowFrom")) + words(get("dm.allowFrom")))
    own: dict[str, object] = {"enabled": False} if get("enabled") is False else {}
    direct = "disabled" if get("dm.enabled") is False else get("dmPolicy") or get("dm.policy")
    if direct in ("allowlist", "disabled"):
        own["unauthorized_dm_behavior"] = "ignore"
    if direct == "disabled":
        own["enabled"] = False
        why = f"Direct messages cannot be off alone, so the platform is. See platforms.{platform}.enabled."
        found.report.add("check", "platforms", f"{platform}: dmPolicy", why)
    for key in ("tools", "toolsBySender", "dms", "direct"):
        if _limits_tools_or_people({key: get(key)}):
            own["enabled"] = False
            why = f"Famulus has no such rules, so the platform is off. See platforms.{platform}.enabled."
            found.report.add("check", "platforms", f"{platform}: {key}", why)
    own |= _mentions(get("requireMention"), section(get("groups")))
    policy = get("groupPolicy") or config.get("channels.defaults.groupPolicy")
    if (chats := _allowed_chats(channel, policy, get)) is not None:
        own["allowed_chats"] = chats
        why = (
            f"It answers in {', '.join(chats) or 'no group'}. A group with rules of its own is left out, since here "
            f"everyone who is let in is heard, with their role. Add ids to platforms.{platform}.allowed_chats."
        )
        found.report.add("check", "platforms", f"{platform}: groups", why)
    if own:
        found.settings.setdefault("platforms", {})[platform] = own
    if platform not in _VARIABLES:
        why = "Only its allowlist moved. Set it up with `famulus gateway setup`."
        found.report.add("check", "platforms", platform, why)


def _limits_tools_or_people(rules: object) -> bool:
    return any(
        (key in ("tools", "toolsBySender", "allowFrom") and bool(value))
        or (key, value) in (("enabled", False), ("dmPolicy", "disabled"))
        or (key == "skills" and value is not None)
        or _limits_tools_or_people(value)
        for key, value in section(rules).items()
    )


def _allowed_chats(channel: str, policy: object, get: Callable[[str], object]) -> list[str] | None:
    """The groups in which answering everyone who is let in allows no more than before. None for all."""
    speakers, let_in = ({bare_id(channel, user) for user in words(get(key))} for key in ("groupAllowFrom", "allowFrom"))
    all_may_speak = not speakers or "*" in speakers or (get("dmPolicy") == "allowlist" and let_in <= speakers)
    if policy == "disabled" or not all_may_speak:
        return []
    groups = section(get("groups")) | section(get("rooms")) | section(get("channels"))
    guilds = section(get("guilds"))
    for guild in guilds.values():
        if _is_plain({key: value for key, value in section(guild).items() if key not in ("channels", "slug")}):
            groups |= {id: group for id, group in section(guild, "channels").items() if id != "*"}
    plain = [id for id, group in groups.items() if _is_plain(group)]
    if not (groups or guilds):
        return [] if policy == "allowlist" and not speakers and channel in _LISTS_ITS_GROUPS else None
    if "*" in plain and len(plain) == len(groups):
        return None
    if "*" in groups and "*" not in plain:  # its rules hold in the named ones too
        return []
    return [bare_id(channel, id) for id in plain if id != "*"]


def _is_plain(group: object) -> bool:
    """Switched on, and without rules on who may speak or which tools run."""
    rules = section(group)
    is_on = False not in (group, rules.get("enabled"), rules.get("allow"))
    return is_on and rules.keys() <= {"enabled", "allow", "requireMention", "systemPrompt"}


def _mentions(usual: object, groups: dict[str, object]) -> dict[str, object]:
    """Famulus can free single groups from needing a mention, but not bind them. If one is bound, all others are."""
    required = {id: dig(group, "requireMention") for id, group in groups.items()}
    if required.pop("*", usual) is False and True not in required.values():
        return {"require_mention": False}
    free = [id for id, needed in required.items() if needed is False]
    return {"free_response_chats": free} if free else {}


def _allow(found: Imported, channel: str, users: list[str]) -> None:
    found.allow(f"{platform_of(channel).upper()}_ALLOWED_USERS", [bare_id(channel, user) for user in users])
