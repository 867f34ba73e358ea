"""An engine's background tasks, and the closing of what they may still be using."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from famulus.core.errors import FamulusError

T = TypeVar("T")
logger = logging.getLogger(__name__)


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._awaited: set[asyncio.Task[Any]] = set()
        self._uses: set[asyncio.Event] = set()
        self.retired: list[object] = []
        """Replaced by a reload, and not closed yet."""

    def spawn(self, work: Coroutine[Any, Any, T], name: str, *, wait_on_exit: bool = False) -> asyncio.Task[T]:
        def done(task: asyncio.Task[T]) -> None:
            self._tasks.discard(task)
            self._awaited.discard(task)
            if not task.cancelled() and (error := task.exception()):
                report(f"The task '{name}'", error)

        task = asyncio.create_task(work, name=name)
        task.add_done_callback(done)
        self._tasks.add(task)
        if wait_on_exit:
            self._awaited.add(task)
        return task

    async def settle(self) -> None:
        while self._awaited:
            await asyncio.wait(self._awaited)

    async def cancel(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """What is retired meanwhile is not closed before the end of this block."""
        self._uses.add(over := asyncio.Event())
        try:
            yield
        finally:
            self._uses.remove(over)
            over.set()

    def retire(self, resource: object, until_free: Callable[[], Awaitable[None]] | None = None) -> None:
        async def close_after(uses: list[asyncio.Event]) -> None:
            for over in uses:
                await over.wait()
            if until_free:
                await until_free()
            await close_all([resource])
            self.retired.remove(resource)  # only now, so that the engine finishes a closing that was cut short

        self.retired.append(resource)
        self.spawn(close_after(list(self._uses)), "closing what a reload replaced")


async def close_all(resources: Iterable[object]) -> None:
    """Those that have an `aclose`. One that fails does not keep the others open."""
    for resource in resources:
        try:
            if hasattr(resource, "aclose"):
                await resource.aclose()
        except Exception as error:  # noqa: BLE001
            report(f"Closing {type(resource).__name__}", error)


def report(what: str, error: BaseException) -> None:
    logger.error("%s failed: %s", what, error, exc_info=None if isinstance(error, FamulusError) else error)
