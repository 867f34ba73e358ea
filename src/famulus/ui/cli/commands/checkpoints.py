"""List, inspect and undo the agent's changes to files."""

import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import click

from famulus.engine.engine import Engine
from famulus.features.undo.rollback import choose, roll_back
from famulus.safety.checkpoints import Checkpoints, checkpoints_of, report, store
from famulus.safety.checkpoints.model import shown
from famulus.support.clock import user_zone
from famulus.ui.cli.context import current_config, current_home, with_engine
from famulus.ui.cli.output import confirm, json_option, print_listing, say, yes_option

T = TypeVar("T")
_workspace_option = click.option(
    "--workspace", type=click.Path(path_type=Path), help="Another folder than the one a session here would work in."
)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """List, inspect and undo the agent's changes to files.

    WHICH is a checkpoint's number, `last` for the latest change, or `turn` for the latest request's first.
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_, as_json=as_json)


@command.command("list")
@_workspace_option
@json_option
def list_(workspace: Path | None, as_json: bool) -> None:
    """List this workspace's checkpoints, newest first."""
    timeline, zone = _with(workspace, lambda _, checkpoints: checkpoints.timeline()), user_zone(current_config())
    rows = (report.as_row(checkpoint, zone) for checkpoint in timeline)
    empty = "There are no checkpoints in this workspace. `famulus checkpoints status` lists those that have some."
    print_listing(rows, ("number", "time", "action", "summary", "state"), as_json=as_json, empty=empty)


@command.command()
@click.argument("which", default="last")
@_workspace_option
def diff(which: str, workspace: Path | None) -> None:
    """Show what one action changed."""

    async def work(engine: Engine, checkpoints: Checkpoints) -> str:
        return engine.redactor.redact(await checkpoints.diff(choose(await checkpoints.timeline(), which)))

    say(_with(workspace, work).removesuffix("\n"))


@command.command()
@click.argument("which")
@click.option("--force", is_flag=True, help="Overwrite later edits too. That can itself be rolled back.")
@_workspace_option
def rollback(which: str, force: bool, workspace: Path | None) -> None:
    """Go back to before a checkpoint. Exits with 1 unless everything was restored."""

    async def work(engine: Engine, checkpoints: Checkpoints) -> bool:
        number = choose(await checkpoints.timeline(), which)
        result = await roll_back(engine, checkpoints, number, force=force)
        say(report.outcome(result, number, force=f"famulus checkpoints rollback {number} --force"))
        if result.record and result.record.changes:
            say(f"To undo this: famulus checkpoints rollback {result.record.number}")
        return not (result.edited or result.lost or result.failed)

    if not _with(workspace, work):
        sys.exit(1)


@command.command()
@json_option
def status(as_json: bool) -> None:
    """Show the storage that each workspace takes."""
    rows = (
        {
            "workspace": shown(place.encode(errors="surrogateescape")),
            "checkpoints": len(store.Store(folder, place).numbers()),
            "megabytes": round(store.disk_usage(folder) / store.MB, 1),
        }
        for folder, place in store.stores(current_home().checkpoints).items()
    )
    print_listing(rows, ("workspace", "checkpoints", "megabytes"), as_json=as_json, empty="Nothing is stored.")


@command.command()
def prune() -> None:
    """Delete the checkpoints of workspaces that were not used within checkpoints.retention_days."""
    _discard(current_config().settings.checkpoints.retention_days)


@command.command()
@yes_option
def clear(yes: bool) -> None:
    """Delete all checkpoints."""
    confirm("Delete the checkpoints of every workspace? Nothing done so far can be undone afterwards.", yes=yes)
    _discard(0)


def _discard(idle_days: int) -> None:
    folders = store.stores(current_home().checkpoints)
    count = sum(store.discard(folder, idle_days=idle_days) for folder in folders)
    say(f"Deleted the checkpoints of {count} of {len(folders)} workspace(s).")


def _with(workspace: Path | None, work: Callable[[Engine, Checkpoints], Awaitable[T]]) -> T:
    async def run(engine: Engine) -> T:
        host = await engine.host(workspace=str(workspace.absolute()) if workspace else "")
        return await work(engine, checkpoints_of(host, engine.config))

    return with_engine(run)
