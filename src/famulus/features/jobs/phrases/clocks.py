"""Times of day, as minutes from the start of the day that was named. The small hours of its night come after 24:00."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

from famulus.core.errors import BadInput
from famulus.features.jobs.phrases.words import AND, MONTH, WEEKDAY, Words, ambiguous, list_of

NOON, MIDNIGHT = 12 * 60, 24 * 60
USUAL = 9 * 60
"""When a day is given without a time."""
EARLIEST = 7 * 60
"""A bare hour from here to noon is the morning's. Who says 'at 3' seldom means 03:00."""
_PARTS = {  # the first hour, the usual hour and the last
    "morning": (0, 9, 12),
    "afternoon": (12, 15, 19),
    "evening": (16, 18, 24),
    "night": (17, 21, 28),
}
_PART = "|".join(_PARTS)
_IN_PART = rf"(?:in the |at )?({_PART})s?"

_SOME_MINUTES = r"(?:(?:a )?quarter|\d\d? min(?:ute)?s?)"
_OFFSET = rf"(?:(?:half|{_SOME_MINUTES}|\d\d?) (?:past|after)|{_SOME_MINUTES} (?:to|before)) "
_ENDING = r"(?: ?[ap]m|[ap]| ?o'? ?clock(?: [ap]m)?| ?h(?:rs)?)"
_MARKED = rf"(?:\d\d?(?::\d\d(?::00)?|[.h]\d\d){_ENDING}?|\d\d?{_ENDING}|noon|midnight)"
CLOCK = rf"(?:(?:{_OFFSET})?(?:{_MARKED}|\d\d?))"
_MORE = rf"(?:{AND}(?:at )?{CLOCK}(?![\w/-]| (?:of )?{MONTH}))*"
_SPELLINGS = (
    (r"\bat (5|10|20|25) to (?=\d)", r"at \1 minutes to "),
    (rf"\b(at \d\d?) ([0-5]\d)(?![\d/.-]|st|nd|rd|th| (?:of )?{MONTH})", r"\1:\2"),
    (r"(?:(?<=at )|\b(?=0\d{3}\b|\d{3,4} ?[ap]m))(\d\d?)([0-5]\d)(?![\d/-])(?: hours)?", r"\1:\2"),
    (r"\b(\d\d?(?:[:.]\d\d)?)(?: o'clock)? in the morning", r"\1am"),
    (r"\b((?:[1-9]|1[01])(?:[:.]\d\d)?)(?: o'clock)? in the (?:afternoon|evening)", r"\1pm"),
    (rf"\b({WEEKDAY}|(?:to|week|every )days?|weekends?|tomorrow|{_PART}),? (?=\d\d?(?:{AND}\d\d?)*$)", r"\1 at "),
    (r"^(?=\d\d? (?:today|tomorrow|every))", "at "),
)


@dataclass(frozen=True)
class Clock:
    text: str
    readings: tuple[int, ...]
    """The earlier first, if there are two."""

    def likely(self) -> int:
        """Its one reading, or the morning's where that is the custom."""
        if len(self.readings) == 1 or self.readings[0] >= EARLIEST:
            return self.readings[0]
        raise self.unclear()

    def unclear(self) -> BadInput:
        if self.readings == (0, MIDNIGHT):
            return BadInput(f"'{self.text}' can mean the start of that day, '00:00', or its end, '24:00'. Say which.")
        return ambiguous(self.text, [_on_twelve_hours(minutes) for minutes in self.readings])


def take_clocks(words: Words) -> list[Clock]:
    """`at 9`, `7:30pm and 9pm`, `half past 8 in the evening`, `morning`."""
    for pattern, spelling in _SPELLINGS:
        words.rest = re.sub(pattern, spelling, words.rest)
    if half := words.take(r"half (1[0-2]|[1-9])"):
        raise ambiguous(half[0], [f"{half[1]}:30", f"{int(half[1]) - 1 or 12}:30"])
    listed = words.take(rf"(?:at|by) ({CLOCK}{_MORE})")
    listed = listed or words.take(rf"(?<!on )((?:{_OFFSET}{CLOCK}|{_MARKED}){_MORE})")
    if not listed:
        parts = words.take(list_of(_IN_PART))
        return [Clock(part, (_PARTS[part][1] * 60,)) for part in re.findall(_PART, parts[0] if parts else "")]
    part = words.take(_IN_PART)
    texts = [text.removeprefix("at ") for text in re.split(AND, listed[1])]
    clocks = [read_clock(text, part[1] if part else "") for text in texts]
    if any(re.fullmatch(r"(0\d|1[3-9]|2\d)([:.h]\d\d)?", text) for text in texts):  # all are on the 24-hour clock
        return [Clock(clock.text, clock.readings[:1]) for clock in clocks]
    for number, clock in enumerate(clocks):  # the 8 in "8 and 10pm" or in "9 and 8" may well be the evening's
        out_of_order = number > 0 and clock.readings[0] <= clocks[number - 1].readings[0]
        if len(clock.readings) > 1 and (texts[-1].endswith("pm") or out_of_order):
            raise clock.unclear()
    return clocks


def read_clock(text: str, part: str = "") -> Clock:
    offset = re.match(_OFFSET, text)
    readings = _readings(text[offset.end() :] if offset else text)
    if part:
        first, _, last = _PARTS[part]
        around = {*readings, *(minutes + MIDNIGHT for minutes in readings)}
        if re.fullmatch(r"12([:.]\d\d)?( o'clock)?", text):
            around.add(readings[0] + NOON)
        if not (readings := sorted(minutes for minutes in around if first <= minutes // 60 <= last)):
            raise BadInput(f"'{text}' is not in the {part}. Give the time alone, with am or pm.")
    if offset:
        moved = [minutes + _minutes(offset[0]) for minutes in readings]
        readings = [minutes for minutes in moved if minutes >= 0] or [moved[0] + MIDNIGHT]
    return Clock(text, tuple(readings))


def span(first: Clock, last: Clock) -> tuple[int, int]:
    """`9 to 5` ends at the first 5 o'clock after it began."""
    if first.text == "midnight":
        start = 0
    elif len(first.readings) > 1 and last.text.endswith("pm") and first.readings[1] < last.readings[0]:
        start = first.readings[1]  # "2 to 5pm"
    else:
        start = first.likely()
    return start, start + min((minutes - start - 1) % MIDNIGHT + 1 for minutes in last.readings)


def moment(day: date, minutes: int, zone: tzinfo | None) -> datetime:
    return datetime.combine(day, time(), zone) + timedelta(minutes=minutes)


def _readings(text: str) -> Sequence[int]:
    if text in ("noon", "midnight"):
        return [NOON] if text == "noon" else [0, MIDNIGHT]
    hour, minute, *_ = map(int, [*re.findall(r"\d+", text), "0"])
    half = re.search(r"[ap](?=m?$)", text)
    if minute > 59 or hour * 60 + minute > MIDNIGHT or (half and hour > 12 and (half[0] == "a" or hour == 24)):
        raise BadInput(f"'{text}' is not a time of day. Write it like 9, 18:15 or 6:15pm.")
    if half:
        return [hour % 12 * 60 + minute + (NOON if half[0] == "p" else 0)]
    if hour >= 12 or text.startswith("0") or "h" in text:
        return [hour * 60 + minute]
    return [hour * 60 + minute, hour * 60 + minute + NOON]


def _minutes(offset: str) -> int:
    amount = 30 if "half" in offset else 15 if "quarter" in offset else int(offset.split()[0])
    return amount if offset.endswith(("past ", "after ")) else -amount


def _on_twelve_hours(minutes: int) -> str:
    hour, minute = divmod(minutes % MIDNIGHT, 60)
    return f"{hour % 12 or 12}:{minute:02}{'am' if hour < 12 else 'pm'}".replace(":00", "")
