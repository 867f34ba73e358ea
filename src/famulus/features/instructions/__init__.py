"""The standing instructions: persona, personality and a project's own."""

from famulus.engine.registry import Registry
from famulus.features.instructions import persona, personality, project


def register(registry: Registry) -> None:
    for part in (persona, personality, project):
        part.register(registry)
