"""One configured server: connected on first use, and again after a failure. This module does not import the SDK."""

from __future__ import annotations

import asyncio
import importlib
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from famulus.core.errors import FamulusError, OutcomeUnknown
from famulus.core.settings.mcp import McpServer
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine
from famulus.features.mcp.peer import Peer, Unreachable
from famulus.support.extras import needs_extra
from famulus.support.text import counted

if TYPE_CHECKING:
    from mcp import Client

    from famulus.features.mcp.connection import Connection

T = TypeVar("T")
logger = logging.getLogger(__name__)

FIRST_WAIT = 10.0
"""Seconds for which turns wait for a server whose tools are not known yet."""
_RETRY_WAIT = 3.0
"""The same for later attempts, and the most backoff that a call sits out."""
STALLED_WAIT = 1.0
"""The same for a server that has lately used up such a wait, in any process."""
_LONGEST_BACKOFF = 60.0
_LINGER = 30.0


class Server(Peer):
    def __init__(self, engine: Engine, name: str, settings: McpServer) -> None:
        super().__init__(engine, name, settings)
        self.problem = ""
        """Why the last attempt to connect failed, as a sentence."""
        self._connection: Connection | None = None
        self._attempt: asyncio.Task[None] | None = None
        self._failures = 0
        self._retry_at = self._worth_waiting_until = 0.0
        self._retired = False
        self._users = 0

    @property
    def connected(self) -> bool:
        return self._connection is not None and self._connection.alive

    @property
    def status(self) -> str:
        if self.problem or self.listing is None:
            return self.problem or ("still starting" if self._attempt else "not started yet")
        return f"{counted(len(self.listing.tools), 'tool')}, {'connected' if self.connected else 'started when needed'}"

    async def discover(self, *, again: bool = False) -> None:
        """Find out what it offers, if that is unknown. A slow server goes on starting in the background."""
        if (again or self.listing is None) and time.monotonic() >= self._retry_at:
            try:
                attempt = await self._start()
            except FamulusError as error:
                self._failed(error)
            else:
                patience = self._worth_waiting_until - time.monotonic()
                await asyncio.wait([attempt], timeout=max(0, patience))
                if patience > 0 and self.listing is None and not attempt.done():
                    self._cache.note_stall()

    async def connect(self) -> Connection:
        if not self.connected and (delay := self._retry_at - time.monotonic()) <= _RETRY_WAIT:
            await asyncio.sleep(delay)
            await asyncio.wait([await self._start()])
        if not (self._connection and self.connected):
            raise FamulusError(self.problem or f"The MCP server '{self.name}' closed the connection.")
        return self._connection

    async def request(
        self, send: Callable[[Client], Awaitable[T]], ctx: ToolContext | None, *, repeatable: bool = True
    ) -> T:
        """It is sent a second time only if it is `repeatable`, or certainly did not run."""
        self._users += 1
        try:
            try:
                return await (await self.connect()).request(send, ctx)
            except Unreachable:
                pass
            except OutcomeUnknown:
                if not repeatable or self.connected:  # after a timeout, again would only take as long again
                    raise
            return await (await self.connect()).request(send, ctx)
        finally:
            self._users -= 1
            if self._retired:
                self.retire()

    def retire(self) -> None:
        """Disconnect once the calls that are under way have ended."""
        self._retired = True
        if self._connection and not self._users:
            self._connection.close()

    async def _start(self) -> asyncio.Task[None]:
        with needs_extra("mcp"):  # the import takes seconds, in which other conversations must go on
            await asyncio.to_thread(importlib.import_module, "famulus.features.mcp.connection")
        if not self._attempt or (self._attempt.done() and not self.connected):
            wait = STALLED_WAIT if self._cache.stalled_lately() else _RETRY_WAIT if self._failures else FIRST_WAIT
            self._worth_waiting_until = time.monotonic() + wait
            self._attempt = self.engine.spawn(self._open(), f"connecting to the MCP server {self.name}")
        return self._attempt

    async def _open(self) -> None:
        from famulus.features.mcp.connection import Connection

        self._connection = Connection(self)
        try:
            await self._connection.open()
        except FamulusError as error:
            self._failed(error)
        else:
            self.problem, self._failures = "", 0
            if self._retired:  # woken by a turn that began before the settings changed
                asyncio.get_running_loop().call_later(_LINGER, self.retire)

    def _failed(self, error: FamulusError) -> None:
        self.problem = self.engine.redactor.redact(f"The MCP server '{self.name}' is not available. {error}")
        self._retry_at = time.monotonic() + min(2.0 ** min(self._failures, 10), _LONGEST_BACKOFF)
        self._failures += 1
        logger.info(self.problem)
