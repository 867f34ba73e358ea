"""The timeline of effects, and rolling their changes to files back."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import HTMLResponse, Response

from famulus.core.entries import Intent
from famulus.core.errors import NotFound, Refused
from famulus.features.undo import operations
from famulus.journal.audit import Audit, Effect
from famulus.safety.checkpoints import Checkpoint, diffs, report
from famulus.safety.checkpoints.store import Store, stores
from famulus.support.text import one_line
from famulus.ui.dashboard.rendering import diff
from famulus.ui.dashboard.web import ANYONE, Call, Data, Done, Routes

_PAGE, _NAMED = 40, 6
_COARSEST_CLOCK_SECONDS = 2
routes, owners = Routes(ANYONE), Routes()


class Point(Struct, frozen=True):
    """A checkpoint, as a page may show it."""

    store: str
    number: int
    place: str
    at: float
    session: str
    call: str
    undoes: int
    undone: bool
    later: int
    """How many later ones in its workspace would be undone with it."""
    changes: Sequence[tuple[str, str]]
    more: int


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
        rows.append({"at": effect.at, "effect": effect, "gist": _gist(effect), "point": point})
    rows += [{"at": p.at, "effect": None, "point": p} for p in points if p.undoes and start <= p.at < end]
    return {"rows": sorted(rows, key=lambda row: -row["at"]), "before": effects[-1].seq if more else 0}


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
    result = await operations.rollback(caller, str(number), force=bool(call.text("force")), workspace=workspace)
    message = result.quoted.replace(operations.OVERWRITE, _("Overwrite my edits"))
    if result.data["complete"]:
        names = report.some(result.data["changed"])
        message = _("Rolled back: {names}", names=names) if names else _("Nothing needed changing.")
    before = f"&before={call.number('before')}" if call.text("before") else ""
    return Done(message, go=f"/activity?kept={store.folder.name}/{number}{before}" if result.data["kept_edits"] else "")


def _gist(effect: Effect) -> str:
    """A call that is recorded as JSON, without the punctuation."""
    with suppress(msgspec.DecodeError):
        arguments = msgspec.json.decode(effect.action.removeprefix(effect.tool), type=dict[str, object])
        return one_line(" ".join([effect.tool, *map(str, arguments.values())]), 160)
    return one_line(effect.action, 400)


def _points(call: Call, since: float) -> list[Point]:
    """Read from the stores alone, so that looking starts no back end."""
    points = []
    for folder, place in stores(call.config.own.checkpoints).items():
        if (folder / "history").stat().st_mtime < since - _COARSEST_CLOCK_SECONDS:
            continue
        later, shown = 0, place.encode(errors="replace").decode()
        for each in Store(folder, place).timeline():
            action, named = each.action, [(change.verb, change.name) for change in each.changes[:_NAMED]]
            origin = (each.at, action.session, action.call, action.undoes)
            points.append(
                Point(
                    folder.name, each.number, shown, *origin, each.undone, later, named, len(each.changes) - len(named)
                )
            )
            later += not (each.undone or action.undoes)
    return points


def _find(call: Call) -> tuple[Store, str, Checkpoint]:
    for folder, place in stores(call.config.own.checkpoints).items():
        if folder.name == call.text("store"):
            store, number = Store(folder, place), call.number("number")
            if found := [checkpoint for checkpoint in store.history(number - 1) if checkpoint.number == number]:
                return store, place, found[0]
    raise NotFound(call.language("That checkpoint has expired."))
