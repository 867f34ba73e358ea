"""Which files programs have open for writing."""

import ctypes
import fcntl
import os
import signal
import stat
import struct
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from famulus.support.posix import nofollow


def is_being_written(path: str) -> bool | None:
    """By any process of any user: Linux gives no lease on such a file. None where there are no leases to be had."""
    if sys.platform != "linux":
        return None
    try:
        with nofollow.opened(path) as descriptor:
            # Whoever opens it in this instant signals us, and the default signal would be fatal.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        # Network file systems say this of every file.
        return True if _gives_leases(path) else None
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:  # It is somebody else's.
        return None
    return False


def _gives_leases(path: str) -> bool:
    device = os.lstat(path).st_dev
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
    kinds = (mount[mount.index("-") + 1] for mount in mounts if mount[2] == f"{os.major(device)}:{os.minor(device)}")
    return not any(kind.startswith(("nfs", "cifs", "smb")) for kind in kinds)


def writers() -> dict[str, set[int]]:
    """The process ids for each file, as far as we may look."""
    if sys.platform != "linux":
        return _ask_lsof()
    found = defaultdict(set)
    for pid in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208 - many times faster
        with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
            for descriptor in descriptors:
                with suppress(OSError):
                    if descriptor.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                        found[os.readlink(descriptor)].add(int(pid))  # noqa: PTH115
    return dict(found)


def _ask_lsof() -> dict[str, set[int]]:
    found, pid, access = defaultdict(set), 0, b""
    with suppress(OSError, subprocess.TimeoutExpired):
        listing = subprocess.run(["lsof", "-nPw", "-Fpan"], capture_output=True, timeout=20, check=False).stdout
        for line in listing.splitlines():
            if line.startswith(b"p"):
                pid = int(line[1:])
            elif line.startswith(b"a"):
                access = line[1:]
            elif line.startswith(b"n") and access in (b"w", b"u"):
                found[os.fsdecode(line[1:])].add(pid)
    return dict(found)


@dataclass(eq=False)
class Tally:
    """How often a name in a folder was written: closed by a writer, or given to a file that was moved there."""

    watch: int
    name: bytes
    count: int = 0


class Tallies:
    """The folder is watched and not the file, which may not be there yet. Linux only."""

    _EVENT = struct.Struct("iIII")
    _CLOSE_WRITE, _OPEN, _MOVED_TO = 0x8, 0x20, 0x80
    _DONT_FOLLOW, _WITHOUT_DELETED = 0x2000000, 0x4000000

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._running: dict[int, dict[bytes, list[Tally]]] = {}
        self._lock = threading.Lock()

    def start(self, path: str) -> Tally:
        """It stays at zero if the system has no watch to spare."""
        folder, name = os.path.split(os.fsencode(path))
        # With the openings between them, closings are not merged into one event.
        events = self._CLOSE_WRITE | self._OPEN | self._MOVED_TO | self._DONT_FOLLOW | self._WITHOUT_DELETED
        with self._lock:
            self._read()
            tally = Tally(self._libc.inotify_add_watch(self._descriptor, folder, events), name)
            self._running.setdefault(tally.watch, {}).setdefault(name, []).append(tally)
        return tally

    def stop(self, tally: Tally) -> None:
        with self._lock:
            self._read()
            names = self._running[tally.watch]
            names[tally.name].remove(tally)
            if not names[tally.name]:
                del names[tally.name]
            if not names:
                del self._running[tally.watch]
                self._libc.inotify_rm_watch(self._descriptor, tally.watch)

    def _read(self) -> None:
        with suppress(OSError):  # There is no more.
            while data := os.read(self._descriptor, 2**16):
                end = 0
                while end < len(data):
                    watch, kind, _, length = self._EVENT.unpack_from(data, end)
                    end += self._EVENT.size + length
                    name = data[end - length : end].rstrip(b"\0")
                    for tally in self._running.get(watch, {}).get(name, ()):
                        tally.count += kind in (self._CLOSE_WRITE, self._MOVED_TO)


@cache
def tallies() -> Tallies:
    """One for the process, since a user may have only a few."""
    return Tallies()
