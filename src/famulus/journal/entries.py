"""Appending to a session's chain of entries, and reading it back."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from famulus.core.entries import Body, Entry, Summarised
from famulus.journal.database import Database, Tx, to_json

COLUMNS = "seq, session, parent, at, body"
_NEWEST = "(SELECT MAX(seq) FROM entries)"
"""Writers take turns, so within a write this is the entry that it has just added."""
_body: msgspec.json.Decoder[Body] = msgspec.json.Decoder(Body)


def topic(session: str) -> str:
    return f"entries:{session}"


def kind_of(body_type: type[Body]) -> str:
    return str(body_type.__struct_config__.tag)


def decode(row: Sequence[Any]) -> Entry:
    seq, session, parent, at, body = row
    return Entry(seq, session, parent, at, _body.decode(body))


def append(tx: Tx, session: str, parent: int | None, bodies: Iterable[tuple[float, Body]]) -> list[Entry]:
    """Chain timed bodies on to `parent` and move the session's head. A live session needs `Journal.commit`."""
    if not (timed := list(bodies)):
        return []
    for number, (at, body) in enumerate(timed):
        horizon = min(body.keep_from, body.turn_from) if isinstance(body, Summarised) else None
        link, given = (_NEWEST, ()) if number else ("?", (parent,))
        tx.run(
            f"INSERT INTO entries (parent, session, kind, at, horizon, body) VALUES ({link}, ?, ?, ?, ?, ?)",
            *(*given, session, kind_of(type(body)), at, horizon, to_json(body)),
        )
    tx.run(f"UPDATE sessions SET head = {_NEWEST}, updated_at = ? WHERE id = ?", timed[-1][0], session)
    tx.notify(topic(session))
    links = reversed(tx.rows("SELECT seq, parent FROM entries ORDER BY seq DESC LIMIT ?", len(timed)))
    return [Entry(seq, session, before, at, body) for (seq, before), (at, body) in zip(links, timed, strict=True)]


def chain(tx: Tx, head: int | None, *, whole: bool) -> list[Entry]:
    """The entries that lead to `head`, oldest first. Unless `whole`, those that a summary replaced are not read."""
    rows = tx.rows(
        f"""WITH RECURSIVE chain (id, next, stop) AS (
                SELECT seq, parent, horizon FROM entries WHERE seq = ?
                UNION ALL
                SELECT seq, parent, COALESCE(stop, horizon) FROM entries JOIN chain ON seq = next
                WHERE ? = 1 OR stop IS NULL OR seq >= stop
            )
            SELECT {COLUMNS} FROM chain JOIN entries ON seq = id ORDER BY seq""",
        *(head, int(whole)),
    )
    return [decode(row) for row in rows]


class Entries:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def history(self, session: str, *, whole: bool = True) -> list[Entry]:
        """The conversation as it stands: with what a branch inherited, without what was undone."""
        head = "SELECT head FROM sessions WHERE id = ?"
        return await self._db.read(lambda tx: chain(tx, tx.value(head, session), whole=whole))

    async def after(self, session: str, seq: int, *, limit: int = 500) -> list[Entry]:
        """What the session committed after `seq`, undone or not."""
        sql = f"SELECT {COLUMNS} FROM entries WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?"
        return await self._db.read_inline(lambda tx: [decode(row) for row in tx.rows(sql, session, seq, limit)])

    async def get(self, seq: int) -> Entry | None:
        rows = await self._db.read_inline(lambda tx: tx.rows(f"SELECT {COLUMNS} FROM entries WHERE seq = ?", seq))
        return decode(rows[0]) if rows else None
