"""The gateway as a process: its lock, heartbeat, config reloading and orderly end."""

import asyncio
import gc
import logging
import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import Self, get_args

import msgspec

from famulus.app.compose import build_registry, open_engine
from famulus.chat.health import Health, Order, Part, health_file, order_file, write_health
from famulus.core.config import Config
from famulus.core.version import __version__
from famulus.engine.registry import Service
from famulus.features.settings.following import ConfigFollower
from famulus.features.snapshots import repair
from famulus.gateway import http
from famulus.gateway.gateway import Gateway
from famulus.gateway.instance_lock import only_instance
from famulus.support.posix.limits import allow_many_connections
from famulus.support.posix.signals import stop_requests

logger = logging.getLogger(__name__)

EXIT_CODE = 75
TICK_SECONDS = 1.0
_CHECKS = 8


class Watchdog:
    """Ends a process whose event loop is stuck, so that its service manager starts it afresh.

    It counts its own checks rather than the time, so a machine that slept does not look stuck.
    """

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._missed = 0
        self._loop, self._watched = asyncio.get_running_loop(), threading.get_ident()
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def _beat(self) -> None:
        self._missed = 0

    def _watch(self) -> None:
        while not self._stopped.wait(self.timeout / _CHECKS):
            self._missed += 1
            self._loop.call_soon_threadsafe(self._beat)
            if self._missed > _CHECKS:
                threading.Timer(2, os._exit, [EXIT_CODE]).start()  # in case logging is what is stuck
                stack = "".join(traceback.format_stack(sys._current_frames()[self._watched]))
                logger.critical(
                    "The gateway has been stuck for %g seconds, and exits. It is at:\n%s", self.timeout, stack
                )
                os._exit(EXIT_CODE)


async def serve(config: Config, *services: Service) -> Order:
    """Run until told to stop or to restart, and return which. `services` are those that front ends add."""
    allow_many_connections()
    with only_instance(config.home), stop_requests() as signalled:
        await repair.before_start(config)
        http.register(registry := build_registry(config))
        registry.add(*services)
        gc.freeze()  # the code stays for good, and searching it for garbage would hold a reply up now and then
        opening = open_engine(config, registry=registry, resident=True, runs_turns=not config.settings.journal.url)
        async with opening as engine, Gateway(engine) as gateway:
            with Watchdog(config.settings.gateway.watchdog_timeout) as watchdog:
                monitor = _Monitor(gateway, watchdog)
                logger.info("The gateway is running, with its home in %s", config.home.root)
                if not any(part.kind == "platform" for part in gateway.supervisor.parts.values()):
                    logger.warning("No chat platform is set up. `famulus gateway setup` adds one.")
                while not signalled.done() and not monitor.order():
                    await monitor.tick()
                    await asyncio.wait([signalled], timeout=TICK_SECONDS)
                await monitor.drain()
                return "stop" if signalled.done() else monitor.order() or "stop"


class _Monitor:
    def __init__(self, gateway: Gateway, watchdog: Watchdog) -> None:
        self._gateway, self._watchdog = gateway, watchdog
        self._engine, self._home = gateway.engine, gateway.engine.config.home
        self._health, self._config = Health(os.getpid(), __version__, time.time()), Part("config", "gateway", "running")
        self._orders = {order: order_file(self._home, order) for order in get_args(Order)}
        self._follower, self._applied = self._engine.shared(ConfigFollower), self._engine.config
        self._reported = b""

    def order(self) -> Order | None:
        return next((order for order, file in self._orders.items() if file.exists()), None)

    async def tick(self) -> None:
        if not self._health.draining:
            await self._follow_config()
        await self._report()

    async def drain(self) -> None:
        logger.info("Stopping. Running turns may finish; the rest go on at the next start.")
        self._health.draining = True
        deadline = time.monotonic() + self._engine.config.settings.gateway.drain_timeout
        draining = self._engine.spawn(self._gateway.drain(), "draining")
        while not draining.done() and (left := deadline - time.monotonic()) > 0:
            await self.tick()
            await asyncio.wait([draining], timeout=min(left, TICK_SECONDS))
        draining.cancel()

    async def _follow_config(self) -> None:
        await self._follower.follow()
        self._config.detail = self._follower.problem
        self._config.state = "failing" if self._follower.problem else "running"
        if self._applied is not self._engine.config:  # a turn or the dashboard may have been the first to notice
            self._applied = self._engine.config
            self._watchdog.timeout = self._applied.settings.gateway.watchdog_timeout
            await self._gateway.apply_config()

    async def _report(self) -> None:
        self._health.parts = [*self._gateway.supervisor.parts.values(), self._config]
        report, file = msgspec.json.encode(self._health), health_file(self._home)
        with suppress(OSError):  # which then shows as a late heartbeat
            if report != self._reported:
                await asyncio.to_thread(write_health, self._home, report)
                self._reported = report
            else:
                file.touch()
