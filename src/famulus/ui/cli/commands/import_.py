"""Restore an archive that `famulus backup` made."""

import time
from pathlib import Path

import click

from famulus.ui.cli.context import current_home
from famulus.ui.cli.output import confirm, say


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-y", "--yes", "-f", "--force", "yes", is_flag=True, help="Do not ask before replacing what is here.")
@click.option("--check", is_flag=True, help="Only verify the archive.")
def command(file: Path, yes: bool, check: bool) -> None:
    """Restore an archive that `famulus backup` made. It is verified first, and what it replaces is kept."""
    from famulus.upkeep import archive, restore

    home, contents = current_home(), archive.read_contents(file)
    name = f"the backup of {time.strftime('%Y-%m-%d %H:%M', time.localtime(contents.created_at))}"
    if check:
        restore.rehearse(file)
        return say(f"{file}, {name}, is sound.")
    if restore.replaced_by(contents, home):
        confirm(f"Replace what is in {home.root} with {name}?", yes=yes)
    aside = restore.restore(file, home)
    say(f"Restored {name} in {home.root}." + (f" What it replaced is in {aside}." if aside else ""))
    say("It is paused, so that nothing is done or sent twice. `famulus resume` lets it go on.")
    if contents.secrets:
        return None
    if home.env.exists() or home.auth.exists():
        return say("It has no keys. Those that were here stay; `famulus doctor` checks them.")
    return say("It has no keys, and nor has this home. `famulus setup` asks for the model's and the chat platforms'.")
