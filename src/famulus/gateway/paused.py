"""Keeping chat messages back while work is paused."""

from contextlib import suppress

from famulus.chat.gateway_status import is_paused, pause_record
from famulus.core.entries import Input, Outgoing
from famulus.core.errors import NotFound
from famulus.engine.engine import Engine, Session
from famulus.journal.arrivals import HELD, Arrival, Arrivals, Held


class Holding:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._pause = engine, pause_record(engine.journal)
        self._arrivals = Arrivals(engine.journal.db)

    async def submit(self, session: Session, input: Input, arrival: Arrival) -> None:
        if (since := await self._pause.get("since")) is None:
            await session.submit(input, key=arrival.key)
            return
        await self._arrivals.hold(Held(session.id, input, arrival.key))
        if chat := input.reply_to:
            text = "I am paused. Your messages are saved, and I will answer after `famulus resume`."
            await self._engine.journal.outbox.send(Outgoing(chat, text), f"paused:{since}:{chat}")

    async def run(self) -> None:
        journal = self._engine.journal
        with journal.watch(self._pause.topic, HELD) as changes:
            while True:
                for id, held in [] if await is_paused(journal) else await self._arrivals.held():
                    with suppress(NotFound):
                        await (await self._engine.session(held.session)).submit(held.input, key=held.key)
                    await self._arrivals.remove(id)
                await changes.wait()
