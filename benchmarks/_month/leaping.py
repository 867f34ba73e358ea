"""Runs a Python program whose clocks leap ahead when told to: `leaping.py PORT START MODULE [ARGUMENTS]`.

Each line from the port is a number of seconds, and is answered once the leap is made. Whatever sleeps or waits for a
time feels the leap, except for HTTP and Telegram clients, which would take it for an outage. Standard library only,
since it runs in each agent's own environment.
"""

import asyncio
import ctypes
import datetime
import gc
import heapq
import os
import runpy
import socket
import sys
import threading
import time
import weakref

real_time, real_monotonic, real_wait = time.time, time.monotonic, threading.Event.wait
NETWORK = ("anyio", "aiohttp")


class Clock:
    def __init__(self, start):
        self._ahead, self._leapt = start - real_time(), 0.0
        self._loops, self._conditions = weakref.WeakSet(), weakref.WeakSet()

    def install(self):
        time.time = lambda: real_time() + self._ahead + self._leapt
        time.time_ns = lambda: int(time.time() * 1e9)
        time.monotonic = self._monotonic
        asyncio.BaseEventLoop.time = lambda loop: self._loops.add(loop) or real_monotonic()
        threading.Event.wait = lambda event, timeout=None: self._wait(event, timeout)
        # A subclass would not do, as libraries compare types with `datetime` itself.
        methods = gc.get_referents(datetime.datetime.__dict__)[0]
        methods["now"] = classmethod(lambda cls, tz=None: cls.fromtimestamp(time.time(), tz))
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime.datetime))

    def follow(self, connection):
        for line in connection.makefile():
            self._leap(float(line))
            connection.sendall(b"\n")
        os._exit(1)  # the driver has gone

    def _monotonic(self):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        return real_monotonic() + (0 if "telegram" in caller else self._leapt)

    def _leap(self, seconds):
        self._leapt += seconds
        for loop in list(self._loops):
            if loop.is_running():
                loop.call_soon_threadsafe(_hasten, loop, seconds)
        for condition in list(self._conditions):
            with condition:
                condition.notify_all()

    def _wait(self, event, timeout):
        if timeout is None or timeout < 5:
            return real_wait(event, timeout)
        deadline = time.monotonic() + timeout
        self._conditions.add(event._cond)
        with event._cond:
            while not event.is_set() and (left := deadline - time.monotonic()) > 0:
                event._cond.wait(left)
        return event.is_set()


def _hasten(loop, seconds):
    for timer in loop._scheduled:
        if not (getattr(timer._callback, "__module__", None) or "").startswith(NETWORK):
            timer._when -= seconds
    heapq.heapify(loop._scheduled)


if __name__ == "__main__":
    _, port, start, *sys.argv = sys.argv
    clock = Clock(float(start))
    clock.install()
    driver = socket.create_connection(("127.0.0.1", int(port)))
    threading.Thread(target=clock.follow, args=(driver,), daemon=True).start()
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
