"""One workspace's checkpoints on disk. Whoever changes them holds `locked`."""

import hashlib
import os
import shutil
import stat
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from famulus.core.errors import BadInput
from famulus.core.settings.safety import CheckpointSettings
from famulus.safety.checkpoints.copies import Copies, own_space
from famulus.safety.checkpoints.log import SUFFIX, Log, Logged, read_log
from famulus.safety.checkpoints.model import MB, Action, Change, Checkpoint, Node, Pending, Tree
from famulus.safety.checkpoints.timeline import with_states
from famulus.support.blobs import Blobs
from famulus.support.posix.flushing import flush_soon
from famulus.support.posix.locks import FileLock, is_locked, locked

DAY = 86_400
_KEPT_OF_A_SCRIPT = 10
T = TypeVar("T")


class Store:
    """`objects/` holds contents, `history/` a record per checkpoint and `pending/` one per running action.

    `tree` is the latest snapshot, which spares reading the files that have not changed since.
    """

    def __init__(self, folder: Path, place: str) -> None:
        self.folder = folder
        self.place = place
        self.grew = self.is_new = False
        self._objects = folder / "objects"
        self._blobs = Blobs(self._objects, durable=False)
        self.copies = Copies(self._objects)

    @classmethod
    def of(cls, root: Path, place: str) -> "Store":
        return cls(root / hashlib.sha256(os.fsencode(place)).hexdigest()[:20], place)

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        lock = _lock_of(self.folder)
        await lock.wait()
        try:
            self._prepare()
            os.utime(self.folder)
            yield
        finally:
            lock.release()

    def keeping(self) -> AbstractContextManager[None]:
        """Without `locked`, hold this from keeping a file until it is in a log, or `tidy` could take it for waste."""
        self._prepare()
        return locked(self.folder / "keeping")

    def has(self, node: Node | None) -> bool:
        """False if it names a copy that is gone or has changed size."""
        if not (node and node.digest):
            return True
        with suppress(BadInput, FileNotFoundError):
            info = (self._objects / node.digest).stat() if node.is_hashed else self.copies.check(node)
            return info.st_size == node.size
        return False

    def keep(self, data: bytes) -> str:
        digest, is_new = self._blobs.keep(data)
        if is_new:
            self.grew = True
            flush_soon(self._objects / digest)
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
        return with_states(self.history())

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
        flush_soon(lock.path)
        return lock

    def start_log(self, action: Action, began: float) -> Log:
        self.grew = True
        return Log(self.folder / "pending" / f"{time.time_ns()}-{os.urandom(4).hex()}{SUFFIX}", action, began)

    def abandoned(self) -> Iterator[tuple[Pending | Logged, float]]:
        """Each action whose process died, and when it last lived. It is dropped once the caller has dealt with it."""
        paths = sorted((self.folder / "pending").iterdir())
        if not all(map(is_locked, paths)):
            with self.keeping():  # A log is not locked in the instant of its making.
                paths = [path for path in paths if not is_locked(path) and path.exists()]
            for path in paths:
                if pending := _read_pending(path):
                    yield pending, path.stat().st_mtime
                path.unlink()

    def tidy(self, settings: CheckpointSettings) -> None:
        """Drop the checkpoints that are past a limit, oldest first, and the contents that nothing needs."""
        with self.keeping():
            self._tidy(settings)

    def _tidy(self, settings: CheckpointSettings) -> None:
        pending = [_read_pending(path) for path in (self.folder / "pending").iterdir()]
        needed: dict[str, int] = {}
        for tree in (self.last_tree(), *(each.before for each in pending if isinstance(each, Pending))):
            needed.update((digest, tree.stats[path].size) for path, digest in tree.digests.items())
        for logged in (each for each in pending if isinstance(each, Logged)):
            needed |= self._sizes(change for change, _ in logged.changes)
        room = settings.max_size_mb * MB - sum(needed.values())
        kept = set()
        for history, most in _by_precedence(self.history(), settings):
            for count, checkpoint in enumerate(reversed(history)):
                sizes = {name: size for name, size in self._sizes(checkpoint.changes).items() if name not in needed}
                # However many steps the latest request took, it can be undone as a whole.
                latest = checkpoint.action.turn and checkpoint.action.turn == history[-1].action.turn
                surplus = count and not latest and (room < sum(sizes.values()) or count >= most)
                if surplus or time.time() - checkpoint.at > settings.retention_days * DAY:
                    break
                room -= sum(sizes.values())
                needed |= sizes
                kept.add(checkpoint.number)
        for number in set(self.numbers()) - kept:
            self._record(number).unlink()
        for name in set(os.listdir(self._objects)) - needed.keys():  # noqa: PTH208 - many times faster
            (self._objects / name).unlink()
        self.grew = False

    def _sizes(self, changes: Iterable[Change]) -> dict[str, int]:
        """The space that each copy takes. A hard link takes none that the file did not."""
        sizes = {}
        for node in (node for change in changes for node in (change.before, change.after) if node and node.digest):
            sizes[node.digest] = node.size if node.is_hashed else self.copies.space(node.digest)
        return sizes

    def _prepare(self) -> None:
        if not (self.folder / "place").exists():
            self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            for name in ("", "objects", "history", "pending"):
                (self.folder / name).mkdir(0o700, exist_ok=True)
            (self.folder / "place").write_bytes(os.fsencode(self.place))
            flush_soon(self.folder / "place")
            self.is_new = True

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
            total += own_space(path, info) if stat.S_ISREG(info.st_mode) else 0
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


def _read_pending(path: Path) -> Pending | Logged | None:
    return read_log(path) if path.suffix == SUFFIX else _read(path, Pending)


def _read(path: Path, kind: type[T]) -> T | None:
    """A record that a power cut damaged counts as absent."""
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _write(path: Path, value: object) -> None:
    """Atomic, but it does not wait for the device as `write_atomically` does: that would slow every command."""
    draft = path.with_name("draft")
    draft.write_bytes(msgspec.msgpack.encode(value))
    draft.replace(path)
    flush_soon(path)


def _by_precedence(history: list[Checkpoint], settings: CheckpointSettings) -> list[tuple[list[Checkpoint], int]]:
    """With how many of each to keep. A script that runs every minute must not push out what the agent did."""
    by_script: dict[str, list[Checkpoint]] = {"": []}
    for checkpoint in history:
        by_script.setdefault("hooks" if checkpoint.action.is_hook else checkpoint.action.job, []).append(checkpoint)
    return [(each, _KEPT_OF_A_SCRIPT if script else settings.max_snapshots) for script, each in by_script.items()]
