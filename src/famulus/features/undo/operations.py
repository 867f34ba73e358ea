"""What people can do with checkpoints: `famulus checkpoints`, `/rollback` and the Activity page."""

import asyncio
import re
from pathlib import Path
from typing import Annotated

from famulus.core.errors import BadInput, NotFound
from famulus.engine.operation import Caller, Group, Option, Result, Yes, operation
from famulus.features.undo.rollback import refuse_while_working, tell_sessions
from famulus.safety.checkpoints import Checkpoint, Checkpoints, checkpoints_of, report, store
from famulus.safety.checkpoints.model import shown
from famulus.support.clock import user_zone
from famulus.support.text import fenced

OVERWRITE = "Overwrite my edits"
"""The dashboard's button for `force`."""
_LISTED = 15
_HOW = (
    "`/rollback diff N` shows one. `/rollback N` goes back to before it, `/rollback last` undoes the latest change,"
    " and `/rollback turn` all that the latest request changed."
)


def _expand(line: str) -> str:
    """`/rollback N force` is short for `rollback N --force`."""
    match [word.lstrip("-—#") for word in line.lower().split()]:
        case ["diff", which]:
            return f"diff {which}"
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
    "WHICH is a checkpoint's number, `last` for the latest change, or `turn` for the latest request's first.",
    slash="rollback",
    usage="[diff N | N | last | turn] [force]",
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
        if caller.session and (gaps := report.gaps(await checkpoints.snapshot())):
            text += "\n" + fenced(f"Undo does not cover {gaps}.")
    rows = [report.as_row(checkpoint, zone) for checkpoint in timeline]
    return Result(caller.engine.redactor.redact(text), rows, ("number", "time", "action", "summary", "state"))


@operation("checkpoints diff", effect="read")
async def diff(caller: Caller, which: str = "last", *, workspace: Workspace = "") -> Result:
    """Show what one action changed."""
    checkpoints = await checkpoints_for(caller, workspace)
    text = await checkpoints.diff(_choose(await checkpoints.timeline(), which))
    if not text:
        return Result("That checkpoint changed nothing.")
    return Result(quoted=caller.engine.redactor.redact(text), syntax="diff")


@operation("checkpoints rollback", effect="change")
async def rollback(
    caller: Caller,
    which: str,
    *,
    force: Annotated[bool, "Overwrite later edits too. That can itself be rolled back."] = False,
    workspace: Workspace = "",
) -> Result:
    """Go back to before a checkpoint, unless the agent is working there. Exits with 1 unless all was restored."""
    engine, checkpoints = caller.engine, await checkpoints_for(caller, workspace)
    await refuse_while_working(engine, _folder(caller, workspace))
    timeline = await checkpoints.timeline()
    number = _choose(timeline, which)
    done = await checkpoints.rollback(number, force=force, session=caller.session.id if caller.session else "")
    await tell_sessions(engine, done, caller.session)

    command = "/rollback" if caller.session else "famulus checkpoints rollback"
    forcing = {"shell": f"{command} {number} --force", "dashboard": OVERWRITE}.get(caller.way, "")
    changed = [change.name for change in done.record.changes] if done.record else []
    hints = [f"`{command} {done.record.number}` undoes this."] if done.record and changed else []
    if rest := _same_request(timeline, number):
        hints.append(f"The same request changed more before that. `{command} {rest[-1].number}` undoes it all.")
    return Result(
        "\n".join(hints),
        {
            "number": number,
            "changed": changed,
            "kept_edits": bool(done.edited),
            "complete": not (done.edited or done.occupied or done.uncopied or done.lost or done.failed),
        },
        quoted=engine.redactor.redact(report.outcome(done, number, force=forcing)),
        failure="Not everything was restored." if done.edited or done.lost or done.failed else "",
    )


@operation("checkpoints status", effect="read", private=True)
async def status(caller: Caller) -> Result:
    """Show the storage that each workspace takes."""

    def measure() -> list[dict[str, object]]:
        return [
            {
                "workspace": shown(place.encode(errors="surrogateescape")),
                "checkpoints": len(store.Store(folder, place).numbers()),
                "megabytes": round(store.disk_usage(folder) / store.MB, 1),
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
    return f"Deleted the checkpoints of {count} of {len(folders)} workspace(s)."


def _choose(timeline: list[Checkpoint], which: str) -> int:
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


def _same_request(timeline: list[Checkpoint], number: int) -> list[Checkpoint]:
    """The earlier checkpoints of that one's request which still stand, newest first."""
    turn = next((each.action.turn for each in timeline if each.number == number), "")
    return [each for each in timeline if turn and each.action.turn == turn and each.number < number and not each.undone]
