"""`famulus worker`: advances the sessions that it is given, and those that a dead worker left."""

import asyncio
import logging
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, start_http_server
from psycopg_pool import AsyncConnectionPool

from famulus.app.compose import open_engine
from famulus.chat.gateway_status import goes_on_unwatched
from famulus.config.workspace import resident_workspace
from famulus.core.config import Config
from famulus.core.errors import FamulusError, NotFound, Refused, StorageError
from famulus.engine.engine import Engine
from famulus.engine.hooks import AfterModel, AfterTool, BeforeTool, TurnEnded
from famulus.features.settings.following import ConfigFollower
from famulus.features.subagents import Subagents
from famulus.journal.postgres import queue
from famulus.journal.postgres.database import PostgresDatabase
from famulus.journal.postgres.queue import QUEUE, TASK, Load
from famulus.support.posix.limits import allow_many_connections
from famulus.support.posix.signals import stop_requests

# A conversation moves between machines, so every folder that it uses must be the same on all of them.


_ON_THIS_MACHINE = ("local", "docker", "podman", "singularity", "apptainer")
_WORK_IN_FOLDERS = ("terminal", "file", "code_execution")


def with_shared_folders(config: Config) -> Config:
    """The config as it is, if a worker can use it."""
    if config.settings.terminal.backend in _ON_THIS_MACHINE:
        _require_shared(config, resident_workspace(config), "The workspace (terminal.cwd)")
    for folder in config.settings.skills.external_dirs:
        _require_shared(config, folder, "The skills folder (skills.external_dirs)")
    return config


async def check_call(hook: BeforeTool) -> None:
    """A job, or a conversation that began at a terminal, may name a workspace of its own."""
    session = hook.action.context.session
    config, options = session.engine.config, session.info.options
    backend = options.backend or config.settings.terminal.backend
    if hook.action.tool.toolset in _WORK_IN_FOLDERS and backend in _ON_THIS_MACHINE:
        _require_shared(config, options.workspace or session.engine.workspace, "This conversation's workspace")


def _require_shared(config: Config, folder: str, what: str) -> None:
    def located(path: str) -> Path:
        return (config.home.root / Path(path).expanduser()).resolve()

    if not any(located(folder).is_relative_to(located(s)) for s in (".", *config.settings.journal.shared_folders)):
        raise Refused(
            f"{what} {folder} is outside the home, so each worker could see other files there. Mount it on every "
            "machine and add it to journal.shared_folders, or use a folder in the home or a remote back end."
        )


# Taking jobs from Procrastinate. They only spread the work: the journal's leases decide who may commit.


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


# What a worker tells Prometheus. No label names a person or a conversation.


_TURN_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
_LOAD = {
    "workers": "Living workers, in the whole cluster.",
    "sessions_with_work": "Sessions with a running or waiting turn, in the whole cluster.",
    "jobs_waiting": "Jobs that no worker has taken, in the whole cluster.",
    "longest_wait_seconds": "The age of the oldest input that no worker has begun on, in the whole cluster.",
    "messages_undelivered": "Messages in the outbox, in the whole cluster.",
}


class Metrics:
    def __init__(self, engine: Engine) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._turns = Counter("famulus_turns", "Turns that ended here.", ["status"], registry=registry)
        self._seconds = Histogram("famulus_turn_seconds", "Their length.", buckets=_TURN_BUCKETS, registry=registry)
        self._calls = Counter("famulus_tool_calls", "Tool calls.", ["toolset", "outcome"], registry=registry)
        self._tokens = Counter("famulus_tokens", "Tokens of turns' requests.", ["model", "kind"], registry=registry)
        self._running = Gauge("famulus_turns_running", "Turns that are running here.", registry=registry)
        self._load = {name: Gauge(f"famulus_{name}", text, registry=registry) for name, text in _LOAD.items()}
        self._engine = engine
        engine.registry.on(TurnEnded, self._count_turn)
        engine.registry.on(AfterTool, self._count_call)
        engine.registry.on(AfterModel, self._count_tokens)

    @contextmanager
    def served(self, host: str, port: int) -> Iterator[None]:
        try:
            server, _ = start_http_server(port, host, self._registry)
        except OSError as error:
            raise FamulusError(f"Metrics cannot be served on {host}:{port}: {error.strerror}.") from error
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()

    def show(self, load: Load) -> None:
        self._running.set(len(self._engine.running_sessions()))
        for name, gauge in self._load.items():
            gauge.set(getattr(load, name))

    async def _count_turn(self, turn: TurnEnded) -> None:
        self._turns.labels(turn.end.status).inc()
        self._seconds.observe(time.time() - turn.entries[0].at)

    async def _count_call(self, call: AfterTool) -> None:
        self._calls.labels(call.action.tool.toolset, "error" if call.result.is_error else "ok").inc()

    async def _count_tokens(self, hook: AfterModel) -> None:
        for kind in ("input", "output", "cache_read", "cache_write"):
            self._tokens.labels(hook.reply.message.model, kind).inc(getattr(hook.reply.usage, kind))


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
