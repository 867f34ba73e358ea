"""Moments of a job that other features can join."""

from msgspec import Struct

from famulus.core.jobs import Run
from famulus.engine.engine import Engine


class RunStarting(Struct):
    """A run is about to begin. A handler may call it off, or add a line to its prompt."""

    engine: Engine
    run: Run
    skip: bool = False
    note: str = ""
