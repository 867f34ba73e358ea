"""Scheduled jobs. The scheduler is a service of the gateway."""

from famulus.engine.engine import Engine
from famulus.engine.hooks import FileHandedOver, InputTaken, WaitBegun
from famulus.engine.registry import Registry, Service
from famulus.features.jobs import reminders
from famulus.features.memory.hooks import SeekingTraces
from famulus.journal.jobs import TOPIC


async def serve(engine: Engine) -> None:
    from famulus.features.jobs.scheduler import Scheduler

    await engine.shared(Scheduler).serve()


async def _attach(handed: FileHandedOver) -> None:
    from famulus.features.jobs import attachments

    handed.taken |= await attachments.add(handed.session, handed.call_id, handed.file)


async def _tell_of_wait(begun: WaitBegun) -> None:
    from famulus.features.jobs import notices

    await notices.tell_of_wait(begun)
    begun.session.engine.journal.db.watchers.wake([TOPIC])  # its place is free for another run


async def _keep_quiet(engine: Engine) -> None:
    from famulus.features.jobs import quiet
    from famulus.features.jobs.scheduler import Scheduler

    await quiet.serve(engine, engine.shared(Scheduler).clock)


async def _seek_traces(hook: SeekingTraces) -> None:
    from famulus.features.jobs.forgetting import seek

    await seek(hook)


def register(registry: Registry) -> None:
    registry.on(FileHandedOver, _attach)
    registry.on(WaitBegun, _tell_of_wait)
    registry.on(SeekingTraces, _seek_traces)
    registry.on(InputTaken, reminders.tell)
    registry.add(Service("cron", serve), Service("quiet hours", _keep_quiet))
