"""Answering the connect(2) calls that `linux.restrict` holds up.

The caller could change the address after it was checked. So the connection is made here, and takes its socket's place.
"""

import errno
import fcntl
import os
import re
import select
import socket
import struct
from contextlib import suppress
from pathlib import Path

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_CONTINUE = _REPLACE = 1
_LONGEST_ADDRESS = 128


class Attempt:
    """One call, which waits until it is answered."""

    def __init__(self, requests: int) -> None:
        """Raises `EOFError` when nobody is left to call, and `OSError` if this caller has gone."""
        waiting = select.poll()
        waiting.register(requests, select.POLLIN)
        events = dict(waiting.poll(0)).get(requests, 0)
        if not events & select.POLLIN:  # Receiving would block.
            raise EOFError if events else BlockingIOError
        fcntl.ioctl(requests, _RECEIVE, notification := bytearray(_NOTIFICATION.size))
        self._requests = requests
        self._id, self._pid, _, _, _, _, descriptor, self._pointer, size, *_ = _NOTIFICATION.unpack(notification)
        self._descriptor, self._size = descriptor & 0x7FFFFFFF, min(size & 0xFFFFFFFF, _LONGEST_ADDRESS)

    def address(self) -> tuple[str, int] | str:
        """An IP address and a port, or the real path of a socket file. Empty for an abstract socket."""
        with Path(f"/proc/{self._pid}/mem").open("rb", buffering=0) as memory:
            data = os.pread(memory.fileno(), self._size, self._pointer).ljust(_LONGEST_ADDRESS, b"\0")
        fcntl.ioctl(self._requests, _IS_VALID, struct.pack("Q", self._id))  # The process id is still the caller's.
        (family,), port = struct.unpack_from("H", data), int.from_bytes(data[2:4])
        if family in (socket.AF_INET, socket.AF_INET6):
            return socket.inet_ntop(family, data[4:8] if family == socket.AF_INET else data[8:24]), port
        if family != socket.AF_UNIX:
            raise OSError(errno.EAFNOSUPPORT, os.strerror(errno.EAFNOSUPPORT))
        path = os.fsdecode(data[2:].partition(b"\0")[0])
        return path and os.path.realpath(Path(f"/proc/{self._pid}/cwd", path))

    def succeed(self, connected: socket.socket) -> None:
        found = re.search(r"flags:\s*(\d+)", Path(f"/proc/{self._pid}/fdinfo/{self._descriptor}").read_text())
        flags = int(found[1], 8) if found else 0
        connected.setblocking(not flags & os.O_NONBLOCK)
        order = struct.pack("QIIII", self._id, _REPLACE, connected.fileno(), self._descriptor, flags & os.O_CLOEXEC)
        fcntl.ioctl(self._requests, _ADD_DESCRIPTOR, order)
        self._answer(0, 0)

    def fail(self, error: int) -> None:
        self._answer(-error, 0)

    def leave_to_landlock(self) -> None:
        self._answer(0, _CONTINUE)

    def _answer(self, error: int, flags: int) -> None:
        with suppress(OSError):  # The caller was killed.
            fcntl.ioctl(self._requests, _SEND, struct.pack("QqiI", self._id, 0, error, flags))
