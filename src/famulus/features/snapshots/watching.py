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

_GLANCE_SECONDS = 15
_RETRY_SECONDS = 3600
_DAY = 86400


class Watcher:
    """One for each engine: `engine.shared(Watcher)`."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._home = engine, engine.config.home
        self._is_file = not engine.config.settings.journal.url
        self._examined_at = self._tried_at = 0.0
        self._damage: Damage | None = None

    async def serve(self) -> None:
        while True:
            await self.look(time.time())
            await asyncio.sleep(_GLANCE_SECONDS)

    async def look(self, now: float) -> None:
        """Checks the journal and takes a snapshot, if it is time. It raises while there is damage, for the status."""
        settings, db = self._engine.config.settings.snapshots, self._engine.journal.db
        interval = settings.every_hours * 3600
        latest = taking.listed(self._home)[:1]
        is_due = self._is_file and settings.keep and not any(abs(now - one.at) < interval for one in latest)
        is_due = is_due and abs(now - self._tried_at) >= min(interval, _RETRY_SECONDS)
        if self._damage:
            has_changed = not damage.stands(self._home)
        else:
            has_changed = db.suspect or damage.stands(self._home) or bool(self._harm_to_files())
        if is_due or has_changed or abs(now - self._examined_at) >= interval:
            await self._examine(now)
        if is_due:
            self._tried_at = now
        if self._damage:
            raise StorageError(str(self._damage))
        if is_due:
            await asyncio.to_thread(taking.take, self._home, now, keep=settings.keep)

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
            await self._engine.journal.outbox.send(Outgoing(OWNER_HOME, str(self._damage)), f"damage:{now // _DAY}")

    def _can_restart(self) -> bool:
        health = read_health(self._home)
        is_alone = present(self._home.run) == {self._engine.journal.db.holder}
        return self._is_file and is_alone and bool(health and health.pid == os.getpid())
