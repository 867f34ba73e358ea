"""Times as iCalendar has them: a day, a time in a zone, or a floating time, which means the same hour everywhere."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from famulus.core.errors import BadInput
from famulus.support.text import one_line

DAY = timedelta(days=1)
_LONGEST = timedelta(days=732)
_YEARS = range(1900, 2200)


class Span(NamedTuple):
    """In UTC, since Python compares and subtracts two times of one zone by the wall clock."""

    start: datetime
    end: datetime


def parse(text: str, zone: ZoneInfo) -> date:
    """A day, or a `datetime` in the user's zone."""
    try:
        text = text.strip()
        moment = date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
    except ValueError:
        moment = date.min
    if moment.year not in _YEARS:
        raise BadInput(f"'{one_line(text, 40)}' is not a date or a time. Write it like 2031-09-01 or 2031-09-01T09:30.")
    if not isinstance(moment, datetime):
        return moment
    if moment.tzinfo:
        return moment.astimezone(zone)
    if instant(moment, zone).astimezone(zone).replace(tzinfo=None) != moment:
        raise BadInput(f"There is no {moment:%H:%M} on {moment:%Y-%m-%d} in {zone.key}: the clocks go forward then.")
    return moment.replace(tzinfo=zone)


def instant(moment: date, zone: ZoneInfo) -> datetime:
    moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


def period(start: str, end: str, zone: ZoneInfo) -> Span:
    """A day that is given as the end is included. By default it is the week from today."""
    first = parse(start, zone) if start else datetime.now(zone).date()
    last = parse(end, zone) if end else day_of(first) + (timedelta() if start else 6 * DAY)
    span = Span(instant(first, zone), instant(last if isinstance(last, datetime) else last + DAY, zone))
    if not timedelta() < span.end - span.start <= _LONGEST:
        raise BadInput("The end must be after the start, by at most two years.")
    return span


def day_of(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment


def like(moment: date, model: date, zone: ZoneInfo) -> date:
    """In the same zone as `model`, or floating if that is."""
    if not (isinstance(moment, datetime) and isinstance(model, datetime)):
        return moment
    exact = instant(moment, zone)
    return exact.astimezone(model.tzinfo) if model.tzinfo else exact.astimezone(zone).replace(tzinfo=None)


def spoken(start: date, end: date, zone: ZoneInfo) -> str:
    if not isinstance(start, datetime):
        last = day_of(end) - DAY
        return f"{start:%a %Y-%m-%d}" + (f" to {last:%a %Y-%m-%d}" if last > start else "") + " all day"
    start, end = (instant(moment, zone).astimezone(zone) for moment in (start, end))
    return f"{start:%a %Y-%m-%d %H:%M}" + (
        f"-{end:%H:%M}" if end.date() == start.date() else f" to {end:%a %Y-%m-%d %H:%M}"
    )


def free(within: Span, busy: list[Span], hours: str, minutes: int, zone: ZoneInfo) -> list[Span]:
    """The gaps of at least so many minutes, during these hours of each day."""
    match = re.fullmatch(r"(\d\d?)(?::([0-5]\d))?-(\d\d?)(?::([0-5]\d))?", hours.replace(" ", "").replace("–", "-"))
    opens, closes = (timedelta(hours=int(match[n]), minutes=int(match[n + 1] or 0)) if match else DAY for n in (1, 3))
    if not opens < closes <= DAY:
        raise BadInput("Write the hours like 09:00-17:00.")
    gaps, midnight = [], datetime.combine(within.start.astimezone(zone).date(), time())
    while instant(midnight, zone) < within.end:
        start, end = (
            max(instant(midnight + opens, zone), within.start),
            min(instant(midnight + closes, zone), within.end),
        )
        for taken in sorted(span for span in busy if span.start < min(end, span.end) and span.end > start):
            gaps.append(Span(start, taken.start))
            start = max(start, taken.end)
        gaps.append(Span(start, end))
        midnight += DAY
    return [gap for gap in gaps if (gap.end - gap.start).total_seconds() >= 60 * max(minutes, 1)]
