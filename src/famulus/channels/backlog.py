"""Missing nothing, on platforms that redeliver nothing."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from famulus.core.channel import ChannelError, Inbox, Incoming
from famulus.core.errors import StorageError
from famulus.core.host import HostState

logger = logging.getLogger(__name__)

T = TypeVar("T")

LONGEST_ABSENCE = 7 * 86400
EDITS_REACH = 3600
"""History is read from this many seconds before a gap, for the messages that were edited during it."""
_TRIES = 5


class Watermark:
    """The platform's time up to which every message has been received. It stays `overlap` seconds behind."""

    def __init__(self, state: HostState, overlap: float = 5) -> None:
        self._state, self._overlap, self._at = state, overlap, 0.0

    async def since(self) -> float:
        """The first time it is now, so that old chats are not answered."""
        if stored := await self._state.get("watermark"):
            self._at = max(float(stored), time.time() - LONGEST_ABSENCE)
        else:
            await self._move(time.time())
        return self._at

    async def passed(self, sent_at: float) -> None:
        """Call it once a message, and all before it, are committed."""
        if sent_at - self._overlap > self._at:
            await self._move(sent_at - self._overlap)

    async def _move(self, to: float) -> None:
        await self._state.put("watermark", repr(to))
        self._at = to


async def retry_rate_limited(read: Callable[[], Awaitable[T]]) -> T | None:
    """Wait out rate limits, since starting again would meet them again. None for what the bot may not read."""
    tries = 0
    while True:
        try:
            return await read()
        except ChannelError as error:
            if error.fault == "rejected":
                logger.debug("Not read: %s", error)
                return None
            if error.fault != "rate" or (tries := tries + 1) == _TRIES:
                raise
            await asyncio.sleep(error.retry_after or 1)


async def hand_over(inbox: Inbox, message: Incoming) -> None:
    """For a message that another program has already acknowledged, so that this is the only copy."""
    failures = 0
    while True:
        try:
            return await inbox.receive(message)
        except StorageError as error:
            logger.error("A message in %s is not saved yet: %s", message.chat, error)
            await asyncio.sleep(min(2**failures, 60))
            failures += 1
