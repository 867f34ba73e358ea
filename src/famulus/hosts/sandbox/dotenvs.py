"""Finding other projects' `.env` files. A mount cannot match names, so each has to be known before a command starts."""

import asyncio
import math
import os
import sys
import threading
import time
import zlib
from collections import Counter, deque
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from pathlib import Path

from famulus.hosts.sandbox.rules import DOTENV, entries, is_within, lineage, parent, stamp
from famulus.support.files import write_atomically

_NEAREST, _LONGEST_LISTING = 3000, 500
_MOST_HIDDEN = 500
_FRESH_SECONDS, _STALE_SECONDS = 30, 3600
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
        self._search: Future[list[str]] | None = None
        self._rest: float = _FRESH_SECONDS
        self._read = 0

    async def news(self) -> list[str]:
        """All, or none if the index is as it was the last time. This waits only for one that is missing or stale."""
        age = math.inf
        with suppress(OSError):
            age = abs(time.time() - self._file.stat().st_mtime)
        if age > self._rest and (not self._search or self._search.done()):
            self._search = Future()
            self._search.set_running_or_notify_cancel()
            # Not an executor's thread, for which the process would wait at its end.
            threading.Thread(target=self._renew, args=(self._search,), name="dotenv search", daemon=True).start()
        if age > _STALE_SECONDS and self._search:
            return await asyncio.wrap_future(self._search)
        if (now := stamp(str(self._file))) == self._read:
            return []
        self._read = now
        return os.fsdecode(self._file.read_bytes()).split("\0")

    def _renew(self, search: Future[list[str]]) -> None:
        try:
            began = time.monotonic()
            linked = [os.path.realpath(path) for path in entries(self.roots[0]) if _is_linked_folder(path)]
            elsewhere = [path for path in linked if path != "/" and not is_within(path, self.roots[0])]
            skipped = _remote_mounts() | _dot_entries(self.roots[0])
            found = _search([*self.roots, *(set(elsewhere) - skipped)], skipped, sys.maxsize, None)
            self._rest = min(max(_FRESH_SECONDS, _REST * (time.monotonic() - began)), _STALE_SECONDS / 2)
            write_atomically(self._file, os.fsencode("\0".join(found)), mode=0o600)
        except Exception as error:  # noqa: BLE001 (whoever waits gets it)
            search.set_exception(error)
        else:
            search.set_result(found)


def nearest(roots: list[str], skipped: str) -> list[str]:
    """A search that is quick enough to wait for."""
    return _search(roots, {skipped} | _dot_entries(roots[0]), _NEAREST, _LONGEST_LISTING)


def few_enough(paths: set[str]) -> set[str]:
    """Each takes a mount. Past a limit, the folder with the most entries that hold one is hidden whole instead."""
    while len(paths) > _MOST_HIDDEN:
        holders = {holder for path in paths for holder in lineage(path)}
        ((folder, _),) = Counter(map(parent, sorted(holders, reverse=True))).most_common(1)
        paths = {folder, *(path for path in paths if not is_within(path, folder))}
    return paths


def _search(roots: list[str], skipped: Collection[str], most_folders: int, most_entries: int | None) -> list[str]:
    found: list[str] = []
    waiting = deque(roots)
    while waiting and (most_folders := most_folders - 1) >= 0:
        folder = waiting.popleft()
        if most_entries and os.path.lexists(f"{folder}/.env"):  # however long the listing is
            found.append(f"{folder}/.env")
        with suppress(OSError), os.scandir(folder) as listing:
            for entry in islice(listing, most_entries):
                if entry.is_dir(follow_symlinks=False):
                    if not (entry.name in _UNSEARCHED or entry.path in skipped):
                        waiting.append(entry.path)
                elif entry.name.startswith(".") and DOTENV.search(entry.path):
                    found.append(entry.path)
    return found


def _dot_entries(folder: str) -> set[str]:
    """Those of the home are hidden anyway, or are toolchains."""
    return {path for path in entries(folder) if path.rpartition("/")[2].startswith(".")}


def _is_linked_folder(path: str) -> bool:
    return Path(path).is_symlink() and Path(path).is_dir() and not Path(path).name.startswith(".")


def _remote_mounts() -> set[str]:
    """To list all of a network drive could take hours."""
    with suppress(OSError):
        rows = (os.fsdecode(line).split() for line in Path("/proc/self/mounts").read_bytes().splitlines())
        return {row[1].replace("\\040", " ") for row in rows if row[2].startswith(_REMOTE)}
    return set()
