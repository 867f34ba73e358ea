"""Taking jobs from Procrastinate. They only spread the work: the journal's leases decide who may commit."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager
from psycopg_pool import AsyncConnectionPool

from famulus.journal.postgres.queue import QUEUE, TASK

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25
"""A new job is announced, but not one that was only waiting for its session's last job to end."""
_RETRY_SECONDS = 1.0


class _Manager(JobManager):
    async def finish_job(self, job: Job, status: Status, delete_job: bool) -> None:
        """One that stayed `doing` under a living worker would block its session for good."""
        while True:
            try:
                return await super().finish_job(job, status, delete_job)
            except ConnectorException as error:
                if not isinstance(error.__cause__, psycopg.OperationalError):
                    return None  # it was given to another worker, which has finished it
                await asyncio.sleep(_RETRY_SECONDS)


class Jobs:
    def __init__(self, app: procrastinate.App, lease_seconds: float) -> None:
        self._app, self._lease_seconds = app, lease_seconds

    async def take(self, concurrency: int) -> None:
        """Until cancelled. Procrastinate's worker ends when it loses the server, so it is started again."""
        while True:
            try:
                await self._app.run_worker_async(
                    queues=[QUEUE],
                    concurrency=concurrency,
                    delete_jobs="always",
                    fetch_job_polling_interval=POLL_SECONDS,
                    abort_job_polling_interval=3600,
                    update_heartbeat_interval=self._lease_seconds / 8,
                    stalled_worker_timeout=self._lease_seconds,
                    shutdown_graceful_timeout=0,
                    install_signal_handlers=False,
                )
            except (ConnectorException, psycopg.Error) as error:
                logger.warning("Taking no jobs for a moment: %s", error.__cause__ or error)
            if (task := asyncio.current_task()) and task.cancelling():
                return
            await asyncio.sleep(_RETRY_SECONDS)

    async def retry_stalled(self) -> None:
        """Those of workers that have gone silent."""
        manager = self._app.job_manager
        try:
            for job in await manager.get_stalled_jobs(seconds_since_heartbeat=self._lease_seconds):
                await manager.retry_job(job)
        except ConnectorException as error:
            logger.debug("Stalled jobs are left for the next look: %s", error)


async def _autocommit(connection: psycopg.AsyncConnection) -> None:
    """So that a worker which freezes holds no job's row."""
    await connection.set_autocommit(True)


@asynccontextmanager
async def open_jobs(
    conninfo: str, lease_seconds: float, advance: Callable[[str], Awaitable[None]]
) -> AsyncIterator[Jobs]:
    for name in ("procrastinate.blueprints", "psycopg.pool"):  # the one warns of `python -m`, the other of each retry
        logging.getLogger(name).setLevel(logging.ERROR)
    app = procrastinate.App(connector=procrastinate.PsycopgConnector())
    app.job_manager = _Manager(app.connector)
    app.task(name=TASK, queue=QUEUE)(advance)
    # The pool tries at growing intervals, so it is told to give up soon: the next request then starts afresh.
    pool = AsyncConnectionPool(
        conninfo, min_size=1, max_size=3, timeout=5, reconnect_timeout=2, configure=_autocommit, open=False
    )
    async with pool, app.open_async(pool):
        yield Jobs(app, lease_seconds)
