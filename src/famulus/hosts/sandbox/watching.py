"""Tells undo of each change that a sandboxed command is about to make. The kernel holds the command meanwhile.

This guards against accidents. The sandbox is what confines, so a program that cheats here gains no access.
"""

import asyncio
import errno
import logging
import os
import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from famulus.core.errors import FamulusError
from famulus.core.recording import How, Irreversible, Recorder, Target, Touch
from famulus.support.posix import family, file_calls
from famulus.support.posix.held_calls import LONGEST_WAIT, HeldCall, held_calls
from famulus.support.posix.launcher import Line

log = logging.getLogger(__name__)

Locate = Callable[[str], Target | None]
"""Where a path that commands see really is. None if they may not change it."""

_HERE = -100
_NO_FOLLOW, _FOLLOW, _EMPTY_PATH = 0x100, 0x400, 0x1000
_NO_REPLACE, _EXCHANGE = 1, 2
_IN_ROOT = 0x10
_MOST_REMEMBERED = 64
_DEVICES = ("/dev/null", "/dev/tty")
"""Nearly every command opens them for writing."""


@dataclass
class _Reading:
    """What a call would do, for as long as no link on its way changes."""

    call: HeldCall
    how: How = "write"
    paths: list[str] = field(default_factory=list)
    """A source comes first."""
    passed: set[str] = field(default_factory=set)
    """Each name that was looked up."""
    links: set[str] = field(default_factory=set)
    """The names at which it makes or takes away a symbolic link."""

    def crosses(self, other: "_Reading") -> bool:
        return bool(self.links & other.passed or self.passed & other.links)


class Watcher:
    """Answers the held calls of one warden's commands, on a thread that ends with them."""

    def __init__(
        self,
        line: Line,
        locate: Locate,
        connect: Callable[[HeldCall], None],
        move_for: Callable[[str, str], bool],
    ) -> None:
        """`move_for` may carry out a move that the sandbox would refuse, and says whether it did."""
        self._line, self._locate, self._connect, self._move_for = line, locate, connect, move_for
        self._loop = asyncio.get_running_loop()
        self._commands: dict[str, Recorder | None] = {}
        """By their marks, oldest first."""
        self._sessions: dict[int, Recorder | None] = {}
        self._latest: dict[int, int] = {}
        """Each thread's latest call."""
        self._recent: deque[_Reading] = deque(maxlen=_MOST_REMEMBERED)
        self._asking: set[asyncio.Task[None]] = set()
        self._listening = False
        self._starting = asyncio.Lock()

    async def expect(self, recorder: Recorder | None) -> None:
        """Whose the line's next command is. Start it without awaiting anything else."""
        async with self._starting:
            if not self._listening:
                with suppress(OSError):  # There is none to borrow under an outer sandbox that listens itself.
                    requests = await self._line.borrow("")
                    threading.Thread(target=self._serve, args=(requests,), name="sandbox calls", daemon=True).start()
                self._listening = True
        commands = self._commands if self._line.busy else {}
        if len(commands) > _MOST_REMEMBERED:
            alive = {*family.marks(), *list(commands)[-_MOST_REMEMBERED // 2 :]}
            commands = {mark: each for mark, each in commands.items() if mark in alive}
        # Replaced and not changed, since the thread is reading them.
        self._commands, self._sessions = {**commands, self._line.next_mark: recorder}, {}
        if not self._line.busy:
            self._latest = {}

    def _serve(self, requests: int) -> None:
        for call in held_calls(requests):
            if call.number in file_calls.NAMES:
                self._latest[call.thread] = call.id
                self._answer(call)
            else:
                with suppress(RuntimeError):  # The loop has closed.
                    self._loop.call_soon_threadsafe(self._connect, call)

    def _answer(self, call: HeldCall) -> None:
        try:
            if (touch := self._touch(call)) and (recorder := self._recorder_of(call.thread)):
                try:
                    recorder.before(touch)
                except Irreversible as change:
                    self._loop.call_soon_threadsafe(self._ask, call, recorder, change)
                    return
            if touch and touch.how == "move" and self._move_for(touch.source.path, touch.target.path):
                call.succeed()
                return
        except OSError as error:
            call.fail(error.errno or errno.EIO)
        except Exception:
            log.exception("A change to a file could not be recorded, so it was refused")
            call.fail(errno.EIO)
        else:
            call.proceed()

    def _ask(self, call: HeldCall, recorder: Recorder, change: Irreversible) -> None:
        async def ask() -> None:
            try:
                await recorder.permit(change)
            except BaseException as error:
                call.fail(errno.EACCES)
                if not isinstance(error, FamulusError):
                    raise
            else:
                await asyncio.to_thread(self._answer, call)

        self._asking.add(task := asyncio.create_task(ask()))
        task.add_done_callback(self._asking.discard)

    def _recorder_of(self, thread: int) -> Recorder | None:
        """One that has shed its mark, its session and its parents counts as the latest command's."""
        sessions, commands, session = self._sessions, self._commands, os.getsid(thread)
        if session not in sessions:
            mark = family.mark_of(session) or family.mark_of(thread)
            sessions[session] = commands.get(mark, next(reversed(commands.values()), None))
        return sessions[session]

    def _touch(self, call: HeldCall) -> Touch | None:
        try:
            reading = self._read_steadily(call)
        except PermissionError:
            # The warden is closed to inspection, and opens only terminals.
            parent = family.parent_of(call.thread) if self._line.enclosure.wrapper else call.thread
            if parent == self._line.pid:
                return None
            raise
        how, paths = reading.how, reading.paths
        targets = [None if path in _DEVICES else self._locate(path) for path in paths]
        if how in ("mode", "time") and targets == [None] and _is_on_disk(paths[0]):
            raise OSError(errno.EROFS, "Landlock has no rules for these")
        if not (targets and all(targets)):
            return None
        found = list(filter(None, targets))
        return Touch(how, found[-1], partial(self._is_over, call), source=found[0])

    def _read_steadily(self, call: HeldCall) -> _Reading:
        """The kernel looks the paths up again, so a call waits for those that could lead it elsewhere, or it them."""
        reading, deadline = _read(call), time.monotonic() + LONGEST_WAIT
        rivals = [each.call for each in list(self._recent) if each.call.thread != call.thread and each.crosses(reading)]
        while not all(map(self._is_over, rivals)) and time.monotonic() < deadline:
            time.sleep(0.001)
        self._recent.append(reading := _read(call) if rivals else reading)
        return reading

    def _is_over(self, call: HeldCall) -> bool:
        return self._latest.get(call.thread) != call.id or call.has_returned()


def _is_on_disk(path: str) -> bool:
    return not path.startswith(("/dev/", "/proc/")) and os.path.lexists(path)


def _read(call: HeldCall) -> _Reading:
    reading = _Reading(call)
    reading.how, reading.paths = _decode(call, partial(_path, call, reading.passed))
    if _changes_a_link(reading):
        reading.links = set(reading.paths)
    return reading


def _changes_a_link(reading: _Reading) -> bool:
    if reading.how in ("remove", "move", "swap", "link"):
        return any(os.path.islink(_seen_by(reading.call.thread, path)) for path in reading.paths)  # noqa: PTH114
    return file_calls.NAMES[reading.call.number] in ("symlink", "symlinkat")


def _decode(call: HeldCall, at: Callable[..., str]) -> tuple[How, list[str]]:
    first, second, third, fourth, fifth, _ = call.arguments
    match file_calls.NAMES[call.number]:
        case "open":
            return _opening(at, _HERE, first, second)
        case "openat":
            return _opening(at, first, second, third)
        case "openat2":
            flags, _, rules = struct.unpack("QQQ", call.read(third, 24))
            if rules & _IN_ROOT and flags & file_calls.WRITING:
                raise OSError(errno.ENOSYS, "Paths below another root are not followed")
            return _opening(at, first, second, flags)
        case "creat" | "truncate":
            return "write", [at(_HERE, first, follow=True)]
        case "chmod" | "chown" | "setxattr" | "removexattr":
            return "mode", [at(_HERE, first, follow=True)]
        case "lchown" | "lsetxattr" | "lremovexattr":
            return "mode", [at(_HERE, first)]
        case "fchmod" | "fchown" | "fsetxattr" | "fremovexattr":
            return "mode", [_opened_as(call, first)]
        case "fchmodat":
            return "mode", [at(first, second, follow=True)]
        case "fchmodat2":
            return "mode", [at(first, second, follow=not fourth & _NO_FOLLOW)]
        case "fchownat":
            return "mode", [at(first, second, follow=not fifth & _NO_FOLLOW)]
        case "setxattrat" | "removexattrat" if not second:
            return "mode", [_opened_as(call, first)]
        case "setxattrat" | "removexattrat":
            return "mode", [at(first, second, follow=not third & _NO_FOLLOW)]
        case "utime" | "utimes":
            return "time", [at(_HERE, first, follow=True)]
        case "utimensat" | "futimesat" if not second:
            return "time", [_opened_as(call, first)]
        case "utimensat":
            return "time", [at(first, second, follow=not fourth & _NO_FOLLOW)]
        case "futimesat":
            return "time", [at(first, second, follow=True)]
        case "mkdir" | "mknod":
            return "create", [at(_HERE, first)]
        case "mkdirat" | "mknodat":
            return "create", [at(first, second)]
        case "symlink":
            return "create", [at(_HERE, second)]
        case "symlinkat":
            return "create", [at(second, third)]
        case "unlink" | "rmdir":
            return "remove", [at(_HERE, first)]
        case "unlinkat":
            return "remove", [at(first, second)]
        case "link":
            return "link", [at(_HERE, first), at(_HERE, second)]
        case "linkat":
            return "link", [at(first, second, follow=bool(fifth & (_FOLLOW | _EMPTY_PATH))), at(third, fourth)]
        case "rename":
            return "move", [at(_HERE, first), at(_HERE, second)]
        case "renameat2" if fifth & _EXCHANGE:
            return "swap", [at(first, second), at(third, fourth)]
        case "renameat2" if fifth & _NO_REPLACE and os.path.lexists(_seen_by(call.thread, at(third, fourth))):
            raise OSError(errno.EEXIST, "There is no need to keep what is there")
        case _:
            return "move", [at(first, second), at(third, fourth)]


def _opening(at: Callable[..., str], folder: int, name: int, flags: int) -> tuple[How, list[str]]:
    if not flags & file_calls.WRITING or flags & os.O_DIRECTORY:  # The latter makes a file without a name.
        return "write", []
    if flags & os.O_CREAT and flags & os.O_EXCL:
        return "create", [at(folder, name)]
    return "write", [at(folder, name, follow=not flags & os.O_NOFOLLOW)]


def _opened_as(call: HeldCall, descriptor: int) -> str:
    return _resolve(call.thread, f"/proc/self/fd/{_signed(descriptor)}", set(), follow=True)


def _path(call: HeldCall, passed: set[str], folder: int, name: int, *, follow: bool = False) -> str:
    path, folder = os.fsdecode(call.read(name, 4096).partition(b"\0")[0]), _signed(folder)
    if not path.startswith("/"):
        start = Path(f"/proc/{call.thread}/" + ("cwd" if folder == _HERE else f"fd/{folder}")).readlink()
        path = f"{start}/{path}" if start.is_absolute() else f"/proc/self/fd/{folder}"
    return path if path in _DEVICES else _resolve(call.thread, path, passed, follow=follow)


def _resolve(thread: int, path: str, passed: set[str], *, follow: bool) -> str:
    """Without links, as that thread sees it: its /tmp, /dev and /proc need not be ours. Each step joins `passed`."""
    done, waiting, links = "", path.rstrip("/").split("/")[::-1], 0
    while waiting:
        if (name := waiting.pop()) in ("", ".", ".."):
            done = done.rpartition("/")[0] if name == ".." else done
            continue
        step, target = f"{done}/{name}", ""
        passed.add(step)
        if (follow or waiting) and step not in ("/proc/self", "/proc/thread-self"):
            with suppress(OSError):
                target = os.readlink(_seen_by(thread, step))  # noqa: PTH115 - this runs for every call
        if not target:
            done = "/proc/self" if step == "/proc/thread-self" else step
            continue
        if (links := links + 1) > 40:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        done = "" if target.startswith("/") else done
        waiting += target.split("/")[::-1]
    return done or "/"


def _seen_by(thread: int, path: str) -> str:
    if path.startswith("/proc/self/"):
        return f"/proc/{thread}{path.removeprefix('/proc/self')}"
    return f"/proc/{thread}/root{path}"


def _signed(argument: int) -> int:
    return (argument + 2**31) % 2**32 - 2**31
