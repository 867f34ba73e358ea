"""The timeline of effects, and rolling their changes to files back."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import HTMLResponse, Response

from famulus.core.entries import Intent
from famulus.core.errors import NotFound, Refused
from famulus.features.undo import operations
from famulus.journal.audit import Audit, Effect
from famulus.safety.checkpoints import Checkpoint, diffs, report, timeline
from famulus.safety.checkpoints.model import shown
from famulus.safety.checkpoints.store import Store, stores
from famulus.safety.grants import Grants
from famulus.support.text import one_line
from famulus.ui.dashboard.rendering import diff
from famulus.ui.dashboard.web import ANYONE, Call, Data, Done, Routes

_PAGE, _NAMED = 40, 6
_COARSEST_CLOCK_SECONDS = 2
RULES = {
    "read": "It only reads",
    "sandbox": "The sandbox and undo cover it",
    "smart mode": "It is an ordinary change",
    "disposable host": "It ran on a disposable machine",
    "yolo": "Questions are off in that conversation",
    "approvals off": "Questions are off in the settings",
    "command_allowlist": "It is on your list of allowed commands",
    "approvals.cron_mode": "Your settings allow it in jobs",
    "approvals.deny": "Your settings forbid it",
    "approval model": "The approval model decided",
    "forbidden": "It is never allowed",
    "unattended": "Nobody was there to ask",
    "timeout": "Nobody answered in time",
    "hook": "One of your hooks stopped it",
    "grant": "It was allowed earlier",
    "grants": "It was allowed earlier",
    "typed": "You named that address",
    "no outside text": "It only reads a public page",
    "code host": "It is a known code host",
    "link": "It followed a link",
    "terminal.network": "Your settings open the network",
    "package registry": "It is a package registry",
}
"""Why an effect was let through or stopped, where no person was asked."""
routes, owners = Routes(ANYONE), Routes()


class Point(Struct, frozen=True):
    """A checkpoint, as a page may show it."""

    store: str
    number: int
    place: str
    at: float
    session: str
    call: str
    kind: Literal["action", "rollback", "redo"]
    undone: bool
    later: int
    """How many later ones of its conversation would be undone with it."""
    changes: Sequence[tuple[str, str]]
    more: int
    kept: Sequence[str]
    """The files that a rollback had to leave as they were."""


@routes.page("/activity", "activity.html", "effects")
async def activity(call: Call) -> Data:
    journal, effects = call.engine.journal, list[Effect]()
    before, edge = call.number("before", 2**62), await call.engine.journal.entries.get(call.number("before"))
    async for effect in Audit(journal.db).effects(person=call.principal.id, before=before):
        effects.append(effect)
        if len(effects) > _PAGE:
            break
    more, effects = len(effects) > _PAGE, effects[:_PAGE]
    start, end = effects[-1].at if more else 0, edge.at if edge else float("inf")
    points = await asyncio.to_thread(_points, call, start)
    by_call = {(point.session, point.call): point for point in reversed(points) if point.call}
    rows: list[Data] = []
    for effect in effects:
        entry = await journal.entries.get(effect.seq)
        point = by_call.get((effect.session, entry.body.call_id)) if entry and isinstance(entry.body, Intent) else None
        rows.append(
            {"at": effect.at, "effect": effect, "gist": _gist(effect), "why": _why(call, effect), "point": point}
        )
    rows += [{"at": p.at, "effect": None, "point": p} for p in points if p.kind != "action" and start <= p.at < end]
    grants = [grant for grant in await Grants(journal).all(call.principal.id) if start <= grant.granted_at < end]
    return {
        "rows": sorted(rows, key=lambda row: -row["at"]),
        "grants": [{"at": grant.granted_at, "grant": grant} for grant in grants if not grant.session],
        "before": effects[-1].seq if more else 0,
    }


@routes.get("/api/checkpoints/{store}/{number}")
async def show_diff(call: Call) -> Response:
    store, _, checkpoint = await asyncio.to_thread(_find, call)
    text = await asyncio.to_thread(diffs.render, checkpoint.changes, store.load)
    return HTMLResponse(diff(call.engine.redactor.redact(text)))


@owners.action("checkpoints/{store}/{number}/rollback")
async def rollback(call: Call) -> Done:
    caller, _ = call.caller, call.language
    store, place, checkpoint = await asyncio.to_thread(_find, call)
    workspace = place
    with suppress(NotFound):  # while the conversation is there, it knows the back end
        caller, workspace = replace(caller, session=await call.engine.session(checkpoint.action.session)), ""
    if (await operations.checkpoints_for(caller, workspace)).place != place:
        raise Refused(f"That change was made in {place}, which today's terminal settings do not lead to.")
    number = checkpoint.number
    points = await asyncio.to_thread(_points_of, store.folder, place)
    call.must_be_as_seen(next(point.later for point in points if point.number == number))
    undo = operations.redo if checkpoint.action.undoes else operations.rollback
    result = await undo(caller, str(number), force=bool(call.text("force")), workspace=workspace)
    message = result.quoted.replace(operations.OVERWRITE, _("Overwrite my edits"))
    if result.data["complete"]:
        names = report.some(result.data["changed"])
        message = (
            _("Redone: {names}", names=names) if checkpoint.action.undoes else _("Rolled back: {names}", names=names)
        )
        message = message if names else _("Nothing needed changing.")
    before = f"&before={call.number('before')}" if call.text("before") else ""
    return Done(message, go=f"/activity?kept={store.folder.name}/{number}{before}" if result.data["kept_edits"] else "")


def _why(call: Call, effect: Effect) -> str:
    _, by = call.language, effect.decided_by
    if by == "sandbox" and effect.outcome == "denied":
        return _("It would have left the sandbox")
    if rule := RULES.get("grant" if by.startswith("grant ") else by):
        return _(rule)
    if effect.outcome == "denied":
        return by and _("Denied by {who}", who=call.name(by))
    if effect.answer == "always":
        return _("Allowed from now on by {who}", who=call.name(by))
    if effect.answer == "session":
        return _("Allowed for that conversation by {who}", who=call.name(by))
    return by and _("Allowed by {who}", who=call.name(by))


def _gist(effect: Effect) -> str:
    """A call that is recorded as JSON, without the punctuation and without whole texts, such as a file's."""
    with suppress(msgspec.DecodeError):
        arguments = msgspec.json.decode(effect.action.removeprefix(effect.tool), type=dict[str, object])
        values = [text for text in map(str, arguments.values()) if "\n" not in text] or map(str, arguments.values())
        return one_line(" ".join([effect.tool.replace("_", " "), *values]), 160)
    if effect.action.startswith(f"{effect.tool} "):
        return one_line(effect.tool.replace("_", " ") + effect.action.removeprefix(effect.tool), 400)
    return one_line(effect.action, 400)


def _points(call: Call, since: float) -> list[Point]:
    """Read from the stores alone, so that looking starts no back end."""
    return [
        point
        for folder, place in stores(call.config.own.checkpoints).items()
        if (folder / "history").stat().st_mtime >= since - _COARSEST_CLOCK_SECONDS
        for point in _points_of(folder, place)
    ]


def _points_of(folder: Path, place: str) -> list[Point]:
    points, later, every = [], Counter[str](), Store(folder, place).timeline()
    for each in every:
        action = each.action
        named = [(verb, name) for verb, names in report.by_verb(each.changes).items() for name in names]
        points.append(
            Point(
                store=folder.name,
                number=each.number,
                place=place.encode(errors="replace").decode(),
                at=each.at,
                session=action.session,
                call=action.call,
                kind="action" if not action.undoes else "redo" if timeline.is_redo(every, each) else "rollback",
                undone=each.undone,
                later=0 if action.undoes else later[action.owner],
                changes=named[:_NAMED],
                more=len(named[_NAMED:]),
                kept=[shown(path) for path in each.kept],
            )
        )
        later[action.owner] += not (each.undone or action.undoes)
    return points


def _find(call: Call) -> tuple[Store, str, Checkpoint]:
    for folder, place in stores(call.config.own.checkpoints).items():
        if folder.name == call.text("store"):
            store, number = Store(folder, place), call.number("number")
            if found := [checkpoint for checkpoint in store.history(number - 1) if checkpoint.number == number]:
                return store, place, found[0]
    raise NotFound(call.language("That checkpoint has expired."))
