"""What people can do with their calendars without a model: look at them, and see and undo changes."""

from famulus.core.errors import Refused
from famulus.engine.operation import Caller, Group, Result, Yes, operation
from famulus.features.accounts.account import provide_calendar
from famulus.support.clock import user_zone

CALENDAR = Group("calendar", "Show your calendars, and undo what the agent did with them.")


@operation("calendar list", effect="read", private=True, default=True)
async def list_(caller: Caller, start: str = "", end: str = "") -> Result:
    """Show the coming week, one day, or the days from START to END, written like 2031-09-01."""
    await provide_calendar()
    from famulus.features.calendar import agenda, times

    span = times.period(start, end, zone := user_zone(caller.config))
    found = await agenda.read(caller.config, span)
    rows = [
        {"id": item.id, "title": str(item.event.get("SUMMARY", "")), "calendar": item.calendar, **item.span._asdict()}
        for item in found.items
    ]
    lines = "\n".join(agenda.line(item, zone) for item in found.items)
    return Result(f"Events: {len(rows)}. Times are in {zone.key}.", rows, quoted=lines, warnings=found.problems)


@operation("calendar changes", effect="read", private=True)
async def changes(caller: Caller) -> Result:
    """Show the latest changes, which can be undone."""
    await provide_calendar()
    from famulus.features.calendar import editing

    return await editing.changes(caller.engine, "calendar").listing()


@operation("calendar undo", effect="change", private=True)
async def undo(caller: Caller, id: str = "", *, yes: Yes = False) -> Result:
    """Take back a change, by default the latest. If other people would be told, it asks first."""
    await provide_calendar()
    from famulus.features.calendar import editing

    edit = await editing.reversal(caller.engine, "calendar", id)
    if edit.told and caller.way == "tool":
        raise Refused("That would notify other people. Use the calendar tool's undo, which asks the user.")
    if edit.told and not yes:
        return Result(quoted=f"{edit.summary}\n{edit.shown}", question="They may be notified. Undo it?")
    return Result(quoted=await editing.carry_out(caller.engine, edit, caller.principal.id))
