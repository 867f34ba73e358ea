"""Answering the socket(2) and connect(2) calls that `linux.restrict` holds up.

The caller could change the address after it was checked. So the connection is made here, and takes its socket's place.
"""

import errno
import os
import re
import socket
import struct
from pathlib import Path

from famulus.support.posix.held_calls import HeldCall
from famulus.support.posix.linux import SECCOMP_MACHINES

_LONGEST_ADDRESS = 128


def asks_for_socket(call: HeldCall) -> bool:
    return bool(call.number == SECCOMP_MACHINES[os.uname().machine]["socket"])


def give_socket(call: HeldCall) -> None:
    """It is tied to the loopback device, which only root can undo. So no other machine reaches a server on 0.0.0.0."""
    family, kind, *_ = call.arguments
    with socket.socket(family & 0xFFFFFFFF) as made:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        made.setblocking(not kind & socket.SOCK_NONBLOCK)
        call.return_descriptor(made.fileno(), kind & socket.SOCK_CLOEXEC)


class Attempt:
    def __init__(self, call: HeldCall) -> None:
        self._call, self._pid = call, call.thread
        descriptor, self._pointer, size, *_ = call.arguments
        self._descriptor, self._size = descriptor & 0x7FFFFFFF, min(size & 0xFFFFFFFF, _LONGEST_ADDRESS)

    def address(self) -> tuple[str, int] | str:
        """An IP address and a port, or the real path of a socket file. Empty for an abstract socket."""
        data = self._call.read(self._pointer, self._size).ljust(_LONGEST_ADDRESS, b"\0")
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
        self._call.replace_descriptor(self._descriptor, connected.fileno(), flags & os.O_CLOEXEC)
        self._call.succeed()
