"""Single days and moments: `tomorrow at 9`, `March 15`, `friday next week at 5pm`, `in 2 hours`."""

import re
from calendar import monthrange
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta

from famulus.core.errors import BadInput
from famulus.features.jobs.phrases.clocks import EARLIEST, MIDNIGHT, NOON, USUAL, Clock, moment, take_clocks
from famulus.features.jobs.phrases.durations import later
from famulus.features.jobs.phrases.words import MONTH, ORDINAL, WEEKDAY, Words, ambiguous, month_number, weekday_number

_DAY = r"\d\d?(?:st|nd|rd|th)?"
DAY_OF_YEAR = rf"(?:(?:the )?{_DAY}(?:\.? | of |-)?{MONTH}|{MONTH} ?(?:the )?{_DAY})"
_WRITTEN = rf"{DAY_OF_YEAR}(?:(?:,? |-)\d{{4}})?"
_IN_DIGITS = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|\d\d?/\d\d?|\d\d?\.\d\d?\.?"
_OF_A_MONTH = rf"(?:the )?({ORDINAL}|last day|end)(?: day)?(?: of)? (the|this|next) month"
_DAYS_AHEAD = r"(?:\d+|an?) ?(?:d|w|days?|weeks?|fortnights?|months?|years?)"
DATE = (
    rf"(?:(?:{WEEKDAY},? )?(?:{_WRITTEN}|{_IN_DIGITS}|(?:the )?{ORDINAL}(?! (?:of|day|next|this|{WEEKDAY})))"
    rf"|(?:the )?(?:{ORDINAL}|last day|end)(?: day)?(?: of)? (?:the|this|next) month"
    rf"|{_DAYS_AHEAD} (?:from|on) (?:now|today|tomorrow|{WEEKDAY})|in {_DAYS_AHEAD}"
    rf"|(?:the )?day after tomorrow|today|tomorrow|{WEEKDAY},? (?:of )?(?:this|next) week"
    rf"|(?:this|next) week,? (?:on )?{WEEKDAY}|(?:this coming |this |coming |next )?{WEEKDAY})"
)
_STILL_UP = 4
"""Before this hour, people may not have been to bed, and their today is the calendar's yesterday."""


def once(text: str, now: datetime, at_home: datetime) -> float | None:
    """`now` is in the schedule's zone, and `at_home` in the person's. A past time is left for the caller to refuse."""
    if bare := re.fullmatch(r"([7-9]|1\d|2[0-3]) ?h", text):
        raise ambiguous(text, [f"in {bare[1]} hours", f"at {int(bare[1]):02}:00"])
    is_clock = re.fullmatch(r"0\dh(\d\d)?|([7-9]|1\d|2[0-3])h\d\d", text)
    delay = re.sub(r"^(in about |in |after |(now ?)?\+ ?)|( from now| later|'? time)$", "", text)
    if not is_clock and (then := later(delay, now)):
        return then.timestamp()

    words = Words(text)
    clocks, named = take_clocks(words), words.take(DATE)
    if not words.used_up or not (named or clocks):
        return None
    if len(clocks) > 1:
        raise BadInput(f"'{text}' has several times but does not repeat. Add 'every day', or make a job for each.")
    clock = clocks[0] if clocks else Clock("", (USUAL,))
    if not named:
        return next_showing(clock, now).timestamp()
    if named[0] in ("today", "tomorrow") and at_home.date() != now.date():
        raise ambiguous(named[0], _written(read_date(named[0], where) for where in (now, at_home)))
    if named[0] == "today":
        return _today(clock, now).timestamp()
    day, minutes = read_date(named[0], now), clock.likely()
    if re.fullmatch(WEEKDAY, named[0]) and moment(day, minutes, now.tzinfo) <= now:
        day += timedelta(7)
    if named[0] == "tomorrow" and at_home.hour < _STILL_UP and moment(now.date(), minutes, now.tzinfo) > now:
        raise ambiguous("tomorrow", _written([now.date(), day]))
    return moment(day, minutes, now.tzinfo).timestamp()


def next_showing(clock: Clock, now: datetime) -> datetime:
    """A time without a day. At 10:00, `at 3` is this afternoon; at 15:00, `at 8` may be tonight or tomorrow."""
    today = [moment(now.date(), minutes % MIDNIGHT, now.tzinfo) for minutes in clock.readings]
    coming = sorted({at if at > now else at + timedelta(1) for at in today})
    if len(coming) == 1:
        return coming[0]
    if (coming[0].hour < 12) != (clock.readings[0] >= EARLIEST):  # the nearer reading is not the customary one
        raise clock.unclear()
    return coming[0]


def _today(clock: Clock, now: datetime) -> datetime:
    if clock.readings[0] >= MIDNIGHT and now.hour < _STILL_UP:  # "tonight at 2", said at 1
        return next_showing(clock, now)
    coming = [minutes for minutes in clock.readings if moment(now.date(), minutes, now.tzinfo) > now]
    return moment(now.date(), clock.likely() if len(coming) > 1 else (coming or clock.readings)[-1], now.tzinfo)


def read_date(text: str, now: datetime) -> date:
    """`text` matches `DATE`."""
    today = now.date()
    if text.endswith("day after tomorrow"):
        return today + timedelta(2)
    if text in ("now", "today", "tomorrow"):
        return today + timedelta(text == "tomorrow")
    if ahead := re.fullmatch(rf"(?:in )?({_DAYS_AHEAD})(?: (?:from|on) (.+))?", text):
        start = moment(read_date(ahead[2] or "today", now), NOON, now.tzinfo)
        return (later(ahead[1], start) or start).date()
    if of_a_month := re.fullmatch(_OF_A_MONTH, text):
        year, month = divmod(today.year * 12 + today.month - (of_a_month[2] != "next"), 12)
        day = int(of_a_month[1][:-2]) if of_a_month[1][0].isdigit() else monthrange(year, month + 1)[1]
        return _first_real(text, [(year, month + 1, day)], date.min)
    weekday = re.search(rf"\b{WEEKDAY}\b", text)
    if weekday and not re.search(r"\d", text):
        return _weekday(text, weekday_number(weekday[0]), today)

    days = _calendar_days(re.sub(rf"^{WEEKDAY},? ", "", text), today)
    if weekday:
        wanted = weekday_number(weekday[0])
        if not (fitting := [day for day in days if day.isoweekday() % 7 == wanted]):
            nearest = days[0] + timedelta((wanted - days[0].isoweekday() + 3) % 7 - 3)
            raise ambiguous(text, _written([days[0], nearest]))
        days = fitting
    if len(days) > 1:
        raise ambiguous(text, _written(days))
    return days[0]


def month_and_day(text: str) -> tuple[int, int]:
    """`text` starts with a match of `DAY_OF_YEAR`."""
    return month_number(re.findall(MONTH, text)[0]), int(re.findall(r"\d+", text)[0])


def _weekday(text: str, weekday: int, today: date) -> date:
    coming = today + timedelta((weekday - today.isoweekday()) % 7)
    this_week = today + timedelta((weekday or 7) - today.isoweekday())
    if "week" in text:
        return this_week + timedelta(7) if "next" in text else this_week
    if "next" not in text:
        return coming
    if coming == today:
        return today + timedelta(7)
    if coming == this_week or coming == today + timedelta(1):
        raise ambiguous(text, _written([coming, coming + timedelta(7)]))
    return coming


def _calendar_days(text: str, today: date) -> list[date]:
    """One, or two where the day and the month could be either way round."""
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    if re.match(r"\d{4}", text):
        return [_first_real(text, [(numbers[0], numbers[1], numbers[2])], date.min)]
    if re.search(MONTH, text):
        pairs, given = [month_and_day(text)], numbers[1:]
    elif len(numbers) == 1:
        months = (divmod(today.year * 12 + today.month - 1 + ahead, 12) for ahead in range(3))
        return [_first_real(text, [(year, month + 1, numbers[0]) for year, month in months], today)]
    else:
        one, other, *given = numbers
        orders = [(other, one)] if "." in text and other <= 12 else sorted({(one, other), (other, one)})
        pairs = [pair for pair in orders if pair[0] <= 12] or orders
    years = [year + 2000 if year < 100 else year for year in given] or range(today.year, today.year + 9)
    earliest = date.min if given else today
    return [_first_real(text, [(year, month, day) for year in years], earliest) for month, day in pairs]


def _first_real(text: str, candidates: Iterable[tuple[int, int, int]], earliest: date) -> date:
    for candidate in candidates:
        with suppress(ValueError):
            if (day := date(*candidate)) >= earliest and 1970 < day.year < 9000:
                return day
    raise BadInput(f"'{text}' is not a day in the calendar, or is more than a hundred years away.")


def _written(days: Iterable[date]) -> list[str]:
    return [f"{day:%A} {day.day} {day:%B %Y}" for day in sorted(days)]
