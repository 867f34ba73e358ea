"""Where actions cannot be watched, the workspace is listed and copied before each, and compared afterwards."""

import asyncio
import stat
import time
from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from famulus.core.settings.safety import CheckpointSettings
from famulus.safety.checkpoints import together
from famulus.safety.checkpoints.model import MB, SMALL, Change, Closure, Disk, Node, Stat, Tree, may_differ, parents
from famulus.safety.checkpoints.store import Store

SECOND = 10**9
_FINE_TICK, _COARSE_TICK = SECOND // 20, 3 * SECOND
_EXPLORE_EVERY = 600


class Snapshots:
    def __init__(self, disk: Disk, store: Store, settings: CheckpointSettings) -> None:
        self._disk = disk
        self._store = store
        self._settings = settings

    async def whole(self, earlier: Tree | None = None, folders: tuple[bytes, ...] = ()) -> Tree:
        """With `earlier`, the second tree of a pair: it leaves out the same things, and has room for new ones."""
        last = earlier or await asyncio.to_thread(self._store.last_tree)
        large: dict[bytes, Closure] = {path: why for path, why in last.closed.items() if why == "large"}
        remembered = bool(large) and time.time() - last.explored_at < _EXPLORE_EVERY
        hint = Tree(0, {path: last.stats[path] for path in large if path}, large) if remembered else None
        limit = self._settings.max_files * (2 if earlier else 1)
        tree = await self._disk.survey(limit, earlier or hint, earlier.folders if earlier else folders)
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
        is_same = tree.stats == last.stats
        recent = last.taken_ns - _COARSE_TICK
        stale = {path for path, info in last.stats.items() if info.changed_ns >= recent and not _settled(info, last)}
        if not is_same:
            stale.update(path for path, info in last.stats.items() if tree.stats.get(path) != info)
        tree.digests, tree.traits = last.digests.copy(), last.traits.copy()
        indexes = last.gists.keys() & last.digests.values()
        tree.gists = {digest: last.gists[digest] for digest in indexes}
        for path in stale:
            tree.digests.pop(path, None)
            tree.traits.pop(path, None)
        tree.traits |= await self._disk.traits(tree.stats.keys() - tree.traits.keys())
        unknown = ((path, tree.stats[path]) for path in tree.stats.keys() - tree.digests.keys())
        wanted = {path: info for path, info in unknown if not stat.S_ISDIR(info.mode)}
        if not wanted:
            return not is_same
        # In a huge folder most files are nothing to do with the work, so less time goes into copying them.
        share = 12 if not earlier and "large" in tree.closed.values() else 2
        room = self._settings.max_size_mb * MB // share - sum(tree.stats[path].size for path in tree.digests)
        if earlier:
            uncopied = {earlier.mark(path) for path in earlier.stats.keys() - earlier.digests.keys()}
            wanted = {path: info for path, info in wanted.items() if tree.mark(path) not in uncopied}
            room = max(room, self._settings.max_size_mb * MB // 8)  # What has no copy cannot be rolled away.
        fetched = await self._fetch(wanted, room, first=last.digests)
        tree.digests |= fetched
        tree.gists |= self._gists(fetched)
        return bool(fetched) or not is_same

    async def of(self, paths: Collection[bytes]) -> Tree:
        """These paths and the folders above them."""
        tree = await self._inspect(paths)
        wanted = {path: info for path, info in tree.stats.items() if stat.S_ISREG(info.mode) or stat.S_ISLNK(info.mode)}
        tree.digests = await self._fetch(wanted, self._settings.max_size_mb * MB)
        tree.gists = self._gists(tree.digests)
        return tree

    async def look(self, expected: Mapping[bytes, Collection[Node]]) -> dict[bytes, Node]:
        """What is at these paths and above them, in a form that can be compared with the nodes that each has had.

        On this machine, a large file is read only if one of those is known by its hash.
        """
        marks = {node.mark for nodes in expected.values() for node in nodes} - {""}
        tree = await self._inspect(expected.keys())
        tree.closed = {path: "large" for path in tree.stats if tree.mark(path) in marks}
        kinds = (stat.S_IFREG, stat.S_IFLNK)
        files = {path: info for path, info in tree.stats.items() if stat.S_IFMT(info.mode) in kinds}
        files = {path: info for path, info in files.items() if path not in tree.closed}

        def is_wanted(path: bytes, info: Stat) -> bool:
            by_hash = any(node.is_hashed and node.size == info.size for node in expected.get(path, ()))
            return info.size <= SMALL or by_hash or together.is_index(path)

        if self._disk.is_local:
            wanted = {path: info for path, info in files.items() if is_wanted(path, info)}
            tree.digests = await self._disk.fetch(wanted, self._store.keep)
        else:
            tree.digests = await self._fetch(files, self._settings.max_size_mb * MB)
        tree.gists = self._gists(tree.digests)
        found = {path: node for path in tree.stats if (node := tree.node(path))}
        for path in files.keys() - tree.digests.keys() if self._disk.is_local else ():
            info = files[path]
            node = Node(info.mode, info.size, modified_ns=info.modified_ns, changed_ns=info.changed_ns)
            found[path] = replace(node, traits=tree.traits.get(path))
        return found

    def _gists(self, digests: Mapping[bytes, str]) -> dict[str, str]:
        indexes = (digest for path, digest in digests.items() if together.is_index(path))
        return {digest: together.staged_in(self._store.load(digest)) for digest in indexes}

    async def _inspect(self, paths: Collection[bytes]) -> Tree:
        tree = await self._disk.inspect({*paths, *(folder for path in paths for folder in parents(path))})
        folders = {path for path, info in tree.stats.items() if stat.S_ISDIR(info.mode)}
        # What was seen through a link is somewhere else.
        tree.stats = {path: info for path, info in tree.stats.items() if folders.issuperset(parents(path))}
        tree.traits = await self._disk.traits(tree.stats)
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
    now = time.time_ns()
    for path in sorted(before.stats.keys() | after.stats.keys()):
        if before.stats.get(path) == after.stats.get(path) and before.digests.get(path) == after.digests.get(path):
            continue
        old, new = before.node(path), after.node(path)
        if old and new and old.is_dir and new.is_dir:
            old, new = replace(old, mark=""), replace(new, mark="")
        if may_differ(old, new) and (old or not before.hides(path)):
            yield Change(path, old, new, at=now)
