"""Appending to a session's chain of entries, and reading it back."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from famulus.core.entries import Body, Briefed, Entry, Masked, Summarised, TurnEnd
from famulus.core.messages import UNKNOWN_OUTCOME, AssistantMessage, ToolResult, UserMessage
from famulus.journal.database import Database, Tx, to_json

COLUMNS = "seq, session, parent, at, body"
_HEAD = "SELECT head FROM sessions WHERE id = ?"
_NEWEST = "(SELECT MAX(seq) FROM entries)"
"""Writers take turns, so within a write this is the entry that it has just added."""
LOST = "[This message was lost when the journal was damaged.]"
NOTHING = Briefed({})
"""Stands for an entry that cannot be read, and changes nothing."""
_STAND_INS: dict[str, Body] = {
    "user": UserMessage(LOST),
    "assistant": AssistantMessage(LOST),
    "tool": ToolResult("", "", f"{LOST} {UNKNOWN_OUTCOME}", is_error=True),
    "turn_end": TurnEnd("done", LOST),
}
_body: msgspec.json.Decoder[Body] = msgspec.json.Decoder(Body)


def topic(session: str) -> str:
    return f"entries:{session}"


def kind_of(body_type: type[Body]) -> str:
    return str(body_type.__struct_config__.tag)


def decode(row: Sequence[Any]) -> Entry:
    seq, session, parent, at, body = row
    try:
        return Entry(seq, session, parent, at, _body.decode(body))
    except msgspec.DecodeError:  # one bad row must not take its conversation with it
        return Entry(seq, session, parent, at, NOTHING)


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
    # Compacting is no sign of life: it must not put off the reset of a quiet chat.
    active = next((at for at, body in reversed(timed) if not isinstance(body, Masked | Summarised)), None)
    tx.run(f"UPDATE sessions SET head = {_NEWEST}, updated_at = COALESCE(?, updated_at) WHERE id = ?", active, session)
    tx.notify(topic(session))
    links = reversed(tx.rows("SELECT seq, parent FROM entries ORDER BY seq DESC LIMIT ?", len(timed)))
    return [Entry(seq, session, before, at, body) for (seq, before), (at, body) in zip(links, timed, strict=True)]


def chain(tx: Tx, head: int | None, *, whole: bool) -> list[Entry]:
    """The entries that lead to `head`, oldest first. Unless `whole`, those that a summary replaced are not read."""
    return _chain(tx, head, 0 if whole else head)


def _chain(tx: Tx, head: int | None, after: int | None) -> list[Entry]:
    """Of the entries that a summary replaced, only those after `after` are read."""
    rows = tx.rows(
        f"""WITH RECURSIVE chain (id, next, stop) AS (
                SELECT seq, parent, horizon FROM entries WHERE seq = ?
                UNION ALL
                SELECT seq, parent, COALESCE(stop, horizon) FROM entries JOIN chain ON seq = next
                WHERE seq > ? OR stop IS NULL OR seq >= stop
            )
            SELECT {COLUMNS} FROM chain JOIN entries ON seq = id ORDER BY seq""",
        *(head, after),
    )
    found = [decode(row) for row in rows]
    if any(entry.body is NOTHING for entry in found):
        return paired([_with_stand_in(tx, entry) if entry.body is NOTHING else entry for entry in found])
    return found


def paired(chain: Sequence[Entry]) -> list[Entry]:
    """For a chain with holes. Providers refuse a call that has no result, and a result that answers no call."""
    mended, asking = list(chain), 0
    waiting: dict[str, str] = {}
    answered = {entry.body.call_id for entry in chain if isinstance(entry.body, ToolResult)}
    for index, entry in enumerate(chain):
        body = entry.body
        if isinstance(body, ToolResult):
            if not body.call_id and (id := next((id for id in waiting if id not in answered), "")):
                body = replace(body, call_id=id, name=waiting[id])
            mended[index] = replace(entry, body=NOTHING if waiting.pop(body.call_id, None) is None else body)
        elif isinstance(body, AssistantMessage | TurnEnd):
            if waiting and isinstance(asker := mended[asking].body, AssistantMessage):
                calls = tuple(call for call in asker.calls if call.id not in waiting)
                mended[asking] = replace(mended[asking], body=AssistantMessage(asker.text or LOST, calls))
            asking, waiting = index, {call.id: call.name for call in getattr(body, "calls", ())}
    return mended


def store_mended(tx: Tx, chain: Sequence[Entry]) -> None:
    sql = "UPDATE entries SET kind = ?, body = ? WHERE seq = ?"
    tx.run_many(sql, ((kind_of(type(entry.body)), to_json(entry.body), entry.seq) for entry in chain))


def _with_stand_in(tx: Tx, entry: Entry) -> Entry:
    return replace(entry, body=_STAND_INS.get(tx.value("SELECT kind FROM entries WHERE seq = ?", entry.seq), NOTHING))


class Entries:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def history(self, session: str, *, whole: bool = True) -> list[Entry]:
        """The conversation as it stands: with what a branch inherited, without what was undone."""
        return await self._db.read(lambda tx: chain(tx, tx.value(_HEAD, session), whole=whole))

    async def history_after(self, session: str, seq: int) -> list[Entry]:
        """Its end: all that follows `seq`, and at least what no summary has replaced."""
        return await self._db.read(lambda tx: _chain(tx, tx.value(_HEAD, session), seq))

    async def after(self, session: str, seq: int, *, limit: int = 500) -> list[Entry]:
        """What the session committed after `seq`, undone or not."""
        sql = f"SELECT {COLUMNS} FROM entries WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?"
        return await self._db.read_inline(lambda tx: [decode(row) for row in tx.rows(sql, session, seq, limit)])

    async def get(self, seq: int) -> Entry | None:
        rows = await self._db.read_inline(lambda tx: tx.rows(f"SELECT {COLUMNS} FROM entries WHERE seq = ?", seq))
        return decode(rows[0]) if rows else None
