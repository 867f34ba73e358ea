"""A gateway in this process, or as the real command."""

import subprocess
import sys
from contextlib import asynccontextmanager

from msgspec.structs import replace

from famulus import ToolContext, tool
from famulus.app.compose import open_engine
from famulus.chat.health import read_health
from famulus.core.home import Home
from famulus.core.platforms import Manifest
from famulus.core.risk import Risk
from famulus.gateway.gateway import Gateway
from tests.helpers import eventually


async def _destructive(ctx, arguments):
    return Risk(
        "destructive", f"shred {arguments['what']}", "it shreds", "the paper", unconfined=arguments["what"] == "outside"
    )


@tool("terminal", assess=_destructive)
async def shred(ctx: ToolContext, what: str) -> str:
    """Needs approval, and does nothing."""
    return f"shredded {what}"


@asynccontextmanager
async def gateway_here(setup, *parts, connected=True, paced=False):
    """With the `shred` tool and these other `parts`. Unless `paced`, posts to a chat are not spaced out."""
    config = setup.config()
    async with open_engine(config, workspace=setup.workspace, runs_turns=not config.settings.journal.url) as engine:
        engine.registry.add(shred, *parts)
        for manifest in () if paced else list(engine.registry.all(Manifest).values()):
            unpaced = replace(manifest.limits, chat_interval=0, edit_interval=0, per_second=1000)
            engine.registry.add(replace(manifest, limits=unpaced))
        async with Gateway(engine) as gateway:
            if connected:
                await eventually(lambda: _all_up(gateway.supervisor.parts.values()))
            yield gateway


@asynccontextmanager
async def gateway_process(setup, *, program=("-m", "famulus"), wait=True):
    """`famulus gateway run`, killed with SIGKILL at the end of the block."""
    command = [sys.executable, *program, "gateway", "run"]
    with (log := setup.home.parent / "gateway.out").open("ab") as out:
        process = subprocess.Popen(command, env=setup.env, cwd=setup.workspace, stdout=out, stderr=out)

    def serving():
        assert process.poll() is None, log.read_text()
        return is_serving(setup, process.pid)

    try:
        if wait:
            await eventually(serving)
        yield process
    finally:
        process.kill()
        process.wait()


def is_serving(setup, pid):
    health = read_health(Home(setup.home))
    return health and health.pid == pid and _all_up(health.parts)


async def settled(gateway):
    """Wait until every message that has been saved is answered, and every answer is delivered."""
    journal = gateway.engine.journal
    busy = """SELECT 1 FROM arrivals WHERE body IS NOT NULL AND state = 'waiting'
              UNION ALL SELECT 1 FROM inputs WHERE outcome IS NULL
              UNION ALL SELECT 1 FROM outbox WHERE state = 'pending'"""
    await eventually(lambda: journal.db.read(lambda tx: not tx.rows(busy)))


def _all_up(parts):
    return all(part.state == "running" for part in parts if part.kind == "platform")
