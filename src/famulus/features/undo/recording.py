"""Making a call undoable: by watching it where the host can, and otherwise by snapshots before and after."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from msgspec.structs import replace

from famulus.core import reach, recording
from famulus.core.errors import Refused
from famulus.core.host import Host
from famulus.core.recording import Irreversible
from famulus.engine.hooks import Action
from famulus.features.undo.consent import get_consent
from famulus.features.undo.note import Changed, remark
from famulus.hosts.sandbox.rules import is_within
from famulus.safety import checkpoints
from famulus.safety.checkpoints import Checkpoint, Checkpoints, checkpoints_of, report
from famulus.safety.checkpoints.following import Follower
from famulus.safety.checkpoints.model import Tree, shown, size_in_words

_MOST_QUESTIONS = 5
_WORTH_FREEING = 2**30
_WILDCARD = re.compile(r"[*?$`\[{]|(^|\s)\.\.?/?(\s|$)|\bgit\b")


@asynccontextmanager
async def recorded(action: Action) -> AsyncIterator[None]:
    host = await action.context.host()
    if _is_watched(action, host):
        async with _Watch(action, checkpoints_of(host, action.context.config), await _cause(action)).of_call():
            yield
    elif action.risk.kind == "read":
        yield
    else:
        async with _between_snapshots(action, host):
            yield


async def name_losses(action: Action) -> None:
    """Complete the "cannot be undone" line of the question that this call may get."""
    ctx, host = action.context, await action.context.host()
    if not _may_be_asked(action, host):
        return
    if not ctx.config.settings.checkpoints.enabled:
        loss = "any change to files, since checkpoints are off"
    elif _is_watched(action, host):
        return
    else:
        loss = report.gaps(await checkpoints_of(host, ctx.config).snapshot(action.touches))
    action.risk = replace(action.risk, loss="; ".join(filter(None, (action.risk.loss, loss))))


def _may_be_asked(action: Action, host: Host) -> bool:
    risk = action.risk
    is_routine = risk.kind == "write" or (risk.kind == "unknown" and host.protection.confined)
    return not is_routine or risk.unconfined or action.context.config.settings.approvals.mode == "manual"


async def _ask_about_gaps(action: Action, host: Host, tree: Tree) -> None:
    """Snapshots can make nothing read-only, so the question has to come before the action."""
    if _may_reach(action, [os.fsdecode(path) for path in report.uncovered(tree)]):
        await get_consent(action, "undo", "the files that have no copy", f"undo does not cover {report.gaps(tree)}")
    if host.name != "local" or not host.protection.confined:
        return
    granted = (await asker.given()).writable if (asker := reach.current.get()) else ()
    folders = [*action.context.config.settings.terminal.writable, *granted]
    if action.touches:
        folders = [path for path in action.touches if not is_within(path, host.workspace)] if action.risk.loss else []
    if _may_reach(action, folders):
        why = "on this machine, undo covers only the workspace"
        await get_consent(action, "undo-outside", report.some(folders, 4), why)


def _may_reach(action: Action, paths: Sequence[str]) -> bool:
    """A command that is understood changes only what it names. An empty path stands for the whole workspace."""
    if action.touches or action.risk.kind != "write" or _WILDCARD.search(action.risk.subject):
        return bool(paths)
    words = f"{action.context.session.cwd} {action.risk.subject}"
    # Quoting may break up a name, but not a run of its letters.
    names = (name for path in paths for name in ([Path(path).name] if path.startswith("/") else path.split("/")))
    return any(max(re.findall(r"\w*", name), key=len) in words for name in names)


def _is_watched(action: Action, host: Host) -> bool:
    return host.protection.watched and not action.risk.unconfined


async def _cause(action: Action) -> checkpoints.Action:
    ctx = action.context
    root, transcript = await ctx.session.root(), ctx.transcript
    if (top := ctx.engine.loaded_session(root.id)) and top.turn:
        transcript = top.turn.log.transcript
    turn = "".join(str(entry.seq) for entry in transcript.turn[:1])
    label = ctx.engine.redactor.redact(action.risk.subject)[:500]
    return checkpoints.Action(label, ctx.session.id, turn, ctx.call_id, conversation=root.id)


def _report(action: Action, checkpoint: Checkpoint | None) -> None:
    if not (checkpoint and checkpoint.changes):
        return
    ctx, conversation = action.context, checkpoint.action.owner
    if (top := ctx.engine.loaded_session(conversation)) and top.turn:
        ctx.engine.shared(Changed).checkpoints.setdefault(conversation, []).append(checkpoint)
    if lost := report.losses(checkpoint):
        remark(ctx, f"Undo has no copy of what was just changed or deleted in: {lost}")
    if (size := report.held_back(checkpoint)) > _WORTH_FREEING:
        days = ctx.config.settings.checkpoints.retention_days
        remark(
            ctx,
            f"Undo keeps the {size_in_words(size)} that were deleted on the disk for up to {days} days."
            " To free the space now, the user can run: famulus checkpoints clear",
        )


@asynccontextmanager
async def _between_snapshots(action: Action, host: Host) -> AsyncIterator[None]:
    ctx = action.context
    async with checkpoints_of(host, ctx.config).record(await _cause(action), action.touches) as taken:
        if gaps := report.gaps(taken.before):
            ctx.session.warn(f"Undo does not cover {gaps}.")
        if not _may_be_asked(action, host):
            await _ask_about_gaps(action, host, taken.before)
        yield
    action.changed_files = True if taken.checkpoint else None if gaps else False
    _report(action, taken.checkpoint)


class _Watch(Follower):
    """For a call, which asks before a change that undo could not take back. What it leaves running cannot ask."""

    def __init__(self, action: Action, workspace: Checkpoints, cause: checkpoints.Action) -> None:
        super().__init__(workspace, cause, action.context.engine.spawn, action.context.session.warn)
        self._action = action
        self._questions: dict[str, asyncio.Task[None]] = {}

    @asynccontextmanager
    async def of_call(self) -> AsyncIterator[None]:
        try:
            with recording.by(self):
                yield
        finally:
            for question in self._questions.values():
                question.cancel()
            await self.returned()
        has_changes = bool(self.checkpoint and self.checkpoint.changes)
        self._action.changed_files = True if has_changes else None if self._recorder.is_active else False
        _report(self._action, self.checkpoint)

    async def permit(self, change: Irreversible) -> None:
        if change.covers not in self._questions:
            self._questions[change.covers] = asyncio.create_task(self._ask(change, len(self._questions)))
        await asyncio.shield(self._questions[change.covers])
        await super().permit(change)

    async def _ask(self, change: Irreversible, count: int) -> None:
        name = shown(os.fsencode(change.path.removeprefix(f"{self._workspace.place}/")))
        can_ask = not self._has_returned and count < _MOST_QUESTIONS
        try:
            await get_consent(self._action, f"undo{count}", name, change.why, can_ask=can_ask)
        except Refused as refusal:
            remark(self._action.context, str(refusal))  # The command is told only that permission is denied.
            raise
