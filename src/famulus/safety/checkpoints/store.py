"""One workspace's checkpoints on disk. Whoever changes them holds `locked`."""

import os
import shutil
import stat
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from famulus.core.errors import BadInput
from famulus.core.settings.safety import CheckpointSettings
from famulus.safety.checkpoints.model import Checkpoint, Pending, Tree
from famulus.support.blobs import Blobs
from famulus.support.posix.locks import FileLock, is_locked

MB = 2**20
DAY = 86_400
T = TypeVar("T")


class Store:
    """`objects/` holds contents by SHA-256, `history/` a record per checkpoint and `pending/` one per running action.

    `tree` is the workspace as last seen, which spares reading the files that have not changed since.
    """

    def __init__(self, folder: Path, place: str) -> None:
        self.folder = folder
        self._place = place
        self.grew = False
        self._objects = folder / "objects"
        self._blobs = Blobs(self._objects, durable=False)

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        lock = _lock_of(self.folder)
        await lock.wait()
        try:
            if not (self.folder / "place").exists():
                for name in ("", "objects", "history", "pending"):
                    (self.folder / name).mkdir(0o700, exist_ok=True)
                (self.folder / "place").write_bytes(os.fsencode(self._place))
            os.utime(self.folder)
            yield
        finally:
            lock.release()

    def keep(self, data: bytes) -> str:
        digest, is_new = self._blobs.keep(data)
        self.grew |= is_new
        return digest

    def load(self, digest: str) -> bytes:
        if (data := self._blobs.load(digest)) is None:
            raise BadInput(f"its saved copy in {self._objects} is missing or damaged")
        return data

    def last_tree(self) -> Tree:
        return _read(self.folder / "tree", Tree) or Tree()

    def save_tree(self, tree: Tree) -> None:
        _write(self.folder / "tree", tree)

    def numbers(self) -> list[int]:
        return sorted(int(path.name) for path in (self.folder / "history").glob("*") if path.name.isdecimal())

    def newest(self) -> int:
        """Counted apart from the records, so that a number is never used again after they expire."""
        return _read(self.folder / "newest", int) or max(self.numbers(), default=0)

    def history(self, after: int = 0) -> list[Checkpoint]:
        """Oldest first."""
        records = (_read(self._record(number), Checkpoint) for number in self.numbers() if number > after)
        return [record for record in records if record]

    def timeline(self) -> list[Checkpoint]:
        """Newest first, with `undone` worked out."""
        timeline, undone_from = [], float("inf")
        for checkpoint in reversed(self.history()):
            if checkpoint.number >= undone_from:
                checkpoint = replace(checkpoint, undone=True)
            elif checkpoint.action.undoes:
                undone_from = checkpoint.action.undoes
            timeline.append(checkpoint)
        return timeline

    def add(self, checkpoint: Checkpoint) -> None:
        self.grew = True
        _write(self.folder / "newest", checkpoint.number)
        _write(self._record(checkpoint.number), checkpoint)

    def hold(self, pending: Pending) -> FileLock:
        """The record is locked for as long as its action's process lives."""
        lock = FileLock(self.folder / "pending" / f"{time.time_ns()}-{os.urandom(4).hex()}")
        lock.acquire()
        try:
            lock.path.write_bytes(msgspec.msgpack.encode(pending))
        except OSError:
            lock.release()
            raise
        return lock

    def abandoned(self) -> Iterator[tuple[Pending, float]]:
        """Each action whose process died, and when it last lived. It is dropped once the caller has dealt with it."""
        for path in sorted((self.folder / "pending").iterdir()):
            if not is_locked(path):
                if pending := _read(path, Pending):
                    yield pending, path.stat().st_mtime
                path.unlink()

    def tidy(self, settings: CheckpointSettings) -> None:
        """Drop the checkpoints that are past a limit, oldest first, and the contents that nothing needs."""
        pending = (_read(path, Pending) for path in (self.folder / "pending").iterdir())
        needed: dict[str, int] = {}
        for tree in (self.last_tree(), *(each.before for each in pending if each)):
            needed.update((digest, tree.stats[path].size) for path, digest in tree.digests.items())
        room = settings.max_size_mb * MB - sum(needed.values())
        history, kept = self.history(), set()
        for count, checkpoint in enumerate(reversed(history)):
            nodes = (node for change in checkpoint.changes for node in (change.before, change.after))
            sizes = {node.digest: node.size for node in nodes if node and node.digest and node.digest not in needed}
            room -= sum(sizes.values())
            # However many steps the latest request took, it can be undone as a whole.
            latest = checkpoint.action.turn and checkpoint.action.turn == history[-1].action.turn
            surplus = count >= settings.max_snapshots and not latest
            if (count and (room < 0 or surplus)) or time.time() - checkpoint.at > settings.retention_days * DAY:
                break
            needed |= sizes
            kept.add(checkpoint.number)
        for number in set(self.numbers()) - kept:
            self._record(number).unlink()
        for name in set(os.listdir(self._objects)) - needed.keys():  # noqa: PTH208 - many times faster
            (self._objects / name).unlink()
        self.grew = False

    def _record(self, number: int) -> Path:
        return self.folder / "history" / str(number)


def stores(root: Path) -> dict[Path, str]:
    """Each store's folder, and the workspace that it is for."""
    found = {}
    for path in root.glob("*/place"):
        with suppress(FileNotFoundError):
            found[path.parent] = os.fsdecode(path.read_bytes())
    return found


def expire_others(new: Path, settings: CheckpointSettings) -> None:
    """Each new store clears out the expired and the longest unused, which bounds them all together."""
    with suppress(FileNotFoundError):
        others = sorted(stores(new.parent).keys() - {new}, key=lambda folder: -folder.stat().st_mtime)
        for rank, folder in enumerate(others, start=2):
            discard(folder, idle_days=settings.retention_days if rank <= settings.max_workspaces else 0)


def disk_usage(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            info = path.stat()
            total += info.st_size if stat.S_ISREG(info.st_mode) else 0
    return total


def discard(folder: Path, *, idle_days: float = 0) -> bool:
    """Delete a store, unless it is in use or was used within `idle_days`."""
    lock = _lock_of(folder)
    try:
        if time.time() - folder.stat().st_mtime < idle_days * DAY or not lock.acquire():
            return False
        if any(map(is_locked, (folder / "pending").glob("*"))):
            return False
        for name in ("tree", "place"):  # First, since they vouch for the rest.
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder)
    except FileNotFoundError:
        return False
    finally:
        lock.release()
    return True


def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder.with_suffix(".lock"))


def _read(path: Path, kind: type[T]) -> T | None:
    """A record that a power cut damaged counts as absent."""
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _write(path: Path, value: object) -> None:
    """Atomic, but not flushed to the device as `write_atomically` is: that would slow every command."""
    draft = path.with_name("draft")
    draft.write_bytes(msgspec.msgpack.encode(value))
    draft.replace(path)
