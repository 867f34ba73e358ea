"""The ways to a server: a child process, Streamable HTTP, or the older SSE."""

import asyncio
import logging
import re
import shlex
import shutil
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from famulus.core.config import Config
from famulus.core.errors import BadInput, NotFound
from famulus.core.host import Process
from famulus.core.settings.mcp import McpServer
from famulus.engine.engine import Engine
from famulus.hosts.environment import child_environment
from famulus.support.http import client_for
from famulus.support.posix.launcher import Launcher

logger = logging.getLogger(__name__)

Streams = tuple[Any, Any]
"""What the SDK reads messages from, and writes them to."""

_LONGEST_MESSAGE = 64 * 2**20
_SECONDS_TO_EXIT = 1
_BASICS = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TERM|LANG|LC_.*|TZ|TMPDIR|XDG_.*|(WAYLAND_)?DISPLAY|XAUTHORITY"
    r"|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_.*|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS|(NPM_CONFIG|UV|PIP)_.*",
    re.IGNORECASE,
)


def _launcher(engine: Engine) -> Launcher:
    return Launcher("mcp")


async def start(engine: Engine, settings: McpServer) -> Process:
    """Under a warden, which ends it and all that it started even if Famulus is killed."""
    env = {name: value for name, value in child_environment(engine.config).items() if _BASICS.fullmatch(name)}
    env |= settings.env

    def expanded(word: str) -> str:
        return env.get("HOME", "~") + word[1:] if word == "~" or word.startswith("~/") else word

    def located(word: str) -> str | None:
        return shutil.which(Path(folder, expanded(word)) if "/" in word else word, path=env["PATH"])

    workspace = engine.workspace if Path(engine.workspace).is_dir() else "."  # it may be on another machine
    folder = Path(workspace, expanded(settings.cwd)).absolute()
    words = [settings.command]
    if not settings.args and not located(settings.command):  # a whole command line
        with suppress(ValueError):
            words = shlex.split(settings.command) or words
    if not (program := located(words[0])):
        raise NotFound(f"Its command '{words[0]}' was not found. Install it, or give its full path.")
    argv = [str(program), *map(expanded, (*words[1:], *settings.args))]
    return await engine.shared(_launcher).start(argv, env, cwd=str(folder), merge_stderr=False)


@asynccontextmanager
async def pipes(process: Process, ended: Callable[[], None]) -> AsyncIterator[Streams]:
    outgoing, queued = anyio.create_memory_object_stream[SessionMessage]()

    async def write() -> None:
        async for item in queued:
            with suppress(OSError):  # it has exited, which the reader reports
                await process.write(f"{item.message.model_dump_json(by_alias=True, exclude_unset=True)}\n".encode())

    writer = asyncio.create_task(write())
    try:
        async with outgoing, queued, _relayed(_messages(process), ended) as incoming:
            yield incoming, outgoing
    finally:
        writer.cancel()
        await process.close_stdin()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.errors(), _SECONDS_TO_EXIT)
        await process.kill()


@asynccontextmanager
async def remote(
    config: Config,
    settings: McpServer,
    auth: httpx2.Auth | None,
    observe: Callable[[httpx2.Response], Awaitable[None]],
    ended: Callable[[], None],
) -> AsyncIterator[Streams]:
    url = settings.url
    if urlsplit(url).scheme not in ("http", "https"):
        raise BadInput("Give it a command, or a url that starts with https:// or http://.")
    client = client_for(
        url,
        config.env,
        headers={name: value.strip() for name, value in settings.headers.items()},
        auth=auth,
        timeout=httpx2.Timeout(settings.connect_timeout, read=None),
        event_hooks={"response": [observe]},
    )
    if uses_sse(settings):
        stream = sse_client(url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=_LONGEST_MESSAGE)
        async with stream as (read, write), _relayed(read, ended) as incoming:
            yield incoming, write
    else:
        stream = streamable_http_client(
            url, http_client=client, max_sse_event_size=_LONGEST_MESSAGE, keep_open_on_network_error=True
        )
        async with aclosing(client), stream as streams:
            yield streams


def uses_sse(settings: McpServer) -> bool:
    if settings.transport == "auto":
        return urlsplit(settings.url).path.rstrip("/").endswith("/sse")
    return settings.transport == "sse"


async def _messages(process: Process) -> AsyncIterator[SessionMessage]:
    pending = bytearray()
    while len(pending) < _LONGEST_MESSAGE and (data := await process.read()):
        pending += data
        if b"\n" in data:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                text = line.decode("utf-8-sig", "replace")
                try:
                    yield SessionMessage(jsonrpc_message_adapter.validate_json(text, by_name=False))
                except ValueError:
                    logger.debug("An MCP server printed something that is not a message: %.200s", text)


@asynccontextmanager
async def _relayed(messages: AsyncIterable[Any], ended: Callable[[], None]) -> AsyncIterator[Any]:
    """The same messages, with word of their end. The SDK would only notice at the next call, too late to know that
    the call was never sent.
    """
    sender, receiver = anyio.create_memory_object_stream[Any]()

    async def relay() -> None:
        with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in messages:
                await sender.send(message)
            ended()

    task = asyncio.create_task(relay())
    try:
        with receiver:
            yield receiver
    finally:
        task.cancel()
