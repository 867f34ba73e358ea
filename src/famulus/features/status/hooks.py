"""What other features can add to a conversation's status."""

from msgspec import Struct

from famulus.engine.engine import Session


class AimsWanted(Struct):
    """Someone is being shown what a conversation works towards."""

    session: Session
    lines: list[str] = []
    """Append to this."""
