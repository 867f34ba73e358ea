"""Messages as they enter from elsewhere and leave again."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple

import msgspec
from msgspec import Struct

from famulus.core.entries import Body, Entry
from famulus.core.errors import Refused
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage
from famulus.core.sessions import SessionInfo
from famulus.journal import entries, sessions
from famulus.journal.database import Database, Tx, to_json

BATCH_MESSAGES, BATCH_CHARACTERS = 2000, 4_000_000
_SEQ = "SELECT seq FROM imported WHERE session = ? AND id = ?"


class Imported(NamedTuple):
    session: SessionInfo
    """Created if there is none with its id."""
    id: str | int
    at: float
    body: Body
    role: str = ""
    """For a role that has no body of its own."""
    timestamp: str | float | None = None
    """The time as it was written, if an export should repeat that."""


class Said(Struct, frozen=True):
    """A message as `export` and `search` give it."""

    session: str
    id: str | int
    role: str
    content: str
    timestamp: str | float


_Origin = tuple[str | int, str, str | float | None]


async def import_messages(db: Database, messages: Iterable[Imported]) -> Counter[str]:
    """Append to their sessions, a batch at a time, all that are not there yet. Counts those added, by session.

    An import that was cut short is finished by running it again. The search index catches up later.
    """
    added: Counter[str] = Counter()
    for batch in _batches(messages):
        added += await db.write(lambda tx, batch=batch: _append(tx, batch))  # type: ignore[misc]
    return added


async def export_messages(db: Database, session: str) -> list[Said]:
    """What was said, without tool calls and without what was undone."""

    def work(tx: Tx) -> list[Said]:
        chain = entries.chain(tx, tx.value("SELECT head FROM sessions WHERE id = ?", session), whole=True)
        return [message for entry in chain if (message := said(tx, entry, session))]

    return await db.read(work)


def seq_of(tx: Tx, session: str, id: str | int) -> int | None:
    """The entry of an imported message."""
    seq: int | None = tx.value(_SEQ, session, str(id))
    return seq


async def hide_from_search(db: Database, messages: Sequence[tuple[str, str]]) -> None:
    """By session and imported id, before the index has caught up with them."""
    await db.write(lambda tx: tx.run_many(f"INSERT INTO search_hidden {_SEQ} ON CONFLICT DO NOTHING", messages))


async def give_sessions(db: Database, person: str, held_by: Sequence[tuple[str, str]]) -> None:
    """Each session becomes the person's, if it still belongs to the one named with it."""
    sql = "UPDATE sessions SET person = ? WHERE id = ? AND person = ?"
    await db.write(lambda tx: tx.run_many(sql, [(person, session, former) for session, former in held_by]))


def said(tx: Tx, entry: Entry, session: str) -> Said | None:
    if not isinstance(body := entry.body, UserMessage | AssistantMessage):
        return None
    stored = tx.value("SELECT origin FROM imported WHERE seq = ?", entry.seq)
    id, role, timestamp = msgspec.json.decode(stored, type=_Origin) if stored else (str(entry.seq), "", None)
    if not role and (not body.text or (isinstance(body, UserMessage) and body.notice)):
        return None
    if timestamp is None:
        timestamp = datetime.fromtimestamp(entry.at, UTC).isoformat()
    return Said(session, id, role or entries.kind_of(type(body)), body.text, timestamp)


def _batches(messages: Iterable[Imported]) -> Iterator[list[Imported]]:
    batch: list[Imported] = []
    size = 0
    for message in messages:
        batch.append(message)
        size += len(_text(body := message.body))
        if isinstance(body, AssistantMessage):
            size += len(body.reasoning) + sum(len(call.arguments) for call in body.calls)
        if len(batch) >= BATCH_MESSAGES or size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield batch


def _append(tx: Tx, batch: Sequence[Imported]) -> Counter[str]:
    added: Counter[str] = Counter()
    for session, run in groupby(batch, lambda message: message.session.id):
        messages = list(run)
        sessions.create(tx, messages[0].session)
        ((head, holder, updated),) = tx.rows("SELECT head, holder, updated_at FROM sessions WHERE id = ?", session)
        new = {(m.id, m.at, _text(m.body)): m for m in messages if not _is_present(tx, m)}.values()
        if not new:
            continue
        if holder and tx.is_alive(holder):
            raise Refused(f"Session {session} is running, so nothing can be added to it. Stop it and import again.")
        appended = entries.append(tx, session, head, ((message.at, message.body) for message in new))
        tx.run_many(
            "INSERT INTO imported VALUES (?, ?, ?, ?)",
            (
                (entry.seq, str(message.id), to_json((message.id, message.role, message.timestamp)), session)
                for entry, message in zip(appended, new, strict=True)
            ),
        )
        latest = max(updated, *(message.at for message in new))
        tx.run("UPDATE sessions SET updated_at = ? WHERE id = ?", latest, session)
        added[session] += len(appended)
    return added


def _is_present(tx: Tx, message: Imported) -> bool:
    """The same id with other words is another message: ids from two homes can collide."""
    id, session = str(message.id), message.session.id
    sql = f"SELECT {entries.COLUMNS} FROM entries WHERE seq IN (SELECT seq FROM imported WHERE session = ? AND id = ?)"
    rows = tx.rows(sql, session, id)
    if id.isascii() and id.isdigit() and len(id) < 18:  # perhaps exported from this very journal
        rows += tx.rows(f"SELECT {entries.COLUMNS} FROM entries WHERE seq = ? AND session = ?", int(id), session)
    bodies = (entries.decode(row).body for row in rows)
    return any(type(body) is type(message.body) and _text(body) == _text(message.body) for body in bodies)


def _text(body: Body) -> str:
    return body.text if isinstance(body, UserMessage | AssistantMessage | ToolResult) else ""
