"""An event loop whose time leaps to the next timer whenever nothing is running."""

import asyncio
import selectors
import time
from contextlib import contextmanager
from unittest.mock import patch


class _Selector(selectors.DefaultSelector):
    def __init__(self, loop):
        super().__init__()
        self._loop = loop

    def select(self, timeout=None):
        if self._loop.in_threads or timeout is None:
            return super().select(0 if timeout == 0 else None)
        if not (events := super().select(0)):
            self._loop.elapsed += timeout
        return events


class FakeTimeLoop(asyncio.SelectorEventLoop):
    """Time stands still while a thread works. `wall` is what the system clock said at the start, and can be moved."""

    def __init__(self, wall):
        self.elapsed, self.wall, self.in_threads = 0.0, wall, 0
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

    def hold_time_for(self, future):
        def done(_):
            self.in_threads -= 1

        self.in_threads += 1
        future.add_done_callback(done)
        return future

    @contextmanager
    def as_system_clock(self):
        with patch.object(time, "time", lambda: self.wall + self.elapsed), patch.object(time, "monotonic", self.time):
            yield
