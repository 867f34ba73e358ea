"""Moments of learning that other features can join."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from famulus.core.entries import Entry
from famulus.engine.engine import Engine, Session
from famulus.features.skills.files import Files
from famulus.journal.ledger import Total

Drafts = Callable[[str], Awaitable[Files]]
"""Gives a skill's files as an answer's edits would leave them."""


class Brief:
    """What a review is to do besides its usual work."""

    task = ""

    async def vet(self, answer: dict[str, object], drafts: Drafts) -> None:
        """Before anything is saved. Raise `Refused` to have the model answer again."""

    async def conclude(self, spent: Total, *, accepted: bool) -> None:
        """`accepted`: the answer that was vetted last has been saved, or waits for the owner."""


class Reviewing(Struct):
    """These entries are about to be reviewed. A handler may replace the brief."""

    session: Session
    entries: list[Entry]
    reason: str
    brief: Brief


class Reporting(Struct):
    """`/learned` is being put together."""

    engine: Engine
    routines: list[str] = []
    """Append a sentence for each."""


class Curating(Struct):
    """The curator is planning a run."""

    engine: Engine
    needed: set[str]
    """Add the skills that must be neither merged nor archived."""
