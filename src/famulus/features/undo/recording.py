"""Making a call undoable: by watching it where the host can, and otherwise by snapshots before and after."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from famulus.core import recording
from famulus.core.errors import FamulusError, Refused
from famulus.core.host import Host
from famulus.core.recording import Irreversible, Touch
from famulus.engine.hooks import Action
from famulus.features.undo.consent import get_consent
from famulus.features.undo.note import Changed
from famulus.safety import checkpoints
from famulus.safety.checkpoints import Checkpoint, Checkpoints, checkpoints_of, report
from famulus.safety.checkpoints.model import ROOT, Tree, shown

_FIRST_LOOK, _SLOWEST_LOOK = 0.02, 0.2
_SAVE_SECONDS = 0.5
_MOST_QUESTIONS = 5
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


async def mind_gaps(action: Action) -> None:
    """Before a call that will not be watched: what snapshots leave out is named in its question, or gets one."""
    ctx, risk, host = action.context, action.risk, await action.context.host()
    settings = ctx.config.settings
    is_routine = risk.kind == "write" or (risk.kind == "unknown" and host.protection.confined)
    will_ask = not is_routine or risk.unconfined or settings.approvals.mode == "manual"
    if not settings.checkpoints.enabled:
        loss = "any change to files, since checkpoints are off" if will_ask else ""
    elif _is_watched(action, host) or (host.protection.disposable and not will_ask):
        return
    else:
        tree = await checkpoints_of(host, ctx.config).snapshot(action.touches)
        loss = report.gaps(tree)
        if risk.unconfined:
            loss = "; ".join(filter(None, (loss, "changes outside the workspace")))
        elif not will_ask:
            if _may_reach_gaps(action, tree):
                await get_consent(action, "undo", "the files that have no copy", f"undo does not cover {loss}")
            return
    if loss:
        action.risk = replace(risk, loss="; ".join(filter(None, (risk.loss, loss))))


def _may_reach_gaps(action: Action, tree: Tree) -> bool:
    """A command that is understood changes only what it names."""
    if not (paths := report.uncovered(tree)):
        return False
    if action.touches or action.risk.kind != "write" or ROOT in paths or _WILDCARD.search(action.risk.subject):
        return True
    words = f"{action.context.session.cwd} {action.risk.subject}"
    # Quoting may break up a name, but not a run of its letters.
    return any(
        max(re.findall(r"\w*", os.fsdecode(name)), key=len) in words for path in paths for name in path.split(b"/")
    )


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
        ctx.session.warn(f"Undo has no copy of what was just changed or deleted in: {lost}")


@asynccontextmanager
async def _between_snapshots(action: Action, host: Host) -> AsyncIterator[None]:
    ctx = action.context
    async with checkpoints_of(host, ctx.config).record(await _cause(action), action.touches) as taken:
        if gaps := report.gaps(taken.before):
            ctx.session.warn(f"Undo does not cover {gaps}.")
        yield
    action.changed_files = True if taken.checkpoint else None if gaps else False
    _report(action, taken.checkpoint)


class _Watch:
    """Implements `Recorder` for a call, and for what that leaves running. The latter cannot ask."""

    def __init__(self, action: Action, workspace: Checkpoints, cause: checkpoints.Action) -> None:
        loop = asyncio.get_running_loop()
        self._action, self._workspace = action, workspace
        self._recorder = workspace.recorder(cause, lambda: loop.call_soon_threadsafe(self._wake))
        self._checkpoint: Checkpoint | None = None
        self._follower: asyncio.Task[None] | None = None
        self._questions: dict[str, asyncio.Task[None]] = {}
        self._saving = asyncio.Lock()
        self._has_returned = False

    @asynccontextmanager
    async def of_call(self) -> AsyncIterator[None]:
        try:
            with recording.by(self):
                yield
        finally:
            self._has_returned = True
            for question in self._questions.values():
                question.cancel()
            if self._recorder.is_active:
                await asyncio.shield(self._save())
        has_changes = bool(self._checkpoint and self._checkpoint.changes)
        self._action.changed_files = True if has_changes else None if self._recorder.is_active else False
        _report(self._action, self._checkpoint)

    def before(self, touch: Touch) -> None:
        self._recorder.before(touch)

    async def permit(self, change: Irreversible) -> None:
        if change.covers not in self._questions:
            self._questions[change.covers] = asyncio.create_task(self._ask(change, len(self._questions)))
        await asyncio.shield(self._questions[change.covers])
        self._recorder.permitted.add(change.covers)

    async def _ask(self, change: Irreversible, count: int) -> None:
        name = shown(os.fsencode(change.path.removeprefix(f"{self._workspace.place}/")))
        can_ask = not self._has_returned and count < _MOST_QUESTIONS
        try:
            await get_consent(self._action, f"undo{count}", name, change.why, can_ask=can_ask)
        except Refused as refusal:
            ctx = self._action.context
            ctx.session.warn(str(refusal))
            if not self._has_returned:
                ctx.engine.shared(Changed).refusals.setdefault(ctx, []).append(str(refusal))
            raise

    def _wake(self) -> None:
        if not self._follower or self._follower.done():
            self._follower = self._action.context.engine.spawn(self._follow(), "undo")

    async def _follow(self) -> None:
        """Look at each change soon after it is made, before anybody else adds to it."""
        pause, next_save = _FIRST_LOOK, 0.0
        try:
            while self._recorder.is_active:
                await asyncio.sleep(pause)
                pause, began = min(1.2 * pause, _SLOWEST_LOOK), time.monotonic()
                if self._recorder.is_active:
                    await asyncio.to_thread(self._recorder.settle)
                if self._has_returned and self._recorder.has_news and began > next_save:
                    await asyncio.shield(self._save())
                    next_save = began + max(_SAVE_SECONDS, 10 * (time.monotonic() - began))
        except asyncio.CancelledError:
            if self._recorder.is_active:
                await asyncio.shield(self._save(final=True))
            raise

    async def _save(self, *, final: bool = False) -> None:
        """A failure must not hide the call's result. The changes stay in their log, and are tried again."""
        async with self._saving:
            try:
                self._checkpoint = await self._workspace.save(self._recorder, self._checkpoint, final=final)
            except FamulusError as error:
                self._action.context.session.warn(str(error))
