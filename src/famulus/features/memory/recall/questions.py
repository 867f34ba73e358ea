"""From a question as it was typed to the messages that answer it."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from famulus.core.errors import BadInput
from famulus.engine.engine import Engine
from famulus.features.memory.recall.meaning import Meaning
from famulus.features.memory.recall.results import excerpt
from famulus.journal import search
from famulus.journal.search import Found, Period, Query
from famulus.journal.search_index import SearchIndex
from famulus.journal.search_words import terms_of
from famulus.support.clock import user_zone

Days = tuple[date, date]
"""From the first up to, but without, the second."""

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_MONTH = "(?P<month>" + "|".join(f"{name}|{name[:3]}" for name in _MONTHS) + r")\b"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b"
_CALENDAR = (
    rf"\b{_YEAR}-(?P<month>\d\d)(?:-(?P<day>\d\d))?\b",
    rf"\b{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
    rf"\b{_MONTH} {_DAY}(?:,? ?{_YEAR})?",
    rf"\b{_MONTH},? (?:of )?{_YEAR}",
    rf"\b(?:in|during|last) {_MONTH}",
    rf"\b(?:in|during) {_YEAR}(?!-)",
)
_LENGTHS = {"day": 1, "week": 7, "month": 30, "year": 365}
_COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6}


def days_named(text: str, today: date) -> Days | None:
    text = " ".join(text.lower().split())
    for pattern in _CALENDAR:
        if match := re.search(pattern, text):
            with suppress(ValueError):  # such as 31 June
                return _calendar(match.groupdict(), today)
    return _relative(text, today)


def _calendar(parts: dict[str, str | None], today: date) -> Days:
    year, name, day = parts.get("year"), parts.get("month"), parts.get("day")
    if not name:
        return date(int(year or 0), 1, 1), date(int(year or 0) + 1, 1, 1)
    month = int(name) if name.isdigit() else [full[:3] for full in _MONTHS].index(name[:3]) + 1
    first = date(int(year or today.year), month, int(day or 1))
    if not year and first > today:
        first = first.replace(year=today.year - 1)
    return first, first + timedelta(1) if day else (first + timedelta(31)).replace(day=1)


def _relative(text: str, today: date) -> Days | None:
    def back(days: int, length: int = 1) -> Days:
        return today - timedelta(days), today - timedelta(days - length)

    if match := re.search(rf"\b(\d{{1,3}}|{'|'.join(_COUNTS)}) (day|week|month|year)s? ago\b", text):
        length = _LENGTHS[match[2]]
        return back((_COUNTS.get(match[1]) or int(match[1])) * length + length // 2, length)
    if match := re.search(r"\b(last|past|this) (week|month|year)\b", text):
        starts = {"week": back(today.weekday())[0], "month": today.replace(day=1), "year": date(today.year, 1, 1)}
        start = starts[match[2]]
        if match[1] == "past":
            return back(_LENGTHS[match[2]], _LENGTHS[match[2]] + 1)
        return (start, today + timedelta(1)) if match[1] == "this" else (start - timedelta(_LENGTHS[match[2]]), start)
    if match := re.search(rf"\b(?:on|last) ({'|'.join(_WEEKDAYS)})\b", text):
        return back((today.weekday() - _WEEKDAYS.index(match[1]) - 1) % 7 + 1)
    if match := re.search(r"\b(?:(yesterday|last night)|today|this morning)\b", text):
        return back(1 if match[1] else 0)
    return None


MAX_QUERY = 10_000
RERANKED, RERANKED_WIDTH = 30, 800
ODDS = 0.25
"""The weight of the reranker's log odds, beside a score in which the best match by words counts 1."""
_FILTER = re.compile(r"(?<!\S)(?:(after|before|on):(\d{4}\S*|today|yesterday)|source:([\w,-]+))(?!\S)")


async def recall(engine: Engine, query: Query, *, reranked: int = RERANKED) -> list[Found]:
    """Best first. The tool and the command both rank through here."""
    if len(query.text) > MAX_QUERY:
        raise BadInput(f"The query is longer than the limit of {MAX_QUERY:,} characters. Give its key words.")
    query = _understood(query, user_zone(engine.config))
    await SearchIndex(engine.journal.db).catch_up()
    settings, terms = engine.config.settings.memory, terms_of(query.text)
    if settings.embeddings and query.text:
        query = replace(query, similar=await engine.shared(Meaning).similar(query.text))
    by_spelling = not terms.phrases or (terms.literals and not terms.is_question)
    if not (settings.embeddings and settings.reranker) or query.sort or by_spelling:
        return await engine.journal.db.read(lambda tx: search.search(tx, query))

    hits = await engine.journal.db.read(lambda tx: search.search(tx, replace(query, limit=max(query.limit, reranked))))
    texts = [excerpt(hit.message.content, query.text, RERANKED_WIDTH) for hit in hits[:reranked]]
    odds = await engine.shared(Meaning).odds(query.text, texts)
    # The reranker reads one message alone. The first score knows its neighbours and its date, so both count.
    best = [replace(hit, score=hit.score + ODDS * each, odds=each) for hit, each in zip(hits, odds, strict=False)]
    return [*sorted(best, key=lambda hit: -hit.score), *hits[len(best) :]][: query.limit]


def period_named(text: str, zone: ZoneInfo) -> Period | None:
    if not (days := days_named(text, datetime.now(zone).date())):
        return None
    start, end = (datetime.combine(day, time(), zone).timestamp() for day in days)
    return start, end


def _understood(query: Query, zone: ZoneInfo) -> Query:
    """`after:`, `before:`, `on:` and `source:` narrow the scope. A date in plain words only favours."""
    scope = query.scope
    for name, value, sources in _FILTER.findall(query.text):
        if sources:
            scope = replace(scope, sources=tuple(sources.lower().split(",")))
        elif not (period := period_named(f"in {value}", zone)):
            raise BadInput(f"'{value}' is not a date. Write it like {name}:2026-05-31.")
        elif name == "on":
            scope = replace(scope, after=period[0], before=period[1])
        else:
            scope = replace(scope, **{name: period[0]})
    text = _FILTER.sub("", query.text).strip()
    return replace(query, text=text, scope=scope, period=period_named(text, zone))
