"""Reviews that are owed. They are in the journal, so whichever process is next idle can do them."""

import asyncio
import logging
import time
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import FamulusError, NotFound
from famulus.engine.engine import Engine, Session
from famulus.features.skills.notices import ask_about_waiting, tell_owner
from famulus.journal.records import KEY, NOBODYS, Space, Whose
from famulus.support.posix.locks import FileLock

logger = logging.getLogger(__name__)

QUIET_SECONDS = 60.0
"""How long nobody must have spoken. A correction often follows, and a local model serves one request at a time."""
ATTEMPTS = 3
_RETRY_SECONDS = 1800
_LOOK_SECONDS = 300
_DAY = 86_400


class Owed(Struct, frozen=True):
    since: int
    """The first entry to review."""
    reason: str
    at: float
    attempts: int = 0


_OWED = Space("skill-reviews", Owed, Whose(session=KEY))
_STARTED = Space("skill-reviews-started", list[float], NOBODYS)


class Reviews:
    """Get it with `engine.shared(Reviews)`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.owed = engine.journal.space(_OWED)
        self._started = engine.journal.space(_STARTED)
        self._timer: asyncio.Task[None] | None = None
        self._quiet_at = 0.0

    async def owe(self, session: Session, since: int, reason: str) -> None:
        if self._engine.config.settings.skills.reviews_per_day:
            await self.owed.update(
                session.id, lambda old: Owed(min(since, old.since) if old else since, reason, time.time())
            )

    def when_quiet(self) -> None:
        """The wait is not owed, so an exit does not wait for it."""
        self._quiet_at = time.monotonic() + QUIET_SECONDS
        if not self._timer or self._timer.done():
            self._timer = self._engine.spawn(self._wait_and_run(), "skill reviews")

    async def serve(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            await self._wait_and_run()

    async def _wait_and_run(self) -> None:
        while (left := self._quiet_at - time.monotonic()) > 0 or self._engine.running_sessions():
            await asyncio.sleep(max(left, QUIET_SECONDS / 10))
        await self.run(announce=True)

    async def run(self, *, announce: bool = False) -> list[str]:
        """Do what is owed, newest first, as far as the day's allowance goes. Returns what came of it."""
        owed, lock = await self.owed.all(), FileLock(self._engine.config.home.run / "skill-reviews.lock")
        if not owed or not lock.acquire():
            return []
        try:
            reports = []
            for session_id, debt in sorted((await self.owed.all()).items(), key=lambda pair: -pair[1].at):
                if announce and debt.attempts and time.time() - debt.at < _RETRY_SECONDS:
                    continue
                if (announce and self._engine.running_sessions()) or not await self._take_allowance():
                    break
                reports += await self._pay(session_id, debt, announce)
            return reports
        finally:
            lock.release()

    async def _take_allowance(self) -> bool:
        today = [at for at in await self._started.get("times") or [] if at > time.time() - _DAY]
        if allowed := len(today) < self._engine.config.settings.skills.reviews_per_day:
            await self._started.put("times", [*today, time.time()])
        return allowed

    async def _pay(self, session_id: str, debt: Owed, announce: bool) -> list[str]:
        from famulus.features.skills.review.reviewer import review

        # Counted first, so that a review that kills the process is given up in the end.
        begun = replace(debt, attempts=debt.attempts + 1, at=time.time())
        await self.owed.update(session_id, lambda old: begun if old == debt else old)
        reports, loaded = [], self._engine.loaded_session(session_id)
        try:
            if debt.attempts < ATTEMPTS:
                reports = await review(await self._engine.session(session_id), debt.since, debt.reason)
        except NotFound:
            logger.info("Session %s was deleted before its review", session_id)
        except FamulusError as error:
            failure = f"The review of session {session_id} failed, and is still owed: {error}"
            logger.warning(failure)
            return [failure]
        await self.owed.update(session_id, lambda old: None if old == begun else old)
        if announce and reports:
            for report in reports:
                if not report.waiting:
                    await tell_owner(self._engine, str(report), loaded)
            with suppress(NotFound):
                await ask_about_waiting(await self._engine.session(session_id), begun.at, in_turn=False)
        return list(map(str, reports))
