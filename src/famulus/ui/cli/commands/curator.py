"""Tidy the skills that the agent made: mark stale, archive, merge, and undo that."""

from functools import partial

import click

from famulus.features.skills import backups
from famulus.features.skills.curator import Curator, Step
from famulus.features.skills.library import Library
from famulus.ui.cli.context import current_config, with_engine
from famulus.ui.cli.output import json_option, print_json, print_listing, say

_dry_run = click.option("--dry-run", is_flag=True, help="Only show what would be done.")
_unasked = click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)


@click.group(invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """Tidy the skills that the agent made and that you have neither edited nor pinned. Nothing is deleted."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(status)


@command.command()
@json_option
def status(as_json: bool) -> None:
    """Show the last run, and which skills it looks after."""
    curator = Curator(_library())
    if as_json:
        print_json(curator.status())
    else:
        say("\n".join(curator.describe()))


@command.command()
@_dry_run
@click.option("--consolidate/--no-consolidate", default=None, help="Merge overlapping skills, with a model.")
def run(dry_run: bool, consolidate: bool | None) -> None:
    """Tidy now."""
    _carry_out(with_engine(partial(Curator(_library()).plan, merge=consolidate)), dry_run)


@command.command()
@click.option("--days", type=click.FloatRange(0), help="Instead of curator.archive_after_days.")
@_dry_run
@_unasked
def prune(days: float | None, dry_run: bool) -> None:
    """Only archive what has gone unused."""
    steps = with_engine(partial(Curator(_library()).plan, merge=False, archive_after_days=days))
    _carry_out([step for step in steps if step.action == "archive"], dry_run)


@command.command()
def pause() -> None:
    """Stop it from running by itself."""
    Curator(_library()).pause(True)
    say("Paused.")


@command.command()
def resume() -> None:
    """Let it run by itself again."""
    Curator(_library()).pause(False)
    say("Resumed.")


@command.command()
@click.argument("name")
def pin(name: str) -> None:
    """Keep a skill from the curator and from background changes."""
    (library := _library()).mark(library.get(name).name, pinned=True)
    say(f"Pinned {name}.")


@command.command()
@click.argument("name")
def unpin(name: str) -> None:
    """Undo `pin`."""
    (library := _library()).mark(library.get(name).name, pinned=False)
    say(f"Unpinned {name}.")


@command.command()
@click.argument("name")
def archive(name: str) -> None:
    """Move a skill to the archive."""
    _library().archive(name)
    say(f"Archived {name}. `famulus curator restore {name}` brings it back.")


@command.command()
@click.argument("name")
def restore(name: str) -> None:
    """Bring a skill back from the archive."""
    _library().restore(name)
    say(f"Restored {name}.")


@command.command()
@click.option("--reason", default="by hand")
def backup(reason: str) -> None:
    """Record the state of the agent's skills, as each run does first."""
    say(f"Made backup {backups.back_up(_library(), reason).id}.")


@command.command()
@click.option("--id", default="", help="The backup. By default the latest.")
@click.option("--list", "listing", is_flag=True, help="Only show the backups.")
@json_option
@_unasked
def rollback(id: str, listing: bool, as_json: bool) -> None:
    """Undo what the curator did since a backup."""
    if listing:
        print_listing(backups.backups(_library()), ("id", "at", "reason"), as_json=as_json, empty="No backups.")
    else:
        say("\n".join(backups.roll_back(_library(), id)) or "Nothing to undo.")


def _library() -> Library:
    return Library(current_config())


def _carry_out(steps: list[Step], dry_run: bool) -> None:
    if dry_run:
        lines = [f"would {step}" for step in steps]
    else:
        lines = with_engine(lambda engine: Curator(Library(engine.config)).run(engine, steps))
    say("\n".join(lines) or "Nothing to tidy.")
