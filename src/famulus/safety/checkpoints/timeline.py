"""Which checkpoints a rollback or a redo means. A timeline is newest first."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from famulus.core.errors import BadInput, NotFound
from famulus.safety.checkpoints.model import Checkpoint

Timeline = Sequence[Checkpoint]


def with_states(history: Sequence[Checkpoint]) -> list[Checkpoint]:
    """From the history, which is oldest first. What a rollback undid is undone, unless that rollback is."""
    timeline, undone = [], set[int]()
    for checkpoint in reversed(history):
        if checkpoint.number in undone:
            checkpoint = replace(checkpoint, undone=True)
        else:
            undone.update(undid(checkpoint))
        timeline.append(checkpoint)
    return timeline


def undid(checkpoint: Checkpoint) -> Sequence[int]:
    action = checkpoint.action
    return action.undid or (range(action.undoes, checkpoint.number) if action.undoes else ())


def numbered(timeline: Timeline, number: int) -> Checkpoint:
    for checkpoint in timeline:
        if checkpoint.number == number:
            return checkpoint
    known = f"They run from {timeline[-1].number} to {timeline[0].number}." if timeline else "There are none yet."
    raise NotFound(f"This workspace has no checkpoint {number}. {known}")


def is_redo(timeline: Timeline, checkpoint: Checkpoint) -> bool:
    return any(each.number == checkpoint.action.undoes and each.action.undoes for each in timeline)


def choose(timeline: Timeline, which: str, conversation: str = "") -> list[Checkpoint]:
    """The actions to undo, oldest first. Undoing them does not change the answer, so asking twice is harmless.

    `last` and `turn` are looked for in the `conversation`, or anywhere if there is none.
    """
    actions = [each for each in reversed(timeline) if not each.action.undoes and (each.changes or each.overflowed)]
    if re.fullmatch(r"[0-9]{1,12}", which):
        first = numbered(timeline, int(which))
        if first.action.undoes:
            raise BadInput(f"Checkpoint {which} is a rollback or a redo. To take a rollback back, use redo.")
        return [each for each in actions if each.number >= first.number and each.action.owner == first.action.owner]
    if match := re.fullmatch(r"turn-([0-9]{1,18})", which):
        if chosen := [each for each in actions if each.action.turn == match[1]]:
            return chosen
        raise NotFound("Nothing to undo: this workspace has no checkpoints of that request, or no longer has them.")
    if which not in ("last", "turn"):
        raise BadInput(f"'{which}' is not a checkpoint. Give its number, last or turn.")
    if not (own := [each for each in actions if conversation in ("", each.action.owner)]):
        others = " Others have: list the checkpoints, and give a number." if actions else ""
        where = f"this conversation has changed no files here.{others}" if conversation else "there are no checkpoints."
        raise NotFound(f"Nothing to undo: {where}")
    # What hooks did goes with the action before it.
    leading = [each for each in own if not each.action.is_hook] or own
    if which == "last":
        last = leading[-1]
        return [each for each in own if each.number >= last.number and each.action.owner == last.action.owner]
    # A background command of an earlier request may have made the newest checkpoint.
    latest = max(reversed(leading), key=lambda each: (len(each.action.turn), each.action.turn))
    return [each for each in own if each is latest or (each.action.turn and each.action.turn == latest.action.turn)]


def choose_rollback(timeline: Timeline, which: str, conversation: str = "") -> Checkpoint:
    """The one to redo."""
    rollbacks = [each for each in timeline if each.action.undoes and not is_redo(timeline, each)]
    if re.fullmatch(r"[0-9]{1,12}", which):
        if (found := numbered(timeline, int(which))) in rollbacks:
            return found
        raise BadInput(f"Checkpoint {which} is not a rollback, so there is nothing in it to redo.")
    if which != "last":
        raise BadInput(f"'{which}' is not a rollback. Give its number, or nothing for the latest.")
    owners = {each.number: each.action.owner for each in timeline}
    for rollback in rollbacks:
        if conversation in ("", rollback.action.owner, owners.get(rollback.action.undoes)):
            return rollback
    raise NotFound("Nothing to redo: nothing has been rolled back here.")


def still_to_undo(timeline: Timeline, checkpoint: Checkpoint) -> Checkpoint:
    """Of one that is undone, only the changes that every rollback so far had to leave."""
    for rollback in timeline if checkpoint.undone else ():
        if not rollback.undone and checkpoint.number in undid(rollback) and rollback.action.undid:
            kept = set(rollback.kept)
            checkpoint = replace(checkpoint, changes=tuple(each for each in checkpoint.changes if each.path in kept))
    return checkpoint
