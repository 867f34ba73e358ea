"""A server's tools as Famulus's own, with what each risks."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from famulus.core.risk import Risk
from famulus.core.settings.mcp import McpTools
from famulus.engine.context import ToolContext
from famulus.engine.tool import Arguments, Effect, Output, Tool
from famulus.features.mcp.listing import Listing, RemoteTool, public_name
from famulus.features.mcp.server import Server
from famulus.support.text import one_line

if TYPE_CHECKING:
    from mcp import Client
    from mcp_types import CallToolResult

_LONGEST_DESCRIPTION = 4000
_DESTROYING = frozenset(("delete", "destroy", "drop", "erase", "purge", "remove", "rm", "truncate", "wipe"))


def toolset_of(server: Server) -> str:
    return f"mcp-{server.name}"


def offered(listing: Listing, settings: McpTools) -> list[RemoteTool]:
    return [
        remote
        for remote in listing.tools
        if not settings.include or _matches(remote.name, settings.include)
        if not _matches(remote.name, settings.exclude)
    ]


def as_tool(server: Server, remote: RemoteTool, *, deferred: bool) -> Tool:
    return Tool(
        public_name(server.name, remote.name),
        remote.description[:_LONGEST_DESCRIPTION] or remote.name,
        partial(_call, server, remote),
        toolset_of(server),
        effect=_effect(remote),
        assess=partial(_assess, server, remote),
        deferred=deferred,
        schema={key: value for key, value in remote.input_schema.items() if key != "$schema"},
    )


def risk_of(remote: RemoteTool, settings: McpTools) -> Risk:
    """A tool that may act is asked about once, and one that may destroy at each call."""
    hints = remote.annotations
    if _matches(remote.name, settings.ask):
        return Risk("destructive", reason="the settings of this MCP server say to ask first", local=False)
    if hints.read_only_hint:
        return Risk("read", local=False)
    if _matches(remote.name, settings.allow):
        return Risk("write", local=False)
    if hints.destructive_hint:
        return Risk("destructive", reason="its MCP server declares this tool destructive", local=False)
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", remote.name)}
    if hints.destructive_hint is None and words & _DESTROYING:
        return Risk("destructive", reason="this tool's name suggests that it deletes something", local=False)
    reason = "this tool may do more than read, and allowing it for longer covers all its calls"
    return Risk("unknown", reason=reason, loss="whatever the server does", local=False, whole_tool=True)


def _effect(remote: RemoteTool) -> Effect:
    hints = remote.annotations
    return "read" if hints.read_only_hint else "idempotent" if hints.idempotent_hint else "unsafe"


async def _assess(server: Server, remote: RemoteTool, ctx: ToolContext, arguments: Arguments) -> Risk:
    """The cache may be older than the server, so what counts is what it declares now."""
    await server.connect()
    return risk_of(_current(server, remote), server.settings.tools)


async def _call(server: Server, remote: RemoteTool, ctx: ToolContext, /, **arguments: Any) -> Output:
    from famulus.features.mcp import content

    async def report(progress: float, total: float | None, message: str | None) -> None:
        ctx.progress(one_line(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"), 200))

    async def send(client: Client) -> CallToolResult:
        return await client.call_tool(remote.name, _mended(arguments, remote.input_schema), progress_callback=report)

    remote = _current(server, remote)
    output = await content.of_result(
        ctx.config, await server.request(send, ctx, repeatable=_effect(remote) != "unsafe")
    )
    return replace(output, untrusted=not server.settings.trusted and remote.annotations.open_world_hint is not False)


def _current(server: Server, remote: RemoteTool) -> RemoteTool:
    return next((tool for tool in (server.listing or Listing()).tools if tool.name == remote.name), remote)


def _mended(arguments: Arguments, schema: dict[str, Any]) -> dict[str, Any]:
    """Models quote numbers and lists, and write null for "not given". Strict servers refuse both."""
    mended = dict(arguments)
    for name, value in arguments.items():
        field = (schema.get("properties") or {}).get(name)
        kind = field.get("type") if isinstance(field, dict) else None
        if value is None and isinstance(kind, str) and kind != "null":
            del mended[name]
        elif isinstance(value, str) and kind in ("integer", "number", "boolean", "array", "object"):
            with suppress(ValueError, RecursionError):
                mended[name] = json.loads(value)
        elif kind == "string" and type(value) in (int, float):
            mended[name] = str(value)
    return mended


def _matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
