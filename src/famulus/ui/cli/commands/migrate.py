"""Move in from Hermes Agent or OpenClaw."""

import os
from pathlib import Path
from typing import Literal

import click

from famulus.migrate.homes import TITLES, Kind, locate
from famulus.ui.cli.context import current_home
from famulus.ui.cli.output import json_option, yes_option


@click.group()
def command() -> None:
    """Move in from Hermes Agent or OpenClaw. Their files are only read, and it is safe to run again."""


def importer(kind: Kind, name: str) -> click.Command:
    @click.command(name, help=f"Bring over persona, memory, skills, jobs, settings and history from {TITLES[kind]}.")
    @click.option("--source", type=click.Path(path_type=Path), metavar="DIR", help="Its home, if not the usual one.")
    @click.option("--dry-run", is_flag=True, help="Print the plan, and change nothing.")
    @click.option("--migrate-secrets", "secrets", is_flag=True, help="Also bring API keys and bot tokens.")
    @click.option(
        "--preset",
        type=click.Choice(["full", "user-data"]),
        default="full",
        help="`user-data` leaves out settings, hooks and webhooks.",
    )
    @click.option("--overwrite", is_flag=True, help="Its files, skills and settings win. Yours are set aside.")
    @click.option(
        "--skill-conflict",
        type=click.Choice(["rename", "skip", "overwrite"]),
        help="For a skill whose name is taken. By default both are kept.",
    )
    @yes_option
    @json_option
    def run(
        source: Path | None,
        dry_run: bool,
        secrets: bool,
        preset: Literal["full", "user-data"],
        yes: bool,
        as_json: bool,
        overwrite: bool,
        skill_conflict: Literal["rename", "skip", "overwrite"] | None,
        workspace_target: Path | None = None,
    ) -> None:
        from famulus.migrate.writers.move import Options
        from famulus.ui.moving_in import move_in

        found = locate(kind, source, os.environ)
        skill_conflict = skill_conflict or ("overwrite" if overwrite else "rename")
        options = Options(secrets, preset, dry_run, overwrite, skill_conflict, workspace_target)
        move_in(found, current_home(), options, yes=yes, as_json=as_json)

    if kind == "openclaw":
        folder = click.Path(file_okay=False, resolve_path=True, path_type=Path)
        click.option("--workspace-target", type=folder, metavar="DIR", help="Put its AGENTS.md in this folder.")(run)
    return run


for _kind in TITLES:
    command.add_command(importer(_kind, _kind))
