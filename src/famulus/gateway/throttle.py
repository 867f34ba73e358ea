"""When a post may go to a platform: by the rates that it states, and by the waits that it asks for."""

import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from famulus.core.channel import ChannelError
from famulus.core.platforms import Limits
from famulus.gateway.pacing import Pace, Turnstile

WARY_SECONDS = 600
"""How long after a wait that a platform asked for its replies are paced like everything else."""
_BLAME_SECONDS = 5


class Throttle:
    def __init__(self, limits: Limits) -> None:
        interval, burst = 1 / limits.per_second, max(1, limits.per_second)
        self._all_chats, self._replies = Pace(interval, burst), Pace(interval, burst)
        self._each_chat = Pace(limits.chat_interval, 3)
        self._replies_exempt = limits.replies_exempt
        # Few enough at a time that a refusal is heard before the rest of a rush has left.
        self._unpaced = Turnstile(places=16, patience=1)
        self._outran_at = self._wary_until = -math.inf

    def wait(self, chat: str) -> float:
        """Seconds until a paced post could go."""
        return max(self._each_chat.wait(chat), self._all_chats.wait())

    @asynccontextmanager
    async def slot(self, chat: str, *, for_reply: bool = False) -> AsyncIterator[None]:
        """The right to post once."""
        await self._each_chat.take(chat)
        if for_reply and self._replies_exempt:
            async with self._unpaced.place():
                if time.monotonic() >= self._wary_until:
                    self._all_chats.admit()  # not booked ahead, or a long rush would shut out all other posts
                    if not self._replies.admit():
                        self._outran_at = time.monotonic()
                    yield
                    return
        await self._all_chats.take()
        yield

    def heed(self, chat: str, error: ChannelError) -> None:
        """A platform does not say which limit was hit. It is the chat's own, unless replies just outran the other."""
        if error.retry_after:
            self._each_chat.hold(chat, error.retry_after)
        if error.fault == "rate":
            now, wait = time.monotonic(), error.retry_after or 1
            self._wary_until = max(self._wary_until, now + wait + WARY_SECONDS)
            if now - self._outran_at < _BLAME_SECONDS:
                self._all_chats.hold("", wait)
