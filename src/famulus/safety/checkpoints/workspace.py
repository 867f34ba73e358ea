"""A workspace's checkpoints: record actions, list them, go back."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import FamulusError
from famulus.core.settings.safety import CheckpointSettings
from famulus.safety.checkpoints import restore, together
from famulus.safety.checkpoints import timeline as timelines
from famulus.safety.checkpoints.log import Logged
from famulus.safety.checkpoints.model import (
    ROOT,
    Action,
    Change,
    Checkpoint,
    Disk,
    Node,
    Pending,
    Tree,
    overlaps,
    parents,
    same,
)
from famulus.safety.checkpoints.recorder import Recorder
from famulus.safety.checkpoints.rollback import Restorer, Rollback
from famulus.safety.checkpoints.snapshots import SECOND, Snapshots, changes_between
from famulus.safety.checkpoints.store import Store, expire_others
from famulus.support.posix.locks import FileLock

HEARTBEAT = 0.25


class Recording(Struct):
    before: Tree
    checkpoint: Checkpoint | None = None
    """Set at the end, if the action changed anything."""


class Checkpoints:
    """Cheap to make. Any number of them, in any number of processes, may share a workspace."""

    def __init__(
        self,
        store: Store,
        disk: Disk,
        settings: CheckpointSettings,
        private: Collection[bytes] = (),
        folders: tuple[bytes, ...] = (),
    ) -> None:
        self.place = store.place
        self._store = store
        self._disk = disk
        self._settings = settings
        self._private = private
        self._folders = folders
        self._snapshots = Snapshots(disk, store, settings)

    def recorder(self, action: Action, wake: Callable[[], object]) -> Recorder:
        """For an action on a host that tells of each change beforehand."""
        return Recorder(action, self.place, self._store, self._settings, wake)

    async def save(self, recorder: Recorder, so_far: Checkpoint | None, *, final: bool = False) -> Checkpoint | None:
        """Make a checkpoint of what has settled. If the action has one `so_far` that is the newest, it is extended."""

        def keep(changes: list[Change]) -> None:
            nonlocal so_far
            earlier = so_far if so_far and so_far.number == self._store.newest() else None
            latest = {change.at: change for change in (*(earlier.changes if earlier else ()), *changes)}
            real = tuple(change for _, change in sorted(latest.items()) if change.is_real)
            if earlier:
                self._store.add(so_far := replace(earlier, changes=real))
            elif real:
                began = real[0].at / SECOND if so_far else recorder.began
                self._store.add(so_far := Checkpoint(self._store.newest() + 1, began, recorder.action, real))

        def hand_over() -> None:
            recorder.settle()
            recorder.hand_over(keep, final=final)
            self._tidy()

        async with self._locked():
            await asyncio.to_thread(hand_over)
        return so_far

    @asynccontextmanager
    async def record(
        self, action: Action, paths: Sequence[str] | None = None, targets: Sequence[str] | None = None
    ) -> AsyncIterator[Recording]:
        """Make what happens inside undoable, by snapshots. With absolute `paths`, only those are looked at.

        `targets` are as in `Pending`.
        """
        watched = None if paths is None else await self._reached(paths)
        globs = None if targets is None else tuple(map(os.fsencode, targets))
        async with self._locked():
            before = await self._snapshot(watched)
            pending = Pending(action, time.time(), before, watched, self._store.newest(), globs)
            hold = self._store.hold(pending)
        recording = Recording(before)
        heartbeat = asyncio.create_task(_beat(hold.path))
        try:
            yield recording
        finally:
            heartbeat.cancel()
            recording.checkpoint = await asyncio.shield(self._finish(pending, hold))

    async def timeline(self) -> list[Checkpoint]:
        """Newest first."""
        if not self._store.folder.exists():
            return []
        async with self._locked():
            return await asyncio.to_thread(self._store.timeline)

    async def diff(self, checkpoints: Sequence[Checkpoint]) -> str:
        """What their actions changed, as a unified diff."""
        from famulus.safety.checkpoints.diffs import render

        async with self._locked():
            return await asyncio.to_thread(render, restore.changes_of(checkpoints), self._store.load)

    async def rollback(self, numbers: Sequence[int], *, force: bool = False, session: str = "") -> Rollback:
        """Undo those checkpoints, or what is left of them. Only with `force` are other people's edits overwritten."""
        return await asyncio.shield(self._rollback(sorted(numbers), force, session))

    async def snapshot(self, paths: Sequence[str] | None = None) -> Tree:
        """The workspace, or these absolute paths, as `record` would see them."""
        async with self._locked():
            return await self._snapshot(None if paths is None else await self._reached(paths))

    async def covers(self, paths: Sequence[str], *, with_git: bool = True) -> bool:
        """Whether snapshots reach these absolute paths, wherever links lead them."""
        found = await self._disk.resolve(paths)
        return all(self._reaches(path) and (with_git or b".git" not in path.split(b"/")) for path in found)

    async def _snapshot(self, paths: Sequence[bytes] | None) -> Tree:
        tree = await (self._snapshots.whole(folders=self._folders) if paths is None else self._snapshots.of(paths))
        # Those with a journal beside them are the ones that a program may be in the middle of writing.
        databases = {together.database_of(path) for path in tree.stats if path.endswith(together.JOURNALS)}
        tree.in_use = tuple(sorted(await self._disk.in_use(databases & tree.stats.keys())))
        return tree

    async def _rollback(self, numbers: list[int], force: bool, session: str) -> Rollback:
        async with self._locked():
            timeline = await asyncio.to_thread(self._store.timeline)
            chosen = [timelines.still_to_undo(timeline, timelines.numbered(timeline, number)) for number in numbers]
            if not (chosen := [each for each in chosen if each.changes or not each.undone]):
                return Rollback()
            undid, began = tuple(each.number for each in chosen), time.time()
            label = f"redo of {undid[0]}" if chosen[0].action.undoes else f"rollback to before {undid[0]}"
            action = Action(label, session, undoes=undid[0], undid=undid)
            log = self._store.start_log(action, began)
            try:
                done = await Restorer(self._disk, self._store, self._snapshots, log, force=force).undo(chosen)
                done.undone = [each for each in chosen if not each.undone]
                if done.changes or done.undone:
                    number, kept = self._store.newest() + 1, tuple(sorted(done.kept))
                    done.record = Checkpoint(number, began, action, tuple(done.changes), kept=kept)
                    self._store.add(done.record)
                log.discard()
            finally:
                log.abandon()
        return done

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        try:
            async with self._store.locked():
                if self._store.is_new:
                    self._store.is_new = False
                    await asyncio.to_thread(expire_others, self._store.folder, self._settings)
                for pending, last_alive in self._store.abandoned():
                    if isinstance(pending, Logged):
                        await self._recover(pending, last_alive)
                    else:
                        await self._close(pending, last_alive=last_alive)
                yield
        except OSError as error:
            raise FamulusError(
                f"Checkpoints of {self.place} cannot be kept in {self._store.folder.parent}: {error.strerror or error}."
                " Put that right, or work without undo: famulus config set checkpoints.enabled false"
            ) from error

    def _tidy(self) -> None:
        if self._store.grew:
            self._store.tidy(self._settings)

    async def _recover(self, logged: Logged, last_alive: float) -> None:
        """Look at what was still changing when the process died."""
        unsettled = [change for change, settled in logged.changes if not settled]
        now = await self._snapshots.look({each.path: list(filter(None, [each.before])) for each in unsettled})
        stats = (await self._disk.inspect(now)).stats
        died_ns, changes = (last_alive + 2 * HEARTBEAT) * SECOND, []
        for change, settled in logged.changes:
            info = stats.get(change.path)
            if not settled and change.source and not (info and change.after and info.inode == change.after.inode):
                continue
            if not (settled or change.source):
                is_late = bool(info and info.changed_ns > died_ns)
                change = replace(change, after=now.get(change.path), doubtful=change.doubtful or is_late)
            if change.is_real:
                changes.append(change)
        if not changes:
            return
        # A rollback that was cut off may have left anything undone.
        undid = [each for each in self._store.history() if each.number in logged.action.undid]
        kept = {each.path for each in restore.changes_of(undid)} - {each.source for each in changes}
        number = self._store.newest() + 1
        self._store.add(Checkpoint(number, logged.began, logged.action, tuple(changes), True, kept=tuple(kept)))

    async def _finish(self, pending: Pending, hold: FileLock) -> Checkpoint | None:
        """A failure here must not hide the action's result. Its record stays, to be closed as after a crash."""
        try:
            with suppress(FamulusError):
                async with self._locked():
                    checkpoint = await self._close(pending)
                    hold.path.unlink()
                    await asyncio.to_thread(self._tidy)
                    return checkpoint
            return None
        finally:
            hold.release()

    async def _close(self, pending: Pending, *, last_alive: float | None = None) -> Checkpoint | None:
        if pending.paths is None:
            after = await self._snapshots.whole(pending.before)
        else:
            after = await self._snapshots.of(pending.paths)
        changes = list(changes_between(pending.before, after))
        if changes and pending.paths is None:
            changes = _without(changes, self._store.history(after=pending.newest))
            changes = [each for each in changes if together.database_of(each.path) not in pending.before.in_use]
            in_use = await self._disk.in_use([each.path for each in changes if each.after and not each.after.is_dir])
            changes = _with_doubts(changes, pending.targets, in_use)
        if pending.action.background:
            changes = [replace(change, doubtful=True) for change in changes]
        elif last_alive is not None:
            died_ns = pending.before.taken_ns + int((last_alive - pending.at + 2 * HEARTBEAT) * SECOND)
            late = {path for path, info in after.stats.items() if info.changed_ns > died_ns}
            changes = [replace(change, doubtful=change.doubtful or change.path in late) for change in changes]
        newly_closed = after.closed.keys() - pending.before.closed.keys() if pending.paths is None else set()
        overflowed = tuple(sorted(newly_closed & {ROOT, *pending.before.stats}))
        # Alone, a new `__pycache__` is not worth a checkpoint.
        if not overflowed and all(change.is_cache and not change.before for change in changes):
            return None
        number, interrupted = self._store.newest() + 1, last_alive is not None
        checkpoint = Checkpoint(number, pending.at, pending.action, tuple(changes), interrupted, overflowed)
        self._store.add(checkpoint)
        return checkpoint

    async def _reached(self, paths: Sequence[str]) -> tuple[bytes, ...]:
        return tuple(filter(self._reaches, await self._disk.resolve(paths)))

    def _reaches(self, path: bytes) -> bool:
        lineage = {path, *parents(path)}
        is_outside = path.startswith(b"/") and lineage.isdisjoint(self._folders)
        return not is_outside and lineage.isdisjoint(self._private)


def _with_doubts(changes: list[Change], targets: Sequence[bytes] | None, in_use: Collection[bytes]) -> list[Change]:
    """A snapshot does not show who made a change, so only force overwrites or removes what the action did not name."""
    changed, theirs = {change.path for change in changes}, set(map(together.database_of, in_use))
    globs = set(targets or ()) - {b"."}
    arrived = {_identity(change.after) for change in changes if not change.before} - {""}
    moved = {change.path for change in changes if not change.after and _identity(change.before) in arrived}
    moved |= {folder for path in moved for folder in parents(path)}

    def is_own(change: Change) -> bool:
        if together.database_of(change.path) in theirs:
            return False
        # Putting back what was deleted, or taking away an empty folder, loses nobody's work.
        is_deleted = not change.after and change.path not in moved
        is_new_folder = change.after and change.after.is_dir and not change.before
        if targets is None or is_deleted or is_new_folder:
            return True
        if b".git" in targets and together.repository_of(change.path):
            return True
        names = (change.path, *changed.intersection(parents(change.path)))
        return any(name.count(b"/") == glob.count(b"/") and overlaps(name, glob) for name in names for glob in globs)

    return [replace(change, doubtful=not is_own(change)) for change in changes]


def _identity(node: Node | None) -> str:
    """What a file keeps when it moves. Empty ones are all alike."""
    return (node.digest or node.mark) if node and node.size else ""


def _without(changes: list[Change], meanwhile: list[Checkpoint]) -> list[Change]:
    """Leave out what other actions, which ended while this one ran, have already recorded."""
    theirs = restore.chains_of(restore.changes_of(meanwhile))
    ours = []
    for change in changes:
        if (chain := theirs.get(change.path)) and same(chain[0].before, change.before):
            if same(chain[0].after, change.after):
                continue
            if not (chain[0].after and chain[0].after.is_bare):
                change = replace(change, before=chain[0].after)
        ours.append(change)
    return ours


async def _beat(path: Path) -> None:
    """After a crash, this file's time tells the action's changes from those that the user made later."""
    with suppress(OSError):
        while True:
            await asyncio.sleep(HEARTBEAT)
            os.utime(path)
