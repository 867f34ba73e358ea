"""See where the journal is, and move it between SQLite and PostgreSQL."""

import asyncio
from typing import Any

import click

from famulus.engine.engine import Engine
from famulus.support.extras import needs_extra
from famulus.ui.cli.context import current_config, with_engine
from famulus.ui.cli.output import json_option, print_json, print_table, say


@click.group()
def command() -> None:
    """See where the journal is, and move it between SQLite and PostgreSQL."""


@command.command()
@json_option
def status(as_json: bool) -> None:
    """Show its place and size, and in PostgreSQL the processes that use it and the work that waits."""

    async def look(engine: Engine) -> dict[str, Any]:
        db = engine.journal.db
        report = {"place": db.name, "bytes": await db.read(lambda tx: tx.size())}
        if not engine.config.settings.journal.url:
            return report
        from famulus.journal.postgres import members, queue

        others = [member for member in await db.read(members.living) if member.holder != db.holder]
        return report | (await db.read(queue.load))._asdict() | {"processes": others}

    report = with_engine(look)
    if as_json:
        return print_json(report)
    say("The journal is in {place} ({bytes:,} bytes).".format(**report))
    if "workers" in report:
        load = "Workers: {workers}. Sessions with work: {sessions_with_work}. Jobs waiting: {jobs_waiting}."
        say(load.format(**report))
    if processes := report.get("processes"):
        rows = ((p.machine, p.holder.partition("-")[0], "yes" if p.is_worker else "", p.version) for p in processes)
        print_table(("Machine", "Process", "Worker", "Version"), rows)
    return None


@command.command()
@click.argument("url")
def move(url: str) -> None:
    """Copy it to a postgresql:// URL, or with `sqlite` back into the home, verify the copy, and switch to it."""
    with needs_extra("cluster"):
        from famulus.cluster import moving

    config, to_file = current_config(), url.lower() in ("sqlite", "sqlite:", "sqlite://")
    moved = asyncio.run(moving.to_file(config) if to_file else moving.to_server(config, url))
    say(f"Copied and verified {sum(moved.rows.values()):,} rows, of {moved.rows['sessions']:,} sessions.")
    say(f"The journal is now in {moved.to}. The original stays in {moved.original} until you delete it.")
    if not to_file:
        say("The gateway now leaves turns to workers. Start at least one: famulus worker")
