"""What checkpoints are made of. Paths are relative to the workspace, and bytes, because a name need not be text."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

ROOT = b""
Closure = Literal["git", "cache", "large", "unreadable", "unlisted"]
"""Why a folder was not entered."""
_CACHES = b"node_modules __pycache__ .venv .tox .nox .cache .mypy_cache .pytest_cache .ruff_cache".split()
CLOSED_NAMES: dict[bytes, Closure] = {b".git": "git", b".hg": "git", b".svn": "git"}
CLOSED_NAMES.update(dict.fromkeys(_CACHES, "cache"))


class Stat(Struct, frozen=True, array_like=True, gc=False):
    mode: int
    size: int
    modified_ns: int
    changed_ns: int
    inode: int


class Node(Struct, frozen=True, array_like=True, gc=False):
    """What was at a path."""

    mode: int
    size: int = 0
    digest: str = ""
    """Names the stored copy of a file's bytes or a link's target."""
    mark: str = ""
    """Identifies something of which there is no copy. It can be moved back, but not made again."""

    @property
    def is_dir(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


class Tree(Struct):
    """A workspace, or some paths in it, at one moment."""

    taken_ns: int = 0
    """By the host's clock, just before the listing."""
    stats: dict[bytes, Stat] = {}
    closed: dict[bytes, Closure] = {}
    digests: dict[bytes, str] = {}
    explored_at: float = 0
    """When the folders that are closed as large were last found to be so."""

    def node(self, path: bytes) -> Node | None:
        if (info := self.stats.get(path)) is None:
            return None
        if stat.S_ISDIR(info.mode):
            return Node(info.mode, mark=self.mark(path) if path in self.closed else "")
        if digest := self.digests.get(path):
            return Node(stat.S_IFLNK if stat.S_ISLNK(info.mode) else info.mode, info.size, digest)
        return Node(info.mode, info.size, mark=self.mark(path))

    def mark(self, path: bytes) -> str:
        """Survives a move. An inode alone would not do, as the next new file often reuses it."""
        info, name = self.stats[path], path.rpartition(b"/")[2]
        if name in CLOSED_NAMES:
            return f"{info.inode} {name.decode()}"
        return f"{info.inode} {info.size} {info.modified_ns}"

    def hides(self, path: bytes) -> bool:
        return ROOT in self.closed or any(folder in self.closed for folder in parents(path))


class Change(Struct, frozen=True, array_like=True):
    path: bytes
    before: Node | None
    after: Node | None
    doubtful: bool = False
    """It may be the user's: it came after Famulus had died, or while a background command ran."""

    @property
    def name(self) -> str:
        node = self.after or self.before
        return shown(self.path) + ("/" if node and node.is_dir else "")

    @property
    def is_cache(self) -> bool:
        return CLOSED_NAMES.get(self.path.rpartition(b"/")[2]) == "cache"

    @property
    def verb(self) -> Literal["added", "deleted", "changed"]:
        return "added" if self.before is None else "deleted" if self.after is None else "changed"


class Action(Struct, frozen=True):
    """What made a checkpoint's changes."""

    label: str
    session: str = ""
    turn: str = ""
    """The same for all the actions that one request led to."""
    call: str = ""
    background: bool = False
    """It goes on while the user works, so its changes cannot be told from theirs."""
    undoes: int = 0
    """For a rollback, the checkpoint that it went back to."""


class Checkpoint(Struct, frozen=True):
    number: int
    at: float
    action: Action
    changes: tuple[Change, ...]
    interrupted: bool = False
    overflowed: tuple[bytes, ...] = ()
    """Folders that the action made too large to list. What it added to them is not among the changes."""
    undone: bool = False
    """Worked out from later rollbacks, not stored."""


class Pending(Struct, frozen=True):
    """An action that has begun. It is on disk first, so that a crash leaves it undoable."""

    action: Action
    at: float
    before: Tree
    paths: tuple[bytes, ...] | None
    """All that it can change, when that is known."""
    newest: int
    """The last checkpoint at its start."""


def parents(path: bytes) -> Iterator[bytes]:
    """Nearest first, without the root."""
    while path := path.rpartition(b"/")[0]:
        yield path


def shown(path: bytes) -> str:
    """A name that is safe to print."""
    text = path.decode(errors="backslashreplace")
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


Keep = Callable[[bytes], str]
"""Stores bytes and returns their digest."""


class Step(Struct, frozen=True):
    """One operation of a restore. `remove` never removes a folder that holds anything."""

    verb: Literal["remove", "mkdir", "chmod", "move", "put"]
    path: bytes
    node: Node
    source: bytes = b""


class Disk(Protocol):
    async def survey(self, limit: int, earlier: Tree | None) -> Tree:
        """About `limit` entries at most. Given an `earlier` tree, it enters the same folders as far as it can."""

    async def inspect(self, paths: Iterable[bytes]) -> Tree:
        """Just these paths, as far as they exist."""

    async def fetch(self, files: Mapping[bytes, Stat], keep: Keep) -> dict[bytes, str]:
        """Keep each file's bytes or link's target. What cannot be read is left out."""

    async def resolve(self, paths: Sequence[str]) -> list[bytes]:
        """What writing to these absolute paths, or removing them, would affect. Absolute if outside the workspace."""

    async def apply(self, steps: Sequence[Step], load: Callable[[str], bytes]) -> dict[bytes, str]:
        """Says why each step that failed did. Only a failed move stops the rest, which could overwrite its source."""


def relative(root: bytes, paths: Iterable[str | bytes | Path]) -> list[bytes]:
    """Those that are not under `root` stay absolute."""
    return [os.fsencode(path).removeprefix(root.rstrip(b"/") + b"/") for path in paths]
