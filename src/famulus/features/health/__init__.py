"""Letting someone hear that the gateway is down, or was."""

from famulus.engine.engine import Engine
from famulus.engine.registry import Registry, Service


async def _watch_for_gaps(engine: Engine) -> None:
    from famulus.features.health.gaps import Gaps

    await Gaps(engine).serve()


async def _ping(engine: Engine) -> None:
    if engine.config.settings.health.ping_url:
        from famulus.features.health import pinging

        await pinging.serve(engine)


def register(registry: Registry) -> None:
    registry.add(Service("uptime", _watch_for_gaps), Service("ping", _ping))
