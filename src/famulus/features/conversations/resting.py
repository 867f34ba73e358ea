"""Shrinking a chat that has gone quiet.

After an hour the provider's cache is gone, so the next message pays for the whole conversation at the full price. That
is when a smaller one saves most, and nobody is waiting for the summary.
"""

import asyncio
import logging
import time

from famulus.core.entries import Measured
from famulus.core.errors import FamulusError
from famulus.engine.engine import Engine
from famulus.engine.hooks import SessionEnded, TurnEnded

logger = logging.getLogger(__name__)

QUIET_SECONDS = 3600


class _Rests:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._waiting: dict[str, asyncio.Task[None]] = {}

    def plan(self, session_id: str) -> None:
        self.call_off(session_id)
        self._waiting[session_id] = self._engine.spawn(self._rest(session_id), f"rest of {session_id}")

    def call_off(self, session_id: str) -> None:
        if waiting := self._waiting.pop(session_id, None):
            waiting.cancel()

    async def _rest(self, session_id: str) -> None:
        from famulus.engine import compaction

        await asyncio.sleep(QUIET_SECONDS)
        del self._waiting[session_id]
        try:
            session = await self._engine.session(session_id)
            # A server of one's own keeps its cache, and would be slow to read the conversation again.
            if (await session.fit()).local or await session.is_busy():
                return
            async with session.leased() as log:
                if log and not log.transcript.turn and _is_quiet(log.transcript.entries[-1].at):
                    await compaction.shrink(session, log)
        except FamulusError as error:
            logger.warning("The quiet conversation %s stays as it is: %s", session_id, error)


def _is_quiet(since: float) -> bool:
    """Another process may have carried the conversation on."""
    return time.time() - since > QUIET_SECONDS * 0.9


async def after_turn(turn: TurnEnded) -> None:
    engine = turn.session.engine
    limit = engine.config.settings.compression.quiet_tokens
    size = max((entry.body.tokens for entry in turn.entries if isinstance(entry.body, Measured)), default=0)
    if turn.input.reply_to and limit and size > limit // 2:
        engine.shared(_Rests).plan(turn.session.id)


async def after_end(ended: SessionEnded) -> None:
    ended.session.engine.shared(_Rests).call_off(ended.session.id)
