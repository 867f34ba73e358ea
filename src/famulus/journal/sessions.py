"""The list of sessions."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.sessions import SessionInfo, SessionOptions
from famulus.journal import entries, inbox
from famulus.journal.database import Database, Tx, to_json

LEASES = "leases"
COLUMNS = "id, source, person, shared, title, parent, job, options, created_at, updated_at, archived"
LOST_OPTIONS = SessionOptions(toolsets=())
"""For options that cannot be read. They may have withheld tools, so these give none."""


def new_id() -> str:
    return f"{time.strftime('%Y%m%d_%H%M%S')}_{os.urandom(3).hex()}"


def state_space(session: str) -> str:
    """The records that are deleted with the session."""
    return f"session:{session}"


def decode(row: Sequence[Any]) -> SessionInfo:
    id, source, person, shared, title, parent, job, stored, created, updated, archived = row
    try:
        options = msgspec.json.decode(stored, type=SessionOptions)
    except msgspec.DecodeError:
        options = LOST_OPTIONS
    return SessionInfo(id, source, person, bool(shared), title, parent, job, options, created, updated, bool(archived))


def create(tx: Tx, info: SessionInfo) -> SessionInfo:
    """If the id is taken, that session is returned unchanged."""
    created = info.created_at or time.time()
    tx.run(
        f"INSERT INTO sessions ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        *(info.id, info.source, info.person, int(info.shared), info.title, info.parent, info.job),
        *(to_json(info.options), created, info.updated_at or created, int(info.archived)),
    )
    return get(tx, info.id)


def get(tx: Tx, session: str) -> SessionInfo:
    if rows := tx.rows(f"SELECT {COLUMNS} FROM sessions WHERE id = ?", session):
        return _without_lapsed_options(tx, decode(rows[0]))
    raise NotFound(f"There is no session '{session}'. `famulus sessions list` shows the ones there are.")


def _without_lapsed_options(tx: Tx, info: SessionInfo) -> SessionInfo:
    """Decided on reading, since a process that is killed takes nothing back."""
    if not info.options.owner_process or tx.is_alive(info.options.owner_process):
        return info
    return replace(info, options=replace(info.options, yolo=False, max_steps=0, owner_process=""))


def update(tx: Tx, session: str, change: Callable[[SessionInfo], SessionInfo]) -> SessionInfo:
    info = change(get(tx, session))
    tx.run(
        "UPDATE sessions SET source = ?, title = ?, options = ?, archived = ? WHERE id = ?",
        *(info.source, info.title, to_json(info.options), int(info.archived), session),
    )
    return info


def delete(tx: Tx, session: str) -> None:
    """Remove a session and its subagents' sessions. What it spent stays on record."""
    get(tx, session)
    if (holder := tx.value("SELECT holder FROM sessions WHERE id = ?", session)) and tx.is_alive(holder):
        raise Refused(f"Session {session} is running. Stop it first.")
    for (child,) in tx.rows("SELECT id FROM sessions WHERE parent = ? AND parent <> ''", session):
        delete(tx, child)
    _hand_over_to_branches(tx, session)
    tx.run("DELETE FROM entries WHERE session = ?", session)
    tx.run("UPDATE inputs SET body = NULL, outcome = 0 WHERE session = ?", session)
    tx.notify(inbox.outcomes_topic(session))
    tx.run("DELETE FROM records WHERE space = ?", state_space(session))
    tx.run("DELETE FROM sessions WHERE id = ?", session)


def _hand_over_to_branches(tx: Tx, session: str) -> None:
    branches = tx.rows(
        """SELECT start.session, start.parent FROM entries start JOIN entries origin ON origin.seq = start.parent
           WHERE start.kind = 'rewound' AND start.session <> ? AND origin.session = ?""",
        *(session, session),
    )
    for branch, start in branches:
        inherited = [entry for entry in entries.chain(tx, start, whole=True) if entry.session == session]
        tx.run_many("UPDATE entries SET session = ? WHERE seq = ?", [(branch, entry.seq) for entry in inherited])


class Sessions:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def create(self, info: SessionInfo) -> SessionInfo:
        return await self._db.write(lambda tx: create(tx, info))

    async def get(self, session: str) -> SessionInfo:
        return await self._db.read_inline(lambda tx: get(tx, session))

    async def head(self, session: str) -> int:
        """The latest entry, or 0."""
        return await self._db.read_inline(lambda tx: tx.value("SELECT head FROM sessions WHERE id = ?", session) or 0)

    async def update(self, session: str, change: Callable[[SessionInfo], SessionInfo]) -> SessionInfo:
        return await self._db.write(lambda tx: update(tx, session, change))

    async def delete(self, session: str) -> None:
        await self._db.write(lambda tx: delete(tx, session))

    async def recent(
        self, *, person: str | None = None, sources: Sequence[str] = (), limit: int = 20, offset: int = 0
    ) -> list[SessionInfo]:
        """Conversations, latest first: not the empty or archived ones, nor those of subagents."""
        where, params = ["head IS NOT NULL AND parent = '' AND archived = 0"], list(sources)
        if sources:
            where.append(f"source IN ({', '.join('?' * len(sources))})")
        if person is not None:
            where.append("person = ?")
            params.append(person)
        sql = f"SELECT {COLUMNS} FROM sessions WHERE {' AND '.join(where)} ORDER BY updated_at DESC LIMIT ? OFFSET ?"
        return [decode(row) for row in await self._db.read(lambda tx: tx.rows(sql, *params, limit, offset))]

    async def interrupted(self, person: str, source: str, since: float) -> list[str]:
        """Conversations with unfinished work that no living process is doing, latest first."""
        sql = """SELECT id, holder FROM sessions WHERE id IN (SELECT session FROM inputs WHERE outcome IS NULL)
                 AND person = ? AND source = ? AND updated_at >= ? AND parent = '' AND archived = 0
                 ORDER BY updated_at DESC"""

        def work(tx: Tx) -> list[str]:
            rows = tx.rows(sql, person, source, since)
            return [session for session, holder in rows if not (holder and tx.is_alive(holder))]

        return await self._db.read(work)

    async def children(self, session: str) -> list[SessionInfo]:
        sql = f"SELECT {COLUMNS} FROM sessions WHERE parent = ? AND parent <> '' ORDER BY created_at"
        return [decode(row) for row in await self._db.read(lambda tx: tx.rows(sql, session))]

    async def find(self, reference: str, *, person: str | None = None) -> SessionInfo:
        """By id, by title (the latest that has it), or by the start or end of an id."""
        if not reference.strip():  # as from a shell variable that is not set; it would fit any that has no title
            raise BadInput("The session's id or title is empty. `famulus sessions list` shows them.")
        sql = f"SELECT {COLUMNS} FROM sessions WHERE person = COALESCE(?, person) AND ({{}}) ORDER BY updated_at DESC"
        exact = sql.format("id = ? OR LOWER(title) = LOWER(?)")
        if rows := await self._db.read(lambda tx: tx.rows(exact, person, reference, reference)):
            return decode(next((row for row in rows if row[0] == reference), rows[0]))
        partial, size = sql.format("SUBSTR(id, 1, ?) = ? OR SUBSTR(id, LENGTH(id) - ? + 1) = ?"), len(reference)
        rows = await self._db.read(lambda tx: tx.rows(partial, person, size, reference, size, reference))
        if len(rows) > 1:
            raise BadInput(f"'{reference}' fits {len(rows)} sessions, such as {rows[0][0]}. Give more of the id.")
        if not rows:
            raise NotFound(f"No session has the id or title '{reference}'. `famulus sessions list` shows them.")
        return decode(rows[0])
