"""Hold new chat turns, jobs and webhooks, and stop nothing that is running."""

import click

from famulus.chat.gateway_status import set_paused
from famulus.ui.cli.context import with_engine
from famulus.ui.cli.output import say


@click.command()
def command() -> None:
    """Hold new chat turns, jobs and webhooks until `famulus resume`. What is running goes on."""
    with_engine(lambda engine: set_paused(engine.journal, True))
    say("Paused. Chat messages are saved, and are answered after `famulus resume`.")
