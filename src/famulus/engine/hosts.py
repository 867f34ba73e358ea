"""The hosts that are open: one for each back end and workspace, in memory that does not grow with the people."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from typing import NamedTuple
from weakref import WeakValueDictionary

from msgspec import Struct, field

from famulus.config.workspace import kept_apart, resident_workspace
from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError
from famulus.core.host import Host, HostFactory, HostSpec, HostState
from famulus.core.people import Role
from famulus.engine.parts import Parts
from famulus.support.text import did_you_mean

logger = logging.getLogger(__name__)

KEPT = 64
"""Other people's hosts that stay open however long they are idle. The owner's all do."""
GRACE_SECONDS = 10
"""For whoever has just been given a host to start using it."""

Spawn = Callable[[Coroutine[None, None, None], str], asyncio.Task[None]]


class Backend(Struct, frozen=True):
    """A value for `terminal.backend`."""

    name: str
    open: HostFactory


class _Key(NamedTuple):
    backend: str
    workspace: str
    role: Role | None
    """None for the owner."""


class _Open(Struct):
    host: Host
    asked_at: float = field(default_factory=time.monotonic)


class Hosts:
    def __init__(self, parts: Parts, state: HostState, spawn: Spawn) -> None:
        self._parts, self._state, self._spawn = parts, state, spawn
        self._open: dict[_Key, _Open] = {}
        self._locks: WeakValueDictionary[_Key, asyncio.Lock] = WeakValueDictionary()
        self._thinning: asyncio.Task[None] | None = None

    async def get(self, config: Config, backend: str, workspace: str, role: Role) -> Host:
        """`config` is that of the person whom the host is for."""
        if not config.is_owners:
            config, backend, workspace = kept_apart(config, role, backend), "", resident_workspace(config)
        backend = backend or config.settings.terminal.backend
        key = _Key(backend, workspace, None if config.is_owners else role)
        if not key.role and key in self._open:  # the owner's are never thinned out
            return self._open[key].host
        async with self._lock(key):
            known = self._open.pop(key, None)
            host = known.host if known else await self._make(config, key)
            self._open[key] = _Open(host)
        if len(self._open) > KEPT and (not self._thinning or self._thinning.done()):
            self._thinning = self._spawn(self._thin_out(), "closing idle hosts")
        return host

    def give_up(self, *, owners_too: bool) -> list[Host]:
        """They are no longer handed out, and are the caller's to close."""
        return [self._open.pop(key).host for key in list(self._open) if owners_too or key.role]

    async def _make(self, config: Config, key: _Key) -> Host:
        backends = self._parts.all(Backend)
        if key.backend not in backends:
            raise BadInput(
                f"There is no back end '{key.backend}'.{did_you_mean(key.backend, backends)} "
                f"Set terminal.backend to one of: {', '.join(backends)}."
            )
        spec = HostSpec(config, key.workspace, self._state)
        return await backends[key.backend].open(spec)

    async def _thin_out(self) -> None:
        await asyncio.sleep(GRACE_SECONDS)
        for key in [key for key in self._open if key.role][:-KEPT]:
            async with self._lock(key):
                known = self._open.get(key)
                if known and time.monotonic() - known.asked_at >= GRACE_SECONDS and await known.host.is_idle():
                    try:
                        await known.host.aclose()
                    except (FamulusError, OSError) as error:
                        logger.warning("Could not close the idle %s host of %s: %s", key.backend, key.workspace, error)
                    self._open.pop(key, None)  # only now, so that the engine finishes a closing that was cut short

    def _lock(self, key: _Key) -> asyncio.Lock:
        """Held while its host opens or closes."""
        return self._locks.setdefault(key, asyncio.Lock())


async def until_idle(host: Host) -> None:
    """Seen idle twice, with time between for whoever collects a command that has just ended."""
    sightings = 0
    while sightings < 2:
        await asyncio.sleep(GRACE_SECONDS)
        sightings = sightings + 1 if await host.is_idle() else 0
