"""What sessions have been sent and have not finished with."""

import time
from typing import NamedTuple

import msgspec

from famulus.core.entries import Answer, Cancel, Input
from famulus.journal.database import Database, Tx, to_json

Sent = Input | Answer | Cancel
ANY_SESSION = "inbox"
_sent: msgspec.json.Decoder[Sent] = msgspec.json.Decoder(Sent)


class Pending(NamedTuple):
    id: int
    body: Sent


class Receipt(NamedTuple):
    id: int
    duplicate: bool


def topic(session: str) -> str:
    return f"inbox:{session}"


def outcomes_topic(session: str) -> str:
    return f"outcomes:{session}"


def accept(tx: Tx, session: str, body: Sent, key: str | None = None) -> Receipt:
    if key is not None and (known := tx.value("SELECT id FROM inputs WHERE dedupe_key = ?", key)):
        return Receipt(known, duplicate=True)
    sql = "INSERT INTO inputs (session, dedupe_key, at, body) VALUES (?, ?, ?, ?) RETURNING id"
    tx.notify(topic(session))
    tx.notify(ANY_SESSION)
    return Receipt(tx.value(sql, session, key, time.time(), to_json(body)), duplicate=False)


def take(tx: Tx, input_id: int) -> None:
    """Its words now live in the session's entries. The row stays, for its key and its outcome."""
    tx.run("UPDATE inputs SET body = NULL WHERE id = ?", input_id)


def settle(tx: Tx, session: str, outcome: int) -> None:
    tx.run("UPDATE inputs SET outcome = ? WHERE session = ? AND outcome IS NULL AND body IS NULL", outcome, session)
    tx.notify(outcomes_topic(session))


class Inbox:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def accept(self, session: str, body: Sent, key: str | None = None, *, for_worker: bool = False) -> Receipt:
        """Once this returns, the sender can be told that it arrived. A key is accepted only once."""

        def work(tx: Tx) -> Receipt:
            receipt = accept(tx, session, body, key)
            if for_worker and not receipt.duplicate:
                tx.call_worker(session)
            return receipt

        return await self._db.write(work)

    async def pending(self, session: str) -> list[Pending]:
        """What no turn has taken yet, oldest first."""
        sql = "SELECT id, body FROM inputs WHERE session = ? AND outcome IS NULL AND body IS NOT NULL ORDER BY id"
        rows = await self._db.read_inline(lambda tx: tx.rows(sql, session))
        return [Pending(input_id, _sent.decode(body)) for input_id, body in rows]

    async def outcome(self, input_id: int) -> int | None:
        """The entry that ended the turn which took this input."""
        sql = "SELECT outcome FROM inputs WHERE id = ?"
        seq: int | None = await self._db.read_inline(lambda tx: tx.value(sql, input_id))
        return seq

    async def has_work(self, session: str) -> bool:
        sql = "SELECT 1 FROM inputs WHERE session = ? AND outcome IS NULL LIMIT 1"
        return bool(await self._db.read_inline(lambda tx: tx.value(sql, session)))

    async def sessions_with_work(self) -> list[str]:
        """Those with a waiting input, or a turn that is running or was interrupted."""
        sql = "SELECT session FROM inputs WHERE outcome IS NULL GROUP BY session ORDER BY MIN(id)"
        return [session for (session,) in await self._db.read_inline(lambda tx: tx.rows(sql))]
