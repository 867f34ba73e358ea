"""Show how things stand: model, gateway, jobs, spending and the last backup."""

import time
from datetime import datetime
from typing import Any

import click

from famulus.chat.gateway_status import is_paused
from famulus.chat.health import describe, read_health
from famulus.core.errors import FamulusError
from famulus.core.platforms import Manifest
from famulus.core.version import __version__
from famulus.engine.engine import Engine
from famulus.features.jobs.jobs import Jobs
from famulus.features.snapshots import damage, taking
from famulus.features.status.commands import sandbox_in_words
from famulus.features.usage import spending
from famulus.support.clock import user_zone
from famulus.ui.cli.context import current_home, with_engine
from famulus.ui.cli.output import cell, json_option, print_json, say
from famulus.upkeep.backup import last_backup

_WEEK = 7 * 86400


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Show how things stand. It contacts nothing; `famulus doctor` tries each part."""
    home = current_home()
    health = read_health(home)
    facts: dict[str, Any] = {"version": __version__, "profile": home.profile, "home": home.root}
    try:
        facts |= with_engine(_facts)
    except FamulusError as error:
        facts["problem"] = str(error)
    if as_json:
        return print_json(facts | {"gateway": health})
    for name, value in facts.items():
        say(f"{name.replace('_', ' ').capitalize().replace('Mcp', 'MCP') + ':':15}{cell(value) or 'none'}")
    return say(f"\n{describe(health)}")


async def _facts(engine: Engine) -> dict[str, Any]:
    def moment(at: float | None) -> str | None:
        return datetime.fromtimestamp(at, user_zone(config)).isoformat(" ", "minutes") if at else None

    config, journal, jobs = engine.config, engine.journal, await Jobs(engine).all()
    try:
        model = engine.models.get().id
    except FamulusError:
        model = None
    return {
        "model": model,
        "backend": config.settings.terminal.backend,
        "sandbox": await sandbox_in_words(config.settings.terminal.backend, engine.host),
        "platforms": [id for id, manifest in engine.registry.all(Manifest).items() if manifest.enabled(config)],
        "mcp_servers": [name for name, server in config.settings.mcp_servers.items() if server.enabled],
        "jobs": len(jobs),
        "failing_jobs": [job.name for job in jobs if job.failures or job.paused_reason],
        "next_job": moment(min((job.next_run_at for job in jobs if job.next_run_at), default=None)),
        "paused": await is_paused(journal),
        "undelivered": len(await journal.outbox.undelivered(since=time.time() - _WEEK)),
        "today": spending.in_words((await spending.report(engine, 1)).total),
        "journal": await damage.in_words(engine) or "no damage is known",
        "last_snapshot": moment(next((snapshot.at for snapshot in taking.listed(config.home)), None)),
        "last_backup": moment(last_backup(config.home)),
    }
