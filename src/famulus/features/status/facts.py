"""How things stand in a home. Nothing is contacted."""

import time
from datetime import datetime
from typing import Any

from famulus.chat.gateway_status import is_paused
from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.features.jobs.jobs import Jobs
from famulus.features.snapshots import damage, taking
from famulus.features.status.commands import sandbox_in_words
from famulus.features.usage import spending
from famulus.support.clock import user_zone

_WEEK = 7 * 86400
_MOMENTS = ("next_job", "last_snapshot", "last_backup")


async def gather(engine: Engine) -> dict[str, Any]:
    config, journal, jobs = engine.config, engine.journal, await Jobs(engine).all()
    try:
        model = engine.models.get().id
    except FamulusError:
        model = None
    return {
        "model": model,
        "backend": config.settings.terminal.backend,
        "sandbox": await sandbox_in_words(config, config.settings.terminal.backend, engine.host),
        "platforms": [id for id, manifest in engine.registry.all(Manifest).items() if manifest.enabled(config)],
        "mcp_servers": [name for name, server in config.settings.mcp_servers.items() if server.enabled],
        "jobs": len(jobs),
        "failing_jobs": [job.name for job in jobs if job.failures or job.paused_reason],
        "next_job": moment(config, min((job.next_run_at for job in jobs if job.next_run_at), default=None)),
        "paused": await is_paused(journal),
        "undelivered": len(await journal.outbox.undelivered(since=time.time() - _WEEK)),
        "today": spending.in_words((await spending.report(engine, 1)).total),
        "journal": await damage.in_words(engine) or "no damage is known",
        "last_snapshot": moment(config, next((snapshot.at for snapshot in taking.listed(config.home)), None)),
    }


def in_words(facts: dict[str, Any]) -> dict[str, str]:
    """By label."""
    words = {}
    for name, value in facts.items():
        if isinstance(value, bool):
            text = "yes" if value else "no"
        elif isinstance(value, list):
            text = ", ".join(value)
        elif value and name in _MOMENTS:
            text = f"{datetime.fromisoformat(value):%Y-%m-%d %H:%M}"
        else:
            text = "" if value is None else str(value)
        words[name.replace("_", " ").capitalize().replace("Mcp", "MCP")] = text or "none"
    return words


def moment(config: Config, at: float | None) -> str | None:
    return datetime.fromtimestamp(at, user_zone(config)).isoformat(" ", "minutes") if at else None
