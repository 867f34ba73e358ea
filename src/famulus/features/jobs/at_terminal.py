"""An open terminal's part in reminders. It sets them off itself, so they need no gateway, and starts no other job."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from famulus.chat.gateway_status import is_paused, pause_record
from famulus.core.errors import NotFound
from famulus.core.jobs import Job, Run
from famulus.engine.engine import Engine
from famulus.features.jobs.reminders import FIRED, suits_terminal, terminals
from famulus.features.jobs.scheduler import LONGEST_SLEEP, Scheduler
from famulus.journal.jobs import TOPIC, JobStore
from famulus.support.posix.locks import FileLock

_LEAST_SLEEP = 0.25  # one that is due may have to wait for its last run, in another process


class TerminalReminders:
    def __init__(self, engine: Engine, show: Callable[[str], None]) -> None:
        self._engine, self._show = engine, show
        self._store, self._fired = JobStore(engine.journal.db), engine.journal.space(FIRED)
        self._lock = FileLock(terminals(engine.config.home) / f"{os.getpid()}.lock")
        self._shown_until = time.time()

    def person_is_here(self) -> None:
        with suppress(OSError):
            os.utime(self._lock.path)

    async def serve(self) -> None:
        """Until cancelled."""
        journal = self._engine.journal
        await self._lock.wait()
        try:
            with journal.watch(TOPIC, self._fired.topic, pause_record(journal).topic) as changes:
                while True:
                    seconds = await self._set_off_due()
                    await self._show_new()
                    await changes.wait(seconds)
        finally:
            self._lock.path.unlink(missing_ok=True)
            self._lock.release()

    async def _set_off_due(self) -> float | None:
        """Returns how long no other can come due."""
        if await is_paused(self._engine.journal):
            return None
        scheduler = self._engine.shared(Scheduler)
        times = [job.next_run_at for job in await self._store.all() if job.next_run_at and suits_terminal(job)]
        if times and min(times) <= (now := scheduler.clock()):
            await self._store.fire(now, lambda job: self._advance(job, now))
        for id in (await self._store.outlook()).free:
            if (run := await self._store.run(id)) and suits_terminal(run.job):
                with suppress(NotFound):
                    await scheduler.see_through(id)
        return min(max(min(times) - scheduler.clock(), _LEAST_SLEEP), LONGEST_SLEEP) if times else None

    def _advance(self, job: Job, now: float) -> tuple[Job, Run | None]:
        from famulus.features.jobs.progress import advance

        return advance(job, now, self._engine.config.settings.cron) if suits_terminal(job) else (job, None)

    async def _show_new(self) -> None:
        """Those since it opened, and any that reached nobody before that."""
        for id, fired in sorted((await self._fired.all()).items(), key=lambda pair: pair[1].at):
            if fired.for_terminal and (fired.at > self._shown_until or not (fired.shown or fired.chats)):
                self._shown_until = max(self._shown_until, fired.at)
                self._show(f"Reminder: {fired.text.removeprefix('Reminder: ')} (/cron snooze {id} 1h puts it off)")
                await self._fired.update(id, lambda now: now and replace(now, shown=True))
