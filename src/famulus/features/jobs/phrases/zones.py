"""The time zone that a schedule names: `Asia/Tokyo`, `[UTC]`, `EST`, `UTC+2`, `London time`."""

import re
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from famulus.core.errors import BadInput
from famulus.features.jobs.phrases.words import ambiguous
from famulus.support.clock import named_zone

# People write EST all year round and mean the clocks of New York, so an abbreviation stands for a place.
_PLACES = {
    "America/New_York": "est edt et eastern",
    "America/Chicago": "cst cdt ct central",
    "America/Denver": "mst mdt mt mountain",
    "America/Los_Angeles": "pst pdt pt pacific california",
    "America/Anchorage": "akst akdt alaska",
    "America/Halifax": "ast adt atlantic",
    "America/Sao_Paulo": "brt",
    "Pacific/Honolulu": "hst hawaii",
    "Europe/London": "bst uk british",
    "Europe/Lisbon": "wet west",
    "Europe/Paris": "cet cest central_european french",
    "Europe/Berlin": "mez mesz german",
    "Europe/Athens": "eet eest eastern_european",
    "Europe/Moscow": "msk",
    "Africa/Johannesburg": "sast",
    "Africa/Lagos": "wat",
    "Africa/Nairobi": "eat",
    "Asia/Riyadh": "ast",
    "Asia/Dubai": "gst",
    "Asia/Karachi": "pkt",
    "Asia/Kolkata": "ist india indian",
    "Asia/Jerusalem": "ist idt",
    "Europe/Dublin": "ist irish",
    "Asia/Bangkok": "ict",
    "Asia/Jakarta": "wib",
    "Asia/Singapore": "sgt",
    "Asia/Hong_Kong": "hkt",
    "Asia/Manila": "pht",
    "Asia/Shanghai": "cst china beijing",
    "Asia/Seoul": "kst korea",
    "Asia/Tokyo": "jst japan",
    "Australia/Perth": "awst",
    "Australia/Adelaide": "acst acdt",
    "Australia/Sydney": "aest aedt",
    "Pacific/Auckland": "nzst nzdt",
}
# The database has fixed zones only for whole hours. These places keep the other offsets all year.
_ODD_OFFSETS = {
    "+3:30": "Asia/Tehran",
    "+4:30": "Asia/Kabul",
    "+5:30": "Asia/Kolkata",
    "+5:45": "Asia/Kathmandu",
    "+6:30": "Asia/Yangon",
    "+9:30": "Australia/Darwin",
}
_ALSO_WORDS = ("christmas", "easter", "wake", "midway", "reunion", "center", "north", "south")
"""Names of zones that a schedule more likely means as plain words."""
_CONTINENTS = "africa|america|asia|atlantic|australia|europe|indian|pacific"
_NAME = rf"(?:{_CONTINENTS}|us|etc)/[a-z][\w+/-]*"
_SPACED_NAME = r"[a-z]{4,}/(?:new|los|hong|sao|mexico|buenos|kuala|tel) [a-z]+"
_OTHER_NAME = r"(?![a-z]*day/)[a-z]{4,}/[a-z][\w+/-]*(?=[\])]?$)"
_OFFSET = r"(?:(?:utc|gmt) ?|(?=[+-]\d\d:?\d\d))([+-])(\d\d?)(?::?(\d\d))?"


def take_zone(text: str, own: ZoneInfo, now: float) -> tuple[ZoneInfo | None, str]:
    """The zone, if one is named, and the rest of the text. `own` is the person's zone."""
    if found := re.match(r"(?:CRON_)?TZ=(\S+) ", text, re.IGNORECASE):
        return named_zone(found[1]), text[found.end() :]
    if found := _find(rf"({_SPACED_NAME}|{_NAME}|{_OTHER_NAME})", text):
        return named_zone(found[1]), _without(found)
    if found := _find(_OFFSET, text):
        return _at_offset(found[1], int(found[2]), found[3] or "00"), _without(found)
    if found := _find("(utc|gmt|z)", text):
        return named_zone("GMT" if found[1].lower() == "gmt" else "UTC"), _without(found)
    if found := _find("(?:local|my) time", text):
        return None, _without(found)
    names = sorted({name for names in _PLACES.values() for name in names.split()}, key=len, reverse=True)
    if found := _find(rf"(?:us )?({'|'.join(names).replace('_', ' ')})(?: standard| daylight| summer)?", text):
        return _abbreviated(found[1], own, now), _without(found)
    if found := _find(f"({'|'.join(map(re.escape, _cities()))})", text):
        return ZoneInfo(_cities()[found[1].lower()]), _without(found)
    return None, text


@cache
def _cities() -> dict[str, str]:
    zones = (zone for zone in sorted(available_timezones()) if re.match(f"({_CONTINENTS})/", zone, re.IGNORECASE))
    cities = {zone.rpartition("/")[2].replace("_", " ").lower(): zone for zone in zones}
    return {city: zone for city, zone in cities.items() if city not in _ALSO_WORDS}


def _find(pattern: str, text: str) -> re.Match[str] | None:
    around = rf"(?:,? (?:in )?[(\[]?|^[(\[]?|[(\[]){pattern}(?: time(?: ?zone)?)?[)\]]?(?=,? |,?$)"
    return re.search(around, text, re.IGNORECASE | re.ASCII)


def _without(found: re.Match[str]) -> str:
    return (found.string[: found.start()] + found.string[found.end() :]).strip(" ,")


def _abbreviated(name: str, own: ZoneInfo, now: float) -> ZoneInfo:
    year = datetime.fromtimestamp(now, own).year
    if name.upper() in {datetime(year, month, 1, tzinfo=own).tzname() for month in (1, 7)}:
        return own
    zones = [zone for zone, names in _PLACES.items() if name.lower().replace(" ", "_") in names.split()]
    if len(zones) > 1:
        raise ambiguous(name, zones)
    return ZoneInfo(zones[0])


def _at_offset(sign: str, hours: int, minutes: str) -> ZoneInfo:
    if minutes == "00" and hours <= (14 if sign == "+" else 12):
        return ZoneInfo(f"Etc/GMT{'-' if sign == '+' else '+'}{hours}")  # these names have the sign the other way round
    if zone := _ODD_OFFSETS.get(f"{sign}{hours}:{minutes}"):
        return ZoneInfo(zone)
    raise BadInput(f"No zone stays at UTC{sign}{hours}:{minutes} all year. Name the place, such as America/St_Johns.")
