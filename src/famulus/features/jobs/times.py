"""Reading a schedule, and finding its next times."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from famulus.core.errors import BadInput
from famulus.core.jobs import Schedule
from famulus.support.clock import named_zone

# Schedules in plain English. Each reader takes lower-case words, and gives None unless it understands them all.


_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AMOUNT = re.compile(
    r"(\d+(?:\.\d+)?|an? |one )? ?(sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|days?|weeks?|(?<=[\d ])[smhdw])(?![a-z])"
    r"(?:,? (?:and )?)?"
)
_EVERY = {"hourly": "every hour", "daily": "every day", "weekly": "every week"}

_WEEK = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_GROUPS = {"day": "*", "daily": "*", "everyday": "*", "weekday": "1-5", "workday": "1-5", "weekend": "0,6"}
_AFTERNOON = ("afternoon", "evening", "night", "tonight")
_DAY_PARTS = ("morning", *_AFTERNOON)
_AND = re.compile(r",? and |, ?| & ")
_CLOCK = r"(?:\d{1,2}(?:[:.]\d\d)?(?: ?[ap]\.?m\.?| o'clock)?|noon|midnight)"
_CLOCKS = rf"{_CLOCK}(?:(?:{_AND.pattern}){_CLOCK})*"
_TIMES_LAST = re.compile(rf"(?P<days>.*?)(?:(?:^|,? )at |,? |^(?=\d+\D|noon|midnight))(?P<times>{_CLOCKS})")
_TIMES_FIRST = re.compile(rf"(?:at )?(?P<times>{_CLOCKS}),? (?P<days>.+)")
_ORDINAL = r"(?:the )?(?P<day>\d{1,2}|first|last)(?:st|nd|rd|th)?(?: day)?"
_MONTHLY = (
    re.compile(rf"(?:monthly|(?:every|each) month)(?: on {_ORDINAL})?"),
    re.compile(rf"(?:on |every )?{_ORDINAL} of (?:the|every|each) month"),
)


def duration(words: str) -> float | None:
    """`30m`, `1h30m`, `an hour`, `2 days and 3 hours`."""
    total, position = 0.0, 0
    while position < len(words):
        if not (match := _AMOUNT.match(words, position)):
            return None
        total += float(match[1] if match[1] and match[1][0].isdigit() else 1) * _SECONDS[match[2][0]]
        position = match.end()
    return total or None


def interval(words: str) -> float | None:
    every, _, rest = _EVERY.get(words, words).partition(" ")
    return duration(rest) if every in ("every", "each", "@every") else None


def recurring(words: str) -> str | None:
    """The cron expression for `weekdays at 9`, `every mon and thu at 7:30pm`, `monthly on the 1st at noon`."""
    days, times = _split(words)
    if not times or not (dates := _dates(days)):
        return None
    hours, minutes = sorted({t.hour for t in times}), sorted({t.minute for t in times})
    if len(hours) * len(minutes) > len(set(times)):
        raise BadInput(f"The times in '{words}' do not share their minutes or their hour. Make a job for each.")
    return f"{','.join(map(str, minutes))} {','.join(map(str, hours))} {dates}"


def once(words: str, now: datetime) -> float | None:
    """`18:15`, `tomorrow at 9`, `next friday at 5pm`. Without a day, the next time that the clock shows it."""
    days, times = _split(words.removeprefix("once "))
    if len(times) != 1:
        return None
    names = [word for word in days.split() if word not in ("on", "this", "next", *_DAY_PARTS)]
    week = [datetime.combine(now.date() + timedelta(ahead), times[0], now.tzinfo) for ahead in range(8)]
    coming = [moment for moment in week[days.startswith("next") :] if moment.timestamp() > now.timestamp()]
    match names:
        case []:
            return coming[0].timestamp()
        case ["today" | "tomorrow" as day]:
            return week[day == "tomorrow"].timestamp()
        case [name] if (weekday := _weekday(name)) is not None:
            return next(moment for moment in coming if moment.isoweekday() % 7 == weekday).timestamp()
    return None


def _split(words: str) -> tuple[str, list[time]]:
    if not (match := _TIMES_LAST.fullmatch(words) or _TIMES_FIRST.fullmatch(words)):
        return "", []
    late = any(word in _AFTERNOON for word in match["days"].split())
    clocks = _AND.split(match["times"])
    if len(clocks) > 1 and "p" in clocks[-1] and any(re.fullmatch(r"([1-9]|1[01])(:\d\d)?", c) for c in clocks):
        raise BadInput(f"In '{match['times']}', say am or pm for each time.")
    return match["days"], [_clock(clock, late) for clock in clocks]


def _clock(text: str, late: bool) -> time:
    if text in ("noon", "midnight"):
        return time(12 if text == "noon" else 0)
    hour, minute, *_ = map(int, [*re.findall(r"\d+", text), "0"])
    half = re.search(r"[ap](?=\.?m)", text)
    if minute > 59 or hour > (12 if half else 23):
        raise BadInput(f"'{text}' is not a time of day. Write it like 9, 18:15 or 6:15pm.")
    if half:
        hour = hour % 12 + (12 if half[0] == "p" else 0)
    elif late and not 5 <= hour <= 11 and hour <= 12:
        raise BadInput(f"Say am or pm after '{text}'.")
    elif late and hour < 12:
        hour += 12
    return time(hour, minute)


def _dates(days: str) -> str | None:
    """Cron's last three fields. `monday` alone is one day, unlike `mondays` or `every monday`."""
    for pattern in _MONTHLY:
        if match := pattern.fullmatch(days):
            return f"{ {'last': 'L', 'first': '1', None: '1'}.get(match['day'], match['day']) } * *"
    rest = re.sub(r"^(weekly on|every week on|every|each) ", "", days)
    if rest != days and rest in _DAY_PARTS:
        return "* * *"
    names = _AND.split(re.sub(rf"^on | ({'|'.join(_DAY_PARTS)})s?$", "", rest))
    if rest == days and len(names) == 1 and _weekday(names[0]) is not None and not names[0].endswith("days"):
        return None
    fields = [_weekdays(name) for name in names]
    return f"* * {','.join(fields)}" if all(fields) else None


def _weekdays(name: str) -> str:
    if group := _GROUPS.get(name.removesuffix("s")):
        return group
    ends = [_weekday(end) for end in re.split(r" ?[-–] ?| to | through ", name, maxsplit=1)]
    if (first := ends[0]) is None or (last := ends[-1]) is None:
        return ""
    return ",".join(str((first + step) % 7) for step in range((last - first) % 7 + 1))


def _weekday(name: str) -> int | None:
    stem = name.removesuffix("s")
    return next((number for number, day in enumerate(_WEEK) if len(stem) >= 3 and day.startswith(stem)), None)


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
    if every := interval(words):
        if not SHORTEST_INTERVAL <= every <= _LONGEST_DELAY:
            raise BadInput(f"'{text}': the time between runs must be from a minute to a hundred years.")
        return Schedule(text, zone.key, every=every)
    delay = duration(words.removeprefix("once ").removeprefix("in ").removesuffix(" from now"))
    if not delay and (cron := recurring(words)):
        return Schedule(text, zone.key, cron=_checked(cron, zone, now))
    if at := now + delay if delay else _moment(rest, zone) or once(words, datetime.fromtimestamp(now, zone)):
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
