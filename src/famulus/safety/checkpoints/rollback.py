"""Carrying out a rollback. It is recorded like any action, so that it can be redone, or finished after a crash."""

import asyncio
import math
import os
import stat
import time
from collections.abc import Iterable, Sequence
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from famulus.safety.checkpoints import restore, together
from famulus.safety.checkpoints.local import LocalDisk
from famulus.safety.checkpoints.log import Log
from famulus.safety.checkpoints.model import Change, Checkpoint, Disk, Node, Step, parents
from famulus.safety.checkpoints.snapshots import Snapshots
from famulus.safety.checkpoints.store import Store


class Rollback(Struct):
    undone: Sequence[Checkpoint] = ()
    """The checkpoints that it covered, oldest first."""
    record: Checkpoint | None = None
    """Its own checkpoint, unless there was nothing left to do."""
    changes: list[Change] = []
    edited: set[bytes] = set()
    """Left alone, because somebody else has changed them too."""
    in_use: set[bytes] = set()
    bound: set[bytes] = set()
    """Left alone, because they belong with others that could not go back."""
    occupied: set[bytes] = set()
    """Folders that the agent made, which stay because other files are in them."""
    uncopied: set[bytes] = set()
    """Left alone, because there is no copy of them."""
    lost: set[bytes] = set()
    """Not restored, because there was no copy of them."""
    failed: dict[bytes, str] = {}

    @property
    def kept(self) -> set[bytes]:
        return self.edited | self.in_use | self.bound | self.occupied | self.uncopied | self.lost | self.failed.keys()


class Restorer:
    """Whoever uses it holds the store's lock."""

    def __init__(self, disk: Disk, store: Store, snapshots: Snapshots, log: Log, *, force: bool) -> None:
        self._disk, self._store, self._snapshots, self._log, self._force = disk, store, snapshots, log, force
        self._result = Rollback()
        self._clock = count(time.time_ns())

    async def undo(self, checkpoints: Sequence[Checkpoint]) -> Rollback:
        result, stranded = self._result, set[bytes]()
        for stage in restore.stages(restore.changes_of(checkpoints)):
            # What happened in a folder before it moved has to wait until it is back.
            waiting = {each.path for each in stage if stranded.intersection((each.path, *parents(each.path)))}
            result.bound |= waiting
            if stage[0].source:
                if waiting or not await self._move_back(stage[0]):
                    stranded |= {stage[0].source, stage[0].path}
            else:
                await self._put_back(restore.chains_of(each for each in stage if each.path not in waiting))
        # A folder stays for the sake of what stays in it, and is tried again with it.
        result.occupied |= {each.path for one in checkpoints for each in one.changes if _made_folder(each)} & {
            folder for path in result.kept for folder in parents(path)
        }
        result.uncopied |= {folder or b"." for checkpoint in checkpoints for folder in checkpoint.overflowed}
        return result

    async def _move_back(self, move: Change) -> bool:
        result, now = self._result, await self._snapshots.look({move.path: (), move.source: ()})
        folder, above = now.get(move.path), [now.get(each) for each in parents(move.source)]
        if not (folder and folder.is_dir) or move.source in now or any(each and not each.is_dir for each in above):
            result.edited.add(move.path)
            return False
        if await self._disk.in_use_below(move.path):
            result.in_use.add(move.path)
            return False
        inode = (await self._disk.inspect([move.path])).stats[move.path].inode
        back = Change(move.source, None, replace(folder, inode=inode), at=next(self._clock), source=move.path)
        self._log.add(back)
        steps = [Step("mkdir", move.source.rpartition(b"/")[0], folder), Step("move", move.source, folder, move.path)]
        if failures := await self._disk.apply(steps, self._store.load):
            result.failed[move.path] = next(iter(failures.values()))
            return False
        self._done(back)
        if move.before:  # It had taken the place of an empty one.
            await self._put_back({move.path: [Change(move.path, move.before, None)]})
        return True

    async def _put_back(self, chains: restore.Chains) -> None:
        result = self._result
        now = await self._snapshots.look({path: _nodes(chain) for path, chain in chains.items()})
        plan = restore.plan(chains, now, await self._obstacles(chains, now), force=self._force)
        changes = await asyncio.to_thread(self._prepare, plan)
        failures = await self._disk.apply(list(plan.steps()), self._store.load)
        for change in changes:
            self._done(replace(change, after=change.before) if change.path in failures else change)
        occupied = {path for path, why in failures.items() if "not empty" in why and not plan.outcome(path)}
        result.failed |= {path: why for path, why in failures.items() if path not in occupied}
        result.occupied |= occupied
        result.edited |= plan.edited
        result.in_use |= plan.in_use
        result.bound |= plan.bound
        result.uncopied |= plan.uncopied
        result.lost |= plan.lost

    async def _obstacles(self, chains: restore.Chains, now: dict[bytes, Node]) -> restore.Obstacles:
        repositories = together.repositories(chains.keys())
        since = {together.database_of(path): chain[0].at for path, chain in chains.items() if path not in repositories}
        beside = {path + suffix for path in since for suffix in (b"", *together.JOURNALS)} - chains.keys()
        found = (await self._disk.inspect(beside)).stats
        files = {path for path, node in now.items() if stat.S_ISREG(node.mode)}
        files |= {path for path, info in found.items() if stat.S_ISREG(info.mode)}
        added = {
            path
            for path, info in found.items()
            if info.size and not path.endswith(b"-shm") and info.changed_ns > since[together.database_of(path)]
        }
        for repository in set(repositories.values()):
            if repository in chains and chains[repository][0].before is None and not self._force:
                added |= await self._disk.contents(repository) - chains.keys()
        damaged = {path for path, chain in chains.items() if not self._store.has(chain[0].before)}
        return restore.Obstacles(await self._disk.in_use(files), added, damaged)

    def _prepare(self, plan: restore.Plan) -> list[Change]:
        """Keep what is about to be overwritten, and write down that it is."""
        changes = []
        for path, target in sorted(plan.targets.items()):
            current = plan.now.get(path)
            try:
                current = current and self._preserve(path, current, target)
            except OSError as error:
                self._result.failed[path] = f"what is there now cannot be kept: {error.strerror}"
                plan.drop(path)
            else:
                changes.append(Change(path, current, target, at=next(self._clock)))
                self._log.add(changes[-1])
        return changes

    def _preserve(self, path: bytes, node: Node, target: Node | None) -> Node:
        if not (isinstance(self._disk, LocalDisk) and stat.S_ISREG(node.mode)):
            return node
        copies, place = self._store.copies, str(self._disk.path(path))
        in_place = bool(target and (target.inode or target.is_bare))
        if in_place:
            copies.separate(place, os.lstat(place), math.inf)
        if target and target.is_bare:  # Its contents stay.
            return Node(node.mode, node.size, modified_ns=node.modified_ns, traits=node.traits)
        info = os.lstat(place)
        node = replace(node, inode=info.st_ino if in_place and info.st_nlink > 1 else 0)
        if not node.is_bare:
            return node
        name = "" if in_place else copies.link(place, info)
        return replace(node, digest=name or copies.copy(place, info, math.inf)[0])

    def _done(self, change: Change) -> None:
        self._log.add(change, settled=True)
        if change.is_real:
            self._result.changes.append(change)


def _nodes(chain: Iterable[Change]) -> list[Node]:
    return [node for change in chain for node in (change.before, change.after) if node]


def _made_folder(change: Change) -> bool:
    return change.verb == "added" and bool(change.after and change.after.is_dir)
