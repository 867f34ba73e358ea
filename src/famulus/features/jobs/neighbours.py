"""What jobs need from skills and from chat platforms, whose packages this one may not import."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Self

from famulus.core.people import Principal
from famulus.engine.engine import Engine
from famulus.engine.session import Session


@dataclass(frozen=True)
class Neighbours:
    check_skill: Callable[[Session, str], Awaitable[object]]
    """Raises unless the skill can be used."""
    load_skills: Callable[[Session, Iterable[str]], Awaitable[str]]
    admitted: Callable[[Engine, Principal], Awaitable[Principal | None]]
    """The person with today's role, or None once they are shut out."""
    """Whether someone other than the owner would still be let in."""
    name: str = "cron"

    @classmethod
    def of(cls, engine: Engine) -> Self:
        return engine.registry.all(cls)["cron"]
