"""One live connection through the SDK, and what its failures mean."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar

import httpx2
import mcp_types as types
import msgspec
from mcp import Client
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from famulus.core.errors import FamulusError, OutcomeUnknown
from famulus.core.host import Process
from famulus.core.version import __version__
from famulus.engine.context import ToolContext
from famulus.features.mcp import credentials, transports
from famulus.features.mcp.calls import CURRENT, Call, Calls
from famulus.features.mcp.listing import Listing
from famulus.features.mcp.peer import Peer, Unreachable
from famulus.support.text import one_line

T = TypeVar("T")
logger = logging.getLogger(__name__)

_MOST_PAGES = 5000
_SECONDS_TO_CLOSE = 5


class Connection:
    def __init__(self, server: Peer) -> None:
        self._server, self._settings = server, server.settings
        self._calls = Calls(server)
        self._client: Client | None = None
        self._process: Process | None = None
        self._status = 0
        """Of the latest HTTP response to a message."""
        self._over, self._outdated = asyncio.Event(), asyncio.Event()

    @property
    def alive(self) -> bool:
        return self._client is not None and not self._over.is_set()

    def close(self) -> None:
        self._over.set()

    async def open(self) -> None:
        ready = asyncio.Event()
        # The SDK must be entered and left by one task, and cancels that task when a transport fails.
        holder = asyncio.create_task(self._hold(ready))
        holder.add_done_callback(lambda _: ready.set())
        self._server.engine.spawn(self._see_out(holder), f"the MCP server {self._server.name}")
        await ready.wait()
        if self._client is None:
            raise FamulusError(await holder)

    async def request(self, send: Callable[[Client], Awaitable[T]], ctx: ToolContext | None) -> T:
        assert self._client
        call = Call(ctx, asyncio.timeout(self._settings.timeout))
        try:
            with self._calls.running(call):
                async with call.clock:
                    return await send(self._client)
        except Exception as error:  # the SDK lets through whatever its transports and validators raise
            raise await self._failure(_innermost(error), call) from error

    async def _hold(self, ready: asyncio.Event) -> str:
        """Why it ended."""
        try:
            async with asyncio.timeout(self._settings.connect_timeout) as clock, await self._new_client() as client:
                await self._server.update(await _listing(client))
                clock.reschedule(None)
                self._client = client
                followers = [asyncio.create_task(follow(client)) for follow in (self._listen, self._keep_listing)]
                ready.set()
                try:
                    await self._over.wait()
                finally:
                    for follower in followers:
                        follower.cancel()
        except Exception as error:
            logger.debug("The connection to the MCP server %s failed", self._server.name, exc_info=True)
            self.close()
            return await self._explain(_innermost(error))
        finally:
            self.close()
        return "It closed the connection."

    async def _see_out(self, holder: asyncio.Task[str]) -> None:
        """When the engine closes, part properly, but do not wait long for a server that has stopped answering."""
        try:
            await self._over.wait()
        except asyncio.CancelledError:
            if not self._client:
                holder.cancel()
            raise
        finally:
            self.close()
            await asyncio.wait([holder], timeout=_SECONDS_TO_CLOSE)
            holder.cancel()

    async def _new_client(self) -> Client:
        engine, settings = self._server.engine, self._settings
        transport: AbstractAsyncContextManager[transports.Streams]
        if settings.command and not settings.url:
            self._process = await transports.start(engine, settings)
            transport = transports.pipes(self._process, self.close)
        else:
            auth = await credentials.authority(self._server) if settings.auth == "oauth" else None
            transport = transports.remote(engine.config, settings, auth, self._observe, self.close)
        return Client(
            transport,
            mode="legacy" if transports.uses_sse(settings) else "auto",
            client_info=types.Implementation(name="famulus", version=__version__),
            elicitation_callback=self._calls.elicit,
            sampling_callback=self._calls.sample if settings.sampling.enabled else None,
            message_handler=self._notice,
            validate_tool_results=False,  # a call that has run must not look as if it had failed
            cache=None,
        )

    async def _observe(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code
            if call := CURRENT.get():
                call.statuses.append(response.status_code)
            if transports.uses_sse(self._settings) and response.is_error and self._status not in (401, 403):
                self.close()  # the SDK would stop sending, and say nothing

    async def _notice(self, message: object) -> None:
        if getattr(message, "method", "").endswith("/list_changed"):
            self._outdated.set()

    async def _listen(self, client: Client) -> None:
        """Since 2026, a server only announces changes to those who ask."""
        able = client.server_capabilities
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS and able.tools and able.tools.list_changed:
            with suppress(Exception):  # the listing is then read again at the next connection
                async with client.listen(tools_list_changed=True, prompts_list_changed=True) as changes:
                    async for _ in changes:
                        self._outdated.set()

    async def _keep_listing(self, client: Client) -> None:
        while await self._outdated.wait():
            self._outdated.clear()
            with suppress(FamulusError):
                await self._server.update(await self.request(_listing, None))
            await asyncio.sleep(1)  # some servers announce a change whenever they are asked

    async def _failure(self, error: BaseException, call: Call) -> FamulusError:
        subject = f"The MCP server '{self._server.name}'"
        if call.clock.expired():
            return OutcomeUnknown(f"{subject} did not answer within {self._settings.timeout:g} seconds, its timeout.")
        refused = bool(call.statuses) and all(300 <= status < 500 for status in call.statuses)
        if isinstance(error, OAuthError) or (refused and call.statuses[-1] in (401, 403, 429)):
            return FamulusError(f"{subject} did not take the call. {await self._explain(error)}")
        # Many servers answer 400, not 404, for a session that they have forgotten.
        blames_the_call = isinstance(error, MCPError) and error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
        expired = refused and not blames_the_call and (call.statuses[-1] in (400, 404) or not self.alive)
        never_sent = not call.statuses and isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
        if expired or never_sent:
            self.close()
            return Unreachable(f"{subject} did not take the call. {await self._explain(error)}")
        if isinstance(error, ConnectionClosedError) or not self.alive:
            self.close()
            return OutcomeUnknown(f"The connection to the MCP server '{self._server.name}' was lost during the call.")
        if any(status >= 500 for status in call.statuses):
            return OutcomeUnknown(f"{subject} failed with HTTP {max(call.statuses)}: {one_line(str(error), 300)}.")
        if isinstance(error, MCPError) and error.code != types.PARSE_ERROR:
            details = f" {one_line(msgspec.json.encode(error.data).decode(), 1000)}" if error.data else ""
            return FamulusError(f"{subject} answered with an error: {one_line(error.message, 1000)}{details}")
        return OutcomeUnknown(f"{subject} gave an answer that cannot be used: {one_line(str(error), 300)}.")

    async def _explain(self, error: BaseException) -> str:
        name = self._server.name
        if isinstance(error, AuthorizationRequiredError):
            await credentials.remember_challenge(self._server, error.challenge)
            return f"It needs the user to sign in: run `famulus mcp login {name}` in a terminal."
        if isinstance(error, OAuthError):
            return f"Signing in failed: {error}."
        if isinstance(error, FamulusError):
            return str(error)
        if isinstance(error, TimeoutError):
            return f"It did not answer within {self._settings.connect_timeout:g} seconds, its connect_timeout."
        if self._process and isinstance(error, ConnectionClosedError):
            with suppress(TimeoutError, OutcomeUnknown):
                code = await asyncio.wait_for(self._process.wait(), 1)
                said = self._server.engine.redactor.redact((await self._process.errors()).decode(errors="replace"))
                return f"It exited with code {code}. {_last_lines(said)}".strip()
        if isinstance(network := error.__cause__ or error, httpx2.TransportError):
            return f"It could not be reached: {one_line(str(network) or type(network).__name__, 200)}."
        status = error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else self._status
        if status in (401, 403):
            return f"It refused access (HTTP {status}). Check its headers, or run `famulus mcp login {name}`."
        if status >= 400:
            hint = " Check its url; an older server needs `transport: sse`." if status in (404, 405) else ""
            return f"It answered HTTP {status}.{hint}"
        return f"It failed: {one_line(str(error) or type(error).__name__, 300)}"


def _last_lines(said: str) -> str:
    """Whole lines where there are several, without those that only underline another."""
    text = "\n".join(line.strip() for line in said.splitlines() if line.strip(" \t^~"))
    tail = text[-500:]
    return text if tail == text else "…" + tail[max(tail.find("\n"), 0) :]


async def every(fetch: Callable[..., Awaitable[Any]], field: str) -> list[dict[str, Any]]:
    """The items on all pages of a list, as plain data. None at all if the server does not have that list."""
    items: list[dict[str, Any]] = []
    seen: set[str | None] = set()
    cursor = None
    while cursor not in seen and len(seen) < _MOST_PAGES:
        seen.add(cursor)
        try:
            page = await fetch(cursor=cursor)
        except MCPError as error:
            if error.code != types.METHOD_NOT_FOUND or cursor:
                raise
            break
        items += [item.model_dump(mode="json", exclude_none=True) for item in getattr(page, field)]
        cursor = page.next_cursor or None
    return items


async def _listing(client: Client) -> Listing:
    able = client.server_capabilities
    found: dict[str, Any] = {}
    if able.tools or not (able.prompts or able.resources):  # careless servers declare nothing
        found["tools"] = await every(client.list_tools, "tools")
    with suppress(MCPError, ValueError):  # a fault in these must not cost the tools
        if able.prompts:
            found["prompts"] = await every(client.list_prompts, "prompts")
    with suppress(MCPError, ValueError):
        if able.resources:
            found["has_resources"] = bool(
                (await client.list_resources()).resources or (await client.list_resource_templates()).resource_templates
            )
    return msgspec.convert(found, Listing)


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
