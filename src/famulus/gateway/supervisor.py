"""Running the gateway's parts, so that one that fails is tried again while the rest go on."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from famulus.chat.health import Part
from famulus.core.channel import ChannelError
from famulus.core.errors import FamulusError
from famulus.engine.engine import Engine
from famulus.gateway.limits import backoff

logger = logging.getLogger(__name__)

_LONGEST_PAUSE = 60
_STABLE_SECONDS = 60
_BAD_CREDENTIALS_SECONDS = 300  # new ones are tried at once, as any change to the config is


class Supervisor:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.parts: dict[str, Part] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def start(self, part: Part, run: Callable[[], Awaitable[None]]) -> None:
        """Nothing happens if it is running. One that returns is off, until it is started again."""
        if part.name not in self._tasks or self._tasks[part.name].done():
            self.parts[part.name] = part
            self._tasks[part.name] = self._engine.spawn(self._keep_up(part, run), part.name)

    async def stop(self, *names: str) -> None:
        tasks = [self._tasks.pop(name) for name in names if name in self._tasks]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for name in names:
            self.parts.pop(name, None)

    async def _keep_up(self, part: Part, run: Callable[[], Awaitable[None]]) -> None:
        logged = ""
        while True:
            began = time.monotonic()
            if part.kind != "platform":  # which says itself when it is up
                part.state, part.detail = "running", ""
            try:
                await run()
            except Exception as error:  # noqa: BLE001
                part.failures = 1 if time.monotonic() - began > _STABLE_SECONDS else part.failures + 1
                pause, logged = self._report(part, error, logged if part.failures > 1 else ""), part.detail
            else:
                part.state = "off"
                return
            await asyncio.sleep(pause)

    def _report(self, part: Part, error: BaseException, logged: str) -> float:
        """Returns how long to pause. A failure that keeps recurring is logged once."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        expected = isinstance(error, FamulusError | OSError)
        detail = self._engine.redactor.redact(str(error) if expected else f"{type(error).__name__}: {error}")
        if detail != logged:
            logger.error(
                "%s failed, and will be tried again: %s", part.name, detail, exc_info=None if expected else error
            )
        part.state, part.detail = "failing", detail
        pause = backoff(part.failures - 1, _LONGEST_PAUSE)
        if isinstance(error, ChannelError):
            return _BAD_CREDENTIALS_SECONDS if error.fault == "auth" else max(pause, error.retry_after or 0)
        return pause
