"""Keeping the disk level: what was only needed for a while goes, and its room is given back."""

import asyncio
import time

from famulus.engine.engine import Engine
from famulus.engine.registry import Registry, Service

_FIRST_SECONDS = 120
_EVERY_SECONDS = 3600


async def _serve(engine: Engine) -> None:
    await asyncio.sleep(_FIRST_SECONDS)
    from famulus.features.retention import sweeping

    await sweeping.free_room(engine, time.time())  # what piled up in the outbox gets an hour to be delivered
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        await sweeping.sweep(engine, time.time())


def register(registry: Registry) -> None:
    registry.add(Service("retention", _serve))
