"""What the work in progress was given, beyond its workspace.

Conversations share a host but not their grants, so a host asks whom it is working for at this moment.
"""

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from msgspec import Struct


class Given(Struct, frozen=True):
    """The grants that a sandbox enforces by itself."""

    writable: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    ports: frozenset[int] = frozenset()
    """Those of this machine's loopback."""
    secrets: tuple[str, ...] = ()
    """The variables that are bound to hosts."""


class Request(Struct, frozen=True):
    """Something that wants to go out."""

    host: str
    """In lower case and ASCII, without brackets."""
    port: int
    reading: str = ""
    """The URL, if it only reads. Otherwise it counts as sending."""
    cloning: bool = False
    """It is git's request for objects, which reads although it has a body."""


class Route(Struct, frozen=True):
    addresses: tuple[str, ...]
    """Connect to these, never to the name, which may resolve differently the next time. Empty when only an upstream
    proxy can look the name up."""
    bare: bool = False
    """Only the URL is allowed, so nothing else of the caller's choosing may go with it."""


class Reach(Protocol):
    @property
    def token(self) -> str:
        """The password by which the proxy knows its commands."""

    @property
    def has_read(self) -> bool:
        """Whether its commands may have fetched outside text."""

    async def given(self) -> Given: ...

    async def variables(self) -> dict[str, str]:
        """For commands behind the proxy: the stand-ins of secrets, and the certificates to trust."""

    async def ask_for_folder(self, folder: str) -> None:
        """Return once it may be changed, or raise `Refused`."""

    async def route(self, request: Request) -> Route:
        """Asks the person if need be. Raises `Refused`, or `NotFound` for a name that does not exist."""

    def was_sent_to(self, url: str, source: str) -> None:
        """The page at `source` has redirected there."""

    def serve(self, client: socket.socket, sandbox: "Sandbox") -> None:
        """Hand a connection to the proxy, which finds out for itself whose it is."""


class Sandbox(Protocol):
    """As the proxy sees it."""

    @property
    def visitors(self) -> Mapping[str, object]:
        """Those whose commands may still be running, by token."""

    async def connect(self, port: int) -> socket.socket | None:
        """To a server that its own commands started. None if there is none on that port."""


current: ContextVar[Reach | None] = ContextVar("reach", default=None)
"""Without one, commands get the workspace and no proxy."""


@contextmanager
def within(reach: Reach) -> Iterator[None]:
    before = current.set(reach)
    try:
        yield
    finally:
        current.reset(before)
