"""What is in all of the user's calendars."""

import asyncio
import logging
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo

from icalendar import Event

from famulus.core.config import Config
from famulus.core.errors import FamulusError, NotFound
from famulus.features.accounts import dav
from famulus.features.accounts.account import Account, required
from famulus.features.calendar import events, times
from famulus.features.calendar.events import Series
from famulus.features.calendar.times import DAY, Span
from famulus.support.clock import user_zone
from famulus.support.text import one_line

logger = logging.getLogger(__name__)


class Item(NamedTuple):
    id: str
    """Empty in a feed, which cannot be changed."""
    calendar: str
    event: Event
    span: Span
    repeats: bool
    declined: bool

    @property
    def is_busy(self) -> bool:
        return not self.declined and str(self.event.get("TRANSP", "")).upper() != "TRANSPARENT"

    def mentions(self, words: str) -> bool:
        fields = [str(self.event.get(name, "")) for name in ("SUMMARY", "LOCATION", "DESCRIPTION")]
        text = " ".join([*fields, *events.people(self.event)]).casefold()
        return all(word in text for word in words.casefold().split())


class Agenda(NamedTuple):
    items: list[Item]
    calendars: list[str]
    problems: list[str]


def tag_of(account: Account, url: str) -> str:
    return sha256(f"{account.name} {unquote(urlsplit(url).path)}".encode()).hexdigest()[:8]


def is_named(account: Account, calendar: str, wanted: str) -> bool:
    return wanted.casefold() in ("", account.name, calendar.casefold(), f"{account.name}/{calendar}".casefold())


async def read(config: Config, span: Span, calendar: str = "") -> Agenda:
    """An account that fails is named, since an empty day would otherwise look free."""
    agenda, chosen = Agenda([], [], []), required(config, "calendar")

    async def gather(account: Account) -> FamulusError | None:
        try:
            await (_from_feed if account.settings.feed else _from_server)(account, span, calendar, agenda)
        except FamulusError as error:
            agenda.problems.append(f"The calendars of '{account.name}' are missing from this: {error}")
            return error
        return None

    failures = [error for error in await asyncio.gather(*map(gather, chosen)) if error]
    if not agenda.calendars:
        raise failures[0] if failures else NotFound(f"There is no calendar '{one_line(calendar, 60)}'. Leave it out.")
    agenda.items.sort(key=lambda item: (item.span, item.calendar))
    return agenda


async def _from_feed(account: Account, span: Span, wanted: str, agenda: Agenda) -> None:
    if is_named(account, account.name, wanted):
        texts = {"": await dav.feed(account)}
        await asyncio.to_thread(_expand, account, account.name, texts, {account.address}, span, agenda)


async def _from_server(account: Account, span: Span, wanted: str, agenda: Agenda) -> None:
    # A day wider, since a server puts whole days and floating times in a zone of its own.
    during = f'<c:time-range start="{span.start - DAY:%Y%m%dT%H%M%SZ}" end="{span.end + DAY:%Y%m%dT%H%M%SZ}"/>'
    only = f'<c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT">{during}</c:comp-filter></c:comp-filter>'
    question = f"<d:prop><d:getetag/><c:calendar-data/></d:prop><c:filter>{only}</c:filter>"
    async with dav.connected(account, "calendar") as server:
        own, _ = await server.identity()
        for collection in await server.collections():
            if is_named(account, collection.name, wanted):
                found = await server.report(collection, "c:calendar-query", question)
                texts = {tag_of(account, each.url): text for each in found if (text := each.text("c:calendar-data"))}
                await asyncio.to_thread(_expand, account, collection.name, texts, own, span, agenda)


def _expand(account: Account, calendar: str, texts: dict[str, str], own: set[str], span: Span, agenda: Agenda) -> None:
    zone, unreadable = user_zone(account.config), 0
    for tag, text in texts.items():
        try:
            every = Series.parse(text, zone)
        except FamulusError:
            if not tag:
                raise
            every, unreadable = [], unreadable + 1
        for series in every:
            try:
                agenda.items.extend([_item(tag, calendar, series, event, own) for event in series.between(span)])
            except Exception:
                logger.info("An event in %s cannot be read", calendar, exc_info=True)
                unreadable += 1
    agenda.calendars.append(calendar)
    if unreadable:
        agenda.problems.append(f"Events in '{calendar}' that cannot be read, and are missing from this: {unreadable}.")


def _item(tag: str, calendar: str, series: Series, event: Event, own: set[str]) -> Item:
    id = f"{tag}-{series.key_of(event)}" if tag and series.repeats else tag
    return Item(id, calendar, event, series.span_of(event), series.repeats, events.has_declined(event, own))


def title(event: Event, zone: ZoneInfo) -> str:
    return f"{times.spoken(event.start, event.end, zone)} {one_line(str(event.get('SUMMARY', '(no title)')), 200)}"


def line(item: Item, zone: ZoneInfo, *, notes: int = 100) -> str:
    """One line, which nothing in the event can break."""
    event = item.event
    parts = [title(event, zone)]
    parts += [f"at {one_line(str(event['LOCATION']), 200)}"] if event.get("LOCATION") else []
    if guests := list(dict.fromkeys(events.people(event))):
        parts.append(f"with {one_line(', '.join(guests), 2 * notes)}")
    if item.repeats:
        parts.append("repeats")
    if item.declined:
        parts.append("declined")
    parts += [f"notes: {one_line(str(event['DESCRIPTION']), notes)}"] if event.get("DESCRIPTION") else []
    parts = [part.replace("|", "/") for part in (*parts, item.calendar)]
    return " | ".join([*parts, f"id {item.id}" if item.id else "read-only"])


def heading(span: Span, agenda: Agenda, zone: ZoneInfo) -> str:
    return f"{times.spoken(*span, zone)} ({zone.key}), in {', '.join(sorted(agenda.calendars))}"
