"""Famulus's end of the line to its wardens."""

import asyncio
import marshal
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import Context
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct

from famulus.core.errors import FamulusError, NotFound, OutcomeUnknown
from famulus.support.posix import warden

_CHUNK = 2**16
_BACKLOG = 4 * _CHUNK
_QUICK = 0.02
_GRACE = 1.0
"""Seconds between the request to stop and the kill."""


class _Outlet:
    """One of a command's output pipes. A full backlog makes the command wait, unless only the end is wanted."""

    def __init__(self, descriptor: int, *, end_only: bool = False) -> None:
        self.data = bytearray()
        self.changed = asyncio.Event()
        self._descriptor = descriptor
        self._end_only = end_only
        self._wanted = True
        self._loop = asyncio.get_running_loop()
        if end_only:  # a quick command's lines are then collected in one go
            self._loop.call_later(_QUICK, self._resume)
        else:
            self._resume()

    def take(self) -> bytes:
        data, self.data = bytes(self.data), bytearray()
        self.changed.clear()
        self._resume()
        return data

    def finish(self) -> None:
        """Collect what the command left. Its children may write on unheard: a closed pipe would kill them."""
        for _ in range(256):
            if len(self.data) > 5 * _BACKLOG or not self._pull():
                break
        self._wanted = False
        self._resume()
        self.changed.set()

    def close(self) -> None:
        if self._descriptor >= 0:
            self._loop.remove_reader(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = -1

    def _resume(self) -> None:
        if self._descriptor >= 0:
            self._loop.add_reader(self._descriptor, self._pull)

    def _pull(self) -> bool:
        try:
            piece = os.read(self._descriptor, _CHUNK)
        except BlockingIOError:
            return False
        except OSError:  # how a terminal says that it has ended
            piece = b""
        if not piece:
            self.close()
        elif self._wanted:
            self.data += piece
            self.changed.set()
            if self._end_only:
                del self.data[:-_CHUNK]
            elif len(self.data) >= _BACKLOG:
                self._loop.remove_reader(self._descriptor)
        return bool(piece)


class Child:
    """Implements `Process`."""

    def __init__(self, descriptors: list[int], send_signal: Callable[[int], None]) -> None:
        for descriptor in descriptors:
            os.set_blocking(descriptor, False)
            os.set_inheritable(descriptor, False)
        self._stdin = descriptors[0]
        self._output = _Outlet(descriptors[1])
        self._errors = _Outlet(descriptors[2], end_only=True) if descriptors[2:] else None
        self._send_signal = send_signal
        self._ended = asyncio.Event()
        self._writable = asyncio.Event()
        self._writing = asyncio.Lock()
        self._code: int | None = None

    async def read(self) -> bytes:
        while not (self._output.data or self._ended.is_set()):
            await self._output.changed.wait()
        return self._output.take()

    async def errors(self) -> bytes:
        await self._ended.wait()
        return bytes(self._errors.data) if self._errors else b""

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        async with self._writing:
            while rest:
                if self._stdin < 0:
                    raise BrokenPipeError("The command's input is closed.")
                try:
                    rest = rest[os.write(self._stdin, rest) :]
                except BlockingIOError:
                    await self._until_writable()

    async def close_stdin(self) -> None:
        if self._stdin >= 0 and os.isatty(self._stdin):
            with suppress(OSError):
                await self.write(b"\x04")
        else:
            self._close_stdin()

    async def wait(self) -> int:
        await self._ended.wait()
        if self._code is None:
            raise OutcomeUnknown("The process that watched this command was killed, so its outcome is unknown.")
        return self._code

    async def kill(self) -> None:
        try:
            self._send_signal(signal.SIGTERM.value)
            await self._linger()
        finally:
            self._send_signal(signal.SIGKILL.value)
        await self._linger()

    def end(self, code: int | None, remark: str = "") -> None:
        """None when the exit was not seen. The remark is added to what the command printed."""
        self._code = code
        self._close_stdin()
        for outlet in filter(None, (self._output, self._errors)):
            outlet.finish()
        (self._errors or self._output).data += remark.encode(errors="replace")
        self._ended.set()

    async def _linger(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE):
                await self._ended.wait()

    async def _until_writable(self) -> None:
        loop = asyncio.get_running_loop()
        self._writable.clear()
        loop.add_writer(self._stdin, self._writable.set)
        try:
            await self._writable.wait()
        finally:
            if self._stdin >= 0:
                loop.remove_writer(self._stdin)

    def _close_stdin(self) -> None:
        if self._stdin >= 0:
            asyncio.get_running_loop().remove_writer(self._stdin)
            os.close(self._stdin)
            self._stdin = -1
            self._writable.set()


_IDLE = 120
"""Seconds for which a warden with nothing to watch is kept."""
_MOST_IDLE = 8
"""Each person and workspace has a warden of its own, so a rush of them would otherwise leave hundreds."""
_idle: "WeakKeyDictionary[asyncio.AbstractEventLoop, dict[Line, None]]" = WeakKeyDictionary()
_BOOT = "import sys; sys.path.append(sys.argv[1]); from famulus.support.posix.warden import main; main()"


class Enclosure(Struct, frozen=True):
    """What a warden runs in. By default, nothing."""

    wrapper: tuple[str, ...] = ()
    """A command that runs the rest of its arguments."""
    restrictions: Mapping[str, object] = {}
    """Arguments for `linux.restrict`."""
    stamps: tuple[int, ...] = ()
    """Mounts and Landlock rules hold on to files, not names, so a replaced file calls for a new enclosure."""


OPEN = Enclosure()


class Launcher:
    """Starts programs that cannot outlive this process. `remark` is asked for a last line whenever one exits."""

    def __init__(self, owner: str, remark: Callable[[], str] = str) -> None:
        self._owner = owner
        self._remark = remark
        self._wardens: list[Line] = []

    @property
    def busy(self) -> bool:
        """Something that was started here still runs."""
        return any(line.busy for line in self._wardens)

    async def start(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        cwd: str = "/",
        pty: bool = False,
        merge_stderr: bool = True,
        enclosure: Enclosure = OPEN,
    ) -> Child:
        """`argv[0]` is a full path."""
        return await self.line(enclosure).start(list(argv), cwd, dict(env), pty, merge_stderr)

    def line(self, enclosure: Enclosure) -> "Line":
        """To the warden in this enclosure, which is started if need be."""
        self._wardens = [line for line in self._wardens if not line.gone]
        line = next((line for line in self._wardens if line.open and line.enclosure == enclosure), None)
        if line is None:
            for outdated in self._wardens:
                outdated.close_if_idle()
            line = Line(f"{self._owner}:{os.getpid()}:{os.urandom(4).hex()}", enclosure, self._remark)
            self._wardens.append(line)
        return line

    async def aclose(self) -> None:
        await asyncio.gather(*(line.aclose() for line in self._wardens))


class Line:
    def __init__(self, name: str, enclosure: Enclosure, remark: Callable[[], str]) -> None:
        self.name, self.enclosure = name, enclosure
        self.when_gone: list[Callable[[], None]] = []
        self.open = True
        self.busy = False
        self._remark = remark
        self._count = 0
        self._starting: dict[int, tuple[asyncio.Future[Child], str, str]] = {}
        self._loans: deque[asyncio.Future[int]] = deque()
        self._preparing = 0
        self._children: dict[int, Child] = {}
        self._retirement: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._idle = _idle.setdefault(self._loop, {})
        self._gone = asyncio.Event()
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [*enclosure.wrapper, sys.executable, "-ISc", _BOOT, str(Path(__file__).parents[3])],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env={"LC_ALL": "C.UTF-8"},
                start_new_session=True,
            )
        self._socket.settimeout(10)
        self._loop.add_reader(self._socket, self._hear)
        self._send(name, dict(enclosure.restrictions))

    @property
    def gone(self) -> bool:
        return self._gone.is_set()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def next_mark(self) -> str:
        """The `family.MARK` that the next command will bear."""
        return f"{self.name}:{self._count + 1}:"

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """It is not closed as idle meanwhile."""
        self._preparing += 1
        self._idle.pop(self, None)
        try:
            yield
        finally:
            self._preparing -= 1

    async def borrow(self, what: int | str) -> int:
        """A descriptor from inside the enclosure, as `lend` describes. Raises `OSError`."""
        if not self.open:
            raise ConnectionResetError("The sandbox has closed.")
        loan: asyncio.Future[int] = self._loop.create_future()
        self._loans.append(loan)
        self._send("lend", what)
        return await loan

    async def start(self, argv: list[str], cwd: str, env: dict[str, str], pty: bool, merge_stderr: bool) -> Child:
        self._count += 1
        number, self.busy = self._count, True
        self._idle.pop(self, None)
        started: asyncio.Future[Child] = self._loop.create_future()
        self._starting[number] = started, argv[0], cwd
        self._send("start", number, argv, cwd, env, pty, merge_stderr)
        try:
            return await started
        except asyncio.CancelledError:
            self._send("signal", number, 9)
            raise

    def close_if_idle(self) -> None:
        if not (self.busy or self._preparing):
            self._hang_up()

    async def aclose(self) -> None:
        self._hang_up()
        try:
            await asyncio.wait_for(self._gone.wait(), 5)
        except TimeoutError:
            self._process.kill()
            self._lose()

    def _hang_up(self) -> None:
        self.open = False
        self._idle.pop(self, None)
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def _send(self, *message: Any) -> None:
        data = marshal.dumps(message)
        try:
            self._socket.sendall(warden.LENGTH.pack(len(data)) + data)
        except OSError:
            self._hang_up()

    def _hear(self) -> None:
        try:
            report, descriptors, _, _ = socket.recv_fds(self._socket, warden.REPORT.size, 3)
        except ConnectionError:
            report = b""
        if len(report) < warden.REPORT.size:
            self._lose()
            return
        event, number, value = warden.REPORT.unpack(report)
        if event == warden.EXITED:
            self._children.pop(number).end(value, self._remark())
        elif event == warden.LENT:
            self._receive_loan(value, descriptors)
        elif event != warden.QUIET:
            self._answer(event, number, value, descriptors)
        elif number == self._count:
            if self.busy:  # The last to go may have been a child that outlived its command.
                self._remark()
            self.busy = False
            if self._retirement:
                self._retirement.cancel()
            # In an empty context, or the timer would keep the turn that started the warden in memory.
            self._retirement = self._loop.call_later(_IDLE, self.close_if_idle, context=Context())
            self._idle[self] = None
            for line in list(self._idle)[:-_MOST_IDLE]:
                line.close_if_idle()

    def _receive_loan(self, error: int, descriptors: list[int]) -> None:
        loan = self._loans.popleft()
        if loan.cancelled():
            for descriptor in descriptors:
                os.close(descriptor)
        elif descriptors:
            os.set_inheritable(descriptors[0], False)
            loan.set_result(descriptors[0])
        else:
            loan.set_exception(OSError(error, os.strerror(error)))

    def _answer(self, event: int, number: int, error: int, descriptors: list[int]) -> None:
        started, program, cwd = self._starting.pop(number)
        if event == warden.STARTED:
            self._children[number] = Child(descriptors, partial(self._send, "signal", number))
        if started.done():
            return
        if event == warden.STARTED:
            started.set_result(self._children[number])
        elif event == warden.NO_FOLDER:
            started.set_exception(NotFound(f"Cannot work in {cwd}: {os.strerror(error)}."))
        else:
            started.set_exception(FamulusError(f"Could not start {program}: {os.strerror(error)}."))

    def _lose(self) -> None:
        if self.gone:
            return
        closed_by_us, self.open, self.busy = not self.open, False, False
        self._idle.pop(self, None)
        if self._retirement:
            self._retirement.cancel()
        self._loop.remove_reader(self._socket)
        self._socket.close()
        complaint = b""
        with suppress(subprocess.TimeoutExpired):
            complaint = self._process.communicate(timeout=0.5)[1]
        for child in self._children.values():
            child.end(137 if closed_by_us else None)
        reason = complaint.decode(errors="replace").strip()[-500:] or "its supervising process ended"
        unanswered: list[asyncio.Future[Any]] = [started for started, _, _ in self._starting.values()]
        for waiting in (*unanswered, *self._loans):
            if not waiting.done():
                waiting.set_exception(FamulusError(f"The command could not be started: {reason}"))
        for tidy_up in self.when_gone:
            tidy_up()
        self._gone.set()
