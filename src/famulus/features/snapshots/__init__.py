"""Noticing damage to the journal, and keeping the copies from which it can be made good."""

from famulus.engine.engine import Engine
from famulus.engine.registry import Registry, Service


async def _serve(engine: Engine) -> None:
    from famulus.features.snapshots.watching import Watcher

    await engine.shared(Watcher).serve()


def register(registry: Registry) -> None:
    registry.add(Service("snapshots", _serve))
