"""The user's time zone."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from famulus.core.config import Config
from famulus.core.errors import BadInput

_MACHINE_ZONE = Path("/etc/localtime")


def named_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        from zoneinfo import available_timezones

        from famulus.support.text import did_you_mean

        zones = {zone.lower(): zone for zone in available_timezones()}
        if zone := zones.get(name.strip().lower().replace(" ", "_")):
            return ZoneInfo(zone)
        hint = did_you_mean(name, zones.values()) or " Use a name such as Europe/Paris."
        raise BadInput(f"'{name}' is not a time zone.{hint}") from None


def user_zone(config: Config) -> ZoneInfo:
    """The `timezone` setting, else the machine's zone."""
    if config.settings.timezone:
        return named_zone(config.settings.timezone)
    try:
        inode = _MACHINE_ZONE.stat().st_ino
    except OSError:
        inode = 0
    return _machine_zone(config.env.get("TZ", ""), inode)


@cache
def _machine_zone(variable: str, inode: int) -> ZoneInfo:
    """`inode` is there so that the links are followed again when the machine moves to another zone."""
    for name in (variable.lstrip(":"), str(_MACHINE_ZONE.resolve()).partition("zoneinfo/")[2]):
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(name)
    return ZoneInfo("UTC")
