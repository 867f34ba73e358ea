"""Turning what a watched host reports into checkpoints, for as long as an action keeps changing files."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager

from famulus.core import recording
from famulus.core.errors import FamulusError
from famulus.core.recording import Irreversible, Touch
from famulus.safety.checkpoints.model import Action, Checkpoint
from famulus.safety.checkpoints.workspace import Checkpoints

_FIRST_LOOK, _SLOWEST_LOOK = 0.02, 0.2
_SAVE_SECONDS = 0.5

Spawn = Callable[[Coroutine[None, None, None], str], asyncio.Task[None]]


class Follower(ABC):
    """Implements `Recorder` for an action, and for what that leaves running."""

    def __init__(self, workspace: Checkpoints, cause: Action, spawn: Spawn, warn: Callable[[str], None]) -> None:
        loop = asyncio.get_running_loop()
        self.checkpoint: Checkpoint | None = None
        self._workspace, self._spawn, self._warn = workspace, spawn, warn
        self._recorder = workspace.recorder(cause, lambda: loop.call_soon_threadsafe(self._wake))
        self._following: asyncio.Task[None] | None = None
        self._saving = asyncio.Lock()
        self._has_returned = False

    def before(self, touch: Touch) -> None:
        self._recorder.before(touch)

    @abstractmethod
    async def permit(self, change: Irreversible) -> None: ...

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """The action is what is started inside."""
        try:
            with recording.by(self):
                yield
        finally:
            await self.returned()

    async def returned(self) -> None:
        self._has_returned = True
        if self._recorder.is_active:
            await asyncio.shield(self._save())

    def _wake(self) -> None:
        if not self._following or self._following.done():
            self._following = self._spawn(self._follow(), "undo")

    async def _follow(self) -> None:
        """Look at each change soon after it is made, before anybody else adds to it."""
        pause, next_save = _FIRST_LOOK, 0.0
        try:
            while self._recorder.is_active:
                await asyncio.sleep(pause)
                pause, began = min(1.2 * pause, _SLOWEST_LOOK), time.monotonic()
                if self._recorder.is_active:
                    await asyncio.to_thread(self._recorder.settle)
                if self._has_returned and self._recorder.has_news and began > next_save:
                    await asyncio.shield(self._save())
                    next_save = began + max(_SAVE_SECONDS, 10 * (time.monotonic() - began))
        except asyncio.CancelledError:
            if self._recorder.is_active:
                await asyncio.shield(self._save(final=True))
            raise

    async def _save(self, *, final: bool = False) -> None:
        """A failure must not hide the call's result. The changes stay in their log, and are tried again."""
        async with self._saving:
            try:
                self.checkpoint = await self._workspace.save(self._recorder, self.checkpoint, final=final)
            except FamulusError as error:
                self._warn(str(error))
