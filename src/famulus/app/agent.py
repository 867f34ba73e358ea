"""Famulus as a library."""

import asyncio
import threading
from collections.abc import Coroutine, Iterable
from contextlib import AsyncExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

from famulus.app.compose import build_registry, open_engine
from famulus.config import load_config
from famulus.core.entries import Input, TurnEnd
from famulus.core.sessions import SessionOptions
from famulus.engine.conversation import Conversation
from famulus.engine.engine import Engine, Session
from famulus.engine.tool import Tool

T = TypeVar("T")


class Agent:
    """One conversation, with the user's configuration, memory and skills.

    Use `with` and `run`, or `async with` and `arun`. Nobody can approve, so what would be asked is denied; to answer
    questions or follow events, use `session` under `async with`.
    """

    session: Session

    def __init__(
        self,
        *,
        home: str | PathLike[str] | None = None,
        workspace: str | PathLike[str] | None = None,
        model: str = "",
        toolsets: Iterable[str] | None = None,
        tools: Iterable[Tool] = (),
        resume: str = "",
    ) -> None:
        """`tools` are your own, made with `@tool`. `resume` is the id or title of a conversation to go on with."""
        self._home = None if home is None else Path(home)
        self._workspace = None if workspace is None else Path(workspace)
        self._options = SessionOptions(model=model, toolsets=None if toolsets is None else tuple(toolsets))
        self._tools, self._resume = tuple(tools), resume
        self._resources = AsyncExitStack()
        self._background: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None

    async def arun(self, prompt: str) -> TurnEnd:
        """Run one turn or slash command. A turn that fails is returned, with its `status`, not raised."""
        conversation = Conversation(self.session)
        try:
            sent = await conversation.send(Input(prompt))
            self.session = conversation.session
            return await self.session.result(sent.input_id) if sent.input_id else TurnEnd("done", sent.text)
        except asyncio.CancelledError:
            await conversation.session.cancel()
            raise

    def run(self, prompt: str) -> TurnEnd:
        """`arun` for synchronous code."""
        return self._wait_for(self.arun(prompt))

    async def __aenter__(self) -> Self:
        config = load_config(self._home)
        registry = build_registry(config)
        registry.add(*self._tools)
        async with AsyncExitStack() as resources:
            opening = open_engine(config, workspace=self._workspace, registry=registry)
            self.session = await self._first_session(await resources.enter_async_context(opening))
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, failure: object, *_: object) -> None:
        """Waits for subagents that work in the background, or after an exception stops them."""
        async with self._resources:
            await (self.session.cancel() if failure else self.session.engine.settle())
            await self.session.close()

    def __enter__(self) -> Self:
        # A loop of its own keeps background commands going between calls, and works inside a notebook's loop.
        loop = asyncio.new_event_loop()
        self._background = loop, threading.Thread(target=loop.run_forever, name="famulus", daemon=True)
        self._background[1].start()
        try:
            return self._wait_for(self.__aenter__())
        except BaseException:
            self._stop_loop()
            raise

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            self._wait_for(self.__aexit__(failure))
        finally:
            self._stop_loop()

    async def _first_session(self, engine: Engine) -> Session:
        if not self._resume:
            return await engine.new_session(self._options, source="library")
        session = await engine.session((await engine.journal.sessions.find(self._resume)).id)
        workspace = engine.workspace if self._workspace else ""
        given = {"model": self._options.model, "toolsets": self._options.toolsets, "workspace": workspace}
        await session.configure(**{name: value for name, value in given.items() if value not in ("", None)})
        return session

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        if not self._background:
            work.close()
            raise RuntimeError("Use it as: with Agent() as agent: agent.run(...)")
        future = asyncio.run_coroutine_threadsafe(work, self._background[0])
        try:
            return future.result()
        finally:
            future.cancel()  # on Ctrl+C

    def _stop_loop(self) -> None:
        if self._background:
            loop, thread = self._background
            self._wait_for(loop.shutdown_asyncgens())
            self._background = None
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
