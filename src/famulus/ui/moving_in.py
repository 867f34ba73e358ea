"""A migration at the terminal: the plan, the question, the progress bar and the report."""

import asyncio
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import click

from famulus.core.errors import StorageError
from famulus.core.home import Home
from famulus.migrate import ForeignHome
from famulus.migrate.report import Item, Outcome, Report
from famulus.migrate.run import migrate
from famulus.migrate.writers.move import FOLDER, Options
from famulus.ui.cli.output import confirm, print_json, printable, say

_HEADINGS: dict[Outcome, tuple[str, str]] = {
    "moved": ("Moved", "To move"),
    "present": ("Here already", "Here already"),
    "left": ("Not carried over", "Not to be carried over"),
    "check": ("Please check", "To check afterwards"),
    "failed": ("Failed", "Would fail"),
}
_ONE_GATEWAY = (
    "Stop {title}'s gateway before you start Famulus's. On one bot token the two would take each other's messages, "
    "and every job would run twice."
)


def move_in(source: ForeignHome, home: Home, options: Options, *, yes: bool = False, as_json: bool = False) -> None:
    """Unless `yes`, the plan is shown first and needs consent. It cannot be called on a running event loop."""

    def show(reports: Sequence[Report], *, planned: bool) -> None:
        if as_json:
            print_json([{"profile": report.profile, "lines": list(report.lines)} for report in reports])
        else:
            say(_text(reports, source, home, planned=planned))

    if options.dry_run or not yes:
        plan = asyncio.run(migrate(source, home, os.environ, replace(options, dry_run=True)))
        if options.dry_run or not as_json:
            show(plan, planned=True)
        if options.dry_run:
            return
        confirm(f"Move this into {home.root}?", yes=False)
    with _progress_bar() as progress:
        reports = asyncio.run(migrate(source, home, os.environ, options, progress))
    show(reports, planned=False)
    if any(report.with_outcome("moved") for report in reports):
        path = home.root / FOLDER / f"report-{source.kind}.txt"
        path.parent.mkdir(exist_ok=True)  # all that moved may have gone to a profile
        with path.open("a", encoding="utf-8") as file:
            file.write(printable(_text(reports, source, home, planned=False)) + "\n\n")
        click.echo(f"This report is saved in {printable(str(path))}.", err=True)
    if any(report.with_outcome("failed") for report in reports):
        raise StorageError("Some things could not be written. Mend the cause, and run the same command again.")


def _text(reports: Sequence[Report], source: ForeignHome, home: Home, *, planned: bool) -> str:
    lines = [f"{'The plan, from' if planned else 'From'} {source.title} at {source.path} to {home.root}"]
    for report in reports:
        lines += ["", f"Profile {report.profile}"] if report.profile else []
        moved = {(line.part, line.name) for line in report.with_outcome("moved")}
        for outcome, headings in _HEADINGS.items():
            found = report.with_outcome(outcome)
            if found := [line for line in found if outcome != "present" or (line.part, line.name) not in moved]:
                lines += ["", headings[planned], *_grouped(found)]
    return "\n".join([*lines, "", _ONE_GATEWAY.format(title=source.title)])


def _grouped(lines: Sequence[Item]) -> Iterator[str]:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for line in lines:
        groups[line.part, line.why].append(" ".join(line.name.split()))
    for (part, why), names in groups.items():
        yield f"  {part}: {', '.join(names)}"
        if why:
            yield f"    {why}"


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Moving in", total=None)

        def progress(done: int, total: int) -> None:
            stage, end = ("History", total) if done < total else ("Search index", total + 1)
            bar.update(task, description=stage, completed=done, total=end)

        yield progress
