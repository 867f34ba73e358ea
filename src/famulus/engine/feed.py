"""How a session's events reach their readers."""

from collections import deque
from collections.abc import Callable
from typing import Self

import msgspec

from famulus.core.entries import Entry
from famulus.core.events import Event, Live
from famulus.core.model import ReasoningDelta, TextDelta
from famulus.journal import Journal, entries
from famulus.journal.database import to_json

BACKLOG = 5000


class Feed:
    """Every entry after a given one, exactly once and in order, whichever process commits it, with live events
    in between: this process's, and with PostgreSQL every other's.

    It listens from the moment it is made, and never ends: close it, or use `with`.
    """

    def __init__(self, journal: Journal, session: str, after: int, readers: set["Feed"]) -> None:
        self._journal, self._session, self._readers = journal, session, readers
        self._seen = after
        self._watch = journal.watch(entries.topic(session))
        self._caught_up_at: int | None = None
        """The watch's count when the journal last had nothing new. Until it moves, a token costs no query."""
        # Each event comes with the entry that preceded it, so a slow reader can refill a gap from the journal.
        self._pushed: deque[tuple[int, Event]] = deque(maxlen=BACKLOG)
        self._fetched: deque[Entry] = deque()
        readers.add(self)

    def push(self, preceded_by: int, event: Event) -> None:
        self._pushed.append((preceded_by, event))
        self._watch.interrupt()

    def push_from_afar(self, preceded_by: int, event: Live) -> None:
        """Text from another process can arrive after the entry that completes it, and must not be shown twice."""
        horizon = self._fetched[-1].seq if self._fetched else self._seen
        if preceded_by >= horizon or not isinstance(event, TextDelta | ReasoningDelta):
            self.push(preceded_by, event)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while True:
            if self._fetched:
                self._seen = self._fetched[0].seq
                return self._fetched.popleft()
            if not self._pushed:
                await self._catch_up_or_wait()
            elif (gap_end := self._pushed[0][0]) > self._seen:
                stored = await self._journal.entries.after(self._session, self._seen)
                self._fetched.extend(entry for entry in stored if entry.seq <= gap_end)
                if not self._fetched:
                    self._seen = gap_end
            elif not isinstance(event := self._pushed.popleft()[1], Entry):
                return event
            elif event.seq > self._seen:
                self._fetched.append(event)

    async def _catch_up_or_wait(self) -> None:
        if (wakes := self._watch.wakes) == self._caught_up_at:
            await self._watch.wait()
        elif not (stored := await self._journal.entries.after(self._session, self._seen)):
            self._caught_up_at = wakes
        elif not self._pushed:
            self._fetched.extend(stored)

    def close(self) -> None:
        self._readers.discard(self)
        self._watch.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Relay:
    """Live events between the processes that share a journal in PostgreSQL."""

    def __init__(self, journal: Journal, overhear: Callable[[str, int, Live], None]) -> None:
        self._db, self._overhear = journal.db, overhear
        self._decoder: msgspec.json.Decoder[tuple[int, Live]] = msgspec.json.Decoder(tuple[int, Live])
        self._db.watchers.listeners.append(self._hear)

    def send(self, session: str, preceded_by: int, event: Live) -> None:
        self._db.broadcast(f"{session}\n{to_json((preceded_by, event))}")

    def _hear(self, message: str) -> None:
        session, _, body = message.rpartition("\n")
        self._overhear(session, *self._decoder.decode(body))
