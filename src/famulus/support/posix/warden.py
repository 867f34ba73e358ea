"""The warden: a small process that starts commands for Famulus and ends them all when Famulus goes away.

It lives inside the sandbox, so commands share one view of processes, ports and files, and none pays to set it up.
It runs without site-packages, and imports as little as it can.
"""

import errno
import marshal
import os
import select
import signal
import socket
import struct
import sys
from contextlib import suppress

from famulus.support.posix.family import MARK, signal_family

LENGTH = struct.Struct("I")
REPORT = struct.Struct("Bqi")
"""What happened, to which command, and an error number or exit code."""
STARTED, NO_FOLDER, NOT_STARTED, EXITED, QUIET, LENT = range(6)

_IGNORED = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ)


class _Warden:
    def __init__(self, line: socket.socket, name: str, requests: int) -> None:
        self._line = line
        self._requests = requests
        self._name = name
        self._latest = 0
        self._running: dict[int, int] = {}
        """Command numbers by process id."""
        self._groups: dict[int, int] = {}
        """Process groups that still have members, by command number."""

    def serve(self) -> None:
        wakeup, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        try:
            while True:
                ready = select.select([self._line.fileno(), wakeup], [], [], 5 if self._groups else None)[0]
                if wakeup in ready:
                    os.read(wakeup, 4096)
                if self._line.fileno() in ready:
                    verb, *arguments = marshal.loads(_receive(self._line))
                    getattr(self, verb)(*arguments)
                self._collect()
        finally:
            signal_family(signal.SIGKILL, f"{self._name}:", set(self._groups.values()), parent=os.getpid())

    def start(self, number: int, argv: list[str], cwd: str, env: dict[str, str], pty: bool, merge: bool) -> None:
        self._latest = number
        try:
            os.chdir(cwd)
        except OSError as error:
            return self._report(NO_FOLDER, number, error.errno or 0)
        ours, theirs = _terminal() if pty else _pipes(merge)
        env[MARK] = f"{self._name}:{number}:"
        try:
            pid = _spawn(argv, env, theirs, pty)
        except (OSError, ValueError) as error:
            self._report(NOT_STARTED, number, getattr(error, "errno", errno.EINVAL))
        else:
            self._running[pid], self._groups[number] = number, pid
            socket.send_fds(self._line, [REPORT.pack(STARTED, number, 0)], ours)
        for descriptor in {*ours, *theirs}:
            os.close(descriptor)
        return os.chdir("/")

    def lend(self, what: int | str) -> None:
        """Send Famulus a new socket of this family, this file, or with "" the calls that its commands wait on."""
        try:
            if isinstance(what, int):
                descriptor = socket.socket(what).detach()
            else:
                descriptor = os.open(what, os.O_RDONLY) if what else self._requests
            socket.send_fds(self._line, [REPORT.pack(LENT, 0, 0)], [descriptor])
        except OSError as error:
            self._report(LENT, 0, error.errno or errno.EINVAL)
        else:
            os.close(descriptor)

    def signal(self, number: int, which: int) -> None:
        signal_family(which, f"{self._name}:{number}:", {self._groups[number]} if number in self._groups else set())

    def _collect(self) -> None:
        childless = False
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if number := self._running.pop(ended[0], 0):
                    code = os.waitstatus_to_exitcode(ended[1])
                    self._report(EXITED, number, code if code >= 0 else 128 - code)
        except ChildProcessError:
            childless = True
        for number, group in list(self._groups.items()):
            try:
                os.killpg(group, 0)
            except OSError:
                del self._groups[number]
        if childless and not self._groups:
            self._report(QUIET, self._latest, 0)

    def _report(self, event: int, number: int, value: int) -> None:
        self._line.sendall(REPORT.pack(event, number, value))


def _spawn(argv: list[str], env: dict[str, str], streams: list[int], pty: bool) -> int:
    """Start it in a session of its own. Forking is a millisecond slower, so it is kept for when it is needed."""
    if not pty:
        actions = [(os.POSIX_SPAWN_DUP2, descriptor, place) for place, descriptor in enumerate(streams)]
        with suppress(NotImplementedError):  # The Pythons of conda and uv are built without `setsid`.
            return os.posix_spawn(argv[0], argv, env, file_actions=actions, setsid=True, setsigdef=_IGNORED)
    return _fork(argv, env, streams, pty)


def _fork(argv: list[str], env: dict[str, str], streams: list[int], pty: bool) -> int:
    failure, complain = os.pipe()  # A successful exec closes it.
    with os.fdopen(failure, "rb", 0) as heard:
        with os.fdopen(complain, "wb", 0) as said:
            if not (pid := os.fork()):
                try:
                    _become(argv, env, streams, pty)
                except (OSError, ValueError) as error:
                    said.write(b"%d" % getattr(error, "errno", errno.EINVAL))
                finally:
                    os._exit(127)
        if number := heard.read():
            raise OSError(int(number), os.strerror(int(number)))
    return pid


def _become(argv: list[str], env: dict[str, str], streams: list[int], pty: bool) -> None:
    if pty:
        os.login_tty(streams[0])
    else:
        os.setsid()
        for place, descriptor in enumerate(streams):
            os.dup2(descriptor, place)
    for number in _IGNORED:
        signal.signal(number, signal.SIG_DFL)
    os.execve(argv[0], argv, env)


def _pipes(merge: bool) -> tuple[list[int], list[int]]:
    """Our ends and the command's, each as stdin, stdout and stderr."""
    (stdin, feed), (output, stdout) = os.pipe(), os.pipe()
    if merge:
        return [feed, output], [stdin, stdout, stdout]
    errors, stderr = os.pipe()
    return [feed, output, errors], [stdin, stdout, stderr]


def _terminal() -> tuple[list[int], list[int]]:
    import termios

    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (40, 120))
    return [master, master], [slave] * 3


def _receive(line: socket.socket) -> bytes:
    def exactly(size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (piece := line.recv(size - len(data))):
                raise ConnectionResetError
            data += piece
        return data

    return exactly(*LENGTH.unpack(exactly(LENGTH.size)))


def main() -> None:
    for number in _IGNORED:
        signal.signal(number, signal.SIG_IGN)
    line = socket.socket(fileno=0)
    with suppress(ConnectionError):
        name, restrictions = marshal.loads(_receive(line))
        requests = -1
        if sys.platform == "linux":
            from famulus.support.posix import linux

            linux.adopt_orphans()
            if restrictions:
                requests = linux.restrict(**restrictions)
        _Warden(line, name, requests).serve()
