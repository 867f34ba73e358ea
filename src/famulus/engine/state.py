"""What features keep for the length of a session."""

from typing import Generic, TypeVar

from famulus.engine.engine import Session
from famulus.journal.records import RESERVED, Record

T = TypeVar("T")

_declared: set[str] = set()


class StateKey(Generic[T]):
    """A durable value of each session, deleted with it. No other feature and no plugin can use the same key."""

    def __init__(self, name: str, kind: type[T]) -> None:
        if name in _declared or ":" in name:
            raise ValueError(f"The session state '{name}' is declared twice, or has a colon in its name.")
        _declared.add(name)
        self._key, self._kind = RESERVED + name, kind

    def of(self, session: Session, about: str = "") -> Record[T]:
        """With `about`, such as a path, the session has one value for each."""
        return Record(session.state(self._kind), f"{self._key}:{about}" if about else self._key)
