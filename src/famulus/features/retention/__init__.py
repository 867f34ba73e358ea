"""Keeping the disk level: what was only needed for a while goes, and its room is given back."""

import asyncio
import time

from famulus.engine.engine import Engine
from famulus.engine.registry import Registry, Service

_FIRST_SECONDS = 120
_EVERY_SECONDS = 3600
_LEAP_SECONDS = 2 * 86400
"""A clock that has leapt this far may be wrong, and would make everything look old. It gets an hour to come back."""


async def _serve(engine: Engine) -> None:
    await asyncio.sleep(_FIRST_SECONDS)
    from famulus.features.retention import sweeping

    await sweeping.free_room(engine, time.time())  # what piled up in the outbox gets an hour to be delivered
    while True:
        before = time.time()
        await asyncio.sleep(_EVERY_SECONDS)
        if (now := time.time()) - before < _LEAP_SECONDS:
            await sweeping.sweep(engine, now)


def register(registry: Registry) -> None:
    registry.add(Service("retention", _serve))
