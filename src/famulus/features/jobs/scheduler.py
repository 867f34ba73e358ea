"""Starting runs when their time comes. Any number of processes may do so at once: the journal gives each run to one."""

import asyncio
import logging
import math
import time
from contextlib import suppress

from famulus.chat.gateway_status import is_held, is_paused, pause_record
from famulus.core.errors import NotFound, StorageError
from famulus.core.jobs import Run
from famulus.engine.engine import Engine
from famulus.journal.database import Watch
from famulus.journal.jobs import TOPIC, JobStore

logger = logging.getLogger(__name__)

LONGEST_SLEEP = 30.0  # timers stand still while a laptop sleeps, and do not follow a clock that is set
_LEAP_SECONDS = 600
_HOLDER_CHECK_SECONDS = 2.0
_RETRY_SECONDS = 15.0
_TICK_CHECK_SECONDS = 0.1


class Scheduler:
    """One for each engine: `engine.shared(Scheduler)`."""

    def __init__(self, engine: Engine) -> None:
        self.clock = time.time
        self._engine, self._store = engine, JobStore(engine.journal.db)
        self._running: dict[str, asyncio.Task[None]] = {}
        self._looking = asyncio.Lock()
        self._looked_at = math.inf
        self._clock_may_be_ahead = False

    async def serve(self) -> None:
        """Sleep until a job is due or the journal changes, for ever."""
        with self._watch() as changes:
            while True:
                await changes.wait(await self._start_due())

    async def tick(self) -> list[str]:
        """Carry out what is due or was interrupted, and wait for it. Returns the runs' ids.

        A run that waits for an outage or a spending limit to pass is left open for the next tick.
        """
        done: list[str] = []
        await self._start_due()
        while fresh := {id: task for id, task in self._running.items() if id not in done}:
            done += fresh
            while working := [task for id, task in fresh.items() if not (task.done() or self._is_waiting(id))]:
                await asyncio.wait(working, timeout=_TICK_CHECK_SECONDS)
            await self._start_due(fire=False)
        return done

    async def see_through(self, run_id: str) -> Run:
        """Wait for one run to end, carrying it out here unless another process does."""
        with self._watch() as changes:
            while run := await self._store.run(run_id):
                if run.ended_at:
                    return run
                async with self._looking:
                    await self._start([id for id in (await self._store.outlook()).free if id == run_id])
                await changes.wait(_HOLDER_CHECK_SECONDS)
        raise NotFound("The job was removed while it ran.")

    def _watch(self) -> Watch:
        return self._engine.journal.watch(TOPIC, pause_record(self._engine.journal).topic)

    async def _start_due(self, *, fire: bool = True) -> float | None:
        """Returns how long nothing more can come due. Nothing is written unless something is."""
        async with self._looking:
            await self._follow_clock()
            paused, outlook = await is_paused(self._engine.journal), await self._store.outlook()
            if fire and not paused and outlook.next_due is not None and outlook.next_due <= self.clock():
                self._clock_may_be_ahead |= self.clock() - outlook.next_due > _LEAP_SECONDS
                await self._fire()
                outlook = await self._store.outlook()
            held = paused and await is_held(self._engine.journal)  # a restored home repeats no run that had begun
            await self._start([id for id, begun in outlook.free.items() if not paused or (begun and not held)])
        waits = [_HOLDER_CHECK_SECONDS] if outlook.elsewhere else []
        if not paused and outlook.next_due is not None:
            waits += [LONGEST_SLEEP, max(0, outlook.next_due - self.clock())]
        if self._clock_may_be_ahead:  # it may have used up the last reminder, which is wanted back
            waits.append(LONGEST_SLEEP)
        return min(waits, default=None)

    async def _follow_clock(self) -> None:
        """Go over the jobs at the first look, and whenever the clock has gone back."""
        now, before = self.clock(), self._looked_at
        for job in await self._store.all() if now < before else ():
            from famulus.features.jobs.progress import rewound

            if not job.needs_grants:
                from famulus.features.jobs.needs import grant_named_hosts

                await grant_named_hosts(self._engine, job)
            if rewound(job, now) != job:
                logger.warning("The clock has gone back, so the job %r returns to its times.", job.name)
                with suppress(NotFound):
                    await self._store.change(job.id, lambda job: rewound(job, now))
        self._looked_at = now

    def _is_waiting(self, run_id: str) -> bool:
        session = self._engine.loaded_session(run_id)
        return bool(session and session.is_waiting)

    async def _fire(self) -> None:
        from famulus.features.jobs.progress import advance

        now, settings = self.clock(), self._engine.config.settings.cron
        await self._store.fire(now, lambda job: advance(job, now, settings))

    async def _start(self, ids: list[str]) -> None:
        wanted = [id for id in ids if id not in self._running]
        if limit := self._engine.config.settings.cron.max_parallel_jobs:
            wanted = wanted[: max(0, limit - sum(not self._is_waiting(id) for id in self._running))]
        for run in await self._store.claim(wanted) if wanted else ():
            self._running[run.id] = self._engine.spawn(self._carry_out(run), f"run {run.id}", wait_on_exit=True)

    async def _carry_out(self, run: Run) -> None:
        from famulus.features.jobs.runner import Runner

        try:
            await Runner(self._engine, self._store, self.clock, run).carry_out()
        except StorageError as error:
            logger.error("The run %s will be taken up again: %s", run.id, error)
            await asyncio.sleep(_RETRY_SECONDS)
        finally:
            del self._running[run.id]
            self._engine.journal.db.watchers.wake([TOPIC])  # its place is free
