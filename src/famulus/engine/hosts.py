"""The hosts that are open: one for each back end and workspace, in memory that does not grow with the people."""

from __future__ import annotations

import asyncio
import logging
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakValueDictionary

from famulus.config.workspace import kept_apart, resident_workspace
from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError
from famulus.core.host import Host, HostSpec
from famulus.core.people import Role
from famulus.engine.registry import Backend
from famulus.support.text import did_you_mean

if TYPE_CHECKING:
    from famulus.engine.engine import Engine

logger = logging.getLogger(__name__)

KEPT = 64
"""Other people's hosts that stay open however long they are idle. The owner's all do."""
GRACE_SECONDS = 10
"""For whoever has just been given a host to start using it."""


class _Key(NamedTuple):
    backend: str
    workspace: str
    role: Role | None
    """None for the owner."""


@dataclass
class _Open:
    host: Host
    asked_at: float = field(default_factory=time.monotonic)


class Hosts:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._open: dict[_Key, _Open] = {}
        self._locks: WeakValueDictionary[_Key, asyncio.Lock] = WeakValueDictionary()
        self._thinning: asyncio.Task[None] | None = None

    async def get(self, backend: str, workspace: str, person: str, role: Role) -> Host:
        if not (config := self._engine.config.for_person(person)).is_owners:
            config, backend, workspace = kept_apart(config, role, backend), "", resident_workspace(config)
        backend, workspace = backend or config.settings.terminal.backend, workspace or self._engine.workspace
        key = _Key(backend, workspace, None if config.is_owners else role)
        async with self._lock(key):
            known = self._open.pop(key, None)
            host = known.host if known else await self._make(config, key)
            self._open[key] = _Open(host)
        if len(self._open) > KEPT and (not self._thinning or self._thinning.done()):
            self._thinning = self._engine.spawn(self._thin_out(), "closing idle hosts")
        return host

    def give_up(self, *, owners_too: bool) -> list[Host]:
        """They are no longer handed out, and are the caller's to close."""
        return [self._open.pop(key).host for key in list(self._open) if owners_too or key.role]

    async def _make(self, config: Config, key: _Key) -> Host:
        backends = self._engine.registry.all(Backend)
        if key.backend not in backends:
            raise BadInput(
                f"There is no back end '{key.backend}'.{did_you_mean(key.backend, backends)} "
                f"Set terminal.backend to one of: {', '.join(backends)}."
            )
        spec = HostSpec(config, key.workspace, self._engine.journal.records("hosts", str))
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
