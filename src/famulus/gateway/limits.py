"""Keeping to rates: those that a platform states, and those for what comes in."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from famulus.core.channel import ChannelError
from famulus.core.platforms import Limits

FIRST_PAUSE = 0.5
SLOWER_IN_GROUPS = 3  # platforms allow far fewer edits there
WARY_SECONDS = 600
"""Once a platform has asked for a wait, replies are paced like everything else for this long."""
_BLAME_SECONDS = 5


class Pace:
    """For each key, one event per `interval` after a burst."""

    def __init__(self, interval: float, burst: float) -> None:
        self._interval, self._slack = interval, interval * (burst - 1)
        self._free_at: dict[str, float] = {}
        self._held_until: dict[str, float] = {}
        self._prune_at = 64

    def wait(self, key: str = "") -> float:
        """Seconds until the next event may happen."""
        return max(0, self._free_at.get(key, 0) - self._slack - time.monotonic()) if key in self._free_at else 0

    def book(self, key: str = "") -> float:
        """Take the next slot, and return the seconds until it."""
        wait, now = self.wait(key), time.monotonic()
        self._free_at[key] = max(now, self._free_at.get(key, now)) + self._interval
        if len(self._free_at) > self._prune_at:
            self._free_at = {key: at for key, at in self._free_at.items() if at > now}
            self._prune_at = 64 + 2 * len(self._free_at)
        return wait

    async def take(self, key: str = "") -> None:
        """Wait for the next slot, and for another if a hold has since come to cover it."""
        while wait := self.book(key):
            await asyncio.sleep(wait)
            if time.monotonic() >= self._held_until.get(key, 0):
                return

    def admit(self, key: str = "") -> bool:
        """Take a slot only if there is one now."""
        return not self.wait(key) and not self.book(key)

    def refund(self, key: str) -> None:
        """Give back a slot that was taken for nothing."""
        if key in self._free_at:
            self._free_at[key] -= self._interval

    def hold(self, key: str, seconds: float) -> None:
        now = time.monotonic()
        self._held_until = {key: until for key, until in self._held_until.items() if until > now}
        self._held_until[key] = max(self._held_until.get(key, 0), now + seconds)
        self._free_at[key] = max(self._free_at.get(key, 0), now + seconds + self._slack)


class ConcurrencyLimit:
    """A few at a time, in order. One that takes longer than `patience` goes on, but no longer holds up the rest."""

    def __init__(self, places: int, patience: float) -> None:
        self._places, self._patience = asyncio.Semaphore(places), patience

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        await self._places.acquire()
        with ExitStack() as taken:
            taken.callback(self._places.release)
            taken.callback(asyncio.get_running_loop().call_later(self._patience, taken.close).cancel)
            yield


def backoff(failures: int, ceiling: float) -> float:
    return min(ceiling, FIRST_PAUSE * 2.0 ** min(failures, 20))


class Throttle:
    def __init__(self, limits: Limits) -> None:
        interval, burst = 1 / limits.per_second, max(1, limits.per_second)
        self._all_chats, self._replies = Pace(interval, burst), Pace(interval, burst)
        self._each_chat = Pace(limits.chat_interval, 3)
        self._replies_exempt = limits.replies_exempt
        # Few enough at a time that a refusal is heard before the rest of a rush has left.
        self._unpaced = ConcurrencyLimit(places=16, patience=1)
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
