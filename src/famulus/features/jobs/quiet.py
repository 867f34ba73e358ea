"""Quiet hours. Jobs still run in them, but what they have to say waits until they end."""

from collections.abc import Callable, Mapping
from datetime import datetime, time

from msgspec import Struct

from famulus.core.entries import Outgoing
from famulus.core.jobs import Job, Run
from famulus.engine.engine import Engine
from famulus.journal import outbox
from famulus.journal.database import Tx
from famulus.journal.jobs import Sending
from famulus.journal.records import KEY, Space, Whose
from famulus.support.clock import named_zone, user_zone

_LOOK_SECONDS = 30


class Hours(Struct, frozen=True):
    start: time
    end: time
    zone: str = ""
    """Empty for that of the settings."""


class Held(Struct, frozen=True):
    person: str
    at: float
    message: Outgoing


HOURS = Space("quiet-hours", Hours, Whose(person=KEY))
HELD = Space("quiet-messages", Held, Whose(person="person"))
"""By the key that each will have in the outbox."""


async def is_quiet(engine: Engine, person: str, at: float) -> bool:
    if not (hours := await engine.journal.space(HOURS).get(person)):
        return False
    clock = datetime.fromtimestamp(at, named_zone(hours.zone) if hours.zone else user_zone(engine.config)).time()
    if hours.start < hours.end:
        return hours.start <= clock < hours.end
    return clock >= hours.start or clock < hours.end


async def would_hold(engine: Engine, job: Job, at: float) -> bool:
    has_chosen_time = job.is_reminder and job.schedule and job.schedule.at
    return not (job.urgent or has_chosen_time) and await is_quiet(engine, job.principal.id, at)


async def holder(engine: Engine, run: Run) -> Sending | None:
    """What keeps the run's messages back, if they are to wait."""
    job, held = run.job, engine.journal.space(HELD)
    if run.cause == "manual" or not await would_hold(engine, job, run.ended_at):
        return None

    def hold(tx: Tx, messages: Mapping[str, Outgoing]) -> None:
        waiting = [each.message for each in held.all_in(tx).values()] if messages and job.is_reminder else []
        for key, message in messages.items():
            if message not in waiting:  # an hourly reminder is wanted once in the morning, not nine times
                held.put_in(tx, key, Held(job.principal.id, run.ended_at, message))

    return hold


async def release(engine: Engine, now: float) -> bool:
    """Send what need wait no longer. True if something is still held."""
    held = engine.journal.space(HELD)
    people = {each.person for each in (await held.all()).values()}
    awake = {person for person in people if not await is_quiet(engine, person, now)}

    def send(tx: Tx) -> None:
        for key, each in sorted(held.all_in(tx).items(), key=lambda pair: pair[1].at):
            if each.person in awake:
                outbox.enqueue(tx, each.message, key)
                held.put_in(tx, key, None)

    if awake:
        await engine.journal.db.write(send)
    return awake != people


async def serve(engine: Engine, clock: Callable[[], float]) -> None:
    journal = engine.journal
    with journal.watch(journal.space(HELD).topic, journal.space(HOURS).topic) as changes:
        while True:
            await changes.wait(_LOOK_SECONDS if await release(engine, clock()) else None)
