"""Writing to a session under its lease."""

import asyncio
from collections.abc import Callable

from famulus.core.entries import Body, Entry, Outgoing
from famulus.engine.transcript import Transcript
from famulus.journal import Journal
from famulus.journal.journal import Claim


class Log:
    """Entries are staged, and flushed before anything acts on them, so that a step needs only two commits."""

    def __init__(self, journal: Journal, claim: Claim, committed: Callable[[Entry], None]) -> None:
        self.lease = claim.lease
        self.transcript = Transcript(claim.entries)
        """What has been committed."""
        self._journal, self._committed = journal, committed
        self._bodies: list[Body] = []
        self._taken: list[int] = []
        self._outgoing: list[Outgoing] = []
        self._one_at_a_time = asyncio.Lock()

    def add(self, *bodies: Body) -> None:
        self._bodies += bodies

    def take(self, input_id: int) -> None:
        self._taken.append(input_id)

    def send(self, message: Outgoing) -> None:
        self._outgoing.append(message)

    async def flush(self, *, synced: bool = True) -> None:
        """Shielded, because a commit that the caller stops waiting for still happens.

        What leads to no effect before the next commit need not be `synced`, and shares that one's trip to the disk.
        """
        if self._bodies or self._taken or self._outgoing or self._one_at_a_time.locked():
            await asyncio.shield(self._commit(synced))

    async def caught_up(self) -> Transcript:
        """The transcript, once it has the commit that is under way. A reader of the journal can see that sooner."""
        async with self._one_at_a_time:
            return self.transcript

    async def _commit(self, synced: bool) -> None:
        async with self._one_at_a_time:
            bodies, taken, outgoing = self._bodies[:], self._taken[:], self._outgoing[:]
            if not (bodies or taken or outgoing):
                return
            entries = await self._journal.commit(
                self.lease, self.transcript.head, bodies, taken=taken, outgoing=outgoing, synced=synced
            )
            del self._bodies[: len(bodies)], self._taken[: len(taken)], self._outgoing[: len(outgoing)]
            self.transcript.extend(entries)
            for entry in entries:
                self._committed(entry)
