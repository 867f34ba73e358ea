"""The changes of an action that is under way. Each is written down before it happens, so a crash leaves it undoable."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from famulus.safety.checkpoints.model import Action, Change
from famulus.support.posix.flushing import flush_soon
from famulus.support.posix.locks import FileLock

SUFFIX = ".log"


class Log:
    """A line of JSON for the action, and one for each change. It is locked for as long as its process lives."""

    def __init__(self, path: Path, action: Action, began: float) -> None:
        self._lock = FileLock(path)
        self._lock.acquire(wait=True)
        try:
            self._append((action, began))
        except OSError:
            self.discard()
            raise

    def add(self, change: Change, *, settled: bool = False) -> None:
        """Until it is settled, only its `before` is known."""
        self._append((change, settled))

    def beat(self) -> None:
        """After a crash, the file's time tells the action's changes from those that were made later."""
        with suppress(OSError):
            os.utime(self._lock.path)

    def abandon(self) -> None:
        self._lock.release()

    def discard(self) -> None:
        self._lock.path.unlink(missing_ok=True)
        self._lock.release()

    def _append(self, value: object) -> None:
        with self._lock.path.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(value))
        flush_soon(self._lock.path)


class Logged(Struct):
    action: Action
    began: float
    changes: list[tuple[Change, bool]]
    """Each with whether it was settled."""


def read_log(path: Path) -> Logged | None:
    """A line that a crash or a full disk cut short is left out. Its change did not happen."""
    try:
        first, *lines = path.read_bytes()[1:].split(b"\n")
        action, began = msgspec.json.decode(first, type=tuple[Action, float])
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    decoder, latest = msgspec.json.Decoder(tuple[Change, bool]), {}
    for line in lines:
        with suppress(msgspec.DecodeError):
            change, settled = decoder.decode(line)
            latest[change.at, change.path] = change, settled
    return Logged(action, began, list(latest.values()))
