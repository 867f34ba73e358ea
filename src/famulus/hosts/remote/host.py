"""All of `Host`, for a back end that knows how to connect and how to start bash."""

import asyncio
import errno
import io
import itertools
import logging
import os
import posixpath
import sys
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from shlex import quote
from typing import Literal

from famulus.core.errors import BadInput, FamulusError, NotFound, OutcomeUnknown
from famulus.core.host import Command, FileInfo, HostSpec, Process, Protection
from famulus.hosts.environment import UNATTENDED, passed_through
from famulus.hosts.remote import scripts
from famulus.hosts.remote.process import RemoteProcess, Shell
from famulus.hosts.remote.tenancy import Tenancy, digest
from famulus.hosts.run import finish

log = logging.getLogger(__name__)

_LARGEST_COPY = 256 * 2**20
_LEFT_BEHIND = {".git", ".env", "__pycache__"}
_ANSWER_SECONDS = 60
_TRANSFER_SECONDS = 600
_ERRNO = {os.strerror(number): number for number in errno.errorcode}


class Unreachable(FamulusError):
    """Nothing was run. The message says what to fix."""


class RemoteHost(ABC):
    name: str
    protection: Protection
    user_home = "/root"
    _statting: asyncio.Task[dict[str, FileInfo | None]]

    def __init__(self, spec: HostSpec, place: str, default_folder: str) -> None:
        self.place = place
        self._config, self._settings, self._state = spec.config, spec.config.settings.terminal, spec.state
        self._folder = _remote_folder(spec, self.name) or default_folder
        self._tenancy = Tenancy(spec.config.home, place)
        self._mark = f"{self._tenancy.owner}:{self._tenancy.token}:"
        self._connected = False
        self._connecting = asyncio.Lock()
        self._numbers = itertools.count(1)
        self._pumps: dict[asyncio.Task[None], RemoteProcess] = {}
        self._exposed: dict[str, object] = {}
        self._news: list[str] = []
        self._to_stat: set[str] = set()

    @property
    def _network(self) -> Literal["open", "off"]:
        """For a container, which has no way to the proxy."""
        return "open" if self._settings.network else "off"

    async def _variables(self) -> dict[str, str]:
        """For a command that is about to start."""
        return passed_through(self._config)

    @abstractmethod
    async def _connect(self) -> None:
        """Make the place ready, or raise `Unreachable`. Called again whenever bash does not answer."""

    @abstractmethod
    async def _start_bash(self) -> Shell:
        """Run `scripts.BOOTSTRAP` there."""

    @abstractmethod
    async def _disconnect(self) -> None:
        """Called once at the end, even if there never was a connection."""

    @property
    def workspace(self) -> str:
        folder = "" if self._folder == "~" else self._folder.removeprefix("~/")
        return posixpath.normpath(posixpath.join(self.user_home, folder))

    async def spawn(self, command: Command) -> Process:
        if "\0" in command.script + command.cwd + "".join(command.env.values()):
            raise FamulusError("A command cannot hold a NUL character.")
        return await self._launch(await self._shell(), command)

    async def stat(self, path: str) -> FileInfo | None:
        """Calls that are made together share one round trip."""
        if "\0" in path:
            return None
        if not self._to_stat:
            self._statting = asyncio.create_task(self._stat_together())
        self._to_stat.add(path)
        return (await asyncio.shield(self._statting))[path]

    async def read(self, path: str, *, start: int = 0, limit: int | None = None) -> bytes:
        return await self._call(scripts.read(path, start, limit), path)

    async def write(self, path: str, data: bytes) -> None:
        await self._call(scripts.write(path, len(data)), path, data)

    async def remove(self, path: str) -> None:
        await self._call(f"rm -- {quote(path)} </dev/null", path)

    async def keep(self, name: str, data: bytes) -> str:
        await self.write(path := posixpath.join(self.user_home, scripts.STORE, "files", name), data)
        return path

    async def expose(self, local_path: str) -> str:
        source = Path(local_path)
        folder = posixpath.join(self.user_home, scripts.STORE, "copies", digest(self._tenancy.owner, local_path))
        version = await asyncio.to_thread(_copy_version, source)
        if self._exposed.get(local_path) != version:
            await self._call(scripts.unpack(folder), folder, await asyncio.to_thread(_pack, source))
            self._exposed[local_path] = version
        return posixpath.join(folder, source.name)

    async def news(self) -> list[str]:
        news, self._news = self._news, []
        return news

    async def reap(self) -> None:
        try:
            await self._ensure_connected()  # which reaps
        except FamulusError as error:
            log.warning("Could not look for leftover commands on %s: %s", self.place, error)

    async def is_idle(self) -> bool:
        if self._news or any(not process.ended.is_set() for process in self._pumps.values()):
            return False
        try:
            return not (self._connected and await self._directly(scripts.marks(self._mark)))
        except (FamulusError, OSError):
            return False

    async def aclose(self) -> None:
        try:
            with suppress(FamulusError, OSError):
                if self._connected:
                    await asyncio.wait_for(self._wind_down(), 15)
            await self._disconnect()
        finally:
            self._connected = False
            self._tenancy.leave()
            for pump in self._pumps:
                pump.cancel()
            await asyncio.gather(*self._pumps, return_exceptions=True)

    async def _stat_together(self) -> dict[str, FileInfo | None]:
        paths, self._to_stat = list(self._to_stat), set()
        return scripts.parse_stat(paths, await self._call(scripts.stat(paths)))

    async def _wind_down(self) -> None:
        await self._directly(scripts.signal("KILL", self._mark))

    async def _ensure_connected(self) -> None:
        async with self._connecting:
            if self._connected:
                return
            self._tenancy.enter()
            await self._connect()
            self._exposed.clear()
            try:
                await self._settle_in()
            except OutcomeUnknown as error:
                raise Unreachable(f"{self.place} stopped answering, and nothing was run. Try again.") from error
            self._connected = True

    async def _settle_in(self) -> None:
        """Make the workspace, and end the commands of any Famulus that has died."""
        owner = self._tenancy.owner
        try:
            found = await self._directly(f"mkdir -p {quote(self.workspace)} || exit; {scripts.marks(f'{owner}:')}")
        except OSError as error:
            raise Unreachable(f"{self.workspace} on {self.place}: {error.strerror}. Check terminal.cwd.") from error
        tokens = {line.split(":")[1] for line in found.decode(errors="replace").splitlines() if line.startswith(owner)}
        for token in itertools.filterfalse(self._tenancy.is_alive, tokens):
            await self._directly(scripts.signal("KILL", f"{owner}:{token}:"))

    async def _shell(self) -> Shell:
        """Until bash has answered it has been told nothing, so this much is safe to try twice."""
        await self._ensure_connected()
        try:
            return await self._answered()
        except Unreachable:
            self._connected = False
        await self._ensure_connected()
        return await self._answered()

    async def _answered(self) -> Shell:
        shell, heard = await self._start_bash(), b""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                while scripts.READY not in heard:  # Start-up files may print things first.
                    if not (data := await shell.read()):
                        complaint = (await shell.errors() or heard).decode(errors="replace").strip()[-500:]
                        raise Unreachable(f"Could not start bash on {self.place}: {complaint}")
                    heard = heard[-500:] + data
        except TimeoutError:
            await shell.kill()
            raise Unreachable(f"{self.place} did not answer within {_ANSWER_SECONDS} seconds.") from None
        except asyncio.CancelledError:
            await shell.kill()
            raise
        return shell

    async def _launch(self, shell: Shell, command: Command, *, own: bool = False) -> Process:
        """Famulus's `own` commands get no secrets, and a mark that no search for commands matches."""
        mark = f"{'own-' if own else ''}{self._mark}{next(self._numbers)}:"
        env = {"LC_ALL": "C"} if own else UNATTENDED | await self._variables()
        cwd = command.cwd or self.workspace
        process = RemoteProcess(shell, self.place, lambda name, group: self._call(scripts.signal(name, mark, group)))
        self._pumps[pump := asyncio.create_task(process.pump())] = process
        pump.add_done_callback(self._pumps.pop)
        try:
            with suppress(OSError):  # The pump finds out too, and `wait` reports it.
                await process.write(os.fsencode(scripts.supervise(command, cwd, env, mark, process.fence)) + b"\0")
            await process.begun()
        except asyncio.CancelledError:
            await process.kill()
            raise
        if not process.has_folder:
            raise NotFound(f"Cannot work in {cwd}: {self.place} has no such folder, or it is closed to this user.")
        return process

    async def _call(self, script: str, path: str = "", stdin: bytes = b"") -> bytes:
        if "\0" in script:
            raise OSError(errno.EINVAL, "A path cannot hold a NUL character", path)
        return await self._run(await self._shell(), script, path, stdin)

    async def _directly(self, script: str) -> bytes:
        """For use while connecting or disconnecting."""
        return await self._run(await self._answered(), script, "", b"")

    async def _run(self, shell: Shell, script: str, path: str, stdin: bytes) -> bytes:
        process = await self._launch(shell, Command(script, "/", merge_stderr=False), own=True)
        done = await finish(process, timeout=_TRANSFER_SECONDS, stdin=stdin, limit=sys.maxsize)
        if done.exit_code:
            said = "Connection timed out" if done.timed_out else done.errors.decode(errors="replace").strip()
            reason = said.partition("\n")[0].rpartition(": ")[2] or os.strerror(errno.EIO)
            raise OSError(_ERRNO.get(reason, errno.EIO), reason, path)
        return done.output


def _remote_folder(spec: HostSpec, backend: str) -> str:
    """The folder there that was asked for, if any. A folder on this machine only tells workspaces apart."""
    terminal = spec.config.settings.terminal
    if spec.workspace == terminal.cwd or not Path(spec.workspace).is_dir():
        return spec.workspace
    return terminal.cwd if terminal.backend == backend and terminal.cwd != "." else ""


def container_name(spec: HostSpec) -> str:
    """Each home has a container or sandbox for each workspace."""
    return f"famulus-{digest(str(spec.config.home.root), spec.workspace)}"


def _copy_version(source: Path) -> object:
    """Differs whenever the archive would."""
    files = [(name, (found := path.lstat()).st_size, found.st_mtime_ns) for path, name in _contents(source)]
    if sum(size for _, size, _ in files) > _LARGEST_COPY:
        raise BadInput(f"{source} is over {_LARGEST_COPY // 2**20} MB, which is too large to copy to the back end.")
    return hash(tuple(files))


def _pack(source: Path) -> bytes:
    """Links inside it stay links, so that none can carry off a file from elsewhere."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for path, name in _contents(source):
            archive.add(path, name, recursive=False)
    return packed.getvalue()


def _contents(source: Path) -> Iterator[tuple[Path, str]]:
    waiting = [(source.resolve(strict=True), source.name)]
    while waiting:
        path, name = waiting.pop()
        yield path, name
        if path.is_dir() and not path.is_symlink():
            waiting += [(inner, f"{name}/{inner.name}") for inner in path.iterdir() if inner.name not in _LEFT_BEHIND]
