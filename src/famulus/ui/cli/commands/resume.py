"""Let work go on after `famulus pause`."""

import click

from famulus.chat.gateway_status import set_paused
from famulus.ui.cli.context import with_engine
from famulus.ui.cli.output import say


@click.command()
def command() -> None:
    """Let work go on after `famulus pause`. To go back to a conversation, use `famulus -r ID`."""
    with_engine(lambda engine: set_paused(engine.journal, False))
    say("Resumed.")
