"""Memory's work in the background: the review, the search index and the external provider."""

import asyncio
import logging
import time
from contextlib import suppress

from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.engine.engine import Engine
from famulus.engine.hooks import InputTaken, LookingAhead, SessionEnded, TurnEnded
from famulus.engine.registry import Registry, Service
from famulus.features.memory import provider

logger = logging.getLogger(__name__)

AFTER_END_SECONDS, AFTER_MESSAGE_SECONDS = 2, 30
"""A process that exits sooner leaves the review to a later one, rather than pay for a request that it abandons."""
SWEEP_SECONDS, INDEX_SECONDS = 900, 60


class _Upkeep:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._routine: asyncio.Task[None] | None = None
        self._one_at_a_time = asyncio.Lock()

    def start(self) -> asyncio.Task[None]:
        if not self._routine or self._routine.done():
            self._routine = self._engine.spawn(self._keep_up(), "memory upkeep")
        return self._routine

    async def review(self, delay: float, ended: str = "") -> None:
        await asyncio.sleep(delay)
        if self._engine.config.settings.memory.review:
            from famulus.features.memory.review import sweep

            try:
                async with self._one_at_a_time:
                    await sweep(self._engine, ended=ended)
            except FamulusError as error:
                logger.warning("The memory review was put off: %s", error)

    async def _keep_up(self) -> None:
        await asyncio.sleep(AFTER_MESSAGE_SECONDS)
        review_at = time.monotonic()
        while True:
            await self._index()
            if time.monotonic() >= review_at:
                await self.review(0)
                review_at = time.monotonic() + SWEEP_SECONDS
            await asyncio.sleep(INDEX_SECONDS)

    async def _index(self) -> None:
        from famulus.journal.search_index import SearchIndex

        with suppress(FamulusError):  # the next search meets the same fault, and reports it
            await SearchIndex(self._engine.journal.db).catch_up()
            if self._engine.config.settings.memory.embeddings:
                from famulus.features.memory.recall.meaning import Meaning

                await self._engine.shared(Meaning).catch_up()
                if self._engine.config.settings.memory.recall:
                    await self._engine.shared(Meaning).load_reranker()


async def _serve(engine: Engine) -> None:
    await engine.shared(_Upkeep).start()


async def _on_input(taken: InputTaken) -> None:
    taken.session.engine.shared(_Upkeep).start()


async def _recall(ahead: LookingAhead) -> None:
    if ahead.context.config.settings.memory.recall:
        from famulus.features.memory.recall.unasked import note_for

        ahead.notes.append(await note_for(ahead.context))


async def _on_end(ended: SessionEnded) -> None:
    engine = ended.session.engine
    engine.spawn(engine.shared(_Upkeep).review(AFTER_END_SECONDS, ended.session.id), "memory review")


def _open_honcho(config: Config) -> provider.ExternalMemory:
    from famulus.features.memory.honcho import HonchoMemory

    return HonchoMemory(config)


def register(registry: Registry) -> None:
    registry.add(Service("memory", _serve), provider.MemoryProvider("honcho", _open_honcho, "HONCHO_API_KEY"))
    registry.on(InputTaken, _on_input)
    registry.on(InputTaken, provider.recall)
    registry.on(LookingAhead, _recall)
    registry.on(TurnEnded, provider.record)
    registry.on(SessionEnded, _on_end)
