"""Everything that can be added to Famulus. Built-in features register here exactly as plugins do."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager

from msgspec import Struct

from famulus.engine.commands import SlashCommand
from famulus.engine.engine import Engine, Session
from famulus.engine.hooks import Action
from famulus.engine.hosts import Backend
from famulus.engine.parts import GUARD_SECONDS, Parts
from famulus.engine.tool import Tool

__all__ = ["Backend", "CommandSource", "Registry", "Section", "Service", "ToolSource", "Wrapper"]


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


class Service(Struct, frozen=True):
    """Runs for as long as the gateway does, which restarts it if it fails."""

    name: str
    run: Callable[[Engine], Awaitable[None]]


Around = Callable[[Action], AbstractAsyncContextManager[None]]


class Wrapper(Struct, frozen=True):
    name: str
    around: Around
    timeout: float | None


class Registry(Parts):
    def around_tool(self, wrapper: Around, *, timeout: float | None = GUARD_SECONDS) -> None:
        """Enter a context around every call that was allowed to run.

        If entering fails or takes over `timeout` seconds, the call does not run.
        """
        name = getattr(wrapper, "__name__", "wrapper")
        self.add(Wrapper(f"{name}@{id(wrapper):x}", wrapper, timeout))  # it must never replace a namesake
