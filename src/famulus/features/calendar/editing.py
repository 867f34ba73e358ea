"""Working out a change to a calendar or an address book, making it, and taking it back."""

import asyncio
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import quote
from zoneinfo import ZoneInfo

from icalendar import Event

from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError, NotFound, OutcomeUnknown, Refused
from famulus.engine.engine import Engine
from famulus.features.accounts import dav
from famulus.features.accounts.account import Account, required
from famulus.features.accounts.acting import Change, Changes
from famulus.features.calendar import agenda, cards, events
from famulus.features.calendar.events import Details, Series
from famulus.journal.records import Space, Whose
from famulus.support.clock import user_zone
from famulus.support.text import one_line


class Edited(Change, frozen=True, kw_only=True):
    url: str
    before: str | None
    after: str | None
    way_back: str = ""


_CHANGES = {kind: Space(f"{kind}-changes", Edited, Whose(person="person")) for kind in ("calendar", "contacts")}


@dataclass(frozen=True)
class Edit:
    account: Account
    kind: dav.Kind
    url: str
    old: dav.Stored | None
    new: str | None
    summary: str
    shown: str = ""
    """What else those who are told would read."""
    told: frozenset[str] = frozenset()
    remark: str = ""
    undoes: str = ""
    way_back: str = ""
    """The summary of its undoing, where its own would seem to say the opposite."""


class _Source(NamedTuple):
    account: Account
    url: str
    stored: dav.Stored | None
    own: set[str]
    invites: bool


def changes(engine: Engine, kind: dav.Kind) -> Changes[Edited]:
    return Changes(engine.journal.space(_CHANGES[kind]))


async def collection_for(config: Config, kind: dav.Kind, wanted: str) -> tuple[Account, dav.Collection]:
    """Where something new goes. Calendars are often shared, so among several none is guessed."""
    found = []
    for account in required(config, kind):
        if kind == "contacts" or not account.settings.feed:
            async with dav.connected(account, kind) as server:
                found += [(account, each) for each in await server.collections() if each.writable]
    fitting = [(account, each) for account, each in found if agenda.is_named(account, each.name, wanted)]
    if len(fitting) == 1:
        return fitting[0]
    names, what = ", ".join(f"{a.name}/{each.name}" for a, each in found), "calendar" if kind == "calendar" else "book"
    raise BadInput(
        f"Say which {what} it goes in: {names}." if found else f"The user has no {what} that can be changed."
    )


async def creation(config: Config, details: Details, calendar: str) -> Edit:
    account, collection = await collection_for(config, "calendar", calendar)
    async with dav.connected(account, "calendar") as server:
        own, invites = await server.identity()
    series = Series.new(details, _organizer(account, own), zone := user_zone(config))
    source = _Source(account, f"{collection.url}{quote(series.uid)}.ics", None, own, invites)
    summary = f"Add {agenda.title(series.main, zone)} to {collection.name}"
    return await _edit(source, series, series.main, set(), summary)


async def update(config: Config, id: str, details: Details, *, whole: bool) -> Edit:
    if details == Details():
        raise BadInput("Give what is to change: start, end, title, location, notes, repeat or attendees.")
    source, series, key = await _find(config, id)
    zone, before, organizer = user_zone(config), series.people, _organizer(source.account, source.own)
    whole = whole or not key
    was = agenda.title(series.main if whole else series.occurrence(key), zone)
    event = (series.change_all if whole else series.change_one)(key, details, organizer)
    now, extent = agenda.title(event, zone), "the series that starts " if whole and series.repeats else ""
    if now == was:
        return await _edit(source, series, event, before, f"Change {extent}{was}")
    edit = await _edit(source, series, event, before, f"Change {extent}{was} to {now}")
    return replace(edit, way_back=f"Change {extent}{now} back to {was}")


async def deletion(config: Config, id: str, *, whole: bool) -> Edit:
    source, series, key = await _find(config, id)
    whole, before = whole or not key, series.people
    was = agenda.title(event := series.main if whole else series.occurrence(key), user_zone(config))
    summary = f"Cancel the whole series that starts {was}" if whole and series.repeats else f"Cancel {was}"
    return await _edit(source, series if not whole and series.cancel_one(key) else None, event, before, summary)


async def _edit(source: _Source, new: Series | None, event: Event, earlier: set[str], summary: str) -> Edit:
    told = frozenset((earlier | (new.people if new else set())) - source.own)
    lines = [
        f"{label}: {event[name]}" for label, name in (("At", "LOCATION"), ("Notes", "DESCRIPTION")) if event.get(name)
    ]
    lines += [f"Repeats: {rule.to_ical().decode()}" for rule in event.rrules]
    lines += [f"With: {', '.join(sorted(told))}"] if told else []
    remark = ""
    if told and not source.invites:
        remark = f"This server sends no invitations, so {', '.join(sorted(told))} may not hear of it. Offer to write."
    elif new and (host := set(events.people(event, "ORGANIZER")) - source.own):
        remark = f"{host.pop()} organises it, so only the user's own copy has changed."
    text = await asyncio.to_thread(new.text) if new else None
    return Edit(source.account, "calendar", source.url, source.stored, text, summary, "\n".join(lines), told, remark)


def _organizer(account: Account, own: set[str]) -> str:
    return account.address or min((address for address in own if "@" in address), default="")


async def _find(config: Config, id: str) -> tuple[_Source, Series, str]:
    tag, _, key = id.strip().removeprefix("id ").partition("-")
    failure: FamulusError = NotFound(f"There is no event '{one_line(id, 40)}'. List the events to see their ids.")
    for account in required(config, "calendar"):
        try:
            source = None if account.settings.feed else await _source(account, tag)
        except FamulusError as error:  # It may still be in another account.
            failure, source = error, None
        if source and source.stored and (found := Series.parse(source.stored.text, user_zone(config))):
            if found[0].has_ranges:
                raise Refused("This series changes from one date on. Change it in a calendar program.")
            return source, found[0], key if found[0].repeats else ""
    raise failure


async def _source(account: Account, tag: str) -> _Source | None:
    async with dav.connected(account, "calendar") as server:
        for collection in await server.collections():
            for url in await server.members(collection):
                if agenda.tag_of(account, url) == tag:
                    if not collection.writable:
                        raise Refused(f"The calendar '{collection.name}' can only be read.")
                    return _Source(account, url, await server.get(url), *await server.identity())
    return None


async def reversal(engine: Engine, kind: dav.Kind, id: str) -> Edit:
    id, change = await changes(engine, kind).find(id)
    (account,) = required(engine.config, kind, change.account)
    zone, summary = user_zone(engine.config), change.way_back or f"Undo: {change.summary}"
    async with dav.connected(account, kind) as server:
        stored = await server.get(change.url)
        own, _ = await server.identity() if kind == "calendar" else (set(), False)
    if _essence(kind, stored.text if stored else None, zone) != _essence(kind, change.after, zone):
        raise Refused("It has been changed again since, so undoing this would lose the later change.")
    if kind == "contacts":
        return Edit(account, kind, change.url, stored, change.before, summary, undoes=id)
    now, restored = (Series.parse(text, zone)[0] if text else None for text in (stored and stored.text, change.before))
    if restored:
        restored.supersede(now or restored)
    told = frozenset(address for series in (now, restored) if series for address in series.people) - own
    shown = f"With: {', '.join(sorted(told))}" if told else ""
    return Edit(
        account, kind, change.url, stored, restored.text() if restored else None, summary, shown, told, undoes=id
    )


def _essence(kind: dav.Kind, text: str | None, zone: ZoneInfo) -> object:
    if text is None:
        return None
    return cards.line(text) if kind == "contacts" else [series.essence for series in Series.parse(text, zone)]


async def carry_out(engine: Engine, edit: Edit, person: str) -> str:
    record, before = changes(engine, edit.kind), edit.old.text if edit.old else None
    change = Edited(
        account=edit.account.name,
        summary=edit.summary,
        person=person,
        url=edit.url,
        before=before,
        after=edit.new,
        way_back=edit.way_back,
    )
    id = "" if edit.undoes else await record.add(change)
    try:
        async with dav.connected(edit.account, edit.kind) as server:
            await server.replace(edit.url, edit.old, edit.new)
            # Servers rewrite what they are given, and undo must not take that for someone's later change.
            if id and edit.new and (kept := await _read_back(server, edit.url)):
                await record.amend(id, after=kept.text)
    except OutcomeUnknown:
        raise
    except FamulusError:
        await record.drop(id)
        raise
    if edit.undoes:
        await record.drop(edit.undoes)
    is_event = edit.kind == "calendar" and not edit.old and not edit.undoes
    its_id = f"Its id is {agenda.tag_of(edit.account, edit.url)}." if is_event else ""
    way_back = f"To take it back: undo {id}." if id else ""
    return " ".join(filter(None, [f"Done. {edit.summary}.", its_id, edit.remark, way_back]))


async def _read_back(server: dav.Dav, url: str) -> dav.Stored | None:
    try:
        return await server.get(url)
    except FamulusError:  # The change has been made all the same.
        return None
