"""What people can do with checkpoints: `famulus checkpoints`, `/rollback` and the Activity page."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from famulus.engine.operation import Caller, Group, Option, Result, Yes, operation
from famulus.features.undo.rollback import refuse_while_working, tell_sessions
from famulus.safety.checkpoints import Checkpoint, Checkpoints, Rollback, checkpoints_of, report, store
from famulus.safety.checkpoints import timeline as timelines
from famulus.safety.checkpoints.model import MB, shown
from famulus.support.clock import user_zone
from famulus.support.text import counted, fenced

OVERWRITE = "Overwrite my edits"
"""The dashboard's button for `force`."""
_LISTED = 15
_HOW = (
    "`/rollback diff N` shows one. `/rollback N` goes back to before it, `/rollback last` undoes this conversation's"
    " latest change, and `/rollback turn` all that its latest request changed. `/rollback redo` takes a rollback back."
)


def _expand(line: str) -> str:
    """`/rollback N force` is short for `rollback N --force`."""
    match [word.lstrip("-—#") for word in line.lower().split()]:
        case ["diff", which]:
            return f"diff {which}"
        case ["redo", *rest]:
            return " ".join(["redo", *("--force" if word == "force" else word for word in rest)])
        case ["list" | "diff" | "status" | "prune" | "clear" | "help", *_]:
            return line
        case [which, "force"] | ["force", which]:
            return f"rollback {which} --force"
        case [which]:
            return f"rollback {which}"
    return line


CHECKPOINTS = Group(
    "checkpoints",
    "List, inspect and undo the agent's changes to files.\n\n"
    "WHICH is a checkpoint's number, `last` for the latest change, or `turn` for all of the latest request's.",
    slash="rollback",
    usage="[diff N | N | last | turn | redo] [force]",
    expand=_expand,
)
Workspace = Annotated[str, "Another folder than the one a session here would work in.", Option(metavar="FOLDER")]


@operation("checkpoints list", effect="read", default=True)
async def list_(caller: Caller, *, workspace: Workspace = "") -> Result:
    """List this workspace's checkpoints, newest first."""
    config, checkpoints = caller.engine.config, await checkpoints_for(caller, workspace)
    timeline, zone = await checkpoints.timeline(), user_zone(config)
    if not timeline:
        off = "" if config.settings.checkpoints.enabled else " `checkpoints.enabled` is false."
        text = f"There are no checkpoints in this workspace yet.{off} `famulus checkpoints status` lists the others."
    else:
        more = f"\n(and {len(timeline) - _LISTED} older: famulus checkpoints)" if len(timeline) > _LISTED else ""
        text = f"{fenced(report.listing(timeline[:_LISTED], zone) + more)}\n{_HOW}"
        is_unwatched = caller.session and not (await caller.session.host()).protection.watched
        if is_unwatched and (gaps := report.gaps(await checkpoints.snapshot())):
            text += "\n" + fenced(f"Undo does not cover {gaps}.")
    rows = [report.as_row(checkpoint, zone) for checkpoint in timeline]
    return Result(caller.engine.redactor.redact(text), rows, ("number", "time", "action", "summary", "state"))


@operation("checkpoints diff", effect="read")
async def diff(caller: Caller, which: str = "last", *, workspace: Workspace = "") -> Result:
    """Show what one action changed."""
    checkpoints = await checkpoints_for(caller, workspace)
    timeline = await checkpoints.timeline()
    if which.isascii() and which.isdecimal():
        chosen = [timelines.numbered(timeline, int(which[:13]))]
    else:
        chosen = timelines.choose(timeline, which, await _conversation(caller, which))
    text = await checkpoints.diff(chosen)
    if not text:
        return Result("That checkpoint changed nothing.")
    return Result(quoted=caller.engine.redactor.redact(text), syntax="diff")


Force = Annotated[bool, "Overwrite later edits too. They are kept, so that this can be taken back."]


@operation("checkpoints rollback", effect="change")
async def rollback(caller: Caller, which: str, *, force: Force = False, workspace: Workspace = "") -> Result:
    """Undo a checkpoint and its conversation's later ones. Exits with 1 unless all was restored."""
    checkpoints = await checkpoints_for(caller, workspace)
    await _refuse_while_others_work(caller, workspace)
    timeline = await checkpoints.timeline()
    chosen = timelines.choose(timeline, which, await _conversation(caller, which))
    done, first = await _undo(caller, checkpoints, chosen, force), chosen[0]

    redo = f"{_command(caller, 'redo')} {done.record.number}" if done.record and done.changes else ""
    hints = [f"`{redo}` takes this back."] if redo else []
    earlier = [each for each in timeline if each.number < first.number and _stands_with(each, first)]
    if request := [each for each in earlier if first.action.turn and each.action.turn == first.action.turn]:
        hints.append(
            f"The same request changed more before that. `{_command(caller)} {request[-1].number}` undoes it all."
        )
    elif earlier and not done.record:
        hints.append(f"`{_command(caller)} {earlier[0].number}` goes further back.")
    if which.startswith("turn") and first.action.turn:  # as by the Undo button, which shows no numbers
        target, heading = f"turn-{first.action.turn}", "Undid what that request changed."
    else:
        target, heading = str(first.number), f"Rolled back to before checkpoint {first.number}."
    return _result(caller, done, first.number, heading, f"{_command(caller)} {target}", hints)


@operation("checkpoints redo", effect="change")
async def redo(caller: Caller, which: str = "last", *, force: Force = False, workspace: Workspace = "") -> Result:
    """Take a rollback back: the latest, or the one with this number."""
    checkpoints = await checkpoints_for(caller, workspace)
    await _refuse_while_others_work(caller, workspace)
    chosen = timelines.choose_rollback(await checkpoints.timeline(), which, await _conversation(caller, which))
    done, number = await _undo(caller, checkpoints, [chosen], force), chosen.number
    return _result(caller, done, number, f"Redid what rollback {number} undid.", f"{_command(caller, 'redo')} {number}")


@operation("checkpoints status", effect="read", private=True)
async def status(caller: Caller) -> Result:
    """Show the storage that each workspace takes."""

    def measure() -> list[dict[str, object]]:
        return [
            {
                "workspace": shown(place.encode(errors="surrogateescape")),
                "checkpoints": len(store.Store(folder, place).numbers()),
                "megabytes": round(store.disk_usage(folder) / MB, 1),
            }
            for folder, place in _stores(caller).items()
        ]

    rows = await asyncio.to_thread(measure)
    lines = ("- `{workspace}`: {checkpoints} checkpoints, {megabytes} MB".format(**row) for row in rows)
    return Result("\n".join(lines) or "Nothing is stored.", rows, ("workspace", "checkpoints", "megabytes"))


@operation("checkpoints prune", effect="change")
async def prune(caller: Caller) -> str:
    """Delete the checkpoints of workspaces that were not used within checkpoints.retention_days."""
    return await asyncio.to_thread(_discard, caller, caller.engine.config.settings.checkpoints.retention_days)


@operation("checkpoints clear", effect="change", shell_only=True)
async def clear(caller: Caller, *, yes: Yes = False) -> Result:
    """Delete all checkpoints."""
    if not yes:
        return Result(question="Delete the checkpoints of every workspace? Nothing done so far can be undone then.")
    return Result(await asyncio.to_thread(_discard, caller, 0))


async def _refuse_while_others_work(caller: Caller, workspace: str) -> None:
    """A turn that asks for the rollback itself waits for it."""
    own = caller.session.id if caller.session and caller.way == "tool" else ""
    await refuse_while_working(caller.engine, _folder(caller, workspace), besides=own)


def _folder(caller: Caller, workspace: str) -> str:
    if workspace:
        return str(Path(workspace).absolute())
    return caller.session.info.options.workspace if caller.session else caller.engine.workspace


async def checkpoints_for(caller: Caller, workspace: str) -> Checkpoints:
    if caller.session and not workspace:
        return checkpoints_of(await caller.session.host(), caller.session.config)
    host = await caller.engine.host(workspace=_folder(caller, workspace), person=caller.principal.id)
    return checkpoints_of(host, caller.config)


def _stores(caller: Caller) -> dict[Path, str]:
    return store.stores(caller.config.own.checkpoints)


def _discard(caller: Caller, idle_days: int) -> str:
    folders = _stores(caller)
    count = sum(store.discard(folder, idle_days=idle_days) for folder in folders)
    return f"Deleted the checkpoints of {count} of {counted(len(folders), 'workspace')}."


async def _conversation(caller: Caller, which: str) -> str:
    """Whose `last` or `turn` is meant. Empty for anybody's."""
    if not caller.session:
        return ""
    # `famulus -z "/rollback last"` has no conversation to speak of, and means what it does in a shell.
    if which == "last" and caller.session.info.source == "cli" and not await caller.session.history():
        return ""
    return (await caller.session.root()).id


async def _undo(caller: Caller, checkpoints: Checkpoints, chosen: list[Checkpoint], force: bool) -> Rollback:
    session = caller.session.id if caller.session else ""
    done = await checkpoints.rollback([each.number for each in chosen], force=force, session=session)
    await tell_sessions(caller.engine, done, caller.session, is_redo=bool(chosen[0].action.undoes))
    return done


def _stands_with(checkpoint: Checkpoint, other: Checkpoint) -> bool:
    return checkpoint.action.owner == other.action.owner and not (checkpoint.undone or checkpoint.action.undoes)


def _command(caller: Caller, verb: str = "") -> str:
    return f"/rollback {verb}".strip() if caller.session else f"famulus checkpoints {verb or 'rollback'}"


def _result(caller: Caller, done: Rollback, number: int, heading: str, again: str, hints: Sequence[str] = ()) -> Result:
    force = OVERWRITE if caller.way == "dashboard" else f"{again} {'force' if caller.session else '--force'}"
    fell_short = done.kept - done.occupied - done.uncopied
    return Result(
        "\n".join(hints),
        {
            "number": number,
            "changed": [change.name for change in done.changes],
            "kept": [shown(path) for path in sorted(done.kept)],
            "kept_edits": bool(done.edited),
            "complete": not done.kept,
        },
        quoted=caller.engine.redactor.redact(report.outcome(done, heading, force=force)),
        failure="Not everything was restored." if fell_short else "",
    )
