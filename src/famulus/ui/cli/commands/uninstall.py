"""Remove the program and its services. Your data stays, unless you say otherwise."""

import os

import click

from famulus.config import base_home
from famulus.ui.cli.output import confirm, say, yes_option
from famulus.upkeep.installation import checkout
from famulus.upkeep.removal import backups_in, removals, stop_everything


@click.command()
@click.option("--full", is_flag=True, help="Also delete the home, with all profiles. Its backups stay.")
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@yes_option
def command(full: bool, dry_run: bool, yes: bool) -> None:
    """Remove the program and its services. Your data stays, unless you give --full."""
    base, clone = base_home(os.environ), checkout()
    planned = removals(base, os.environ, data=full)
    say("\n  ".join(["This stops any gateway, and removes:", *([step.what for step in planned] or ["nothing"])]))
    if not full:
        say(f"Your data stays in {base}.")
    elif kept := backups_in(base):
        say("\n  ".join(["These backups stay, for you to move or delete. Some may hold your keys:", *map(str, kept)]))
    if clone:
        say(f"The clone stays in {clone.folder}, for you to delete.")
    if not dry_run:
        confirm("Uninstall Famulus?", yes=yes)
        stop_everything(base)
        for step in planned:
            step.do()
        say("Done.")
