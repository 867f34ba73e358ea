"""Reading a schedule, and finding its next times."""

import re
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from famulus.core.errors import BadInput
from famulus.core.jobs import Schedule
from famulus.schedule import phrases
from famulus.support.clock import named_zone

SHORTEST_INTERVAL = 60
_LONGEST_DELAY = 100 * 366 * 86400
_EXAMPLES = "Try '30m', 'every 2h', 'weekdays at 9', 'tomorrow at 18:15', '0 9 * * MON' or '2031-09-01T09:00'."
_MACROS = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
}
_ZONE = re.compile(r"^(?:CRON_)?TZ=(\S+) | (?:in )?\(?((?:[a-z]{4,}|us|etc)/[a-z][\w+/-]*|UTC|GMT)\)?$", re.IGNORECASE)
_CRON = re.compile(r"[\d*][\d*/,-]* [\d*][\d*/,-]*( [\w*?/,#-]+){2,4}")


def parse(text: str, zone: ZoneInfo, now: float) -> Schedule:
    """A zone named in the text wins over `zone`. A time in the past is accepted here."""
    if len(text) > 200:
        raise BadInput(f"A schedule is at most 200 characters long. {_EXAMPLES}")
    text = rest = " ".join(text.split())
    if named := _ZONE.search(text):
        zone, rest = named_zone(named[1] or named[2]), text.replace(named[0], "")
    words = rest.lower().removesuffix(".")
    if words.startswith("@") and words[1:] in _MACROS:
        return Schedule(text, zone.key, cron=_MACROS[words[1:]])
    if _CRON.fullmatch(rest):
        return Schedule(text, zone.key, cron=_checked(rest.replace("?", "*"), zone, now))
    if every := phrases.interval(words):
        if not SHORTEST_INTERVAL <= every <= _LONGEST_DELAY:
            raise BadInput(f"'{text}': the time between runs must be from a minute to a hundred years.")
        return Schedule(text, zone.key, every=every)
    delay = phrases.duration(words.removeprefix("once ").removeprefix("in ").removesuffix(" from now"))
    if not delay and (cron := phrases.recurring(words)):
        return Schedule(text, zone.key, cron=_checked(cron, zone, now))
    if at := now + delay if delay else _moment(rest, zone) or phrases.once(words, datetime.fromtimestamp(now, zone)):
        if abs(at - now) > _LONGEST_DELAY:
            raise BadInput(f"'{text}' is more than a hundred years away.")
        return Schedule(text, zone.key, at=at)
    raise BadInput(f"'{text}' is not a schedule that Famulus understands. {_EXAMPLES}")


def next_after(schedule: Schedule, after: float) -> float | None:
    if schedule.every:
        return after + schedule.every
    if not schedule.cron:
        return schedule.at if schedule.at > after else None
    # During an hour that the clocks repeat, the first match can be the one that has passed.
    times = (moment.timestamp() for moment in CronSim(schedule.cron, local(after, schedule)))
    return next((at for at in times if at > after), None)


def upcoming(schedule: Schedule, first: float | None, count: int) -> list[float]:
    times: list[float] = []
    while first is not None and len(times) < count:
        times.append(first)
        first = next_after(schedule, first)
    return times


def local(at: float, schedule: Schedule | None) -> datetime:
    return datetime.fromtimestamp(at, named_zone(schedule.zone if schedule else "UTC"))


def spoken(at: float, schedule: Schedule | None) -> str:
    return f"{local(at, schedule):%a %Y-%m-%d %H:%M:%S}".removesuffix(":00")


def _checked(cron: str, zone: ZoneInfo, now: float) -> str:
    fields = cron.split()
    if len(fields) == 6 and not fields[0].isdigit():
        raise BadInput(f"'{cron}' has six fields, so the first is seconds, and a job runs at most once a minute.")
    if len(fields) == 6 and not int(fields[0]):  # only five fields get Debian's treatment of clock changes
        cron = " ".join(fields[1:])
    try:
        next(CronSim(cron, datetime.fromtimestamp(now, zone)))
    except CronSimError as error:
        raise BadInput(f"{error} in '{cron}'. The fields are minute, hour, day, month and weekday.") from None
    except StopIteration:
        raise BadInput(f"'{cron}' never comes round. Check its day and month.") from None
    return cron


def _moment(text: str, zone: ZoneInfo) -> float | None:
    iso = re.sub(r"^(once )?(at |on )?", "", text, flags=re.IGNORECASE).replace(" at ", " ").upper()
    if re.match(r"\d{4}-\d\d-\d\d", iso):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(re.sub(r"(?<=[ T])(?=\d:)", "0", iso, count=1))
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    return None
