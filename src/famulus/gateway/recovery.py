"""Keeping sessions going that nobody else will: after a crash, a journal fault, or an input from another process."""

import asyncio
import time
from contextlib import suppress

from famulus.channels.files import forget_sent
from famulus.chat.gateway_status import goes_on_unwatched, until_released
from famulus.core.errors import FamulusError, NotFound
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.journal import inbox
from famulus.journal.arrivals import Arrivals

RETRY_SECONDS = 3.0
_DAY = 86400
GIVE_UP_DAYS, FORGET_DAYS = 3, 30


async def resume_sessions(engine: Engine) -> None:
    await until_released(engine.journal)
    with engine.journal.watch(inbox.ANY_SESSION) as changes:
        while True:
            ours = False
            for id in await engine.journal.inbox.sessions_with_work():
                with suppress(NotFound):
                    session = await engine.session(id)
                    if session.turn or await goes_on_unwatched(session):
                        session.wake()
                        ours = True
            await asyncio.sleep(0.25)  # a burst of inputs needs only one more look
            await changes.wait(RETRY_SECONDS if ours else None)


async def expect_workers(engine: Engine) -> None:
    """Where workers run the turns, they also resume them. This fails, for the status to show, while there is none."""
    from famulus.journal.postgres import queue

    while (await engine.journal.db.read(queue.load)).workers:
        await asyncio.sleep(10)
    raise FamulusError("No worker is running, so messages are saved but not answered. Start one: famulus worker")


async def tidy(engine: Engine) -> None:
    """It waits first, so that what piled up while the gateway was off has its chance to be delivered."""
    while True:
        await asyncio.sleep(3600)
        await tidy_once(engine, time.time())


async def tidy_once(engine: Engine, now: float) -> None:
    stale, ancient = (now - days * _DAY for days in (GIVE_UP_DAYS, FORGET_DAYS))
    await engine.journal.outbox.tidy(give_up_before=stale, forget_before=ancient)
    platforms = [id for id, manifest in engine.registry.all(Manifest).items() if not manifest.replayable]
    await Arrivals(engine.journal.db).forget(platforms, ancient)
    await asyncio.to_thread(forget_sent, engine.config.home, stale - _DAY)
