"""The gateway's watch over its journal."""

import asyncio
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

from famulus.chat.health import order_file, read_health
from famulus.core.entries import Outgoing
from famulus.core.errors import StorageError
from famulus.core.people import OWNER_HOME
from famulus.engine.engine import Engine
from famulus.features.snapshots import damage, taking
from famulus.features.snapshots.damage import Damage
from famulus.journal.presence import present

logger = logging.getLogger(__name__)

_FIRST_SECONDS, _GLANCE_SECONDS = 5, 15
_SUSPICION_SECONDS = 600
"""A false alarm that keeps coming has the journal read through no more often than this."""
_RETRY_SECONDS = 3600
_DAY = 86400


class Watcher:
    """One for each engine: `engine.shared(Watcher)`."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._home = engine, engine.config.home
        self._is_file = not engine.config.settings.journal.url
        self._examined_at = self._tried_at = self._suspected_at = 0.0
        self._damage: Damage | None = None

    async def serve(self) -> None:
        if not self._examined_at:
            await asyncio.sleep(_FIRST_SECONDS)  # the platforms connect first
        while True:
            await self.look(time.time())
            await asyncio.sleep(_GLANCE_SECONDS)

    async def look(self, now: float) -> None:
        """Checks the journal and takes a snapshot, if it is time. It raises while there is damage, for the status."""
        settings = self._engine.config.settings.snapshots
        if is_due := bool(self._is_file and settings.keep) and self._is_due(now):
            self._tried_at = now
        if is_due or abs(now - self._examined_at) >= _DAY or self._has_changed(now):
            await self._examine(now)
        if self._damage:
            raise StorageError(str(self._damage))
        if is_due:
            await asyncio.to_thread(taking.take, self._home, now, keep=settings.keep)

    def _is_due(self, now: float) -> bool:
        """Times count in both directions, since the clock may have been set back."""
        is_fresh = any(abs(now - latest.at) < _DAY for latest in taking.listed(self._home)[:1])
        return not is_fresh and abs(now - self._tried_at) >= _RETRY_SECONDS

    def _has_changed(self, now: float) -> bool:
        if self._damage:
            return not damage.stands(self._home)  # it has been repaired from elsewhere
        if self._engine.journal.db.suspect and abs(now - self._suspected_at) >= _SUSPICION_SECONDS:
            self._suspected_at = now
            return True
        return damage.stands(self._home) or bool(self._harm_to_files())

    def _harm_to_files(self) -> str:
        """An open connection goes on with files that have been deleted or emptied, and would not notice."""
        database = self._home.database
        if self._is_file and not (database.exists() and database.stat().st_size):
            return "it has been emptied or deleted"
        if self._is_file and not Path(f"{database}-wal").exists():
            return "its -wal file has been deleted"
        return ""

    async def _examine(self, now: float) -> None:
        known, earlier = self._damage, damage.reported(self._home)
        self._engine.journal.db.suspect = False
        if harm := self._harm_to_files():
            damage.report(self._home, found := Damage(harm, now))
            self._damage = found
        else:
            self._damage = await damage.examine(self._engine, now)
        self._examined_at = now
        if not self._damage or known:
            return
        logger.error("%s", self._damage)
        just_repaired = earlier and earlier.repair and now - earlier.at < _DAY  # a failing disk must not cause a loop
        if self._damage.is_grave and not just_repaired and self._can_restart():
            order_file(self._home, "restart").touch()  # a start repairs it, and tells the owner
            return
        with suppress(StorageError):
            await self._engine.journal.outbox.send(
                Outgoing(OWNER_HOME, str(self._damage), verbatim=True), f"damage:{now // _DAY}"
            )

    def _can_restart(self) -> bool:
        health = read_health(self._home)
        is_alone = present(self._home.run) == {self._engine.journal.db.holder}
        return self._is_file and is_alone and bool(health and health.pid == os.getpid())
