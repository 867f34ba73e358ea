"""What a slash command is. Every front end runs the same ones, through `engine.dispatch`."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import Struct

from famulus.core.entries import Action, Input
from famulus.core.people import Principal
from famulus.engine.engine import Engine, Session

Surface = Literal["terminal", "chat"]


class Invocation(Struct, frozen=True):
    session: Session
    argument: str
    """What follows the command's name."""
    input: Input
    """The message that held the command. Derive any input to submit from it, so that the reply finds its way."""
    surface: Surface

    @property
    def engine(self) -> Engine:
        return self.session.engine

    @property
    def principal(self) -> Principal:
        return self.input.principal


class Outcome(Struct, frozen=True):
    """What the front end does next, in this order."""

    text: str = ""
    """Markdown to show."""
    switch_to: Session | None = None
    submit: Input | None = None
    offers: tuple[Action, ...] = ()
    """Next steps, for the person to take or leave."""


Handler = Callable[[Invocation], Awaitable[Outcome | str]]


class SlashCommand(Struct, frozen=True):
    name: str
    help: str
    run: Handler
    usage: str = ""
    aliases: tuple[str, ...] = ()
    only_on: Surface | None = None
    owner_only: bool = False
    private: bool = False
    """It is refused where other people would read the result."""
    toolset: str = ""
    """Only for roles that have this toolset."""


def command(name: str, **options: Any) -> Callable[[Handler], SlashCommand]:
    """The docstring is the help line. `options` are the fields of `SlashCommand`."""
    return lambda run: SlashCommand(name, inspect.cleandoc(run.__doc__ or ""), run, **options)
