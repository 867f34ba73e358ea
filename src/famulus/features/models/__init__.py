"""Choosing and warming the model of a conversation."""

from famulus.engine.registry import Registry
from famulus.features.models import warming


def register(registry: Registry) -> None:
    warming.register(registry)
