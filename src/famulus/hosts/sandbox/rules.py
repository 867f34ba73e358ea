"""What may be done to which path. Each mechanism, and the file tools, enforce this one table."""

import os
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

Access = Literal["write", "read", "hidden"]


class Rules(Struct, frozen=True):
    paths: Mapping[str, Access]
    """The deepest entry above a path decides. What has none can be read."""
    git: tuple[str, ...] = ()
    """Existing hooks and settings of repositories, to be read-only as well where the mechanism can do that."""
    network: bool = True
    """Whether it is open. Otherwise the proxy is the only way out."""
    apart: bool = False
    """They are for someone other than the owner, who must not even learn the names of hidden files."""

    def access(self, path: str) -> Access:
        while path not in self.paths and path != "/":
            path = parent(path)
        return self.paths.get(path, "read")

    def existing(self) -> "Rules":
        """Only the entries that are real files or folders and that change anything, outermost first."""
        kept: dict[str, Access] = {}
        for path in sorted(self.paths):
            if self.paths[path] != Rules(kept).access(path) and is_real(path):
                kept[path] = self.paths[path]
        return Rules(kept, self.git, self.network, self.apart)

    def pinned(self) -> set[str]:
        """Writable folders that must stay where they are, since moving one would take a protected path with it."""
        return {
            folder
            for path in (*(path for path, access in self.paths.items() if access != "write"), *self.git)
            for folder in lineage(parent(path))
            if folder not in self.paths and self.access(folder) == "write"
            if path in self.paths or "/.git/" in f"{folder}/"
        }


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def lineage(path: str) -> Iterator[str]:
    """The path, then each folder above it."""
    yield path
    while path != "/":
        yield (path := parent(path))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_real(path: str) -> bool:
    """It exists, and no link leads to it."""
    return os.path.lexists(path) and os.path.realpath(path) == path


def inode(path: str) -> int:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return 0


def stamp(path: str) -> int:
    """Changes when the file is replaced, even if its inode number is used again."""
    try:
        found = os.stat(path)  # noqa: PTH116 (pathlib would double the cost of every command)
    except OSError:
        return 0
    return found.st_ino ^ found.st_ctime_ns


def entries(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as found:
            return sorted(entry.path for entry in found)
    except OSError:
        return []
