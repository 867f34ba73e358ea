"""Looking over all sessions: lists, totals, failed turns and a health check."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from famulus.core.entries import TurnEnd
from famulus.core.sessions import SessionInfo
from famulus.journal import bad_rows, entries, sessions
from famulus.journal.database import Damaged, Database


async def select_sessions(
    db: Database, *, sources: Sequence[str] = (), idle_since: float | None = None
) -> list[SessionInfo]:
    """All that hold something, archived ones and subagents' included, oldest first."""
    sql = f"""SELECT {sessions.COLUMNS} FROM sessions WHERE head IS NOT NULL
              AND updated_at <= COALESCE(?, updated_at) ORDER BY created_at, id"""
    infos = map(sessions.decode, await db.read(lambda tx: tx.rows(sql, idle_since)))
    return [info for info in infos if not sources or info.source in sources]


async def totals(db: Database) -> dict[str, Any]:
    """Messages are counted in the search index, so let it catch up first."""
    return await db.read(
        lambda tx: {
            "sessions": tx.value("SELECT COUNT(*) FROM sessions WHERE head IS NOT NULL"),
            "archived": tx.value("SELECT COUNT(*) FROM sessions WHERE archived = 1"),
            "messages": tx.value("SELECT COUNT(*) FROM search_messages"),
            "embedded": tx.value("SELECT COUNT(*) FROM search_vectors"),
            "sources": dict(tx.rows("SELECT source, COUNT(*) FROM sessions WHERE head IS NOT NULL GROUP BY source")),
            "bytes": tx.size(),
        }
    )


async def damage(db: Database) -> list[str]:
    """Reads the whole journal: first its pages, then its rows."""
    try:
        return await db.read(lambda tx: tx.damage() or [str(row) for row in bad_rows.find(tx)])
    except Damaged as error:
        return [error.how]


_TURNS_READ = 2000


class FailedTurn(Struct, frozen=True):
    session: str
    title: str
    at: float
    text: str


async def failed_turns(db: Database, person: str, *, since: float, limit: int) -> list[FailedTurn]:
    """Among the latest turns, newest first. Not those of jobs, which have runs, or of subagents."""
    sql = """SELECT e.seq, e.session, e.parent, e.at, e.body, s.title
             FROM (SELECT * FROM entries WHERE kind = ? ORDER BY seq DESC LIMIT ?) e JOIN sessions s ON s.id = e.session
             WHERE e.at >= ? AND (e.body LIKE ? OR e.body LIKE ?) AND s.person = ? AND s.job = '' AND s.parent = ''
             ORDER BY e.seq DESC LIMIT ?"""
    params = (entries.kind_of(TurnEnd), _TURNS_READ, since, '%"status":"failed"%', '%"status":"limit"%', person, limit)
    found = ((entries.decode(row), title) for *row, title in await db.read(lambda tx: tx.rows(sql, *params)))
    return [FailedTurn(e.session, title, e.at, e.body.text) for e, title in found if isinstance(e.body, TurnEnd)]
