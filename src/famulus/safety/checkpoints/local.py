"""A workspace on this machine. Links are never followed."""

import asyncio
import heapq
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from famulus.core.errors import FamulusError
from famulus.safety.checkpoints.copies import Copies
from famulus.safety.checkpoints.model import CACHES, ROOT, SMALL, Keep, Stat, Step, Tree, relative
from famulus.support.posix import nofollow, open_files
from famulus.support.posix.nofollow import Traits

_CACHE_MARKERS = {b"pyvenv.cfg", b"CACHEDIR.TAG"}
_KINDS = {stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK}


class Survey:
    """The top-level folders take turns. When room runs out, the small ones are whole and the largest are given up."""

    def __init__(self, root: bytes, private: frozenset[bytes], limit: int, earlier: Tree) -> None:
        self._root, self._private, self._limit, self._earlier = root, private, limit, earlier
        self._tree = Tree(time.time_ns())
        # By mark, in case they have moved: entering one of these now would make old files look new.
        self._passed_over = {earlier.mark(path): why for path, why in earlier.closed.items() if path != ROOT}
        self._effort = 3 * limit
        """Work on folders that are then given up takes time too."""

    def run(self, others: tuple[bytes, ...]) -> Tree:
        """`others` are folders outside the workspace."""
        tree = self._tree
        if (tops := self._enter(ROOT)) is None:
            tree.closed[ROOT] = "large"
        tops, tree.folders = tops or [], others
        for folder in others:
            with suppress(OSError):
                tops += self._add(folder, os.lstat(folder))
        turns = [(0, top, deque([top]), list[bytes]()) for top in sorted(tops)]
        while turns:
            _, top, waiting, found = heapq.heappop(turns)
            known = len(tree.stats)
            if (folders := self._enter(waiting.popleft())) is None:
                for path in found:
                    del tree.stats[path]
                    tree.closed.pop(path, None)
                tree.closed[top] = "large"
                continue
            found += islice(reversed(tree.stats), len(tree.stats) - known)
            waiting += folders
            if waiting:
                heapq.heappush(turns, (len(found), top, waiting, found))
        return tree

    def _enter(self, folder: bytes) -> list[bytes] | None:
        """The folders in it that are to be entered, or None if there is no room left."""
        tree, earlier = self._tree, self._earlier
        if why := earlier.closed.get(folder) or (self._passed_over.get(tree.mark(folder)) if folder else None):
            tree.closed[folder] = why
            return []
        room = max(min(self._limit - len(tree.stats), self._effort), 0)
        try:
            with os.scandir(folder if folder.startswith(b"/") else self._root + b"/" + folder) as listing:
                entries = list(islice(listing, room + 1))
        except FileNotFoundError:
            return []
        except OSError:
            tree.closed[folder] = "unreadable"
            return []
        if len(entries) > room:
            self._effort -= room // 4  # Names alone are quick to read.
            if room < self._limit // 4:
                return None
            tree.closed[folder] = "large"
            return []
        if folder and folder not in earlier.stats and any(entry.name in _CACHE_MARKERS for entry in entries):
            tree.closed[folder] = "cache"
            return []
        self._effort -= len(entries)
        prefix, folders = folder + b"/" if folder else b"", []
        for entry in entries:
            try:
                folders += self._add(prefix + entry.name, entry.stat(follow_symlinks=False))
            except FileNotFoundError:
                continue
            except OSError:
                tree.closed[folder] = "unreadable"
        return folders

    def _add(self, path: bytes, info: os.stat_result) -> list[bytes]:
        """The path, if it is a folder to be entered."""
        kind = stat.S_IFMT(info.st_mode)
        if kind not in _KINDS or path in self._private or path == self._root:
            return []
        self._tree.stats[path] = stat_of(info)
        if kind != stat.S_IFDIR:
            return []
        if path.rpartition(b"/")[2] in CACHES:
            self._tree.closed[path] = "cache"
            return []
        return [path]


def stat_of(info: os.stat_result) -> Stat:
    return Stat(info.st_mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino)


class LocalDisk:
    is_local = True

    def __init__(self, root: bytes, private: frozenset[bytes], copies: Copies) -> None:
        self._root = root
        self._private = private
        self._copies = copies

    async def survey(self, limit: int, earlier: Tree | None, folders: tuple[bytes, ...]) -> Tree:
        return await asyncio.to_thread(Survey(self._root, self._private, limit, earlier or Tree()).run, folders)

    async def inspect(self, paths: Iterable[bytes]) -> Tree:
        return await asyncio.to_thread(self._inspect, paths)

    async def fetch(self, files: Mapping[bytes, Stat], keep: Keep) -> dict[bytes, str]:
        def fetch_all() -> dict[bytes, str]:
            return {path: keep(data) for path, info in files.items() if (data := self._read(path, info)) is not None}

        return await asyncio.to_thread(fetch_all)

    async def traits(self, paths: Collection[bytes]) -> dict[bytes, Traits]:
        def read_all() -> dict[bytes, Traits]:
            found = {}
            for path in paths:
                with suppress(OSError):
                    found[path] = nofollow.traits(str(place := self.path(path)), place.lstat())
            return found

        return await asyncio.to_thread(read_all) if paths else {}

    async def resolve(self, paths: Sequence[str]) -> list[bytes]:
        targets = [os.path.realpath(path) for path in paths]
        links = [Path(os.path.realpath(Path(path).parent), Path(path).name) for path in paths]
        return relative(self._root, (*targets, *links))

    async def contents(self, folder: bytes) -> set[bytes]:
        def walk() -> set[bytes]:
            found = (Path(place, name) for place, _, names in os.walk(self.path(folder)) for name in names)
            return set(relative(self._root, found))

        return await asyncio.to_thread(walk)

    async def in_use(self, paths: Collection[bytes]) -> set[bytes]:
        def look() -> set[bytes]:
            answers = {path: open_files.is_being_written(str(self.path(path))) for path in paths}
            writers = open_files.writers() if None in answers.values() else {}
            return {path for path, answer in answers.items() if answer or str(self.path(path)) in writers}

        return await asyncio.to_thread(look)

    async def in_use_below(self, folder: bytes) -> bool:
        return any(path.startswith(f"{self.path(folder)}/") for path in await asyncio.to_thread(open_files.writers))

    async def apply(self, steps: Sequence[Step], load: Callable[[str], bytes]) -> dict[bytes, str]:
        def apply_all() -> dict[bytes, str]:
            failures: dict[bytes, str] = {}
            self.path(ROOT).mkdir(parents=True, exist_ok=True)
            for step in steps:
                try:
                    self._apply(step, load)
                except (OSError, FamulusError) as error:
                    failures.setdefault(step.path, getattr(error, "strerror", None) or str(error))
                    if step.verb == "move":
                        break
            return failures

        return await asyncio.to_thread(apply_all)

    def _inspect(self, paths: Iterable[bytes]) -> Tree:
        tree = Tree(time.time_ns())
        for path in paths:
            with suppress(OSError):
                tree.stats[path] = stat_of(self.path(path).lstat())
        return tree

    def _read(self, path: bytes, info: Stat) -> bytes | None:
        with suppress(OSError):
            if stat.S_ISLNK(info.mode):
                return nofollow.read_link(str(self.path(path)))
            return nofollow.read(str(self.path(path)), 0, info.size)
        return None

    def _apply(self, step: Step, load: Callable[[str], bytes]) -> None:
        path, node = str(self.path(step.path)), step.node
        match step.verb:
            case "remove":
                nofollow.remove_entry(path, is_dir=node.is_dir)
            case "mkdir":
                nofollow.make_folder(path)
            case "chmod":
                nofollow.set_mode(path, node.mode, node.modified_ns)
            case "move":
                nofollow.move(str(self.path(step.source)), path)
            case "put" if node.is_link:
                nofollow.put_symlink(path, load(node.digest))
            case "put" if node.is_hashed:
                data = load(node.digest)
                # One that is overwritten gets today's date, or build tools would take it for the newer version.
                modified_ns = 0 if os.path.lexists(path) and node.size <= SMALL else node.modified_ns
                with nofollow.putting(path, node.mode, modified_ns, node.inode) as file:
                    file.write(data)
            case "put":
                self._copies.put(node, path)
        if node.traits and step.verb in ("put", "chmod"):
            nofollow.set_traits(path, node.traits)

    def path(self, path: bytes) -> Path:
        return Path(os.fsdecode(self._root), os.fsdecode(path))
