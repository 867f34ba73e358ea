"""Show the end of a log, or follow it."""

import time
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, islice
from typing import get_args

import click

from famulus.support.log_reading import Level, LogReader, Record
from famulus.ui.cli.context import current_home
from famulus.ui.cli.output import age, json_option, print_json, print_listing, say

_LEVELS = get_args(Level)


@click.command()
@click.argument("name", metavar="[agent|errors|gateway|list]", default="agent")
@click.option("-n", "--lines", type=click.IntRange(0, 10**9), default=50, show_default=True, help="This many records.")
@click.option("-f", "--follow", is_flag=True, help="Go on printing new ones, until Ctrl+C.")
@click.option("--level", type=click.Choice(_LEVELS, case_sensitive=False), help="Only this level and worse.")
@click.option(
    "--since", callback=partial(age, units="mhdw"), metavar="AGE", help="Only those of the last 30m, 12h, 2d..."
)
@click.option(
    "--grep", "--session", "--component", "words", metavar="TEXT", multiple=True, help="Only those with this."
)
@json_option
def command(
    name: str, lines: int, follow: bool, level: str | None, since: float | None, words: tuple[str, ...], as_json: bool
) -> None:
    """Show the end of a log, or follow it. Rotated files are included. With --json -f, each record is a line."""
    folder, name = current_home().logs, name.lower().removesuffix(".log")
    if name == "list":
        files = [{"name": file.name, "bytes": file.stat().st_size} for file in sorted(folder.glob("*.log*"))]
        return print_listing(files, ("name", "bytes"), as_json=as_json, empty="Nothing has been logged yet.")
    if name not in (known := sorted({"agent", "errors", "gateway", *(file.stem for file in folder.glob("*.log"))})):
        raise click.UsageError(f"There is no log '{name}'. There are: {', '.join(known)}.")
    start = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(max(since, 0))) if since else ""

    def wanted(record: Record) -> bool:
        return record.fits(words, level, start)

    with ExitStack() as stack, suppress(KeyboardInterrupt):
        reader = LogReader(folder / f"{name}.log", stack)
        latest = list(islice(filter(wanted, reader.newest_first()), lines or 1))[:lines][::-1]
        if as_json and not follow:
            return print_json([record._asdict() for record in latest])
        if not latest and not follow:
            click.echo(f"Nothing to show in {folder / name}.log.", err=True)
        for record in chain(latest, filter(wanted, reader.follow()) if follow else ()):
            if as_json:
                print_json(record._asdict())
            else:
                say(record.text)
    return None
