"""Sandboxes that cost money while they run: made on first use, hibernated when idle, woken on demand."""

import asyncio
import logging
import math
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import msgspec
from cachetools import LRUCache
from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.core.host import Command, FileInfo, HostSpec, Process, Protection
from famulus.hosts.remote import scripts
from famulus.hosts.remote.host import RemoteHost, Unreachable, container_name
from famulus.hosts.remote.process import Shell

log = logging.getLogger(__name__)

LEASE = 600
"""Seconds after the last renewal at which the provider stops a sandbox by itself, should Famulus have died."""
_RENEWAL = 120
_LAST_MINUTE = 60
_TO_SAVE = 10
"""Seconds that programs get to save their work, when the provider is about to stop the sandbox."""
_REMEMBERED_PATHS = 32
_REMEMBERED_BYTES = 2**16
_PIECE = 2**18


class Record(msgspec.Struct, frozen=True):
    """What the journal knows of a sandbox."""

    id: str = ""
    snapshot: str = ""
    awake: bool = False
    ended: tuple[str, ...] = ()
    """The processes that its hibernation ended."""
    files: dict[str, FileInfo | None] = {}
    """As it fell asleep. The prompt asks after the same few files with every message, which should not wake it."""


class CloudHost(RemoteHost):
    sdk_errors: tuple[type[Exception], ...]
    fix: str
    """What to check when the provider refuses."""

    def __init__(self, spec: HostSpec) -> None:
        super().__init__(spec, container_name(spec), "/workspace")
        self.protection = Protection(self.name, confined=True, disposable=True, network=self._network)
        self._used = 0.0
        self._asked: LRUCache[str, FileInfo | None] = LRUCache(_REMEMBERED_PATHS)
        self._read: LRUCache[object, bytes] = LRUCache(_REMEMBERED_PATHS)
        self._tender: asyncio.Task[None] | None = None
        self._in_hand = 0
        # Where the provider limits how long one waking lasts, `_renew` sets these two times of day.
        self._stale_at = math.inf
        """From then on, a command is better off in a fresh waking."""
        self._ends_at = math.inf
        """Known once the provider has refused more time."""

    @abstractmethod
    async def _wake(self, record: Record) -> bool:
        """Find, start or make the sandbox, and `_update` the record with its id. True if it was running already."""

    @abstractmethod
    async def _exec(self) -> Shell:
        """Run `scripts.BOOTSTRAP` in it."""

    @abstractmethod
    async def _renew(self) -> None:
        """Keep it running for about `LEASE` seconds from now."""

    @abstractmethod
    async def _sleep(self) -> None:
        """Stop it, keeping its files."""

    async def _release(self) -> None:
        """Close the SDK's client."""

    async def spawn(self, command: Command) -> Process:
        await self._make_time()
        with self._handling():
            return await super().spawn(command)

    async def stat(self, path: str) -> FileInfo | None:
        record = await self._asleep()
        if record and (path in record.files or (not record.id and self._would_be_missing(path))):
            info = record.files.get(path)
        else:
            info = await super().stat(path)
        self._asked[path] = info
        return info

    async def read(self, path: str, *, start: int = 0, limit: int | None = None) -> bytes:
        record, key = await self._asleep(), (path, start, limit, self._asked.get(path))
        if record and key in self._read and record.files.get(path) == key[-1]:
            return self._read[key]
        data = await super().read(path, start=start, limit=limit)
        if key[-1] and len(data) <= _REMEMBERED_BYTES:
            self._read[key] = data
        return data

    async def news(self) -> list[str]:
        news = await super().news()
        if self._connected and self._ends_at < math.inf:
            minutes = max(self._ends_at - _LAST_MINUTE - time.time(), 0) // 60
            news.append(f"[In {minutes:.0f} min the provider's time limit ends whatever still runs. Files are kept.]")
        return news

    async def reap(self) -> None:
        if (await self._record()).awake:
            await super().reap()

    async def _connect(self) -> None:
        before, self._stale_at, self._ends_at = await self._record(), math.inf, math.inf
        await self._update(awake=True, ended=(), files={})  # before it can cost anything
        try:
            with self._translating():
                was_running = await self._wake(before)
                await self._renew()
        except Unreachable:
            if (await self._record()).id == before.id:
                await self._update(awake=before.awake, ended=before.ended)
            raise
        if before.ended:
            self._news.append(f"[The sandbox was hibernated, which ended: {'; '.join(before.ended)}]")
        elif before.id and before.awake and not was_running:
            self._news.append("[The sandbox had been stopped, which ended all of its processes.]")
        self._used = time.monotonic()
        if not self._tender or self._tender.done():
            self._tender = asyncio.create_task(self._tend())

    async def _settle_in(self) -> None:
        await super()._settle_in()
        self._used = time.monotonic()

    async def _shell(self) -> Shell:
        self._used = time.monotonic()
        return await super()._shell()

    async def _call(self, script: str, path: str = "", stdin: bytes = b"") -> bytes:
        with self._handling():
            return await super()._call(script, path, stdin)

    async def _start_bash(self) -> Shell:
        with self._translating():
            return await self._exec()

    async def _tend(self) -> None:
        idle, renewed = self._settings.idle_timeout, time.monotonic()
        while True:
            await asyncio.sleep(min(idle / 4, 15))
            try:
                async with self._connecting:
                    if self._in_hand or self._is_working():
                        self._used = time.monotonic()
                    if time.monotonic() - self._used > idle:
                        await self._hibernate()
                        return
                    if self._connected and time.time() > self._ends_at - _LAST_MINUTE:
                        await self._wind_up()
                        return
                    if time.monotonic() - renewed > _RENEWAL and self._ends_at == math.inf:
                        with self._translating():
                            await self._renew()
                        renewed = time.monotonic()
            except (FamulusError, OSError) as error:
                log.warning("Could not look after the sandbox %s: %s", self.place, error)
                if not self._connected:
                    return

    async def _make_time(self) -> None:
        """Begin a fresh waking between commands, so that the provider's limit does not fall in the middle of one."""
        await self._ensure_connected()
        async with self._connecting:
            is_ending = self._ends_at < math.inf
            if not (self._connected and (is_ending or time.time() > self._stale_at)):
                return
            if self._in_hand or self._is_working() or self._tenancy.others():
                return
            with suppress(FamulusError, OSError):  # Connecting again finds out what became of it.
                # What was left behind with `&` is spared for as long as the provider would spare it.
                if is_ending or not await self._running():
                    await self._hibernate()

    async def _wind_up(self) -> None:
        """The provider is about to stop it. Have programs save their work first, and tell the model why they ended."""
        if running := await self._running():
            self._news.append(
                f"[{self.name.title()} allows the sandbox no more time in one go, so this was told to end: "
                f"{'; '.join(running)}. The files are kept, and the next command starts afresh: carry on from there.]"
            )
            with suppress(FamulusError, OSError):
                await self._directly(scripts.signal("TERM", self._mark))
                async with asyncio.timeout(_TO_SAVE):
                    while await self._directly(scripts.marks(self._mark)):
                        await asyncio.sleep(0.5)
        await self._hibernate()

    async def _hibernate(self) -> None:
        """The last process to use it puts it to sleep."""
        self._connected = False
        self._tenancy.leave()
        if self._tenancy.others():
            return
        ended, files = await self._running(), {}
        with suppress(FamulusError, OSError):  # It must be stopped even if it no longer answers.
            paths = list(self._asked)
            files = scripts.parse_stat(paths, await self._directly(scripts.stat(paths)))
        with self._translating():
            await self._sleep()
        await self._update(awake=False, ended=ended, files=files)

    async def _running(self) -> tuple[str, ...]:
        """A command line for each command that still has a process. Empty if the sandbox does not answer."""
        found: dict[str, str] = {}
        with suppress(FamulusError, OSError):
            listing = await self._directly(scripts.marks(self._tenancy.owner))
            for line in listing.decode(errors="replace").splitlines():
                mark, _, command = line.strip().partition(" ")
                found[mark] = command
        return tuple(filter(None, found.values()))[:20]

    def _is_working(self) -> bool:
        return any(not process.ended.is_set() for process in self._pumps.values())

    @contextmanager
    def _handling(self) -> Iterator[None]:
        self._in_hand += 1
        try:
            yield
        finally:
            self._in_hand -= 1

    async def _wind_down(self) -> None:
        if self._tenancy.others():
            await super()._wind_down()

    async def _disconnect(self) -> None:
        try:
            async with self._connecting:
                if self._tender and not self._tender.done():
                    self._tender.cancel()
                    await self._hibernate()
        finally:
            await self._release()

    async def _asleep(self) -> Record | None:
        return None if self._connected or (record := await self._record()).awake else record

    def _would_be_missing(self, path: str) -> bool:
        """In a sandbox that has yet to be made."""
        return path.startswith(f"{self.workspace}/") or path.endswith("/.git")

    async def _record(self) -> Record:
        return msgspec.json.decode(await self._state.get(f"{self.name}:{self.place}") or "{}", type=Record)

    async def _update(self, **fields: object) -> None:
        record = replace(await self._record(), **fields)
        await self._state.put(f"{self.name}:{self.place}", msgspec.json.encode(record).decode())

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except self.sdk_errors as error:
            raise Unreachable(
                f"{self.name.title()} failed: {str(error) or type(error).__name__}. {self.fix}"
            ) from error


class SdkShell:
    """Implements `Shell` with an SDK's own calls."""

    def __init__(
        self,
        output: AsyncIterator[bytes],
        send: Callable[[bytes], Awaitable[None]],
        close: Callable[[], Awaitable[None]],
        translating: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._output, self._send, self._close, self._translating = output, send, close, translating

    async def read(self) -> bytes:
        with self._translating():
            async for data in self._output:
                if data:
                    return data
        return b""

    async def errors(self) -> bytes:
        return b""

    async def write(self, data: bytes) -> None:
        with self._translating():
            for start in range(0, len(data), _PIECE):
                await self._send(data[start : start + _PIECE])

    async def close_stdin(self) -> None:
        with self._translating():
            await self._close()

    async def kill(self) -> None:
        with suppress(Unreachable):
            await self.close_stdin()


def credentials(config: Config, *names: str) -> list[str]:
    if missing := [name for name in names if not config.env.get(name)]:
        raise Unreachable(f"This back end needs {' and '.join(missing)}. Add that to {config.home.env}.")
    return [config.env[name] for name in names]
