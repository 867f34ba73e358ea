"""Who listens on which TCP port."""

import os
import re
import socket
import struct
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from famulus.support.posix.family import MARK, descendants

TABLES = ("/proc/self/net/tcp", "/proc/self/net/tcp6")
COUNTS = ("/proc/self/net/sockstat", "/proc/self/net/sockstat6")
_LISTEN = b"0A"
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Listener(NamedTuple):
    address: str
    """One at which it answers."""
    port: int
    inode: int


def listeners(table: int) -> Iterator[Listener]:
    """From an open one of Linux's `TABLES`, which goes on showing the network of whoever opened it."""
    os.lseek(table, 0, os.SEEK_SET)
    with open(table, "rb", closefd=False) as rows:
        next(rows, b"")
        for _, place, _, state, *rest in map(bytes.split, rows):
            if state != _LISTEN:
                return  # They come first, and the rest may be long.
            digits, _, port = place.partition(b":")
            packed = b"".join(struct.pack("I", int(digits[at : at + 8], 16)) for at in range(0, len(digits), 8))
            address = socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed)
            yield Listener(_WILDCARDS.get(address, address).removeprefix("::ffff:"), int(port, 16), int(rest[5]))


def in_use(counts: int) -> int:
    """The TCP sockets that listen or are connected, from an open one of `COUNTS`."""
    os.lseek(counts, 0, os.SEEK_SET)
    found = re.search(rb"TCP6?: inuse (\d+)", os.read(counts, 4096))
    return int(found[1]) if found else 0


def on_this_machine(port: int) -> list[Listener]:
    found = []
    for path in TABLES:
        with suppress(FileNotFoundError), Path(path).open("rb") as table:
            found += [listener for listener in listeners(table.fileno()) if listener.port == port]
    return found


def sockets_below(parents: Collection[int]) -> set[int]:
    """The inodes of the sockets that these processes' descendants hold."""
    inodes = set()
    for pid in descendants(parents):
        with suppress(OSError):
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    if (target := str(descriptor.readlink())).startswith("socket:["):
                        inodes.add(int(target[8:-1]))
    return inodes


def is_marked(port: int, marks: Collection[str]) -> bool:
    """For macOS: something listens there, and all that do have one of these marks."""

    def output(*command: str) -> str:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout

    pids = output("/usr/sbin/lsof", "-nPt", f"-iTCP:{port}", "-sTCP:LISTEN").split()
    environments = [output("/bin/ps", "-Eww", "-o", "command=", "-p", pid) for pid in pids]
    return bool(pids) and all(any(f" {MARK}={mark}:" in each for mark in marks) for each in environments)
