"""Noticing damage to the journal, and keeping the copies from which it can be made good."""

import asyncio

from famulus.engine.engine import Engine
from famulus.engine.registry import Registry, Service

_FIRST_SECONDS = 5


async def _serve(engine: Engine) -> None:
    await asyncio.sleep(_FIRST_SECONDS)  # the platforms connect first
    from famulus.features.snapshots.watching import Watcher

    await engine.shared(Watcher).serve()


def register(registry: Registry) -> None:
    registry.add(Service("snapshots", _serve))
