"""What became of each thing."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from msgspec import Struct

from famulus.core.errors import FamulusError, StorageError

Outcome = Literal["moved", "present", "left", "check", "failed"]
"""`check` asks for the user's attention. What `failed` could not be written here, so another run may succeed."""

_UNREADABLE = (FamulusError, OSError, ValueError, OverflowError, RecursionError, sqlite3.Error)


class Item(Struct, frozen=True):
    outcome: Outcome
    part: str
    name: str
    why: str = ""


class Report:
    """For one home or profile."""

    def __init__(self, profile: str = "") -> None:
        self.profile = profile
        self.lines: dict[Item, None] = {}

    def add(self, outcome: Outcome, part: str, name: object, why: str = "") -> None:
        name, why = (str(text).encode(errors="replace").decode() for text in (name, why))  # a file name is any bytes
        self.lines[Item(outcome, part, name, why)] = None

    def with_outcome(self, outcome: Outcome) -> list[Item]:
        return [line for line in self.lines if line.outcome == outcome]

    @contextmanager
    def attempt(self, part: str, name: object, outcome: Outcome = "left") -> Iterator[None]:
        """One broken thing does not stop the rest."""
        try:
            yield
        except _UNREADABLE as error:
            self.add("failed" if isinstance(error, StorageError) else outcome, part, name, _reason(error))


def _reason(error: Exception) -> str:
    if isinstance(error, FamulusError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, RecursionError):
        return "It is nested too deeply."
    return f"It is damaged: {str(error).replace('<string>:', 'line ').removesuffix('.')}."
