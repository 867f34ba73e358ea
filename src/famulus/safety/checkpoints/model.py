"""What checkpoints are made of.

Paths are bytes, because a name need not be text. They are relative to the workspace, or absolute outside it.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from famulus.support.posix.nofollow import Traits

ROOT = b""
MB = 2**20
SMALL = MB // 4
"""Up to this size, a file is known by its SHA-256. A larger one is known by its size and time."""
LINK, COPY = "link-", "copy-"
"""How the names of large files' copies begin."""
CACHES = frozenset(b"node_modules __pycache__ .venv .tox .nox .cache .mypy_cache .pytest_cache .ruff_cache".split())
Closure = Literal["git", "cache", "large", "unreadable", "unlisted"]
"""Why a folder was not entered. `git` is found only in the records of 0.1.0."""
_KNOWN_BY_NAME = CACHES | {b".git", b".hg", b".svn"}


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
    modified_ns: int = 0
    changed_ns: int = 0
    inode: int = 0
    """That of a file with several names, or of a folder that moved."""
    gist: str = ""
    """A digest of the part that matters, for a file that programs rewrite when they only read."""
    traits: Traits | None = None
    """None where they are not known."""

    @property
    def is_hashed(self) -> bool:
        return bool(self.digest) and not self.digest.startswith((LINK, COPY))

    @property
    def is_bare(self) -> bool:
        """A file whose contents were not kept, because they were not about to be lost."""
        return stat.S_ISREG(self.mode) and not (self.digest or self.mark)

    @property
    def is_dir(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


def same(one: Node | None, other: Node | None) -> bool:
    """Nothing shows that they differ."""
    if one is None or other is None:
        return one is other
    if (one.mode, one.mark) != (other.mode, other.mark):
        return False
    if one.gist and other.gist:
        return one.gist == other.gist
    if one.is_hashed and other.is_hashed:
        return one.digest == other.digest
    return (one.size, one.modified_ns) == (other.size, other.modified_ns)


def may_differ(kept: Node | None, other: Node | None) -> bool:
    """Stricter than `same`: a large file can be rewritten and keep its size and time, and traits count too."""
    if kept and other and kept.traits and other.traits and kept.traits != other.traits:
        return True
    if kept and other and kept.digest and not (kept.is_hashed or kept.gist) and kept.changed_ns != other.changed_ns:
        return True
    return not same(kept, other)


class Tree(Struct):
    """A workspace, or some paths in it, at one moment."""

    taken_ns: int = 0
    """By the host's clock, just before the listing."""
    stats: dict[bytes, Stat] = {}
    closed: dict[bytes, Closure] = {}
    digests: dict[bytes, str] = {}
    explored_at: float = 0
    """When the folders that are closed as large were last found to be so."""
    gists: dict[str, str] = {}
    """By digest."""
    traits: dict[bytes, Traits] = {}
    folders: tuple[bytes, ...] = ()
    """Those outside the workspace that it takes in."""
    in_use: tuple[bytes, ...] = ()
    """The databases that programs had open, whose copies are not sound."""

    def node(self, path: bytes) -> Node | None:
        if (info := self.stats.get(path)) is None:
            return None
        digest, traits = self.digests.get(path), self.traits.get(path)
        if stat.S_ISDIR(info.mode):
            return Node(info.mode, mark=self.mark(path) if path in self.closed else "", traits=traits)
        if digest and stat.S_ISLNK(info.mode):
            return Node(stat.S_IFLNK, info.size, digest, traits=traits)
        if digest:
            gist = self.gists.get(digest, "")
            return Node(info.mode, info.size, digest, modified_ns=info.modified_ns, gist=gist, traits=traits)
        return Node(info.mode, info.size, mark=self.mark(path))

    def mark(self, path: bytes) -> str:
        """Survives a move. An inode alone would not do, as the next new file often reuses it."""
        info, name = self.stats[path], path.rpartition(b"/")[2]
        if name in _KNOWN_BY_NAME:
            return f"{info.inode} {name.decode()}"
        return f"{info.inode} {info.size} {info.modified_ns}"

    def hides(self, path: bytes) -> bool:
        return ROOT in self.closed or any(folder in self.closed for folder in parents(path))


class Change(Struct, frozen=True, array_like=True):
    path: bytes
    before: Node | None
    after: Node | None
    doubtful: bool = False
    """It may be somebody else's, wholly or in part."""
    at: int = 0
    """When it began, in nanoseconds."""
    source: bytes = b""
    """Where a folder was moved from, with all that it held."""

    @property
    def is_real(self) -> bool:
        return bool(self.source) or may_differ(self.before, self.after)

    @property
    def name(self) -> str:
        node = self.after or self.before
        return shown(self.path) + ("/" if node and node.is_dir else "")

    @property
    def is_cache(self) -> bool:
        return self.path.rpartition(b"/")[2] in CACHES

    @property
    def verb(self) -> Literal["added", "deleted", "changed", "moved"]:
        if self.source:
            return "moved"
        return "added" if self.before is None else "deleted" if self.after is None else "changed"


class Action(Struct, frozen=True):
    """What made a checkpoint's changes."""

    label: str
    session: str = ""
    turn: str = ""
    """The same for all the actions that one request led to."""
    call: str = ""
    background: bool = False
    """It goes on unwatched while the user works, so its changes cannot be told from theirs."""
    undoes: int = 0
    """For a rollback, the oldest checkpoint that it undid. For a redo, that rollback."""
    undid: tuple[int, ...] = ()
    """All that it undid. In 0.1.0 it is empty, and that was every checkpoint from `undoes` on."""
    conversation: str = ""
    """The session at the top of the chain of delegation, if that is another."""
    job: str = ""
    """The one whose script it is. That has no session."""
    is_hook: bool = False

    @property
    def owner(self) -> str:
        return self.conversation or self.session or self.job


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
    kept: tuple[bytes, ...] = ()
    """For a rollback, the paths that it did not put back."""


class Pending(Struct, frozen=True):
    """An action that has begun. It is on disk first, so that a crash leaves it undoable."""

    action: Action
    at: float
    before: Tree
    paths: tuple[bytes, ...] | None
    """All that it can change, when that is known."""
    newest: int
    """The last checkpoint at its start."""
    targets: tuple[bytes, ...] | None = None
    """Globs for what it says that it changes. Any other change may be somebody else's. None if none can be."""


def parents(path: bytes) -> Iterator[bytes]:
    """Nearest first, without the root."""
    while path := path.rpartition(b"/")[0]:
        yield path


def overlaps(path: bytes, glob: bytes) -> bool:
    """Whether the glob stands for the path, for a folder above it or for something in it."""
    steps = zip(path.split(b"/"), glob.split(b"/"), strict=False)
    return path == ROOT or glob == b"." or all(name == part or fnmatchcase(name, part) for name, part in steps)


def shown(path: bytes) -> str:
    """A name that is safe to print."""
    text = path.decode(errors="backslashreplace")
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def size_in_words(size: float) -> str:
    for unit, scale in (("GB", 2**30), ("MB", MB), ("KB", 2**10)):
        if size >= scale:
            return f"{size / scale:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{size:.0f} bytes"


Keep = Callable[[bytes], str]
"""Stores bytes and returns their digest."""


class Step(Struct, frozen=True):
    """One operation of a restore. `remove` never removes a folder that holds anything."""

    verb: Literal["remove", "mkdir", "chmod", "move", "put"]
    path: bytes
    node: Node
    source: bytes = b""


class Disk(Protocol):
    @property
    def is_local(self) -> bool: ...

    async def survey(self, limit: int, earlier: Tree | None, folders: tuple[bytes, ...]) -> Tree:
        """About `limit` entries at most. Given an `earlier` tree, it enters the same folders as far as it can."""

    async def inspect(self, paths: Iterable[bytes]) -> Tree:
        """Just these paths, as far as they exist."""

    async def fetch(self, files: Mapping[bytes, Stat], keep: Keep) -> dict[bytes, str]:
        """Keep each file's bytes or link's target. What cannot be read is left out."""

    async def traits(self, paths: Collection[bytes]) -> dict[bytes, Traits]: ...

    async def resolve(self, paths: Sequence[str]) -> list[bytes]:
        """What writing to these absolute paths, or removing them, would affect. Absolute if outside the workspace."""

    async def contents(self, folder: bytes) -> set[bytes]:
        """The paths of all the files below it."""

    async def in_use(self, paths: Collection[bytes]) -> set[bytes]:
        """Those that a program has open for writing."""

    async def in_use_below(self, folder: bytes) -> bool: ...

    async def apply(self, steps: Sequence[Step], load: Callable[[str], bytes]) -> dict[bytes, str]:
        """Says why each step that failed did. Only a failed move stops the rest, which could overwrite its source."""


def relative(root: bytes, paths: Iterable[str | bytes | Path]) -> list[bytes]:
    """Those that are not under `root` stay absolute."""
    return [os.fsencode(path).removeprefix(root.rstrip(b"/") + b"/") for path in paths]
