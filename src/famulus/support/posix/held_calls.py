"""System calls that `linux.restrict` holds up until Famulus answers them."""

import errno
import fcntl
import math
import os
import select
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103, 0x40082104
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_CONTINUE = _REPLACE = _WAKE_ON_SAME_CORE = 1
_AS_RESULT = 2
LONGEST_WAIT = 2
"""Seconds after which a caller that is running has surely had its turn on a core."""


class HeldCall:
    def __init__(self, requests: int) -> None:
        """Raises `OSError` if the caller has gone."""
        fcntl.ioctl(requests, _RECEIVE, notification := bytearray(_NOTIFICATION.size))
        self._requests, self._answered = requests, math.inf
        self.id, self.thread, _, self.number, _, _, *self.arguments = _NOTIFICATION.unpack(notification)

    def read(self, address: int, size: int) -> bytes:
        """From the caller's memory, as far as it goes."""
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            data = os.pread(memory, size, address & (2**56 - 1))  # ARM allows a tag in the top byte.
        except OSError:
            raise OSError(errno.EFAULT, os.strerror(errno.EFAULT)) from None
        finally:
            os.close(memory)
        fcntl.ioctl(self._requests, _IS_VALID, struct.pack("Q", self.id))  # The thread's id is still the caller's.
        return data

    def has_returned(self) -> bool:
        try:
            now = Path(f"/proc/{self.thread}/syscall").read_text().split()
        except OSError:
            return True
        if now[:1] == ["running"]:
            return time.monotonic() - self._answered > LONGEST_WAIT
        return now[:1] != [str(self.number)] or [int(each, 16) for each in now[1:7]] != self.arguments

    def replace_descriptor(self, theirs: int, ours: int, flags: int) -> None:
        fcntl.ioctl(self._requests, _ADD_DESCRIPTOR, struct.pack("QIIII", self.id, _REPLACE, ours, theirs, flags))

    def return_descriptor(self, ours: int, flags: int) -> None:
        """As the call's result."""
        fcntl.ioctl(self._requests, _ADD_DESCRIPTOR, struct.pack("QIIII", self.id, _AS_RESULT, ours, 0, flags))

    def proceed(self) -> None:
        """Let the kernel carry it out, under the sandbox's other rules."""
        self._answer(0, _CONTINUE)

    def succeed(self) -> None:
        self._answer(0, 0)

    def fail(self, error: int) -> None:
        self._answer(-error, 0)

    def _answer(self, error: int, flags: int) -> None:
        self._answered = time.monotonic()
        with suppress(OSError):  # The caller was killed.
            fcntl.ioctl(self._requests, _SEND, struct.pack("QqiI", self.id, 0, error, flags))


def held_calls(requests: int) -> Iterator[HeldCall]:
    """Waits for each, until nobody is left to call. Then the descriptor is closed, and any later call fails."""
    with suppress(OSError):  # before Linux 6.6
        fcntl.ioctl(requests, _SET_FLAGS, _WAKE_ON_SAME_CORE)
    waiting = select.poll()
    waiting.register(requests, select.POLLIN)
    try:
        while not (events := waiting.poll()[0][1]) & (select.POLLHUP | select.POLLNVAL):
            if events & select.POLLIN:
                with suppress(OSError):
                    yield HeldCall(requests)
    finally:
        os.close(requests)
