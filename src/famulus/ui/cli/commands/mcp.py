"""Add and test MCP servers, or serve Famulus as one."""

import asyncio
import dataclasses
import re
import shlex
import sys
from collections.abc import Iterable
from typing import Any

import click
from msgspec.structs import replace

from famulus.config import set_secret, set_setting, unset_setting
from famulus.core.config import Config
from famulus.core.errors import BadInput, NotFound
from famulus.core.settings import Settings
from famulus.core.settings.mcp import McpServer
from famulus.engine.engine import Engine
from famulus.features.mcp.catalog import CATALOG
from famulus.features.mcp.listing import Listing, public_name
from famulus.features.mcp.server import Server
from famulus.features.mcp.server_tools import offered, risk_of
from famulus.safety.secrets import known_secrets
from famulus.support.extras import needs_extra
from famulus.support.text import did_you_mean, one_line
from famulus.ui.cli.context import current_config, pass_engine, with_engine
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import json_option, print_listing, printable, say


@click.group(cls=Verbs, default="list")
def command() -> None:
    """Add and test MCP servers, or serve Famulus as one."""


@command.command("list")
@json_option
@pass_engine
async def list_(engine: Engine, as_json: bool) -> None:
    """List the servers, without starting any."""
    rows = [_row(Server(engine, name, settings)) for name, settings in engine.config.settings.mcp_servers.items()]
    empty = "No MCP servers. `famulus mcp add` adds one, and `famulus mcp catalog` has suggestions."
    print_listing(rows, ("name", "enabled", "tools", "target"), as_json=as_json, empty=empty)


class _Add(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """All that follows `--args` is the server's, as it is after `--`."""
        cut = next((index for index, word in enumerate(args) if word in ("--", "--args")), None)
        return super().parse_args(ctx, args if cut is None else [*args[:cut], "--", *args[cut + 1 :]])


@command.command(cls=_Add)
@click.argument("name")
@click.argument("words", nargs=-1, metavar="[URL | -- COMMAND [ARG]...]")
@click.option("--url", help="A remote server.")
@click.option("--command", "program", help="A program to run. Its arguments go last, after --args.")
@click.option("-e", "--env", "variables", multiple=True, metavar="NAME=VALUE", help="A variable for the program.")
@click.option("-H", "--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="A header for the URL.")
@click.option("--auth", type=click.Choice(["oauth", "header"]), help="With oauth, `mcp login` comes next.")
@click.option("--transport", type=click.Choice(["stdio", "http", "sse"]))
def add(
    name: str,
    words: tuple[str, ...],
    url: str | None,
    program: str | None,
    variables: tuple[str, ...],
    headers: tuple[str, ...],
    auth: str | None,
    transport: str | None,
) -> None:
    """Add a server. Secrets among its variables and headers are kept in .env."""
    if not (url or program) and words:
        url, program = (words[0], None) if "://" in words[0] else (None, words[0])
        words = words[1:]
    if bool(url) == bool(program) or (url and (words or variables)) or (program and (headers or auth)):
        raise click.UsageError("Give a URL with any headers, or a command after -- with any variables.")
    if url and not re.match(r"https?://[^\s/]", url):
        raise click.UsageError("The URL must start with https:// or http://.")
    config = current_config()
    _check_new(config, name)
    env, sent = _pairs(variables, "="), _pairs(headers, ":=")
    entry: dict[str, Any]
    entry = {"command": program, "args": list(words), "url": url, "auth": auth, "transport": transport}
    entry |= {"env": _without_secrets(config, name, env), "headers": _without_secrets(config, name, sent)}
    _save(config, name, {key: value for key, value in entry.items() if value})


@command.command()
@click.argument("name")
@pass_engine
async def remove(engine: Engine, name: str) -> None:
    """Remove a server, and sign out of it."""
    if (server := _find(engine, name)).settings.auth == "oauth":
        with needs_extra("mcp"):
            from famulus.features.mcp import oauth
        await oauth.logout(server)
    if not unset_setting(engine.config.home, f"mcp_servers.{name}"):
        raise BadInput(f"'{name}' cannot be removed from here. Take it out with `famulus config edit`.")
    say(f"Removed {name}.")


@command.command()
@click.argument("name")
@json_option
@pass_engine
async def test(engine: Engine, name: str, as_json: bool) -> None:
    """Connect to a server, and list its tools."""
    await (server := _find(engine, name)).connect()
    rows = [
        {
            "name": remote.name,
            "offered_as": public_name(name, remote.name),
            "kind": risk_of(remote, server.settings.tools).kind,
            "description": one_line(engine.redactor.redact(remote.description), 200),
        }
        for remote in offered(server.listing or Listing(), server.settings.tools)
    ]
    empty = "It works, but offers no tools."
    print_listing(rows, ("name", "kind", "description"), as_json=as_json, empty=empty)


@command.command()
@click.argument("name")
@click.option("--no-browser", is_flag=True, help="Sign in on another device, and paste the address it ends up at.")
def login(name: str, no_browser: bool) -> None:
    """Sign in to a server with OAuth."""
    with needs_extra("mcp"):
        from famulus.features.mcp import oauth

    async def by_hand(url: str) -> str:
        then = "It ends at a page that does not load. Paste that page's address here:"
        click.echo(f"Open this in any browser:\n{printable(url)}\n{then}", err=True)
        return sys.stdin.readline()  # nothing else runs meanwhile, and a thread would ignore Ctrl+C

    async def work(engine: Engine) -> str:
        if not (settings := _find(engine, name).settings).url:
            raise BadInput(f"{name} is a program, not a remote server. Give it its key in mcp_servers.{name}.env.")
        server = Server(engine, name, replace(settings, auth="oauth"))
        await oauth.login(server, by_hand if no_browser else None)
        if settings.auth != "oauth":
            await asyncio.to_thread(set_setting, engine.config.home, f"mcp_servers.{name}.auth", "oauth")
        await server.connect()
        return server.status

    say(f"Signed in to {name}: {with_engine(work)}.")


@command.command()
@json_option
def catalog(as_json: bool) -> None:
    """List the servers that `install` knows."""
    print_listing(CATALOG, ("name", "description"), as_json=as_json)


@command.command()
@click.argument("name")
def install(name: str) -> None:
    """Add a server from the catalog."""
    offerings, config = {offering.name: offering for offering in CATALOG}, current_config()
    if not (offering := offerings.get(name)):
        raise NotFound(f"The catalog has no '{name}'.{did_you_mean(name, offerings)} `famulus mcp catalog` lists it.")
    _check_new(config, name)
    if offering.secret and not config.env.get(offering.secret):
        raise BadInput(f"{name} needs a key first: famulus config set {offering.secret} VALUE")
    _save(config, name, offering.settings)


@command.command()
@click.option("--port", type=click.IntRange(0, 65535), help="Serve HTTP on 127.0.0.1, instead of stdin and stdout.")
def serve(port: int | None) -> None:
    """Offer Famulus to other agents: asking it, its sessions, memory and skills, and sending messages."""
    with needs_extra("mcp"):
        from famulus.features.mcp import serving

    if port is None:
        with_engine(serving.over_stdio)
    else:
        with_engine(lambda engine: serving.over_http(engine, port, announce=say))


def _find(engine: Engine, name: str) -> Server:
    servers = engine.config.settings.mcp_servers
    if name not in servers:
        raise NotFound(f"There is no MCP server '{name}'.{did_you_mean(name, servers)} `famulus mcp list` shows them.")
    return Server(engine, name, servers[name])


def _row(server: Server) -> dict[str, Any]:
    settings = server.settings
    target = settings.url.partition("?")[0] or shlex.join([settings.command, *settings.args])
    return {
        "name": server.name,
        "enabled": settings.enabled,
        "tools": len(offered(server.listing, settings.tools)) if server.listing else None,
        "target": server.engine.redactor.redact(target),
    }


def _check_new(config: Config, name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
        raise click.UsageError("A server's name is made of letters, digits, hyphens and underscores.")
    if name in config.settings.mcp_servers:
        raise BadInput(f"There is a server '{name}' already. Choose another name, or `famulus mcp remove {name}`.")


def _save(config: Config, name: str, entry: dict[str, Any]) -> None:
    set_setting(config.home, f"mcp_servers.{name}", entry)
    say(f"Added {name}. Next: famulus mcp {'login' if entry.get('auth') == 'oauth' else 'test'} {name}")


def _pairs(given: Iterable[str], separators: str) -> dict[str, str]:
    matches = [re.fullmatch(rf"\s*([A-Za-z_][\w-]*)\s*[{separators}] *(.*)", pair, re.DOTALL) for pair in given]
    if not all(matches):
        raise click.UsageError(f"Write each as NAME{separators[0]}VALUE.")
    return {match[1]: match[2] for match in matches if match}


def _without_secrets(config: Config, server: str, values: dict[str, str]) -> dict[str, str]:
    """Each secret goes to `.env`, and a placeholder takes its place."""
    public = {}
    for name, value in values.items():
        alone = Settings(mcp_servers={server: McpServer(env={name: value})})
        if "${" not in value and known_secrets(dataclasses.replace(config, settings=alone, env={})):
            variable = re.sub(r"\W", "_", f"MCP_{server}_{name}").upper()
            set_secret(config.home, variable, value)
            value = f"${{{variable}}}"
        public[name] = value
    return public
