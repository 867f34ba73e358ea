"""An event loop whose time leaps to the next timer whenever nothing is running, and a journal to go with it."""

import asyncio
import selectors
import time
from contextlib import contextmanager
from unittest.mock import patch

from famulus.journal.sqlite import SqliteDatabase, SqliteTx
from famulus.journal.threaded import Write


class _Selector(selectors.DefaultSelector):
    def __init__(self, loop):
        super().__init__()
        self._loop = loop

    def select(self, timeout=None):
        if timeout == 0:
            return []
        if timeout is None:
            return super().select()
        if not (events := super().select(0)):
            self._loop.elapsed += timeout
        return events


class FakeTimeLoop(asyncio.SelectorEventLoop):
    """`wall` is what the system clock said at the start, and can be moved."""

    def __init__(self, wall):
        self.elapsed, self.wall = 0.0, wall
        super().__init__(_Selector(self))
        self._clock_resolution = 1e-6  # a year's seconds leave a float no finer digits

    def time(self):
        return self.elapsed

    def run_in_executor(self, executor, function, *args):
        """On the spot, since switching threads would take most of the time."""
        future = self.create_future()
        try:
            future.set_result(function(*args))
        except Exception as error:  # noqa: BLE001
            future.set_exception(error)
        return future

    @contextmanager
    def as_system_clock(self):
        with patch.object(time, "time", lambda: self.wall + self.elapsed), patch.object(time, "monotonic", self.time):
            yield


class UnthreadedDatabase(SqliteDatabase):
    """Reads and writes on the spot, since threads and commits would take half of the time.

    Each write is still all or nothing, but the file only gets them when it is shrunk or closed.
    """

    def _prepare(self):
        super()._prepare()
        (self._connection,) = self._idle_readers
        self._connection.executescript("PRAGMA cache_size = -64000; BEGIN")

    def _write_forever(self):
        pass

    async def read(self, work):
        return work(SqliteTx(self._connection, self._presence))

    read_inline = read

    def write(self, work, *, urgent=True, synced=True):
        tx, write = SqliteTx(self._connection, self._presence), Write(work, self._loop.create_future(), urgent, synced)
        tx.run("SAVEPOINT write")
        try:
            write.result = work(tx)
        except Exception as error:  # noqa: BLE001
            write.error = error
            tx.run("ROLLBACK TO write")
        tx.run("RELEASE write")
        self._loop.call_soon(self._announce, [write], tx.topics)
        return write.future

    async def shrink(self):
        self._connection.commit()
        try:
            return await super().shrink()
        finally:
            self._connection.execute("BEGIN")

    async def aclose(self):
        self._connection.commit()
        await super().aclose()
