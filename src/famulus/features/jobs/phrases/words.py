"""The words of a schedule: one spelling for each, and a way to use them up piece by piece."""

import re
from collections.abc import Sequence

from famulus.core.errors import BadInput

WEEKDAY = r"(?:sun|mon|tues?|wed(?:nes|s)?|thu(?:rs?)?|fri|sat(?:ur)?)(?:day)?s?"
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)"
)
ORDINAL = r"\d{1,2}(?:st|nd|rd|th)"
AND = r"(?:,? and |, ?)"
TO = r"(?: ?- ?| to | through | until )"

_CARDINALS = """one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen"""
_ORDINALS = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth
fifteenth sixteenth seventeenth eighteenth nineteenth"""
_TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "ninety": 90}
_NUMBERS = {
    **{word: (value, "") for value, word in enumerate(_CARDINALS.split(), 1)},
    **{word: (value, "th") for value, word in enumerate(_ORDINALS.split(), 1)},
    **{word: (value, "") for word, value in _TENS.items()},
    "twentieth": (20, "th"),
    "thirtieth": (30, "th"),
}
_SPELLINGS = (
    (r"[‐‑–—]", "-"),
    (r"’", "'"),
    (r"\b(hour|day|week|fortnight|month|year)'s time$", r"\1"),
    (r" ?& ?|(?<=[a-z]) ?\+ ?(?=[a-z])", " and "),
    (r"^(?:please )?(?:repeat(?:ing)?|run(?: it)?|remind me) |\bboth ", ""),
    (r"^@every", "every"),
    (r" ?@ ?", " at "),
    (r"(?<![a-z])([ap])\. ?m\b\.?", r"\1m"),
    (rf"\b({WEEKDAY}|{MONTH})\.", r"\1"),
    (rf"\b({WEEKDAY})(?:/| (?={WEEKDAY}\b))(?={WEEKDAY})", r"\1, "),
    (r"\bm[/,]?w[/,]?f\b", "mon, wed, fri"),
    (r"\bm ?- ?f\b|\bduring the week\b|\ball weekdays\b", "weekdays"),
    (rf"\b(today|tomorrow|{WEEKDAY}) am$", r"\1 morning"),
    (r"\b(?:apart from|other than)\b", "except"),
    (r"\b(?:tmrw?|tomm?orr?ow)\b", "tomorrow"),
    (r"\b(?:tonight|tonite)\b", "today night"),
    (r"\b(?:this|later this) (morning|afternoon|evening)\b", r"today \1"),
    (r"\blater today\b", "today"),
    (r"\b(?:12(?::00)? ?)?(?:midday|noon)\b", "noon"),
    (r"\b12(?::00)? ?midnight\b", "midnight"),
    (r"\b(?:till?|up to)\b", "until"),
    (r"\bthru\b", "through"),
    (r"\b(?:work(?:ing)?|business|week) ?(days?)\b", r"week\1"),
    (r"\bweeknight(s?)\b", r"weekday\1 night"),
    (r"\b(?:each|once (?:an?|per|every))\b", "every"),
    (r"^(?:just )?once,? ", ""),
    (r"\b(?:daily|everyday|7 days a week)\b", "every day"),
    (r"\bevery single\b", "every"),
    (r"\b(?:at )?(?:the )?top of (?:the|every) hour\b", "every hour on the hour"),
    (r"\bhalf[ -]hourly\b", "every 30 minutes"),
    (r"(?<![\w:.])(?<!at )(\d+)[ -]hourly\b", r"every \1 hours"),
    (r"\b(?:semi-?annually|half[ -]yearly|every half(?: a)?[ -]year)\b", "every 6 months"),
    (r"\bsemi-?monthly\b", "twice a month"),
    (r"\b(hour|week|fortnight|month|quarter|year|night)ly\b", r"every \1"),
    (r"\bannually\b", "every year"),
    (r"\bevery fortnight\b", "every 2 weeks"),
    (r"\b(?:every alternate|alternate|alternating)\b", "every other"),
    (r"\b(?:at )?(?:around|about) (?=\d+(?:[:.]\d\d)? ?(?:[ap]m|$))", "at "),
    (r"(?<![\w:.])(?:at )?(\d\d?(?:[:.]\d\d)?(?: ?[ap]m)?)[ -]?ish\b", r"at \1"),
    (r" sharp\b| on the dot\b| or so$|,? please$", ""),
    (r"^(?:(?:at )?(?:the same|same|this) time tomorrow|tomorrow (?:at )?(?:the same|same|this) time)$", "in 1 day"),
)
_FILLERS = {"on", "the", "of", "and"}


class Words:
    """What is left of a phrase. A piece that is taken leaves a mark, so that its neighbours do not join up."""

    def __init__(self, text: str) -> None:
        self.rest = text

    def take(self, pattern: str) -> re.Match[str] | None:
        if match := re.search(rf"(?<![\w:/.])(?:{pattern})(?![\w:/]|\.\d)", self.rest):
            self.rest = f"{self.rest[: match.start()]}|{self.rest[match.end() :]}"
        return match

    @property
    def used_up(self) -> bool:
        return _FILLERS.issuperset(self.rest.replace(",", " ").replace("|", " ").split())


def plain(text: str) -> str:
    """Lower case, numbers in digits, and the one spelling that the readers know."""
    if short := re.search(r"\b(1[0-2]|[1-9])M\b", text):
        raise ambiguous(short[0], [f"{short[1]} minutes", f"{short[1]} months"])
    text = text.lower()
    units = "|".join([*_CARDINALS.split()[:9], *_ORDINALS.split()[:9]])
    text = re.sub(rf"\b(?:({'|'.join(_TENS)})[ -](?=(?:{units})\b))?({'|'.join(_NUMBERS)})\b", _in_digits, text)
    for pattern, spelling in _SPELLINGS:
        text = re.sub(pattern, spelling, text)
    return text.strip()


def _in_digits(match: re.Match[str]) -> str:
    before = match.string[: match.start()]
    if match[0] == "second" and match.end() == len(match.string) and not before.endswith("the "):
        return match[0]  # the unit of time
    value, ending = _NUMBERS[match[2]]
    value += _TENS.get(match[1], 0)
    return ordinal(value) if ending else str(value)


def ordinal(number: int) -> str:
    return f"{number}{'th' if 11 <= number <= 13 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def list_of(item: str) -> str:
    return rf"{item}(?:{AND}{item})*"


def weekday_number(name: str) -> int:
    """As in cron: Sunday is 0."""
    return ["sun", "mon", "tue", "wed", "thu", "fri", "sat"].index(name[:3])


def month_number(name: str) -> int:
    return ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"].index(name[:3]) + 1


def ambiguous(text: str, readings: Sequence[str]) -> BadInput:
    """Each reading is in words that would be accepted."""
    choices = " or ".join(f"'{reading}'" for reading in readings)
    return BadInput(f"'{text}' can mean {choices}. Say which.")
