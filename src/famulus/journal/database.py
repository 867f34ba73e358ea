"""What the stores need from a database. Their SQL keeps to what SQLite and PostgreSQL share."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol, Self, TypeVar

import msgspec

from famulus.core.errors import StorageError

T = TypeVar("T")


class Damaged(StorageError):
    def __init__(self, name: str, how: str) -> None:
        super().__init__(
            f"The journal {name} is damaged: {how}. `famulus sessions repair` saves all that can be saved."
        )
        self.how = how


class NoRoom(StorageError):
    """The disk is full or read-only. The journal itself is not at fault."""


class TextIndex(Protocol):
    """The part of search that each database does in its own way: see `search_words`."""

    def add(self, tx: Tx, texts: Sequence[tuple[int, str]]) -> None: ...

    def holding(self, *phrases: str) -> tuple[str, Sequence[object]]:
        """A condition on `search_text`, and its parameters: the row has all of these."""

    def scores(self, tx: Tx, matches: Mapping[str, int], seqs: Sequence[int], limit: int) -> dict[int, float]:
        """The best of these rows. `matches` has each phrase, and how many rows hold it."""

    def clear(self, tx: Tx) -> None: ...

    def purge(self, tx: Tx) -> None:
        """Take the words of deleted rows out of the index's pages."""


class Tx(Protocol):
    """One transaction, used from the database's own thread. Parameters are written `?`."""

    words: TextIndex
    as_stored: str
    """A format for a text column, which gives its bytes wherever they may not be UTF-8."""

    def run(self, sql: str, *params: object) -> None:
        """It may be sent, and fail, only with the next query. Each query is a round trip that all writers wait for."""

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...

    def rows(self, sql: str, *params: object) -> list[Any]: ...

    def value(self, sql: str, *params: object) -> Any:
        """The first column of the first row, or None."""

    def notify(self, topic: str) -> None:
        """Wake the topic's watchers after the commit."""

    def is_alive(self, holder: str) -> bool:
        """Whether the process with this `Database.holder` still runs."""

    def call_worker(self, session: str) -> None:
        """Queue a job that advances the session."""

    def size(self) -> int:
        """The journal's bytes on disk."""

    def damage(self) -> list[str]: ...


class Database(Protocol):
    """Failures are raised as `StorageError`."""

    holder: str
    """Names this process in leases."""
    name: str
    """Where it is, in words that hold no password."""
    watchers: Watchers
    suspect: bool
    """This process has met something in it that could not be read."""

    async def read(self, work: Callable[[Tx], T]) -> T: ...

    async def read_inline(self, work: Callable[[Tx], T]) -> T:
        """A read that is usually a few rows by their key, and so may be done on the spot, without yielding.

        `work` may be called twice, and each of its queries may see a later commit than the one before.
        """

    def write(self, work: Callable[[Tx], T], *, urgent: bool = True, synced: bool = True) -> asyncio.Future[T]:
        """Atomic, durable once awaited, and in call order. It happens even if the caller is cancelled.

        A write that is not urgent waits a moment for another, to share its trip to the disk. One that is not
        `synced` outlasts the process at once, but a power cut only after the next synced write, or a moment later.
        If the connection to a server is lost before the commit, `work` is called again.
        """

    def broadcast(self, message: str) -> None:
        """Tell the `Watchers.listeners` of other processes, where the database can. It may be missed."""

    async def shrink(self) -> int:
        """Give the room of deleted rows back to the disk. Returns the bytes that had to stay, for want of room."""

    async def aclose(self) -> None: ...


class Watch:
    """Tells that a topic may have changed. Open it first, then look, then wait: that way no change is missed."""

    def __init__(self, watchers: Watchers, topics: Sequence[str]) -> None:
        self._watchers, self._topics = watchers, topics
        self._changed = asyncio.Event()
        self.wakes = 0
        for topic in topics:
            watchers.by_topic.setdefault(topic, set()).add(self)

    def wake(self) -> None:
        self.wakes += 1
        self._changed.set()

    def interrupt(self) -> None:
        """End a wait, though no topic has changed."""
        self._changed.set()

    async def wait(self, timeout: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._changed.wait()
        self._changed.clear()

    def close(self) -> None:
        for topic in self._topics:
            watches = self._watchers.by_topic.get(topic, set())
            watches.discard(self)
            if not watches:
                self._watchers.by_topic.pop(topic, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Watchers:
    def __init__(self) -> None:
        self.by_topic: dict[str, set[Watch]] = {}
        self.listeners: list[Callable[[str], None]] = []

    def hear(self, topics: Iterable[str], broadcasts: Iterable[str]) -> None:
        for message in broadcasts:
            for listener in self.listeners:
                listener(message)
        self.wake(topics)

    def wake(self, topics: Iterable[str] | None = None) -> None:
        """None stands for all topics."""
        for topic in self.by_topic if topics is None else topics:
            for watch in self.by_topic.get(topic, ()):
                watch.wake()


def to_json(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        # Half a surrogate pair, from an undecodable file name or argument, must not cost the whole commit.
        import json

        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
