"""Rolling files back, and letting the sessions whose work it was know."""

import re
from collections import defaultdict
from contextlib import suppress

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.engine.engine import Engine
from famulus.engine.hooks import RolledBack
from famulus.engine.session import Session
from famulus.features.undo import NEWS
from famulus.safety.checkpoints import Checkpoint, Checkpoints, Rollback, checkpoints_of, report
from famulus.support.clock import user_zone
from famulus.support.text import fenced

_LISTED = 15
_USAGE = (
    "`/rollback diff N` shows one. `/rollback N` goes back to before it, `/rollback last` undoes the latest change,"
    " and `/rollback turn` all that the latest request changed."
)


async def run_command(session: Session, argument: str) -> str:
    """Markdown."""
    engine = session.engine
    checkpoints = checkpoints_of(await session.host(), session.config)
    timeline = await checkpoints.timeline()
    words = [word.lstrip("-#") for word in argument.lower().split()]
    match words:
        case [] | ["list"] if not timeline:
            off = "" if engine.config.settings.checkpoints.enabled else " `checkpoints.enabled` is false."
            return f"There are no checkpoints in this workspace yet.{off}"
        case [] | ["list"]:
            more = f"\n(and {len(timeline) - _LISTED} older: famulus checkpoints)" if len(timeline) > _LISTED else ""
            text = fenced(report.listing(timeline[:_LISTED], user_zone(engine.config)) + more)
            gaps = report.gaps(await checkpoints.snapshot())
            text += f"\n{_USAGE}" + ("\n" + fenced(f"Undo does not cover {gaps}.") if gaps else "")
        case ["diff"] | ["diff", _]:
            diff = await checkpoints.diff(choose(timeline, words[1] if words[1:] else "last"))
            text = fenced(diff, "diff") if diff else "That checkpoint changed nothing."
        case [which] | [which, "force"] | ["force", which]:
            if session.turn:
                raise Refused("The agent is still working, and could redo what you undo. /stop it first.")
            number = choose(timeline, which)
            rollback = await roll_back(engine, checkpoints, number, force="force" in words, by=session)
            text = fenced(report.outcome(rollback, number))
            if rollback.record and rollback.record.changes:
                text += f"\n`/rollback {rollback.record.number}` undoes this."
            if rest := _same_request(timeline, number):
                text += f"\nThe same request changed more before that. `/rollback {rest[-1].number}` undoes it all."
        case _:
            raise BadInput(f"/rollback alone lists the checkpoints. {_USAGE}")
    return engine.redactor.redact(text)


def choose(timeline: list[Checkpoint], which: str) -> int:
    """A number; `last`, the newest action that still stands; or `turn`, the first action of its request."""
    if re.fullmatch(r"[0-9]{1,12}", which):
        return int(which)
    if which not in ("last", "turn"):
        raise BadInput(f"'{which}' is not a checkpoint. Give its number, last or turn.")
    standing = [each for each in timeline if not each.undone and not each.action.undoes]
    if not standing:
        raise NotFound("There is nothing to roll back in this workspace.")
    earlier = _same_request(timeline, standing[0].number) if which == "turn" else []
    return (earlier or standing[:1])[-1].number


async def roll_back(
    engine: Engine, checkpoints: Checkpoints, number: int, *, force: bool = False, by: Session | None = None
) -> Rollback:
    """`Checkpoints.rollback`, after which each model that was involved hears of it with its next message."""
    rollback = await checkpoints.rollback(number, force=force, session=by.id if by else "")
    if not rollback.record or not rollback.record.changes:
        return rollback
    calls: dict[str, list[str]] = defaultdict(list)
    for checkpoint in rollback.undone:
        calls[checkpoint.action.session] += filter(None, [checkpoint.action.call])
    listeners = {by.id} if by else set()
    for id, call_ids in calls.items():
        with suppress(NotFound):  # The session has been deleted.
            session = await engine.session(id)
            listeners |= {id, (await session.root()).id}
            if call_ids:
                await engine.emit(RolledBack(session, tuple(call_ids)))
    names = engine.redactor.redact(report.some(change.name for change in rollback.record.changes))
    news = f"The user rolled back changes to these files: {names}. Read them again, and redo nothing unasked."
    for id in listeners:
        await (await engine.session(id)).state(str).update(NEWS, lambda old: f"{old}\n{news}" if old else news)
    return rollback


def _same_request(timeline: list[Checkpoint], number: int) -> list[Checkpoint]:
    """The earlier checkpoints of that one's request which still stand, newest first."""
    turn = next((each.action.turn for each in timeline if each.number == number), "")
    return [each for each in timeline if turn and each.action.turn == turn and each.number < number and not each.undone]
