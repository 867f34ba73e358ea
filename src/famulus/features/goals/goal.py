"""A conversation's goal, as it is stored."""

from msgspec import Struct

from famulus.engine.state import StateKey
from famulus.support.text import one_line

ATTEMPTS = 10


class Goal(Struct, frozen=True):
    text: str
    check: str
    """A command that exits 0 once the goal is reached. Without one, the auxiliary model judges."""
    folder: str
    person: str
    """Only their turns are held to it, since the check runs with the rights of the turn."""
    attempts_left: int = ATTEMPTS
    subgoals: tuple[str, ...] = ()
    """More that must hold. A model judges these, even where there is a check."""
    paused: bool = False
    waited_for: tuple[str, ...] = ()
    """Background commands. Each is waited for only once, since a server never ends."""

    def lines(self, width: int = 2000) -> list[str]:
        state = "paused" if self.paused else f"{self.attempts_left} attempts left"
        subgoals = (f"Subgoal {number}: {one_line(text, width)}" for number, text in enumerate(self.subgoals, 1))
        return [f"Goal: {one_line(self.text, width)} ({state})", *subgoals]

    @property
    def in_full(self) -> str:
        return "\n".join([self.text, *(f"Also required: {text}" for text in self.subgoals)])


GOAL = StateKey("goal", Goal)
