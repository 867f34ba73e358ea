"""The user's calendars and contacts, for the model. The work is in `actions`, which is loaded at the first call."""

from typing import Annotated, Literal

from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.registry import Registry
from famulus.engine.tool import HIDDEN, Arguments, Brief, Output, tool
from famulus.features.accounts.account import is_private, lacking, provide_calendar


async def _assess_calendar(ctx: ToolContext, arguments: Arguments) -> Risk:
    await provide_calendar()
    from famulus.features.calendar.actions import prepare_calendar

    return await prepare_calendar(ctx, arguments)


async def _assess_contacts(ctx: ToolContext, arguments: Arguments) -> Risk:
    await provide_calendar()
    from famulus.features.calendar.actions import prepare_contacts

    return await prepare_contacts(ctx, arguments)


_CALENDAR_BRIEFS = (
    Brief(
        "list_events",
        "Show the user's calendar. Write the days like 2031-09-01.",
        ("first_day", "last_day"),
        lambda first_day, last_day: {"action": "list", "start": first_day, "end": last_day},
    ),
    Brief(
        "add_event",
        "Put something in the user's calendar. Write the start like 2031-09-01T09:30.",
        ("title", "start"),
        lambda title, start: {"action": "create", "title": title, "start": start},
    ),
    Brief(
        "move_event",
        "Move an event, by its id in a list. Write the start like 2031-09-01T09:30.",
        ("id", "start"),
        lambda id, start: {"action": "update", "id": id, "start": start},
    ),
)
_CONTACTS_BRIEF = Brief(
    "find_contact",
    "Look up a person's mail address or phone number.",
    ("name",),
    lambda name: {"action": "search", "query": name},
)


@tool(
    "calendar",
    assess=_assess_calendar,
    missing=lacking("calendar"),
    offered=is_private,
    briefs=_CALENDAR_BRIEFS,
    paged=True,
)
async def calendar(
    ctx: ToolContext,
    action: Literal["list", "free", "create", "update", "delete", "undo"],
    start: Annotated[str, "ISO time in the user's zone, or a date for whole days"] = "",
    end: Annotated[str, "A date is included. A move keeps the length without it"] = "",
    id: Annotated[str, "The event's, from list. For undo, the change's"] = "",
    title: str = "",
    location: str = "",
    notes: str = "",
    attendees: Annotated[tuple[str, ...], "All guests' mail addresses"] = (),
    repeat: Annotated[str, "weekly, or an RRULE"] = "",
    series: Annotated[bool, "Change every occurrence, not only this one"] = False,
    calendar: Annotated[str, "Its name, if there are several"] = "",
    query: Annotated[str, "For list: only events with these words"] = "",
    minutes: Annotated[int, "For free: the shortest gap"] = 30,
    hours: Annotated[str, "For free"] = "09:00-17:00",
) -> Output:
    """The user's calendars: list events, find free time, and make changes, which undo takes back. For update, give
    only what changes; 'none' clears a field."""
    from famulus.features.accounts.acting import carry_out

    return await carry_out(ctx)


@tool(
    "contacts",
    assess=_assess_contacts,
    missing=lacking("contacts"),
    offered=is_private,
    briefs=(_CONTACTS_BRIEF,),
    paged=True,
)
async def contacts(
    ctx: ToolContext,
    action: Literal["search", "create", "undo"],
    query: Annotated[str, "A name, or any other detail"] = "",
    name: str = "",
    emails: tuple[str, ...] = (),
    phones: tuple[str, ...] = (),
    notes: str = "",
    book: Annotated[str, HIDDEN] = "",
    id: Annotated[str, HIDDEN] = "",
) -> Output:
    """The user's address book. Look an address or a number up here rather than guess it."""
    from famulus.features.accounts.acting import carry_out

    return await carry_out(ctx)


def register(registry: Registry) -> None:
    registry.add(calendar, contacts)
