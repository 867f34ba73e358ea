"""The scheduler as a service of the gateway, and what its jobs need from other features."""

from collections.abc import Iterable

from famulus.core.channel import Incoming
from famulus.core.people import Principal
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.engine.hooks import FileHandedOver
from famulus.engine.registry import Registry, Service
from famulus.engine.session import Session
from famulus.features.jobs.neighbours import Neighbours
from famulus.safety.people import People


async def serve(engine: Engine) -> None:
    from famulus.features.jobs.scheduler import Scheduler

    await engine.shared(Scheduler).serve()


async def check_skill(session: Session, name: str) -> object:
    from famulus.features.skills.loading import usable

    return await usable(session, name)


async def load_skills(session: Session, names: Iterable[str]) -> str:
    from famulus.features.skills.loading import preload

    return await preload(session, names)


async def admitted(engine: Engine, person: Principal) -> Principal | None:
    from famulus.chat.access import Access

    if listed := await People(engine.journal).get(person.id, even_removed=True):
        return None if listed.removed else listed.principal
    platform, _, user = person.id.partition(":")
    if not (manifest := engine.registry.all(Manifest).get(platform)):
        return person  # a program that embeds Famulus named them, and no list of ours does
    return await Access(engine, manifest).identify(Incoming("", "", user, direct=False))


async def _attach(handed: FileHandedOver) -> None:
    from famulus.features.jobs import attachments

    handed.taken |= await attachments.add(handed.session, handed.call_id, handed.file)


def register(registry: Registry) -> None:
    registry.on(FileHandedOver, _attach)
    registry.add(Service("cron", serve), Neighbours(check_skill, load_skills, admitted))
