"""Finding other projects' `.env` files. A mount cannot match names, so each has to be known before a command starts."""

import asyncio
import math
import os
import sys
import threading
import time
import zlib
from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from famulus.hosts.sandbox.places import DOTENV
from famulus.hosts.sandbox.rules import entries, is_within, lineage, parent, stamp
from famulus.support.files import write_atomically

_NEAREST, _LONGEST_LISTING = 3000, 500
_MOST_HIDDEN = 500
_FRESH_SECONDS, _STALE_SECONDS = 30, 3600
_HEAD_START = 3
"""Seconds. To list a large home that is not in the cache takes minutes."""
_REST = 20
"""So many times as long as a search took, there is no other."""
_UNSEARCHED = {"node_modules", "site-packages", "__pycache__", ".git"}
_UNSEARCHED |= {"Library", "Pictures", "Music", "Movies"} if sys.platform == "darwin" else set()  # macOS would ask.
_REMOTE = ("fuse.", "nfs", "cifs", "smb", "9p", "autofs", "proc", "sysfs")


class Index:
    """All of them below some folders. It is kept in a file, and renewed in the background while commands are run."""

    def __init__(self, roots: list[str], cache: Path) -> None:
        self.roots = roots
        self._file = cache / "dotenvs" / f"{zlib.crc32(os.fsencode(':'.join(roots))):08x}"
        self._search: threading.Thread | None = None
        self._found: list[str] = []
        """By the latest search, so far."""
        self._began, self._rest = -math.inf, float(_FRESH_SECONDS)
        self._read = self._told = 0

    async def news(self) -> list[str]:
        """What has not been told yet. If the index is missing or stale, a search gets a short head start."""
        age = math.inf
        with suppress(OSError):
            age = abs(time.time() - self._file.stat().st_mtime)
        if min(age, time.monotonic() - self._began) > self._rest and not (self._search and self._search.is_alive()):
            self._found, self._told, self._began = [], 0, time.monotonic()
            # Not an executor's thread, for which the process would wait at its end.
            self._search = threading.Thread(target=self._renew, name="dotenv search", daemon=True)
            self._search.start()
        if age > _STALE_SECONDS and self._search and self._search.is_alive():
            await asyncio.to_thread(self._search.join, self._began + _HEAD_START - time.monotonic())
        news = self._found[self._told :]
        self._told += len(news)
        if (now := stamp(str(self._file))) != self._read:
            with suppress(OSError):
                news += os.fsdecode(self._file.read_bytes()).split("\0")
            self._read = now
        return list(dict.fromkeys(news))

    def _renew(self) -> None:
        linked = [os.path.realpath(path) for path in entries(self.roots[0]) if _is_linked_folder(path)]
        elsewhere = [path for path in linked if path != "/" and not is_within(path, self.roots[0])]
        skipped = _remote_mounts() | _dot_entries(self.roots[0])
        for path in _search([*self.roots, *(set(elsewhere) - skipped)], skipped, sys.maxsize, None):
            self._found.append(path)
        self._rest = min(max(_FRESH_SECONDS, _REST * (time.monotonic() - self._began)), _STALE_SECONDS / 2)
        with suppress(OSError):  # On a full disk, a command may be the one that makes room.
            write_atomically(self._file, os.fsencode("\0".join(self._found)), mode=0o600)


def nearest(roots: list[str], skipped: str) -> list[str]:
    """A search that is quick enough to wait for."""
    return list(_search(roots, {skipped} | _dot_entries(roots[0]), _NEAREST, _LONGEST_LISTING))


def few_enough(paths: set[str]) -> set[str]:
    """Each takes a mount. Past a limit, the folder with the most entries that hold one is hidden whole instead."""
    while len(paths) > _MOST_HIDDEN:
        holders = {holder for path in paths for holder in lineage(path)}
        ((folder, _),) = Counter(map(parent, sorted(holders, reverse=True))).most_common(1)
        paths = {folder, *(path for path in paths if not is_within(path, folder))}
    return paths


def _search(roots: list[str], skipped: Collection[str], most_folders: int, most_entries: int | None) -> Iterator[str]:
    waiting = deque(roots)
    while waiting and (most_folders := most_folders - 1) >= 0:
        folder = waiting.popleft()
        if most_entries and os.path.lexists(f"{folder}/.env"):  # however long the listing is
            yield f"{folder}/.env"
        with suppress(OSError), os.scandir(folder) as listing:
            for entry in islice(listing, most_entries):
                if entry.is_dir(follow_symlinks=False):
                    if not (entry.name in _UNSEARCHED or entry.path in skipped):
                        waiting.append(entry.path)
                elif entry.name.startswith(".") and DOTENV.search(entry.path):
                    yield entry.path


def _dot_entries(folder: str) -> set[str]:
    """Those of the home are hidden anyway, or are toolchains."""
    return {path for path in entries(folder) if path.rpartition("/")[2].startswith(".")}


def _is_linked_folder(path: str) -> bool:
    return os.path.islink(path) and os.path.isdir(path) and not Path(path).name.startswith(".")  # noqa: PTH112, PTH114


def _remote_mounts() -> set[str]:
    """To list all of a network drive could take hours."""
    with suppress(OSError):
        rows = (os.fsdecode(line).split() for line in Path("/proc/self/mounts").read_bytes().splitlines())
        return {row[1].replace("\\040", " ") for row in rows if row[2].startswith(_REMOTE)}
    return set()
