"""One pass of retention. It takes the time from its caller."""

import asyncio
from contextlib import suppress
from functools import partial

from famulus.channels.files import forget_sent
from famulus.core.entries import TurnEnd
from famulus.core.errors import NotFound, Refused
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.features.jobs.progress import is_silent
from famulus.features.retention import disk, files
from famulus.journal import pruning
from famulus.journal.arrivals import Arrivals
from famulus.journal.database import Tx
from famulus.journal.jobs import pack_old_runs
from famulus.journal.outbox import GIVE_UP_DAYS

DAY = 86400
FORGET_DAYS = 30
OUTBOX_BYTES = 32 * 2**20
_RUNS_AT_ONCE = 25
"""Few enough that a turn's commit hardly waits behind them."""


async def sweep(engine: Engine, now: float) -> None:
    """The gateway does this every hour."""
    await free_room(engine, now)
    stale, ancient = now - GIVE_UP_DAYS * DAY, now - FORGET_DAYS * DAY
    await engine.journal.outbox.tidy(give_up_before=stale, forget_before=ancient)
    platforms = [id for id, manifest in engine.registry.all(Manifest).items() if not manifest.replayable]
    await Arrivals(engine.journal.db).forget(platforms, ancient)
    await asyncio.to_thread(forget_sent, engine.config.home, stale - DAY)
    await disk.warn_if_low(engine, now)


async def free_room(engine: Engine, now: float) -> None:
    """Files go first, since deleting them works on a full disk."""
    settings, db = engine.config.settings.retention, engine.journal.db
    await asyncio.to_thread(files.expire, engine.config.home, settings, now)
    after = ""
    while settings.job_run_days:
        if not (after := await db.write(partial(_retire_runs, now - settings.job_run_days * DAY, after))):
            break
    await db.write(lambda tx: pruning.trim_outbox(tx, OUTBOX_BYTES, now - DAY))
    while await db.write(lambda tx: pack_old_runs(tx, engine.config.settings.cron.output_retention)):
        pass
    await db.shrink()


def _retire_runs(before: float, after: str, tx: Tx) -> str:
    """Returns the session to go on after, or nothing at the end."""
    for session in (sessions := pruning.spent_runs(tx, before, after, _RUNS_AT_ONCE)):
        history = pruning.history(tx, session)
        ends = [entry.body for entry in history if isinstance(entry.body, TurnEnd)]
        was_silent = all(end.text and is_silent(end.text) for end in ends)  # an empty answer may have come with files
        with suppress(Refused, NotFound):  # it, or a subagent of it, is running after all
            if was_silent and not pruning.sending_calls(history):
                pruning.drop_run(tx, session)
            else:
                pruning.thin_run(tx, session, history)
    return sessions[-1] if sessions else ""
