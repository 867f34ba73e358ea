"""Everything that can be added to Famulus. Built-in features register here exactly as plugins do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from famulus.core.host import HostFactory
from famulus.engine.commands import SlashCommand
from famulus.engine.hooks import Action
from famulus.engine.tool import Tool

if TYPE_CHECKING:
    from famulus.engine.engine import Engine
    from famulus.engine.session import Session

T = TypeVar("T")


class Section(Struct, frozen=True):
    """A part of the system prompt.

    It is rendered again for every user message, so keep it cheap. If the text has changed, the model is told the
    difference with that message, and the system prompt stays as it was.
    """

    name: str
    order: int
    """What changes least goes first: persona 0, guidance 10, skills 30, memory 40, project 50, environment 60."""
    render: Callable[[Session], Awaitable[str]]
    steady: bool = False
    """It is the same in every conversation. A small or local model gets the others with its first message."""


class ToolSource(Struct, frozen=True):
    """Tools that are only known at run time. Asked at the start of every turn."""

    name: str
    tools: Callable[[Session], Awaitable[Iterable[Tool]]]


class CommandSource(Struct, frozen=True):
    """Slash commands that are only known at run time. They never shadow a registered one."""

    name: str
    commands: Callable[[Session], Awaitable[Iterable[SlashCommand]]]


class Backend(Struct, frozen=True):
    """A value for `terminal.backend`."""

    name: str
    open: HostFactory


class Service(Struct, frozen=True):
    """Runs for as long as the gateway does, which restarts it if it fails."""

    name: str
    run: Callable[[Engine], Awaitable[None]]


Wrapper = Callable[[Action], AbstractAsyncContextManager[None]]


class Registry:
    def __init__(self) -> None:
        self._parts: dict[type, dict[str, Any]] = defaultdict(dict)
        self._later: dict[type, list[Callable[[Registry], None]]] = defaultdict(list)
        self.handlers: dict[type, list[Callable[[Any], Awaitable[None]]]] = defaultdict(list)
        self.wrappers: list[Wrapper] = []
        self.problems: list[str] = []
        """What could not be loaded, in words for the user."""

    def add(self, *parts: object) -> None:
        """Add a `Tool`, `SlashCommand`, `Section`, `Provider`... by its `id` or `name`, replacing any namesake."""
        for part in parts:
            self.all(type(part))[getattr(part, "id", None) or part.name] = part  # type: ignore[attr-defined]

    def add_later(self, kind: type, register: Callable[[Registry], None]) -> None:
        """Call `register` only when parts of this kind are first needed, so that most starts never import them."""
        self._later[kind].append(register)

    def all(self, kind: type[T]) -> dict[str, T]:
        for register in self._later.pop(kind, ()):
            register(self)
        return self._parts[kind]

    def on(self, hook: type[T], handler: Callable[[T], Awaitable[None]]) -> None:
        """`hook` is a class from `engine.hooks`. A handler that fails is reported and stops nothing."""
        self.handlers[hook].append(handler)

    def around_tool(self, wrapper: Wrapper) -> None:
        """Enter a context around every call that was allowed to run. If entering fails, the call does not run."""
        self.wrappers.append(wrapper)

    def merge(self, other: Registry) -> None:
        for kind in {*other._parts, *other._later}:
            self.all(kind).update(other.all(kind))
        for hook, handlers in other.handlers.items():
            self.handlers[hook] += handlers
        self.wrappers += other.wrappers

    def describe(self) -> list[str]:
        parts = [f"{kind.__name__} {name}" for kind in {**self._parts, **self._later} for name in self.all(kind)]
        return parts + [f"on {hook.__name__}" for hook, handlers in self.handlers.items() if handlers]
