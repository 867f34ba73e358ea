"""`famulus worker`: advances the sessions that it is given, and those that a dead worker left."""

import asyncio
import logging
import sys
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

from famulus.app.compose import open_engine
from famulus.chat.gateway_status import goes_on_unwatched
from famulus.cluster.jobs import POLL_SECONDS, Jobs, open_jobs
from famulus.cluster.metrics import Metrics
from famulus.cluster.shared_folders import check_call, with_shared_folders
from famulus.core.config import Config
from famulus.core.errors import FamulusError, NotFound, StorageError
from famulus.engine.engine import Engine
from famulus.engine.hooks import BeforeTool
from famulus.features.settings.following import ConfigFollower
from famulus.features.subagents import Subagents
from famulus.journal.postgres import queue
from famulus.journal.postgres.database import PostgresDatabase
from famulus.support.posix.limits import allow_many_connections
from famulus.support.posix.signals import stop_requests

logger = logging.getLogger(__name__)

_SWITCH_SECONDS = 0.0005
"""After each round trip the journal's writer needs the interpreter back, while it holds the cluster's write lock."""


async def serve(config: Config, *, concurrency: int, metrics_at: tuple[str, int] | None = None) -> None:
    """Until a signal. Running turns then get `gateway.drain_timeout` to end, and the rest go to other workers."""
    config = config.overridden(with_shared_folders)
    allow_many_connections()
    sys.setswitchinterval(_SWITCH_SECONDS)
    async with AsyncExitStack() as stack:
        signalled = stack.enter_context(stop_requests())
        engine = await stack.enter_async_context(open_engine(config, resident=True))
        db = engine.journal.db
        assert isinstance(db, PostgresDatabase)
        engine.registry.on(BeforeTool, check_call)
        metrics = Metrics(engine) if metrics_at else None
        if metrics and metrics_at:
            stack.enter_context(metrics.served(*metrics_at))
        worker, lease = Worker(engine, metrics), config.settings.journal.lease_seconds
        jobs = await stack.enter_async_context(open_jobs(db.server.conninfo, lease, worker.advance))
        db.enlist()
        tasks = [engine.spawn(jobs.take(concurrency), "jobs"), engine.spawn(worker.keep_watch(jobs), "upkeep")]
        logger.info("Worker %s is taking work from %s", db.holder, db.name)
        endings: list[asyncio.Future[Any]] = [signalled, *tasks]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)

        logger.info("Stopping. Running turns may finish; the rest go to other workers.")
        for task in tasks:
            task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(max(engine.config.settings.gateway.drain_timeout, 1)):
                await asyncio.wait(tasks)
                await engine.settle()
        if not signalled.done():
            raise FamulusError("The worker hit a bug. The details are in logs/errors.log.")


class Worker:
    def __init__(self, engine: Engine, metrics: Metrics | None) -> None:
        self._engine, self._metrics = engine, metrics

    async def advance(self, session: str) -> None:
        """The turn does not end with its job. The engine reports a failure, and the session is then found stranded.

        A turn that waits for an outage or a spending limit stays here without a job, so that its place is free.
        """
        with suppress(NotFound, StorageError):
            handle, db = await self._engine.session(session), self._engine.journal.db
            if await db.read_inline(partial(queue.is_with_another_worker, session=session, asking=db.holder)):
                return  # which reads the new input too
            driver = handle.wake()
            while not driver.done() and not handle.is_waiting:
                await asyncio.wait([driver], timeout=POLL_SECONDS)

    async def keep_watch(self, jobs: Jobs) -> None:
        while True:
            await self._engine.shared(ConfigFollower).follow()
            await jobs.retry_stalled()
            with suppress(StorageError):  # the journal's writer has said so
                await self._give_up_lost()
                await self._rescue_stranded()
                if self._metrics:
                    self._metrics.show(await self._engine.journal.db.read(queue.load))
            await asyncio.sleep(min(2, self._engine.config.settings.journal.lease_seconds / 8))

    async def _give_up_lost(self) -> None:
        """Such a turn could commit nothing, but might go on for long with a command, a request or a question."""
        running = self._engine.running_sessions()
        turns = {session.turn.log.lease: (session, session.turn) for session in running if session.turn}
        for lease in await self._engine.journal.overtaken(list(turns)) if turns else ():
            session, turn = turns[lease]
            if session.turn is turn:
                logger.warning("Another process has taken over session %s, so its turn here is dropped.", session.id)
                session.wake().cancel()

    async def _rescue_stranded(self) -> None:
        engine, db = self._engine, self._engine.journal.db
        for id, is_leased_here in await db.read(partial(queue.stranded, asking=db.holder)):
            with suppress(NotFound):
                session = await engine.session(id)
                if is_leased_here:
                    session.wake()
                elif parent := session.info.parent:  # it runs beside its parent's turn, unless in the background
                    await engine.shared(Subagents).resume(lambda task: task.parent == parent)
                elif await goes_on_unwatched(session):
                    await db.write(partial(queue.defer_once, session=id))
