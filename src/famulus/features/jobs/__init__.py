"""Scheduled jobs. The scheduler is a service of the gateway."""

from famulus.engine.engine import Engine
from famulus.engine.hooks import FileHandedOver
from famulus.engine.registry import Registry, Service


async def serve(engine: Engine) -> None:
    from famulus.features.jobs.scheduler import Scheduler

    await engine.shared(Scheduler).serve()


async def _attach(handed: FileHandedOver) -> None:
    from famulus.features.jobs import attachments

    handed.taken |= await attachments.add(handed.session, handed.call_id, handed.file)


def register(registry: Registry) -> None:
    registry.on(FileHandedOver, _attach)
    registry.add(Service("cron", serve))
