"""What a worker tells Prometheus. No label names a person or a conversation."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, start_http_server

from famulus.core.errors import FamulusError
from famulus.engine.engine import Engine
from famulus.engine.hooks import AfterModel, AfterTool, TurnEnded
from famulus.journal.postgres.queue import Load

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
