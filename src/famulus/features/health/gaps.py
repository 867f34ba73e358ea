"""Telling the owner, afterwards, from when to when nobody was listening."""

import asyncio
import logging
import os
import time
from contextlib import suppress
from datetime import datetime

from famulus.chat.health import read_health
from famulus.core.entries import Outgoing
from famulus.core.people import OWNER_HOME
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.support.clock import user_zone
from famulus.support.text import counted

logger = logging.getLogger(__name__)

_BEAT_SECONDS = 15
_DAY = 86400


class Gaps:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # Its modification time is the last sign of life, which can be set on a full disk too.
        self._stamp = engine.config.home.run / "last-seen"
        self._seen: float | None = None
        self._down_since: dict[str, float] = {}

    async def serve(self) -> None:
        while True:
            await self.beat(time.time())
            await asyncio.sleep(_BEAT_SECONDS)

    async def beat(self, now: float) -> None:
        """A gap is the same whether the process was dead or the machine asleep."""
        config = self._engine.config
        platforms = [manifest for manifest in self._engine.registry.all(Manifest).values() if manifest.enabled(config)]
        if self._seen is None and self._stamp.exists():
            self._seen = self._stamp.stat().st_mtime
        if self._seen is not None and self._is_long(self._seen + _BEAT_SECONDS, now):
            text = f"Famulus was not running {self._span(self._seen, now)}. {_missed(platforms, now - self._seen)}"
            await self._tell(text.strip(), f"gap:{self._seen:.0f}")
        self._seen = now
        with suppress(OSError):
            self._stamp.touch()
            os.utime(self._stamp, (now, now))
        await self._follow(platforms, now)

    async def _follow(self, platforms: list[Manifest], now: float) -> None:
        """A platform that is cut off misses messages just as a gateway that is off does."""
        health = read_health(self._engine.config.home)
        states = {part.name: part.state for part in health.parts} if health else {}
        for platform in platforms:
            if states.get(platform.id) == "failing":
                self._down_since.setdefault(platform.id, now)
            elif states.get(platform.id) == "running":
                since = self._down_since.pop(platform.id, now)
                if self._is_long(since, now) and ("catch_up" not in platform.abilities or now - since > _DAY):
                    text = f"{platform.title} was cut off {self._span(since, now)}. {_missed([platform], now - since)}"
                    await self._tell(text, f"gap:{platform.id}:{since:.0f}")

    def _is_long(self, start: float, end: float) -> bool:
        return 0 < self._engine.config.settings.health.gap_minutes * 60 < end - start

    def _span(self, start: float, end: float) -> str:
        first, last = (datetime.fromtimestamp(at, user_zone(self._engine.config)) for at in (start, end))
        days, minutes = divmod(round((end - start) / 60), 24 * 60)
        amounts = {"day": days, "hour": minutes // 60, "minute": 0 if days else minutes % 60}
        length = " ".join(counted(count, unit) for unit, count in amounts.items() if count)
        return f"for {length or 'under a minute'}, from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M %Z}"

    async def _tell(self, text: str, key: str) -> None:
        logger.warning("%s", text)
        await self._engine.journal.outbox.send(Outgoing(OWNER_HOME, text, verbatim=True), key)


def _missed(platforms: list[Manifest], seconds: float) -> str:
    deaf = ", ".join(platform.title for platform in platforms if "catch_up" not in platform.abilities)
    kept = ", ".join(platform.title for platform in platforms if "catch_up" in platform.abilities)
    said = [f"Messages sent meanwhile may have been missed on: {deaf}."] if deaf else []
    if kept and seconds > _DAY:
        said.append(f"What {kept} still had is answered now, but messages over a day old may have been missed.")
    elif kept:
        said.append(f"What was sent on {kept} is answered now.")
    return " ".join(said)
