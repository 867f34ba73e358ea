"""The journal: every store, and the leases under which sessions commit."""

import os
import time
from collections.abc import Sequence
from typing import Self, TypeVar

from msgspec import Struct

from famulus.core.config import Config
from famulus.core.entries import Body, Entry, Outgoing, Rewound, TurnEnd
from famulus.core.errors import LeaseLost, StorageError
from famulus.core.sessions import SessionInfo
from famulus.journal import entries, inbox, marks, outbox, sessions
from famulus.journal.database import Damaged, Database, Tx, Watch, to_json
from famulus.journal.ledger import Ledger
from famulus.journal.records import UNDECLARED, Records, Space
from famulus.journal.sqlite import SqliteDatabase

T = TypeVar("T")


class Lease(Struct, frozen=True):
    session: str
    epoch: int
    inherited: bool
    """The last holder died without releasing it."""


class Claim(Struct, frozen=True):
    lease: Lease
    info: SessionInfo
    entries: list[Entry]
    """The conversation since its last summary."""


class Journal:
    """A store that is not listed here is made from `db`, by whoever needs it."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.sessions = sessions.Sessions(db)
        self.entries = entries.Entries(db)
        self.inbox = inbox.Inbox(db)
        self.outbox = outbox.Outbox(db)
        self.ledger = Ledger(db)

    @classmethod
    async def open(cls, config: Config) -> Self:
        home, settings = config.home, config.settings.journal
        if settings.url:
            from famulus.support.extras import needs_extra

            with needs_extra("cluster"):
                from famulus.journal.postgres.database import PostgresDatabase
            return cls(await PostgresDatabase.open(settings.url, home, settings.lease_seconds))
        if os.path.exists(home.journal_id):  # noqa: PTH110  (a home that cannot be read is explained below)
            raise StorageError(
                f"The journal of {home.root} is in PostgreSQL, but journal.url is not set. Set it, or delete "
                f"{home.journal_id} to start afresh."
            )
        if marks.is_missing(home):
            raise Damaged(str(home.database), f"it is gone. To start afresh, delete {home.snapshots} too")
        return cls(await SqliteDatabase.open(home.database, home.run, lasting=True))

    def space(self, space: Space[T]) -> Records[T]:
        return Records(self.db, space)

    def records(self, space: str, kind: type[T]) -> Records[T]:
        """A space that is not declared, as a plugin's is."""
        return self.space(Space(space, kind, UNDECLARED))

    def watch(self, *topics: str) -> Watch:
        """Wakes at once for this process's commits on these topics, and soon after any other process's commit."""
        return Watch(self.db.watchers, topics)

    async def claim(self, session: str) -> Claim | None:
        """None while another living process holds the session."""

        def work(tx: Tx) -> Claim | None:
            info = sessions.get(tx, session)
            ((holder, epoch, head),) = tx.rows("SELECT holder, epoch, head FROM sessions WHERE id = ?", session)
            foreign = holder not in (None, self.db.holder)
            if foreign and tx.is_alive(holder):
                return None
            tx.run("UPDATE sessions SET holder = ?, epoch = ? WHERE id = ?", self.db.holder, epoch + 1, session)
            return Claim(Lease(session, epoch + 1, foreign), info, entries.chain(tx, head, whole=False))

        return await self.db.write(work, synced=False)  # no lease outlasts a power cut

    async def release(self, lease: Lease) -> None:
        def work(tx: Tx) -> None:
            tx.run("UPDATE sessions SET holder = NULL WHERE id = ? AND epoch = ?", lease.session, lease.epoch)
            tx.notify(sessions.LEASES)

        await self.db.write(work, synced=False)

    async def overtaken(self, leases: Sequence[Lease]) -> list[Lease]:
        """Those that can no longer commit."""
        sql = "SELECT id, epoch FROM sessions WHERE id IN (SELECT value FROM json_each(?))"
        epochs = dict(await self.db.read(lambda tx: tx.rows(sql, to_json([lease.session for lease in leases]))))
        return [lease for lease in leases if epochs.get(lease.session) != lease.epoch]

    async def commit(
        self,
        lease: Lease,
        parent: int | None,
        bodies: Sequence[Body],
        *,
        taken: Sequence[int] = (),
        outgoing: Sequence[Outgoing] = (),
        synced: bool = True,
    ) -> list[Entry]:
        """Append entries, take inputs and queue messages: all or nothing, and nothing under a stale lease."""

        def work(tx: Tx) -> list[Entry]:
            if tx.value("SELECT epoch FROM sessions WHERE id = ? AND holder IS NOT NULL", lease.session) != lease.epoch:
                raise LeaseLost(f"Another process has taken over session {lease.session}.")
            now = time.time()
            for input_id in taken:
                inbox.take(tx, input_id)
            added = entries.append(tx, lease.session, parent, [(now, body) for body in bodies])
            for entry in added:
                if isinstance(entry.body, TurnEnd):
                    inbox.settle(tx, lease.session, entry.seq)
            for message in outgoing:
                outbox.enqueue(tx, message)
            return added

        return await self.db.write(work, synced=synced)

    async def discard(self, lease: Lease, input_ids: Sequence[int]) -> None:
        """Close answers and cancellations that came too late for their turn."""

        def work(tx: Tx) -> None:
            for input_id in input_ids:
                inbox.take(tx, input_id)
            inbox.settle(tx, lease.session, 0)

        await self.db.write(work)

    async def branch(self, info: SessionInfo, head: int) -> SessionInfo:
        """A new session that goes on from another's entry. Nothing is copied."""

        def work(tx: Tx) -> SessionInfo:
            created = sessions.create(tx, info)
            entries.append(tx, info.id, head, [(time.time(), Rewound(head))])
            return created

        return await self.db.write(work)

    async def aclose(self) -> None:
        await self.db.aclose()
