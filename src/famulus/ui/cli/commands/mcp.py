"""Add and test MCP servers, or serve Famulus as one."""

import sys

import click

from famulus.engine.operation import WrongUsage
from famulus.features.mcp import adding
from famulus.features.mcp.operations import sign_in
from famulus.support.extras import needs_extra
from famulus.ui.cli.context import current_config, with_engine
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import printable, say


@click.group(cls=Verbs)
def command() -> None:
    """Add and test MCP servers, or serve Famulus as one."""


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
    if not (url or program) and words and "://" in words[0]:
        url, words = words[0], words[1:]
    try:
        entry = adding.entry_of(
            url or "", [program, *words] if program else words, variables, headers, auth or "", transport or ""
        )
        adding.check_new(config := current_config(), name)
    except WrongUsage as error:
        raise click.UsageError(str(error)) from None
    adding.save(config, name, entry)
    say(adding.next_step(name, entry))


@command.command()
@click.argument("name")
@click.option("--no-browser", is_flag=True, help="Sign in on another device, and paste the address it ends up at.")
def login(name: str, no_browser: bool) -> None:
    """Sign in to a server with OAuth."""

    async def by_hand(url: str) -> str:
        then = "It ends at a page that does not load. Paste that page's address here:"
        click.echo(f"Open this in any browser:\n{printable(url)}\n{then}", err=True)
        return sys.stdin.readline()  # nothing else runs meanwhile, and a thread would ignore Ctrl+C

    say(with_engine(lambda engine: sign_in(engine, name, by_hand if no_browser else None)))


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
