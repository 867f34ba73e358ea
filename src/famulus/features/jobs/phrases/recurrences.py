"""What repeats: `every 2h`, `weekdays at 9`, `every other Tuesday`, `hourly from 9 to 5`, `daily at 8 until May 1`."""

import re
from calendar import monthrange
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from itertools import islice

from msgspec.structs import replace

from famulus.core.errors import BadInput
from famulus.core.jobs import Schedule
from famulus.features.jobs import cron
from famulus.features.jobs.phrases.clocks import CLOCK, MIDNIGHT, USUAL, Clock, moment, read_clock, span, take_clocks
from famulus.features.jobs.phrases.dates import DATE, DAY_OF_YEAR, month_and_day, next_showing, read_date
from famulus.features.jobs.phrases.durations import DAY, LONGEST, later, seconds_in
from famulus.features.jobs.phrases.words import (
    AND,
    MONTH,
    ORDINAL,
    TO,
    WEEKDAY,
    Words,
    ambiguous,
    list_of,
    month_number,
    weekday_number,
)

_SHORTEST_INTERVAL = 60
_LONGEST_STRIDE = 366
_LEAP_YEAR = 2000
_ALL_WEEK = set(range(7))
_GROUPS = {"weekday": {1, 2, 3, 4, 5}, "weekend": {0, 6}}
_WEEKDAYS = list_of(rf"(?:(?:every )?(?:weekdays?|weekends?|(?:from )?{WEEKDAY}(?:{TO}{WEEKDAY})?))")
_NTH = rf"(?:(?:the )?(?:{ORDINAL}|last))"
_REPEATS = (
    rf"\bevery\b|[a-z]days\b|weekends|^weekday|(ing|noon|night)s\b|{WEEKDAY}({AND}|{TO}){WEEKDAY}"
    rf"|{_NTH}{AND}{_NTH}(?!.*\b{MONTH}\b)"  # with a month, they may be meant once
)
_TIMES = r"twice|thrice|(?:\d+|a few|several|a couple(?: of)?) ?(?:times|x)"
_HOW_OFTEN = rf"({_TIMES})(?: an?| per| every)? (hour|day|week|month|year)"
_FOR_EXAMPLE = {
    "hour": "every 30 minutes",
    "day": "every day at 9am and 6pm",
    "week": "every monday and thursday at 9am",
    "month": "on the 1st and 15th at 9am",
    "year": "every year on January 1 and July 1",
}
_PAST_THE_HOUR = r"on the (half[ -])?hour|at :([0-5]\d)|at (half|quarter|[0-5]?\d)(?: minutes)? past(?: the hour)?"
_TWO_WAYS = {
    "week": ("every 2 weeks", "every monday and thursday"),
    "month": ("every 2 months", "every 1st and 15th"),
}
_SPELLINGS: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r"\bevery other (day|week|month|year|hour|minute)s?\b", r"every 2 \1s"),
    (r"\bevery other (morning|afternoon|evening|night)\b", r"every 2 days \1"),
    (r"\bevery (\d+)(?:st|nd|rd|th) (day|week|month|year|hour)\b(?! of)", r"every \1 \2s"),
    (r"\bevery other (?!weekday)", "every 2 weeks on "),
    (r"\bevery month[ -]end\b", "end of every month"),
    (r"\b(?:at )?(?:the )?end of (?=every)", "last day of "),
    (r"\b(?:at )?(?:the )?(?:start|beginning) of (?=every)", "1st of "),
    (r"(?<!end )\b(?:of|in) (?:the|a) (month|quarter)\b", r"of every \1"),
    (rf"\bon (?:the )?\d\d?(?:{AND}\d\d?)+(?= of every| at|$)", lambda days: re.sub(r"\d+", r"\g<0>th", days[0])),
    (r"\bon (\d\d?)\b(?![ ./-](?:\d|of|[a-z]{3}))", r"on \1th"),
    (r"\b(?:on )?day (\d\d?)(?= of|$| at)(?<!every day \d)(?<!every day \d\d)", r"\1th"),
)


def recurring(text: str, blank: Schedule, now: datetime) -> Schedule | None:
    """`blank`, with its times filled in."""
    if twice := re.search(r"\bbi-?(week|month)ly\b", text):
        raise ambiguous(twice[0], _TWO_WAYS[twice[1]])
    if nth := re.search(rf"\bevery (([2-4])(?:nd|rd|th) ({WEEKDAY}))\b(?!.*(?:month|{MONTH}\b))", text):
        raise ambiguous(nth[0], [f"every {nth[2]} weeks on {nth[3]}", f"the {nth[1]} of every month"])
    if often := re.search(rf"\b{_HOW_OFTEN}\b", text):
        return _so_often(often, blank, now)
    words = Words(re.sub(rf"(?<!every )\b({WEEKDAY}) until (?={WEEKDAY})", r"\1 to ", text))
    start = words.take(
        rf"(?:(?:starting|beginning)(?: on| from)?|as of|from(?! {WEEKDAY}{TO}{WEEKDAY})) (now|{DATE})(?: onwards?)?"
    )
    end = words.take(rf"(?:until|ending(?: on)?{'|to|through' if start else ''}) ({DATE})")
    length = words.take(r"for (?:the next )?((?:\d+|an?) ?[a-z]+)")
    for pattern, spelling in _SPELLINGS:
        words.rest = re.sub(pattern, spelling, words.rest)
    if not re.search(_REPEATS, words.rest):
        return None

    first_day = read_date(start[1], now) if start and start[1] != "now" else None
    schedule = _interval(words.rest, blank, first_day, now) or _by_the_calendar(words.rest, blank, first_day, now)
    if not schedule or (end and length):
        return None
    if end:
        return replace(schedule, ends=moment(read_date(end[1], now), MIDNIGHT, now.tzinfo).timestamp() - 1)
    if length:
        counted_from = schedule.starts or (now.timestamp() if schedule.every else _first_run(schedule, now))
        if not (over := later(length[1], datetime.fromtimestamp(counted_from, now.tzinfo))):
            return None
        return replace(schedule, ends=over.timestamp() - bool(schedule.starts or schedule.cron))
    return schedule


def _so_often(often: re.Match[str], blank: Schedule, now: datetime) -> Schedule:
    """`twice a day at 8 and 20`. The rest must say when, and as many times as that."""
    text, unit = often.string, often[2]
    count = {"twice": 2, "thrice": 3}.get(often[1]) or int("".join(re.findall(r"\d", often[1])) or 0)
    every = f"{60 // count} minutes" if unit == "hour" and count and 60 % count == 0 else unit
    schedule = recurring(f"{text[: often.start()]}every {every}{text[often.end() :]}", blank, now)
    if schedule and (every != unit or (schedule.cron and _most_in_one(unit, schedule, now) == count > 0)):
        return schedule
    raise BadInput(f"'{often[0]}' needs each of its times. Name them, as in '{_FOR_EXAMPLE[unit]}'.")


def _most_in_one(unit: str, schedule: Schedule, now: datetime) -> int:
    period = {"hour": "%Y %j %H", "day": "%Y %j", "week": "%G %V", "month": "%Y %m", "year": "%Y"}[unit]
    runs = islice(cron.matches(schedule.cron, now), 100)
    return max(Counter(run.strftime(period) for run in runs).values(), default=0)


def _interval(text: str, blank: Schedule, first_day: date | None, now: datetime) -> Schedule | None:
    """A length of time between runs, with nothing that ties it to the clock but its start and end."""
    words = Words(text)
    start = words.take(rf"(?:(?:starting|beginning)(?: at| from)?|from{'|at' if first_day else ''}) ({CLOCK})")
    end = words.take(rf"until ({CLOCK})")
    found = re.fullmatch(r"[|, ]*every ([^|]+?)[|, ]*", words.rest)
    if start and end and start[0].startswith("from"):
        return None  # "from 9 until 5" is the hours of each day
    if not found or not (every := seconds_in(found[1])) or (every % DAY == 0 and (first_day or start)):
        return None
    if not _SHORTEST_INTERVAL <= every <= LONGEST:
        raise BadInput(f"'{blank.text}': the time between runs must be from a minute to a hundred years.")
    clock = read_clock(start[1]) if start else None
    begins = now
    if first_day:
        begins = moment(first_day, clock.likely() if clock else USUAL, now.tzinfo)
    elif clock:
        begins = next_showing(clock, now)
    ends = next_showing(read_clock(end[1]), begins).timestamp() if end else 0
    return replace(blank, every=every, starts=begins.timestamp() if begins > now else 0, ends=ends)


def _by_the_calendar(text: str, blank: Schedule, first_day: date | None, now: datetime) -> Schedule | None:
    if not (schedule := _clause(text, blank, first_day, now.date()) or _clauses(text, blank, now.date())):
        return None
    if not first_day and not schedule.stride:
        return schedule
    if schedule.unit != "day" and not re.search(rf"\b({WEEKDAY}|week(day|end)s?|{ORDINAL}|last|{MONTH})\b", text):
        first_day = first_day or now.date()  # "every 6 months" counts from today, even if today's time has passed
    # A first day in the past still says which weeks count.
    after = moment(first_day, 0, now.tzinfo) - timedelta(seconds=1) if first_day else now
    return replace(schedule, starts=_first_run(schedule, after))


def _first_run(schedule: Schedule, after: datetime) -> float:
    if not (first := next(cron.matches(schedule.cron, after), None)):
        raise BadInput(f"'{schedule.text}' never comes round. Check its days.")
    return first.timestamp()


def _clauses(text: str, blank: Schedule, today: date) -> Schedule | None:
    """`weekdays at 7 and weekends at 9`: each part has its own days and its own times."""
    for joint in re.finditer(rf"{AND}|; ", text):
        head, tail = text[: joint.start()], text[joint.end() :]
        if not all(re.search(rf"{WEEKDAY}|week(day|end)", part) and take_clocks(Words(part)) for part in (head, tail)):
            continue
        if (first := _clause(head, blank, None, today)) and not first.stride:
            rest = _clause(tail, blank, None, today) or _clauses(tail, blank, today)
            return replace(blank, cron=f"{first.cron}; {rest.cron}") if rest and not rest.stride else None
    return None


def _clause(text: str, blank: Schedule, first_day: date | None, today: date) -> Schedule | None:
    words = Words(re.sub(r"\b(?:starting|beginning) (?=at )", "", text))
    steps = _take_steps(words)
    clocks = [Clock("", (minutes,)) for minutes in steps] or take_clocks(words)
    cadence = words.take(r"every (?:(\d+) ?)?(day|week|month|quarter|year|(?<=\d)[dw])s?")
    stride, unit = (int(cadence[1] or 1), cadence[2][0]) if cadence else (1, "")
    left_out = words.take(rf"(?:except(?: for)?|but not|but|excluding|not)(?: on)? ({_WEEKDAYS})")

    # Where no day is named, it is the first day's or today's. A plain "monthly" is on the 1st, as in cron.
    usual = first_day or (today.replace(day=1) if unit in ("m", "q") and stride == 1 else today)
    weekdays = None
    if not (dates := _take_dates(words, unit, usual)):
        named = words.take(_WEEKDAYS)
        if not (named or unit or steps or re.search(r"(morning|afternoon|evening|night)", text)):
            return None
        if named and unit == "d" and stride > 1:
            return None
        weekdays = _weekdays(named[0]) if named else {usual.isoweekday() % 7} if unit == "w" else set(_ALL_WEEK)
        weekdays -= _weekdays(left_out[1]) if left_out else set()
    months = _take_months(words) if weekdays else "*"
    words.take("every")
    if not words.used_up or (dates and left_out) or weekdays == set() or not 0 < stride <= _LONGEST_STRIDE:
        return None

    every_day = weekdays == _ALL_WEEK and stride == 1
    minutes = {0 if every_day and clock.text == "midnight" else clock.likely() for clock in clocks} or {USUAL}
    crons = []
    for next_day in (False, True):  # "friday night at 1" is on Saturday
        times = _cron_times(at % MIDNIGHT for at in minutes if (at >= MIDNIGHT) == next_day)
        if weekdays:
            days = "*" if weekdays == _ALL_WEEK else _listed((day + next_day) % 7 for day in weekdays)
            dates = [f"* {months} {days}"]
        elif times and next_day:
            raise BadInput(f"'{blank.text}' runs past midnight. Name the day that it falls on, with a time like 00:30.")
        crons += [f"{time} {day}" for time in times for day in dates]
    schedule = replace(blank, cron="; ".join(crons))
    if stride == 1:
        return schedule
    if unit in ("d", "w"):
        return replace(schedule, stride=stride, unit="day" if unit == "d" else "week")
    if unit == "y" and stride > 100:
        return None
    return replace(schedule, stride=stride * {"m": 1, "q": 3, "y": 12}[unit], unit="month")


def _take_steps(words: Words) -> list[int]:
    """The times of day in `every 30m from 9 to 5`, `hourly at :15` or the `every 2h` of `every 2h on weekdays`."""
    found = words.take(r"every ((?:[\d.]+ ?|half (?:an )?)?(?:h(?:ou)?rs?|min(?:ute)?s?|(?<=\d)[hm]))")
    if not found:
        return []
    seconds = seconds_in(found[1]) or 0
    step, past = int(seconds // 60), 0
    if mark := words.take(_PAST_THE_HOUR):
        said = mark[2] or mark[3] or ("half" if mark[1] else "0")
        past = {"half": 30, "quarter": 15}.get(said) or int(said)
    window = words.take(rf"between ({CLOCK}) and ({CLOCK})") or words.take(rf"(?:from )?({CLOCK}){TO}({CLOCK})")
    if not step:
        raise BadInput(f"'{found[0]}': the time between runs must be at least a minute.")
    if seconds % 60 or (not window and MIDNIGHT % step):
        raise BadInput(f"'{found[0]}' does not divide the day evenly. Give it hours, as in 'from 9am to 5pm'.")
    first, last = span(read_clock(window[1]), read_clock(window[2])) if window else (0, MIDNIGHT - 1)
    if mark:
        first += (past - first) % 60
    return list(range(first, last + 1, step)) or [first]


def _take_dates(words: Words, unit: str, usual: date) -> list[str]:
    """Cron's last three fields, for days that go by the month or the year."""
    if unit in ("d", "w"):
        return []
    if unit in ("", "y") and (yearly := words.take(list_of(DAY_OF_YEAR))):
        pairs = map(month_and_day, re.findall(DAY_OF_YEAR, yearly[0]))
        return [field for month, day in pairs for field in _day_of_month(str(day), str(month))]
    if nth := words.take(rf"({list_of(_NTH)}) ({WEEKDAY}|weekday)"):
        days = re.findall(r"\d+|last", nth[1])
    elif numbered := words.take(rf"{list_of(f'{_NTH}(?: day)?')}"):
        days = re.findall(r"\d+|last", numbered[0])
    elif unit:
        days = [str(usual.day)]
    else:
        return []
    months = _take_months(words)
    if months == "*" and unit == "q" and not (nth or numbered or usual.day == 1):
        months = _listed((usual.month - 1 + ahead) % 12 + 1 for ahead in range(0, 12, 3))
    elif months == "*" and unit == "q":
        months = "3,6,9,12" if days == ["last"] else "1,4,7,10"
    elif months == "*" and unit == "y":
        months = {"1": "1", "last": "12"}.get(days[0], "") if nth or numbered else str(usual.month)
    if not months:
        raise BadInput("A yearly job needs its month, as in 'every year on March 15'.")
    if not nth:
        return [field for day in days for field in _day_of_month(day, months)]
    if not set(days) <= {"1", "2", "3", "4", "5", "last"}:
        raise BadInput(f"No month has a {nth[0].removeprefix('the ')}.")
    if nth[2] != "weekday":
        weekday = weekday_number(nth[2])
        return [f"* {months} {weekday}{'L' if day == 'last' else f'#{day}'}" for day in days]
    if not set(days) <= {"1", "last"}:
        raise BadInput("Only the first and the last weekday of a month can be scheduled.")
    # A day field that starts with * must hold as well as the weekday, and */31 is the 1st.
    fields = {"1": [f"*/31 {months} 2-5", f"*/31,2,3 {months} 1"], "last": [f"LW {months} *"]}
    return [field for day in days for field in fields[day]]


def _day_of_month(day: str, months: str) -> list[str]:
    """A month that is too short for the day has its run on its last."""
    longest = 31 if months == "*" else max(monthrange(_LEAP_YEAR, int(month))[1] for month in months.split(","))
    if day != "last" and not 1 <= int(day) <= longest:
        raise BadInput(f"Day {day} never comes round. Check the day and the month.")
    if day == "last" or int(day) == longest:
        return [f"L {months} *"]
    in_february = int(day) > 28 and (months == "*" or "2" in months.split(","))
    return [f"{int(day)} {months} *", *(["L 2 *"] if in_february else [])]


def _take_months(words: Words) -> str:
    named = words.take(rf"(?:in|of|during|from)(?: every)? ({list_of(f'{MONTH}(?:{TO}{MONTH})?')})")
    if not named:
        return "*"
    ranges = ([month_number(name) for name in re.findall(MONTH, item)] for item in re.split(AND, named[1]))
    return _listed((ends[0] + step - 1) % 12 + 1 for ends in ranges for step in range((ends[-1] - ends[0]) % 12 + 1))


def _weekdays(text: str) -> set[int]:
    days: set[int] = set()
    for item in re.split(AND, text):
        if group := re.search("|".join(_GROUPS), item):
            days |= _GROUPS[group[0]]
        else:
            ends = [weekday_number(name) for name in re.findall(rf"\b{WEEKDAY}", item)]
            days |= {(ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1)}
    return days


def _cron_times(times: Iterable[int]) -> list[str]:
    """Cron's first two fields. Hours that have the same minutes share an expression."""
    minutes: dict[int, set[int]] = {}
    for at in sorted(times):
        minutes.setdefault(at // 60, set()).add(at % 60)
    hours: dict[str, list[int]] = {}
    for hour, its_minutes in minutes.items():
        hours.setdefault(_listed(its_minutes), []).append(hour)
    return [f"{field} {'*' if len(its_hours) == 24 else _listed(its_hours)}" for field, its_hours in hours.items()]


def _listed(numbers: Iterable[int]) -> str:
    return ",".join(map(str, sorted(set(numbers))))
