"""All configured servers, and the tools that a session gets from them."""

import asyncio
from hashlib import sha256
from typing import NamedTuple

import msgspec

from famulus.core.errors import Refused
from famulus.engine import toolsets
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine, Session
from famulus.engine.tool import Tool
from famulus.features.mcp.documents import document_tools
from famulus.features.mcp.listing import Listing, public_name
from famulus.features.mcp.server import Server
from famulus.features.mcp.server_tools import as_tool, offered, toolset_of

_HANDFUL = 8
_LISTED_BYTES = 4000
"""For all servers together. Their other tools are found with `tool_search`."""


class Offer(NamedTuple):
    tools: list[Tool]
    digest: str
    """It changes when the prompt's tool list has to."""


class Servers:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._servers: dict[str, Server] = {}
        self._built: tuple[list[tuple[Server, Listing]], Offer] = [], Offer([], "")
        self._reported: set[tuple[Server, bool]] = set()

    def current(self, *, afresh: bool = False) -> list[Server]:
        """As the settings have them now. Those whose settings are the same stay connected, unless `afresh`."""
        config = self._engine.config
        wanted = {name: s for name, s in config.settings.mcp_servers.items() if s.enabled and not config.safe_mode}
        for name, server in list(self._servers.items()):
            if afresh or wanted.get(name) != server.settings:
                self._servers.pop(name).retire()
        self._servers = {name: self._servers.get(name) or Server(self._engine, name, s) for name, s in wanted.items()}
        return list(self._servers.values())

    async def offer(self, session: Session) -> Offer:
        servers = self.current()
        unknown = [server for server in servers if server.listing is None]
        wanted = [server for server in unknown if _is_wanted(server, session)]
        await asyncio.gather(*(server.discover() for server in wanted))
        for server in wanted if session.turn else ():
            if server.listing is None and (state := (server, bool(server.problem))) not in self._reported:
                self._reported.add(state)
                session.warn(_absence(server))
        known = [(server, server.listing) for server in servers if server.listing is not None]
        if known != self._built[0]:  # quick: unchanged listings are the same objects
            self._built = known, _build(known)
        tools, digest = self._built[1]
        return Offer(tools + [_stand_in(server) for server in unknown if server.listing is None], digest)


def _build(known: list[tuple[Server, Listing]]) -> Offer:
    tools: list[Tool] = []
    room = _LISTED_BYTES
    for server, listing in known:
        remotes = offered(listing, server.settings.tools)
        listed = len(remotes) <= _HANDFUL and (size := len(msgspec.json.encode(remotes))) <= room
        room -= size if listed else 0
        tools += [as_tool(server, remote, deferred=not listed) for remote in remotes]
        tools += document_tools(server, listing)
    shown = [tool.spec for tool in tools if not tool.deferred], any(tool.deferred for tool in tools)
    return Offer(tools, sha256(msgspec.json.encode(shown)).hexdigest() if tools else "")


def _absence(server: Server) -> str:
    waiting = f"The MCP server '{server.name}' has not started yet. `famulus mcp test {server.name}` waits for it."
    return server.problem or waiting


def _stand_in(server: Server) -> Tool:
    """Never offered. It lets `tools list` say what is wrong."""

    async def refuse(ctx: ToolContext) -> str:
        raise Refused(_absence(server))

    return Tool(public_name(server.name, ""), "", refuse, toolset_of(server), missing=lambda _: _absence(server))


def _is_wanted(server: Server, session: Session) -> bool:
    """A session that would not get its tools neither starts it nor waits for it."""
    stand_in, only = _stand_in(server), toolsets.allowed(session)
    if toolsets.is_named(
        stand_in, (*session.info.options.without, *session.engine.config.settings.agent.disabled_toolsets)
    ):
        return False
    return only is None or toolsets.is_named(stand_in, only) or any(name.startswith(stand_in.name) for name in only)
