"""Lengths of time: `30m`, `1h30m`, `half an hour`, `2 days and 3 hours`, `3 months`."""

import re
from calendar import monthrange
from datetime import datetime, timedelta
from typing import NamedTuple

from famulus.core.errors import BadInput

DAY = 86400
LONGEST = 100 * 366 * DAY
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY, "f": 14 * DAY}
_UNIT = r"months?|mos?|y(?:ea)?rs?|sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|days?|w(?:ee)?ks?|fortnights?"
_AMOUNT = rf"(?:(\d*\.?\d+) ?|an? )?({_UNIT}|(?<=[\d ])[smhdwy])(?![a-z])(?:,? (?:and )?)?"
_SPELLINGS = (
    (r"(?<=\d),(?=\d\d?(?!\d))", "."),
    (r"(?:a )?couple(?: of)?", "2"),
    (r"(\d+) and a half", r"\1.5"),
    (r"(\d+) ([a-z]+) and a half$", r"\1.5 \2"),
    (r"^(?:an? )?([a-z]+) and a half$", r"1.5 \1"),
    (r"(?:a )?half(?: an?)?[ -]|1/2 (?:an? )?", "0.5 "),
    (r"3 quarters of an hour", "45m"),
    (r"(?:a )?quarter(?: of an)?[ -]hour", "15m"),
    (r"^(\d+ ?h(?:(?:ou)?rs?)?) ?([0-5]\d)$", r"\1 \2m"),
    (r"^p(?=\d+[dw]|t\d)(\d+[dw])?t?", r"\1"),  # ISO 8601
)


class _Length(NamedTuple):
    months: int
    seconds: float


def _length(words: str) -> _Length | None:
    for pattern, spelling in _SPELLINGS:
        words = re.sub(pattern, spelling, words)
    months, seconds, position = 0.0, 0.0, 0
    while position < len(words):
        if not (match := re.compile(_AMOUNT).match(words, position)):
            return None
        amount, unit, position = float(match[1] or 1), match[2], match.end()
        if not match[1] and unit.endswith("s"):
            return None  # "in days" gives no number
        if unit.startswith(("mo", "y")):
            months += amount * (12 if unit[0] == "y" else 1)
        else:
            seconds += amount * _SECONDS[unit[0]]
    return _Length(int(months), seconds) if (months or seconds) and months.is_integer() else None


def seconds_in(words: str) -> float | None:
    """None for months and years, which have no fixed length."""
    found = _length(words)
    return found.seconds if found and not found.months else None


def later(words: str, start: datetime) -> datetime | None:
    """Days, weeks and months go by the calendar, so a clock change keeps their time of day. Hours are counted."""
    if not (found := _length(words)):
        return None
    if found.months * 30 * DAY + found.seconds > LONGEST:
        raise BadInput(f"'{words}' is more than a hundred years.")
    if not found.months and not re.search(r"(?<![a-z])[dwf]", words):
        return datetime.fromtimestamp(start.timestamp() + found.seconds, start.tzinfo)
    year, month = divmod(start.year * 12 + start.month - 1 + found.months, 12)
    day = min(start.day, monthrange(year, month + 1)[1])
    return start.replace(year, month + 1, day) + timedelta(seconds=found.seconds)
