"""A workspace's checkpoints: record actions, list them, go back."""

import asyncio
import hashlib
import os
import stat
import time
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import FamulusError, NotFound
from famulus.core.settings.safety import CheckpointSettings
from famulus.safety.checkpoints import restore
from famulus.safety.checkpoints.model import (
    ROOT,
    Action,
    Change,
    Checkpoint,
    Closure,
    Disk,
    Node,
    Pending,
    Stat,
    Tree,
    parents,
    shown,
)
from famulus.safety.checkpoints.store import MB, Store, expire_others
from famulus.support.posix.locks import FileLock

SECOND = 10**9
_FINE_TICK, _COARSE_TICK = SECOND // 20, 3 * SECOND
_EXPLORE_EVERY = 600


class Snapshots:
    def __init__(self, disk: Disk, store: Store, settings: CheckpointSettings) -> None:
        self._disk = disk
        self._store = store
        self._settings = settings

    async def whole(self, earlier: Tree | None = None) -> Tree:
        """With `earlier`, the second tree of a pair: it leaves out the same things, and has room for new ones."""
        last = earlier or await asyncio.to_thread(self._store.last_tree)
        large: dict[bytes, Closure] = {path: why for path, why in last.closed.items() if why == "large"}
        remembered = bool(large) and time.time() - last.explored_at < _EXPLORE_EVERY
        hint = Tree(0, {path: last.stats[path] for path in large if path}, large) if remembered else None
        tree = await self._disk.survey(self._settings.max_files * (2 if earlier else 1), earlier or hint)
        tree.explored_at = last.explored_at if earlier or remembered else time.time()
        if earlier and tree.closed.keys() - earlier.closed.keys():
            # A folder has grown out of reach. What it held before can still be followed.
            tree.stats |= (await self._inspect([path for path in earlier.stats if tree.hides(path)])).stats
            tree.closed |= {path: why for path, why in earlier.closed.items() if path in tree.stats}
        if await self._copy(tree, last, earlier) or tree.closed != last.closed or (large and not remembered):
            await asyncio.to_thread(self._store.save_tree, tree)
        return tree

    async def _copy(self, tree: Tree, last: Tree, earlier: Tree | None) -> bool:
        """Fill in the digests, reading only the files that differ from `last`. Returns whether anything did."""
        same = tree.stats == last.stats
        recent = last.taken_ns - _COARSE_TICK
        stale = {path for path, info in last.stats.items() if info.changed_ns >= recent and not _settled(info, last)}
        if not same:
            stale.update(path for path, info in last.stats.items() if tree.stats.get(path) != info)
        tree.digests = last.digests.copy()
        for path in stale:
            tree.digests.pop(path, None)
        unknown = ((path, tree.stats[path]) for path in tree.stats.keys() - tree.digests.keys())
        wanted = {path: info for path, info in unknown if not stat.S_ISDIR(info.mode)}
        if not wanted:
            return not same
        # In a huge folder most files are nothing to do with the work, so less time goes into copying them.
        share = 12 if not earlier and "large" in tree.closed.values() else 2
        room = self._settings.max_size_mb * MB // share - sum(tree.stats[path].size for path in tree.digests)
        if earlier:
            uncopied = {earlier.mark(path) for path in earlier.stats.keys() - earlier.digests.keys()}
            wanted = {path: info for path, info in wanted.items() if tree.mark(path) not in uncopied}
            room = max(room, self._settings.max_size_mb * MB // 8)  # What has no copy cannot be rolled away.
        fetched = await self._fetch(wanted, room, first=last.digests)
        tree.digests |= fetched
        return bool(fetched) or not same

    async def of(self, paths: Collection[bytes], uncopied: Collection[str] = ()) -> Tree:
        """These paths and the folders above them. What bears one of the `uncopied` marks stays without a copy."""
        tree = await self._inspect(paths)
        copyable = {path for path, info in tree.stats.items() if stat.S_ISREG(info.mode) or stat.S_ISLNK(info.mode)}
        wanted = {path: tree.stats[path] for path in copyable if tree.mark(path) not in uncopied}
        tree.closed = {path: "large" for path in tree.stats.keys() - copyable if tree.mark(path) in uncopied}
        tree.digests = await self._fetch(wanted, self._settings.max_size_mb * MB)
        return tree

    async def _inspect(self, paths: Collection[bytes]) -> Tree:
        tree = await self._disk.inspect({*paths, *(folder for path in paths for folder in parents(path))})
        folders = {path for path, info in tree.stats.items() if stat.S_ISDIR(info.mode)}
        # What was seen through a link is somewhere else.
        tree.stats = {path: info for path, info in tree.stats.items() if folders.issuperset(parents(path))}
        return tree

    async def _fetch(self, files: dict[bytes, Stat], room: int, first: Collection[bytes] = ()) -> dict[bytes, str]:
        """Small files go first, which covers the most."""
        chosen = {}
        for path, info in sorted(files.items(), key=lambda item: (item[0] not in first, item[1].size, item[0])):
            if info.size <= min(room, self._settings.max_file_mb * MB):
                chosen[path] = info
                room -= info.size
        return await self._disk.fetch(chosen, self._store.keep) if chosen else {}


def _settled(info: Stat, tree: Tree) -> bool:
    """A file that changed just before the tree was taken can change again without its timestamps moving."""
    tick = _FINE_TICK if info.changed_ns % SECOND else _COARSE_TICK
    return info.changed_ns + tick < tree.taken_ns


def changes_between(before: Tree, after: Tree) -> Iterator[Change]:
    if (before.stats, before.digests, before.closed) == (after.stats, after.digests, after.closed):
        return
    for path in sorted(before.stats.keys() | after.stats.keys()):
        if before.stats.get(path) == after.stats.get(path) and before.digests.get(path) == after.digests.get(path):
            continue
        old, new = before.node(path), after.node(path)
        if old and new and old.is_dir and new.is_dir:
            old, new = Node(old.mode), Node(new.mode)
        if old != new and (old or not before.hides(path)):
            yield Change(path, old, new)


HEARTBEAT = 0.25


class Rollback(Struct, frozen=True):
    undone: tuple[Checkpoint, ...]
    """The checkpoints that it covered, oldest first."""
    record: Checkpoint | None
    """What it changed, if anything. Rolling this back undoes the rollback."""
    edited: tuple[str, ...] = ()
    """Left alone, because somebody else has changed them since."""
    occupied: tuple[str, ...] = ()
    """Folders that the agent made, which stay because other files are in them."""
    uncopied: tuple[str, ...] = ()
    """Left alone, because there is no copy of them."""
    lost: tuple[str, ...] = ()
    """Not restored, because there was no copy of them."""
    failed: dict[str, str] = {}


class Recording(Struct):
    before: Tree
    checkpoint: Checkpoint | None = None
    """Set at the end, if the action changed anything."""


class Checkpoints:
    """Cheap to make. Any number of them, in any number of processes, may share a workspace."""

    def __init__(
        self, root: Path, place: str, disk: Disk, settings: CheckpointSettings, private: Collection[bytes] = ()
    ) -> None:
        self.place = place
        self._disk = disk
        self._settings = settings
        self._private = private
        self._store = Store(root / hashlib.sha256(os.fsencode(place)).hexdigest()[:20], place)
        self._snapshots = Snapshots(disk, self._store, settings)

    @asynccontextmanager
    async def record(self, action: Action, paths: Sequence[str] | None = None) -> AsyncIterator[Recording]:
        """Make what happens inside undoable. With absolute `paths`, only those are watched, however huge the folder."""
        watched = None if paths is None else tuple(filter(self._is_covered, await self._disk.resolve(paths)))
        async with self._locked():
            before = await (self._snapshots.whole() if watched is None else self._snapshots.of(watched))
            pending = Pending(action, time.time(), before, watched, self._store.newest())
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

    async def diff(self, number: int) -> str:
        """What that checkpoint's action changed, as a unified diff."""
        from famulus.safety.checkpoints.diffs import render

        async with self._locked():
            checkpoint = _since(await asyncio.to_thread(self._store.timeline), number)[0]
            return await asyncio.to_thread(render, checkpoint.changes, self._store.load)

    async def rollback(self, number: int, *, force: bool = False, session: str = "") -> Rollback:
        """Undo that checkpoint and all later ones. Only with `force` are other people's later edits overwritten."""
        return await asyncio.shield(self._rollback(number, force, session))

    async def snapshot(self) -> Tree:
        """The workspace as the next command's checkpoint will see it."""
        async with self._locked():
            return await self._snapshots.whole()

    async def covers(self, paths: Sequence[str]) -> bool:
        """Whether writes to these absolute paths can be undone, wherever links lead them."""
        return all(map(self._is_covered, await self._disk.resolve(paths)))

    async def _rollback(self, number: int, force: bool, session: str) -> Rollback:
        async with self._locked():
            span = _since(await asyncio.to_thread(self._store.timeline), number)
            chains = restore.chains_of(span)
            marks = {change.after.mark for chain in chains.values() for change in chain if change.after} - {""}
            now = await self._snapshots.of(chains.keys(), marks)
            plan = restore.plan(chains, now, force=force)
            action = Action(f"rollback to before {number}", session, undoes=number)
            pending = Pending(action, time.time(), now, tuple(chains), self._store.newest())
            hold = self._store.hold(pending)
            try:
                failures = await self._disk.apply(list(plan.steps()), self._store.load)
                occupied = {path for path, why in failures.items() if "not empty" in why and not plan.outcome(path)}
                failed = {shown(path): why for path, why in failures.items() if path not in occupied}
                # Even with nothing to show, so that `last` moves on; unless it is waiting to be forced.
                record = await self._close(pending, marks=marks, keep_empty=not plan.edited and not failed)
                hold.path.unlink()
            finally:
                hold.release()
        plan.uncopied |= {folder or b"." for checkpoint in span for folder in checkpoint.overflowed}
        undone = tuple(checkpoint for checkpoint in span if not checkpoint.undone)
        return Rollback(
            undone, record, _names(plan.edited), _names(occupied), _names(plan.uncopied), _names(plan.lost), failed
        )

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        try:
            is_new = not self._store.folder.exists()
            async with self._store.locked():
                if is_new:
                    await asyncio.to_thread(expire_others, self._store.folder, self._settings)
                for pending, last_alive in self._store.abandoned():
                    await self._close(pending, last_alive=last_alive)
                yield
        except OSError as error:
            raise FamulusError(
                f"Checkpoints of {self.place} cannot be kept in {self._store.folder.parent}: {error.strerror or error}."
                " Put that right, or work without undo: famulus config set checkpoints.enabled false"
            ) from error

    async def _finish(self, pending: Pending, hold: FileLock) -> Checkpoint | None:
        """A failure here must not hide the action's result. Its record stays, to be closed as after a crash."""
        try:
            with suppress(FamulusError):
                async with self._locked():
                    checkpoint = await self._close(pending)
                    hold.path.unlink()
                    if self._store.grew:
                        await asyncio.to_thread(self._store.tidy, self._settings)
                    return checkpoint
            return None
        finally:
            hold.release()

    async def _close(
        self,
        pending: Pending,
        *,
        last_alive: float | None = None,
        marks: Collection[str] = (),
        keep_empty: bool = False,
    ) -> Checkpoint | None:
        if pending.paths is None:
            after = await self._snapshots.whole(pending.before)
        else:
            after = await self._snapshots.of(pending.paths, marks)
        changes = list(changes_between(pending.before, after))
        if changes:
            changes = _without(changes, self._store.history(after=pending.newest))
        if pending.action.background:
            changes = [replace(change, doubtful=True) for change in changes]
        elif last_alive is not None:
            died_ns = pending.before.taken_ns + int((last_alive - pending.at + 2 * HEARTBEAT) * SECOND)
            late = {path for path, info in after.stats.items() if info.changed_ns > died_ns}
            changes = [replace(change, doubtful=change.path in late) for change in changes]
        newly_closed = after.closed.keys() - pending.before.closed.keys() if pending.paths is None else set()
        overflowed = tuple(sorted(newly_closed & {ROOT, *pending.before.stats}))
        # Alone, a new `__pycache__` is not worth a checkpoint.
        if not keep_empty and not overflowed and all(change.is_cache and not change.before for change in changes):
            return None
        number, interrupted = self._store.newest() + 1, last_alive is not None
        checkpoint = Checkpoint(number, pending.at, pending.action, tuple(changes), interrupted, overflowed)
        self._store.add(checkpoint)
        return checkpoint

    def _is_covered(self, path: bytes) -> bool:
        if path.startswith(b"/") or b".git" in path.split(b"/"):
            return False
        return not any(each in self._private for each in (path, *parents(path)))


def _names(paths: set[bytes]) -> tuple[str, ...]:
    return tuple(map(shown, sorted(paths)))


def _since(timeline: list[Checkpoint], number: int) -> list[Checkpoint]:
    span = [checkpoint for checkpoint in reversed(timeline) if checkpoint.number >= number]
    if not span or span[0].number != number:
        known = f"They run from {timeline[-1].number} to {timeline[0].number}." if timeline else "There are none yet."
        raise NotFound(f"This workspace has no checkpoint {number}. {known}")
    return span


def _without(changes: list[Change], meanwhile: list[Checkpoint]) -> list[Change]:
    """Leave out what other actions, which ended while this one ran, have already recorded."""
    theirs = restore.chains_of(meanwhile)
    ours = []
    for change in changes:
        if (chain := theirs.get(change.path)) and chain[0].before == change.before:
            change = replace(change, before=chain[0].after)
        if change.before != change.after:
            ours.append(change)
    return ours


async def _beat(path: Path) -> None:
    """After a crash, this file's time tells the action's changes from those that the user made later."""
    with suppress(OSError):
        while True:
            await asyncio.sleep(HEARTBEAT)
            os.utime(path)
