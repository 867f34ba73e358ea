"""Keep tokens that commands can use for their hosts, but never see."""

import sys

import click

from famulus.core.errors import BadInput
from famulus.engine.operation import Caller
from famulus.features.approvals.operations import store_secret
from famulus.safety.network.addresses import Place
from famulus.support.text import decode
from famulus.ui.cli.context import with_engine
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import say, warn

_LONGEST = 2**14


@click.group(cls=Verbs, default="list")
def command() -> None:
    """Keep tokens that commands can use for their hosts, but never see."""


@command.command("set")
@click.argument("name")
@click.option("--host", "hosts", metavar="HOST[:PORT]", multiple=True, required=True, help="Where it may be sent.")
def set_(name: str, hosts: tuple[str, ...]) -> None:
    """Store a secret, read from stdin or a hidden prompt. Commands use it as $NAME."""
    places = [Place.parse(host) for each in hosts for host in each.split(",")]
    value = click.prompt(f"Value of {name}", hide_input=True) if sys.stdin.isatty() else piped()
    result = with_engine(lambda engine: store_secret(Caller(engine), name, value.strip(), places))
    say(result.text)
    for warning in result.warnings:
        warn(warning)


def piped() -> str:
    data = sys.stdin.buffer.read(_LONGEST + 1)
    if len(data) > _LONGEST or not (decoded := decode(data)):
        raise BadInput(f"A secret is text of at most {_LONGEST:,} bytes.")
    return decoded.text
