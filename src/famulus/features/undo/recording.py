"""Making a call undoable: by watching it where the host can, and otherwise by snapshots before and after."""

import asyncio
import glob
import os
import posixpath
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from msgspec.structs import replace

from famulus.core.errors import Refused
from famulus.core.host import Host, with_home
from famulus.core.recording import Irreversible
from famulus.engine.engine import Session
from famulus.engine.hooks import Action
from famulus.features.undo.consent import get_consent, is_waived
from famulus.features.undo.note import Changed, remark
from famulus.hosts.sandbox.rules import is_within
from famulus.safety import checkpoints
from famulus.safety.checkpoints import (
    Checkpoint,
    Checkpoints,
    checkpoints_of,
    mounted_elsewhere,
    report,
    with_writable_folders,
)
from famulus.safety.checkpoints.following import Follower
from famulus.safety.checkpoints.model import Tree, size_in_words

_MOST_QUESTIONS = 5
_WORTH_FREEING = 2**30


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


@asynccontextmanager
async def of_hooks(session: Session, label: str, files: Sequence[str]) -> AsyncIterator[None]:
    """Hooks run on this machine and outside the sandbox. What they do to the call's `files` is taken for theirs."""
    engine = session.engine
    is_local = (session.info.options.backend or engine.config.settings.terminal.backend) == "local"
    host = await (session.host() if is_local else engine.host("local", str(engine.config.home.workspace)))
    cause = replace(await _cause_in(session, label), is_hook=True)
    targets = [glob.escape(path.removeprefix(f"{host.workspace}/")) for path in files]
    async with checkpoints_of(host, session.config).record(cause, targets=targets):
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
        loss = report.gaps(await (await with_writable_folders(host, ctx.config)).snapshot(action.touches))
    action.risk = replace(action.risk, loss="; ".join(filter(None, (action.risk.loss, loss))))


def _may_be_asked(action: Action, host: Host) -> bool:
    risk = action.risk
    is_routine = risk.kind == "write" or (risk.kind == "unknown" and host.protection.confined)
    return not is_routine or risk.unconfined or action.context.config.settings.approvals.mode == "manual"


def _targets(action: Action, host: Host) -> tuple[tuple[str, ...], bool]:
    """Globs for the files that a command names as those it changes, and whether that is all that it can change."""
    if action.tool.name != "terminal":
        return (), False
    from famulus.safety.shell.targets import targets_of

    globs, is_complete = targets_of(action.risk.subject, host.workspace, action.context.session.cwd or host.workspace)
    return tuple(with_home(each, host) for each in globs), is_complete


async def _ask_about_gaps(action: Action, host: Host, tree: Tree, globs: Sequence[str] | None) -> None:
    """Snapshots can make nothing read-only, so the question comes before an action that may reach their gaps."""
    gaps = report.within_reach(tree, globs)
    paths = [posixpath.join(host.workspace, os.fsdecode(path)).rstrip("/") for path in gaps]
    await _ask_unless_waived(action, "undo", paths, f"undo does not cover {report.gaps(tree)}")


async def _is_out_of_reach(action: Action, host: Host, workspace: Checkpoints, path: str) -> bool:
    """Without a sandbox, the gate has asked about such a file already."""
    if host.name == "local":
        return host.protection.confined and not await workspace.covers([path])
    return any(is_within(path, folder) for folder in mounted_elsewhere(host, action.context.config))


async def _ask_unless_waived(action: Action, key: str, paths: Sequence[str], why: str) -> None:
    if paths := [path for path in paths if not await is_waived(action, path)]:
        await get_consent(action, key, paths, why)


def _is_watched(action: Action, host: Host) -> bool:
    return host.protection.watched and not action.risk.unconfined


async def _cause(action: Action) -> checkpoints.Action:
    return replace(await _cause_in(action.context.session, action.risk.subject), call=action.context.call_id)


async def _cause_in(session: Session, label: str) -> checkpoints.Action:
    root = await session.root()
    top = session.engine.loaded_session(root.id)
    running = (top.turn if top else None) or session.turn
    turn = "".join(str(entry.seq) for entry in running.log.transcript.turn[:1]) if running else ""
    return checkpoints.Action(session.engine.redactor.redact(label)[:500], session.id, turn, conversation=root.id)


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
    workspace, (globs, is_complete) = await with_writable_folders(host, ctx.config), _targets(action, host)
    targets = None if host.protection.disposable else globs  # Nobody else writes there.
    async with workspace.record(await _cause(action), action.touches, targets) as taken:
        if gaps := report.gaps(taken.before):
            ctx.session.warn(f"Undo does not cover {gaps}.")
        if not _may_be_asked(action, host):
            await _ask_about_gaps(action, host, taken.before, globs if is_complete else None)
        outside = [path for path in action.touches or () if await _is_out_of_reach(action, host, workspace, path)]
        await _ask_unless_waived(action, "undo-outside", outside, "undo does not reach that folder here")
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
        async with self.watching():
            yield
        has_changes = bool(self.checkpoint and self.checkpoint.changes)
        self._action.changed_files = True if has_changes else None if self._recorder.is_active else False
        _report(self._action, self.checkpoint)

    async def returned(self) -> None:
        for question in self._questions.values():
            question.cancel()
        await super().returned()

    async def permit(self, change: Irreversible) -> None:
        if await is_waived(self._action, change.path):
            self._recorder.permitted.add(change.path)
            return
        if change.covers not in self._questions:
            self._questions[change.covers] = asyncio.create_task(self._ask(change, len(self._questions)))
        await asyncio.shield(self._questions[change.covers])
        self._recorder.permitted.add(change.covers)

    async def _ask(self, change: Irreversible, count: int) -> None:
        can_ask = not self._has_returned and count < _MOST_QUESTIONS
        try:
            await get_consent(self._action, f"undo{count}", [change.path], change.why, can_ask=can_ask)
        except Refused as refusal:
            remark(self._action.context, str(refusal))  # The command is told only that permission is denied.
            raise
