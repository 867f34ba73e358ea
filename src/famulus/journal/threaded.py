"""What both databases do alike.

One thread does all writing, and commits whatever has queued up as one transaction, so that many sessions share
each wait for the disk and the event loop never waits for a commit.
"""

import asyncio
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from famulus.core.errors import StorageError
from famulus.journal.database import Damaged, Tx, Watchers
from famulus.journal.presence import Presence

T = TypeVar("T")

LINGER_SECONDS = 0.05


class Write(Struct):
    work: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    urgent: bool
    synced: bool
    result: Any = None
    error: Exception | None = None


class ThreadedDatabase(ABC):
    name: str

    def __init__(self, run_folder: Path, *, readers: int) -> None:
        self.holder = f"{os.getpid()}-{os.urandom(4).hex()}"
        self.watchers = Watchers()
        self.suspect = False
        self._presence = Presence(run_folder, self.holder)
        self._loop = asyncio.get_running_loop()
        self._writes: SimpleQueue[Write | None] = SimpleQueue()
        self._writer = threading.Thread(target=self._write_forever, name="journal-writer", daemon=True)
        self._readers = ThreadPoolExecutor(readers, "journal-reader")
        self._closed = threading.Event()

    async def read(self, work: Callable[[Tx], T]) -> T:
        self._ensure_open()
        try:
            return await self._loop.run_in_executor(self._readers, self._read, work)
        except msgspec.DecodeError as error:
            raise self._bad_row(error) from error

    async def read_inline(self, work: Callable[[Tx], T]) -> T:
        return await self.read(work)

    def write(self, work: Callable[[Tx], T], *, urgent: bool = True, synced: bool = True) -> asyncio.Future[T]:
        self._ensure_open()
        future: asyncio.Future[T] = self._loop.create_future()
        self._writes.put(Write(work, future, urgent, synced))
        return future

    async def shrink(self) -> int:
        """A server does that by itself."""
        return 0

    async def aclose(self) -> None:
        if self._closed.is_set():
            return
        self._closed.set()
        self._writes.put(None)
        if self._writer.is_alive():
            await self._loop.run_in_executor(self._readers, self._writer.join)
        self._readers.shutdown()
        self._disconnect()
        self._presence.leave()

    @abstractmethod
    def _read(self, work: Callable[[Tx], T]) -> T: ...

    @abstractmethod
    def _write_forever(self) -> None: ...

    @abstractmethod
    def _disconnect(self) -> None: ...

    def _bad_row(self, error: msgspec.DecodeError) -> Damaged:
        self.suspect = True
        return Damaged(self.name, f"a row cannot be read ({error})")

    def _ensure_open(self) -> None:
        if self._closed.is_set():
            raise StorageError("The journal has been closed.")

    def _next_batch(self, patience: float, most: int) -> tuple[list[Write], bool]:
        """What has queued up, and whether it is the last."""
        batch: list[Write] = []
        with suppress(Empty):
            while len(batch) < most:
                if (write := self._writes.get(timeout=patience)) is None:
                    return batch, True
                batch.append(write)
                patience = 0 if write.urgent else min(patience, LINGER_SECONDS)
        return batch, False

    def _call_soon(self, callback: Callable[..., None], *args: object) -> None:
        with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
            self._loop.call_soon_threadsafe(callback, *args)

    def _announce(self, batch: list[Write], topics: Iterable[str]) -> None:
        for write in batch:
            if write.future.cancelled():
                continue
            if isinstance(write.error, msgspec.DecodeError):
                write.future.set_exception(self._bad_row(write.error))
            elif write.error:
                write.future.set_exception(write.error)
            else:
                write.future.set_result(write.result)
        self.watchers.wake(topics)
