"""What people can do with MCP servers. Serving needs a shell."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

import msgspec

from famulus.config import set_setting, unset_setting
from famulus.core.errors import BadInput, NotFound
from famulus.core.settings.mcp import McpServer
from famulus.engine.engine import Engine
from famulus.engine.operation import PROSE, Caller, Group, Option, Result, WrongUsage, operation
from famulus.features.mcp import adding
from famulus.features.mcp.catalog import CATALOG
from famulus.features.mcp.listing import Listing, public_name
from famulus.features.mcp.server import Server
from famulus.features.mcp.server_tools import offered, risk_of
from famulus.features.mcp.servers import Servers
from famulus.features.settings.following import ConfigFollower
from famulus.support.extras import needs_extra
from famulus.support.text import did_you_mean, one_line

MCP = Group("mcp", "List, add and test MCP servers.")


@operation("mcp list", effect="read", default=True)
async def list_(caller: Caller) -> Result:
    """List the servers, without starting any."""
    engine = caller.engine
    rows = [_row(Server(engine, name, settings)) for name, settings in engine.config.settings.mcp_servers.items()]
    lines = [f"- **{server.name}**: {server.status}" for server in engine.shared(Servers).current()]
    add, suggest = caller.command("mcp add"), caller.command("mcp catalog")
    text = "\n".join(lines) or f"No MCP servers. `{add}` adds one, and `{suggest}` has suggestions."
    return Result(text, rows, ("name", "enabled", "tools", "target"))


@operation("mcp add", effect="widen", private=True)
async def add(
    caller: Caller,
    name: str,
    target: Annotated[str, PROSE, Option(metavar="URL|COMMAND")],
    *,
    env: Annotated[str, "Variables for the program, one on each line.", Option(metavar="NAME=VALUE")] = "",
    header: Annotated[str, "Headers for the URL, one on each line.", Option(metavar="'NAME: VALUE'")] = "",
    auth: Literal["oauth", "header"] | None = None,
    transport: Literal["stdio", "http", "sse"] | None = None,
    test: Annotated[bool, "Connect first, and add it only if that works."] = False,
) -> str:
    """Add a server. A command runs outside the sandbox, and is the rest of the line, so options go before it."""
    adding.check_new(config := caller.engine.config, name)
    try:
        words = shlex.split(target)
    except ValueError as error:
        raise WrongUsage(f"The command cannot be read: {error}.") from None
    url, command = (target.strip(), []) if words and "://" in words[0] else ("", words)
    entry = adding.entry_of(url, command, env.splitlines(), header.splitlines(), auth or "", transport or "")
    if test:
        server = Server(caller.engine, name, msgspec.convert(entry, McpServer))
        try:
            await server.connect()
        finally:
            server.retire()
    await asyncio.to_thread(adding.save, config, name, entry)
    return await _added(caller, name, entry)


@operation("mcp install", effect="widen", private=True)
async def install(caller: Caller, name: str) -> str:
    """Add a server from the catalog."""
    offerings, config = {offering.name: offering for offering in CATALOG}, caller.engine.config
    if not (offering := offerings.get(name)):
        hint = f"{did_you_mean(name, offerings)} `{caller.command('mcp catalog')}` lists it."
        raise NotFound(f"The catalog has no '{name}'.{hint}")
    adding.check_new(config, name)
    if offering.secret and not config.env.get(offering.secret):
        raise BadInput(f"{name} needs a key first: famulus config set {offering.secret} VALUE")
    await asyncio.to_thread(adding.save, config, name, offering.settings)
    return await _added(caller, name, offering.settings)


@operation("mcp catalog", effect="read")
async def catalog(caller: Caller) -> Result:
    """List the servers that `install` knows."""
    lines = (f"- `{offering.name}` {offering.description}" for offering in CATALOG)
    return Result("\n".join(lines), CATALOG, ("name", "description"))


@operation("mcp remove", effect="change")
async def remove(caller: Caller, name: str) -> str:
    """Remove a server, and sign out of it."""
    if (server := find(caller.engine, name)).settings.auth == "oauth":
        with needs_extra("mcp"):
            from famulus.features.mcp import oauth
        await oauth.logout(server)
    if not await asyncio.to_thread(unset_setting, caller.engine.config.home, f"mcp_servers.{name}"):
        raise BadInput(f"'{name}' cannot be removed from here. Take it out with `famulus config edit`.")
    await caller.engine.shared(ConfigFollower).follow()
    return f"Removed {name}."


@operation("mcp test", effect="read", private=True)
async def test(caller: Caller, name: str) -> Result:
    """Connect to a server, and list its tools."""
    server = find(caller.engine, name)
    try:
        await server.connect()
    finally:
        server.retire()
    rows = [
        {
            "name": remote.name,
            "offered_as": public_name(name, remote.name),
            "kind": risk_of(remote, server.settings.tools).kind,
            "description": one_line(caller.engine.redactor.redact(remote.description), 200),
        }
        for remote in offered(server.listing or Listing(), server.settings.tools)
    ]
    lines = (f"- `{row['offered_as']}` ({row['kind']}) {row['description']}" for row in rows)
    return Result("\n".join(lines) or "It works, but offers no tools.", rows, ("name", "kind", "description"))


async def sign_in(engine: Engine, name: str, by_hand: Callable[[str], Awaitable[str]] | None) -> str:
    """It asks along the way, which no operation can. `by_hand` is as for `oauth.login`."""
    with needs_extra("mcp"):
        from famulus.features.mcp import oauth
    if not (settings := find(engine, name).settings).url:
        raise BadInput(f"{name} is a program, not a remote server. Give it its key in mcp_servers.{name}.env.")
    server = Server(engine, name, msgspec.structs.replace(settings, auth="oauth"))
    await oauth.login(server, by_hand)
    if settings.auth != "oauth":
        await asyncio.to_thread(set_setting, engine.config.home, f"mcp_servers.{name}.auth", "oauth")
        await engine.shared(ConfigFollower).follow()
    try:
        await server.connect()
        return f"Signed in to {name}: {server.status}."
    finally:
        server.retire()


def find(engine: Engine, name: str) -> Server:
    servers = engine.config.settings.mcp_servers
    if name not in servers:
        raise NotFound(f"There is no MCP server '{name}'.{did_you_mean(name, servers)} `famulus mcp list` shows them.")
    return Server(engine, name, servers[name])


async def _added(caller: Caller, name: str, entry: adding.Entry) -> str:
    await caller.engine.shared(ConfigFollower).follow()
    said = adding.next_step(name, entry, in_conversation=caller.session is not None)
    return f"{said}\nIts tools can be used from the user's next message on." if caller.way == "tool" else said


def _row(server: Server) -> dict[str, Any]:
    settings = server.settings
    target = settings.url.partition("?")[0] or shlex.join([settings.command, *settings.args])
    return {
        "name": server.name,
        "enabled": settings.enabled,
        "tools": len(offered(server.listing, settings.tools)) if server.listing else None,
        "target": server.engine.redactor.redact(target),
    }
