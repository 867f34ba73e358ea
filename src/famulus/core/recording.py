"""How a host tells undo that a file is about to change.

Conversations share a host, so it asks whom it is working for when a command starts or a file tool writes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, Protocol

from msgspec import Struct

How = Literal["write", "mode", "time", "create", "remove", "move", "swap", "link"]
"""`create` fails if the path exists. `remove` takes the name away, or gives it to another file.

`mode` also stands for the owner and the extended attributes.
"""


class Target(Struct, frozen=True):
    path: str
    """Absolute, with no link on the way."""
    root: str = ""
    """The writable folder that it is in. Empty for scratch space, and for what the sandbox will refuse."""


class Touch(Struct, frozen=True):
    how: How
    target: Target
    is_over: Callable[[], bool]
    """Whether it has by now been done, or has failed."""
    source: Target = Target("")
    """What is being moved or linked to the target."""
    by_file_tool: bool = False
    """Such an edit cannot be made again by a build, so it is kept even among caches."""


class Irreversible(Exception):
    """A change that undo could not take back."""

    def __init__(self, path: str, why: str, *, covers: str) -> None:
        """One answer holds for all of an action's changes with the same `covers`."""
        super().__init__(f"{path}: {why}")
        self.path, self.why, self.covers = path, why, covers


class Recorder(Protocol):
    def before(self, touch: Touch) -> None:
        """Keep what is about to change. It blocks. Raises `Irreversible`, or the `OSError` to fail the change with."""

    async def permit(self, change: Irreversible) -> None:
        """Return once `before` will let it pass, or raise `Refused`."""


current: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


@contextmanager
def by(recorder: Recorder | None) -> Iterator[None]:
    before = current.set(recorder)
    try:
        yield
    finally:
        current.reset(before)
