"""The actions of the `calendar` and `contacts` tools. Each says what it risks, and how it is done once allowed."""

import re
from email.utils import parseaddr
from functools import partial
from uuid import uuid4

from famulus.channels.email import ADDRESS
from famulus.core.errors import BadInput
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.tool import Arguments, summarise
from famulus.features.accounts import acting
from famulus.features.accounts.acting import Prepared
from famulus.features.calendar import agenda, cards, editing, times
from famulus.features.calendar.editing import Edit
from famulus.features.calendar.events import Details
from famulus.support.clock import user_zone
from famulus.support.text import one_line

_FEW = 3
"""So many events are shown with their notes in full."""


async def prepare_calendar(ctx: ToolContext, given: Arguments) -> Risk:
    match given["action"]:
        case "list" | "free" as action:
            read = partial(_list if action == "list" else _free, ctx, given)
            return acting.hold(ctx, Prepared(acting.reading(f"calendar {summarise(given)}"), read))
        case "create":
            edit = await editing.creation(ctx.config, _details(ctx, given), given["calendar"])
        case "update":
            edit = await editing.update(ctx.config, given["id"], _details(ctx, given), whole=given["series"])
        case "delete":
            edit = await editing.deletion(ctx.config, given["id"], whole=given["series"])
        case _:
            edit = await editing.reversal(ctx.engine, "calendar", given["id"])
    return await _hold(ctx, edit)


async def prepare_contacts(ctx: ToolContext, given: Arguments) -> Risk:
    if given["action"] == "search":
        return acting.hold(ctx, Prepared(acting.reading(f"contacts {summarise(given)}"), partial(_people, ctx, given)))
    if given["action"] == "undo":
        return await _hold(ctx, await editing.reversal(ctx.engine, "contacts", given["id"]))
    account, book = await editing.collection_for(ctx.config, "contacts", given["book"])
    card = cards.new(uid := str(uuid4()), given["name"], _addresses(given["emails"]), given["phones"], given["notes"])
    summary = f"Add {cards.line(card)} to {book.name}"
    return await _hold(ctx, Edit(account, "contacts", f"{book.url}{uid}.vcf", None, card, summary))


async def _hold(ctx: ToolContext, edit: Edit) -> Risk:
    subject = f"{edit.kind}: {edit.summary}\n{edit.shown}".strip()
    risk = await acting.telling(ctx, subject, edit.told, loss="what they are told")
    do = partial(editing.carry_out, ctx.engine, edit, ctx.principal.id)
    return acting.hold(ctx, Prepared(risk or acting.changing(subject, edit.kind), do))


def _details(ctx: ToolContext, given: Arguments) -> Details:
    """Many models fill in what they mean to leave alone, so it takes 'none' to clear something."""
    start, end = (times.parse(given[name], user_zone(ctx.config)) if given[name] else None for name in ("start", "end"))
    texts = {name: given[name] for name in ("title", "location", "notes", "repeat") if given[name]}
    texts = {name: "" if text.lower() == "none" and name != "title" else text for name, text in texts.items()}
    guests = _addresses(tuple(each for each in given["attendees"] if each.lower() != "none"))
    return Details(start=start, end=end, attendees=guests if any(given["attendees"]) else None, **texts)


def _addresses(given: tuple[str, ...]) -> tuple[str, ...]:
    addresses = {each: parseaddr(each)[1].lower() for each in given if each}
    for text, address in addresses.items():
        if not re.fullmatch(ADDRESS, address) or text.count("@") > 1:
            raise BadInput(f"{one_line(text, 80)!r} is not one mail address. Look the person up, or ask the user.")
    return tuple(addresses.values())


async def _list(ctx: ToolContext, given: Arguments) -> str:
    span = times.period(given["start"], given["end"], zone := user_zone(ctx.config))
    found = await agenda.read(ctx.config, span, given["calendar"])
    items = [item for item in found.items if item.mentions(given["query"])]
    lines = [agenda.line(item, zone, notes=2000 if len(items) <= _FEW else 100) for item in items]
    head = [f"Events from {agenda.heading(span, found, zone)}:", *found.problems]
    return _page(ctx, head, lines or ["None."], "List from the last day shown for the rest.")


async def _free(ctx: ToolContext, given: Arguments) -> str:
    span = times.period(given["start"], given["end"], zone := user_zone(ctx.config))
    found = await agenda.read(ctx.config, span, given["calendar"])
    gaps = times.free(span, [item.span for item in found.items if item.is_busy], given["hours"], given["minutes"], zone)
    head = [f"Free during {given['hours']}, from {agenda.heading(span, found, zone)}:", *found.problems]
    return _page(ctx, head, [times.spoken(*gap, zone) for gap in gaps] or ["Never."], "Ask for fewer days.")


async def _people(ctx: ToolContext, given: Arguments) -> str:
    lines, problems = await cards.search(ctx.config, given["query"] or given["name"])
    return _page(ctx, problems, lines or ["No contact matches."], "Search for more words.")


def _page(ctx: ToolContext, head: list[str], lines: list[str], advice: str) -> str:
    shown = acting.fitting(ctx, lines, besides=head)
    more = [f"And {len(lines) - len(shown)} more. {advice}"] if len(lines) > len(shown) else []
    return "\n".join([*head, *shown, *more])
