"""Install the latest version, with a backup first and a way back if it fails."""

import atexit
import os
import sys
from contextlib import suppress

import click

from famulus.config import base_home, load_config
from famulus.ui.cli.output import say
from famulus.upkeep import installation, update


@click.command()
@click.option("--channel", type=click.Choice(["stable", "main"]), help="Instead of updates.channel.")
@click.option("--check", is_flag=True, help="Only say whether there is one.")
@click.option("-y", "--yes", "--backup", is_flag=True, hidden=True, expose_value=False)
@click.option("--carry-out", is_flag=True, hidden=True)
def command(channel: str | None, check: bool, carry_out: bool) -> None:
    """Install the latest version, for all profiles.

    It stops the gateways, backs up, installs, migrates, checks, and starts them again. If any of that fails, the old
    version and data are put back. Run it again to finish one that was interrupted.
    """
    base = base_home(os.environ)
    if carry_out:
        atexit.register(update.clear_away, base)  # not sooner, as this process runs from it
        update.Update(base, os.environ, _tell).carry_out()
    elif update.plan_file(base).exists():
        say("An update is unfinished.")
        if not check:
            os.execv(sys.executable, update.finishing_command(base))
    else:
        installed, channel = installation.detect(), channel or load_config(base).settings.updates.channel
        if not (new := installed.newer(channel)):
            say(f"{installed.current().name} is up to date, on the {channel} channel.")
        elif check:
            say(f"{new.name} is available, and this is {installed.current().name}. Run `famulus update`.")
        else:
            update.prepare(base, installed, new)
            os.execv(sys.executable, update.finishing_command(base))


def _tell(text: str) -> None:
    with suppress(OSError):  # a terminal that has gone away must not stop the update
        say(text)
