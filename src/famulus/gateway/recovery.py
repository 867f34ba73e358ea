"""Keeping sessions going that nobody else will: after a crash, a journal fault, or an input from another process."""

import asyncio
from contextlib import suppress

from famulus.chat.gateway_status import goes_on_unwatched, until_released
from famulus.core.errors import FamulusError, NotFound
from famulus.engine.engine import Engine
from famulus.journal import inbox

RETRY_SECONDS = 3.0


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
