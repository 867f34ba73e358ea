"""Seeing, checking and changing the settings."""

from famulus.config.checks import describe_faults
from famulus.engine.hooks import SessionStarted
from famulus.engine.registry import Registry
from famulus.features.settings.checks import unknown_names


async def _point_out_unknown_names(hook: SessionStarted) -> None:
    """Loading cannot, because it comes before the plugins."""
    config = hook.session.config
    if config.is_owners and not hook.session.info.shared:
        for fault in describe_faults(config, unknown_names(config, lambda _: hook.session.engine.registry)):
            hook.session.warn(fault)


def register(registry: Registry) -> None:
    registry.on(SessionStarted, _point_out_unknown_names)
