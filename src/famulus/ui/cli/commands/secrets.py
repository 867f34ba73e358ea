"""Keep tokens that commands can use for their hosts, but never see."""

import click

from famulus.engine.operation import Caller
from famulus.features.approvals.operations import store_secret
from famulus.safety.network.addresses import Place
from famulus.ui.cli.context import with_engine
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import read_secret, say, warn


@click.group(cls=Verbs, default="list")
def command() -> None:
    """Keep tokens that commands can use for their hosts, but never see."""


@command.command("set")
@click.argument("name")
@click.option("--host", "hosts", metavar="HOST[:PORT]", multiple=True, required=True, help="Where it may be sent.")
def set_(name: str, hosts: tuple[str, ...]) -> None:
    """Store a secret, read from stdin or a hidden prompt. Commands use it as $NAME."""
    places = [Place.parse(host) for each in hosts for host in each.split(",")]
    value = read_secret(f"Value of {name}")
    result = with_engine(lambda engine: store_secret(Caller(engine), name, value.strip(), places))
    say(result.text)
    for warning in result.warnings:
        warn(warning)
