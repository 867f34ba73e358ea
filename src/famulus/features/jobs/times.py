"""Reading a schedule, and finding its next times."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from famulus.core.errors import BadInput
from famulus.core.jobs import Schedule
from famulus.features.jobs import cron
from famulus.features.jobs.phrases.dates import once
from famulus.features.jobs.phrases.durations import LONGEST, seconds_in
from famulus.features.jobs.phrases.recurrences import recurring
from famulus.features.jobs.phrases.words import plain
from famulus.features.jobs.phrases.zones import take_zone
from famulus.support.clock import named_zone

_EXAMPLES = "Try '30m', 'every 2h', 'weekdays at 9', 'tomorrow at 18:15', '0 9 * * MON' or '2031-09-01T09:00'."


def parse(text: str, zone: ZoneInfo, now: float) -> Schedule:
    """A zone named in the text wins over `zone`. A time in the past is accepted here."""
    if len(text) > 200:
        raise BadInput(f"A schedule is at most 200 characters long. {_EXAMPLES}")
    text = " ".join(text.split())
    named, rest = take_zone(_tidy(text), zone, now)
    here = datetime.fromtimestamp(now, named or zone)
    blank = Schedule(text, (named or zone).key)
    if expression := cron.read(rest):
        schedule = replace(blank, cron=expression)
    elif at := _iso(rest, named or zone):
        schedule = replace(blank, at=at)
    elif repeating := recurring(plain(rest), blank, here):
        schedule = repeating
    elif at := once(plain(rest), here, here.astimezone(zone)):
        schedule = replace(blank, at=at)
    else:
        raise BadInput(f"'{text}' is not a schedule that Famulus understands. {_EXAMPLES}")

    if schedule.at and abs(schedule.at - now) > LONGEST:
        raise BadInput(f"'{text}' is more than a hundred years away.")
    if not schedule.at and next_after(schedule, now) is None:
        raise BadInput(f"'{text}' never comes round. Check its days.")
    return schedule


def duration(text: str) -> float | None:
    """The seconds in `30m`, `an hour` or `2 days and 3 hours`."""
    return seconds_in(plain(text))


def in_zone(schedule: Schedule, zone: ZoneInfo, now: float) -> Schedule:
    """The same days and times on another zone's clocks. The words are not read again: they may count from their day."""
    if schedule.at or take_zone(_tidy(schedule.text), named_zone(schedule.zone), now)[0]:
        raise BadInput("Give the job's schedule again, along with the new time zone.")

    def moved(at: float) -> float:
        return at and local(at, schedule).replace(tzinfo=zone).timestamp()

    return replace(schedule, zone=zone.key, starts=moved(schedule.starts), ends=moved(schedule.ends))


def next_after(schedule: Schedule, after: float) -> float | None:
    if schedule.at:
        return schedule.at if schedule.at > after else None
    at: float | None
    if after < schedule.starts:
        at = schedule.starts
    elif schedule.every:
        at = after + schedule.every
    else:
        moments = cron.matches(schedule.cron, local(after, schedule))
        at = next((moment.timestamp() for moment in moments if _in_stride(schedule, moment)), None)
    return None if at and schedule.ends and at > schedule.ends else at


def upcoming(schedule: Schedule, first: float | None, count: int) -> list[float]:
    times: list[float] = []
    while first is not None and len(times) < count:
        times.append(first)
        first = next_after(schedule, first)
    return times


def local(at: float, schedule: Schedule | None) -> datetime:
    return datetime.fromtimestamp(at, _zone(schedule))


def spoken(at: float, schedule: Schedule | None) -> str:
    return spoken_in(_zone(schedule), at)


def spoken_in(zone: ZoneInfo, at: float) -> str:
    return f"{datetime.fromtimestamp(at, zone):%a %Y-%m-%d %H:%M}"


def _zone(schedule: Schedule | None) -> ZoneInfo:
    return named_zone(schedule.zone if schedule else "UTC")


def _in_stride(schedule: Schedule, moment: datetime) -> bool:
    def number(of: datetime) -> int:
        if schedule.unit == "month":
            return of.year * 12 + of.month
        return (of.toordinal() - 1) // (7 if schedule.unit == "week" else 1)  # the first day of all was a Monday

    return not schedule.stride or (number(moment) - number(local(schedule.starts, schedule))) % schedule.stride == 0


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-").strip("\"'`“”‘’ ").rstrip(".!")


def _iso(text: str, zone: ZoneInfo) -> float | None:
    iso = re.sub(r"^(once )?(at |on )?", "", text, flags=re.IGNORECASE).replace(" at ", " ").upper()
    if re.match(r"\d{4}-\d\d-\d\d[ T]\d\d?(?![.\d])|\d{4}-\d\d-\d\dT|\d{8}T", iso):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(re.sub(r"(?<=[ T])(?=\d:)", "0", iso, count=1))
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    return None
