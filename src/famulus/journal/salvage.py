"""Building a sound SQLite journal from what can still be read of a damaged one, and from a snapshot."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from famulus.core.entries import TurnEnd
from famulus.core.sessions import SessionInfo
from famulus.journal import bad_rows, entries, marks, schema, sessions
from famulus.journal.database import Tx
from famulus.journal.presence import Presence
from famulus.journal.sqlite import SqliteTx, lenient_text

_PAGE = 200
_NEAR_ROWS = 20_000
"""Past a bad page, this many row numbers are tried one by one, and then ever fewer."""
_ONLY_HISTORY = {"entries", "imported", "spending", "search_hidden", "posts", "packed_runs"}
_CUT_OFF = TurnEnd("failed", "The end of this turn was lost when the journal was damaged.", "error")


@dataclass
class Salvaged:
    rows: int = 0
    from_snapshot: int = 0
    unreadable: int = 0
    """Rows that were found, but could not be read in either."""
    incomplete: set[str] = field(default_factory=set)
    """The tables that could not be read to their end."""
    went_back: bool = False
    """It may have forgotten something that it did, and would do it again."""


def rebuild(damaged: Path, snapshot: Path | None, target: Path, *, marked: int) -> Salvaged:
    """`marked` is the count of commits that the journal should have. The search index is left to catch up."""
    result = Salvaged()
    target.touch(0o600)
    with closing(_reading(damaged)) as old, closing(_reading(snapshot)) as saved, closing(_writing(target)) as new:
        commits = _commits(old)
        if commits < _commits(saved):  # all that it holds is older than the snapshot
            old.close()
        tx = SqliteTx(new, Presence(target.parent, "salvage"))
        new.execute("BEGIN")
        schema.migrate(tx, str(target))
        for table in _tables(tx):
            _copy_table(old, saved, new, table, result)
        _keep_numbering(new, old, saved)
        _mend_conversations(tx, sessions_are_whole="sessions" not in result.incomplete)
        result.unreadable = len(bad_rows.mend(tx))
        result.went_back |= commits < marked or bool(result.incomplete - _ONLY_HISTORY)
        new.execute(f"PRAGMA user_version = {max(marked, commits, _commits(saved)) + 1}")
        new.execute("COMMIT")
        new.execute("PRAGMA journal_mode = WAL")
    return result


def _reading(path: Path | None) -> sqlite3.Connection:
    connection = sqlite3.connect(path if path and path.exists() else ":memory:")
    connection.text_factory = bytes
    with suppress(sqlite3.Error):
        connection.execute("PRAGMA writable_schema = ON")  # or SQLite reads nothing of a file that is cut short
    return connection


def _writing(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None)
    connection.text_factory = lenient_text
    connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
    return connection


def _ask(source: sqlite3.Connection, sql: str, *params: object) -> list[Any] | None:
    try:
        return source.execute(sql, params).fetchall()
    except (sqlite3.Error, UnicodeDecodeError):
        return None


def _commits(source: sqlite3.Connection) -> int:
    try:
        return marks.commits(source)
    except sqlite3.Error:
        return 0


def _tables(tx: Tx) -> list[str]:
    names = [name for (name,) in tx.rows("SELECT name FROM sqlite_master WHERE type = 'table'")]
    made_anew = ("sqlite_", "search_text", "search_messages", "search_vectors", "search_progress", "migrations")
    return [name for name in names if not name.startswith(made_anew)]


def _copy_table(
    old: sqlite3.Connection, saved: sqlite3.Connection, new: sqlite3.Connection, table: str, result: Salvaged
) -> None:
    """The snapshot only fills holes, so that what was deleted since stays deleted wherever that can be known."""
    columns = [name for (name,) in new.execute("SELECT name FROM pragma_table_info(?)", (table,))]
    for row in _rows(old, table, columns, result.incomplete):
        if better := _earlier_copy(saved, table, row):
            result.from_snapshot += 1
            result.went_back |= table not in _ONLY_HISTORY
        result.rows += _insert(new, table, row | better)
    if table in result.incomplete:
        added = sum(_insert(new, table, row) for row in _rows(saved, table, columns, set()))
        result.rows += added
        result.from_snapshot += added


def _rows(source: sqlite3.Connection, table: str, wanted: list[str], incomplete: set[str]) -> Iterator[dict[str, Any]]:
    """All that can be reached, stepping over bad pages."""
    present = {lenient_text(name) for (name,) in _ask(source, "SELECT name FROM pragma_table_info(?)", table) or ()}
    if not (columns := [name for name in wanted if name in present]):
        incomplete.add(table)
        return
    sql = f"SELECT rowid, {', '.join(columns)} FROM {table} NOT INDEXED WHERE rowid >= ? ORDER BY rowid LIMIT ?"
    start, misses = 0, 0
    while start < 2**62:
        rows = (None if misses else _ask(source, sql, start, _PAGE)) or _ask(source, sql, start, 1)
        if rows == []:
            return
        if rows is None or rows[-1][0] < start:
            incomplete.add(table)
            misses += 1
            start += 1 if misses < _NEAR_ROWS else start // 1000
            continue
        yield from (dict(zip(columns, values, strict=True)) for _, *values in rows)
        start, misses = rows[-1][0] + 1, 0


def _earlier_copy(saved: sqlite3.Connection, table: str, row: dict[str, Any]) -> dict[str, Any]:
    """Of the row's JSON, if that cannot be read here and can be there."""
    column = bad_rows.COLUMNS.get(table)
    if not column or bad_rows.is_readable(table, row[column.name]):
        return {}
    key = [_value(row[name]) for name in column.key.split(", ")]
    found = _ask(saved, f"SELECT {column.name} FROM {table} WHERE ({column.key}) = ({', '.join('?' * len(key))})", *key)
    return {column.name: found[0][0]} if found and bad_rows.is_readable(table, found[0][0]) else {}


def _insert(new: sqlite3.Connection, table: str, row: dict[str, Any]) -> int:
    sql = f"INSERT OR IGNORE INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return new.execute(sql, [_value(value) for value in row.values()]).rowcount


def _value(stored: object) -> object:
    return lenient_text(stored) if isinstance(stored, bytes) else stored


def _keep_numbering(new: sqlite3.Connection, *sources: sqlite3.Connection) -> None:
    """The number of a lost row must not be given out again."""
    last: dict[str, int] = {}
    for source in (new, *sources):
        for name, number in _ask(source, "SELECT CAST(name AS BLOB), CAST(seq AS INTEGER) FROM sqlite_sequence") or ():
            last[lenient_text(name)] = max(number, last.get(lenient_text(name), 0))
    new.execute("DELETE FROM sqlite_sequence")
    new.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", last.items())


def _mend_conversations(tx: Tx, *, sessions_are_whole: bool) -> None:
    """Joins each chain across its holes, and ends the turns that have lost their end."""
    tx.run("UPDATE sessions SET holder = NULL")
    homeless = "FROM entries WHERE session NOT IN (SELECT id FROM sessions)"
    if sessions_are_whole:
        tx.run(f"DELETE {homeless}")
    for session, began in tx.rows(f"SELECT session, MIN(at) {homeless} GROUP BY session"):
        # Whose it was is not known, so it counts as shared: nothing of it enters the owner's memory.
        sessions.create(tx, SessionInfo(session, "salvage", shared=True, title="Salvaged", created_at=began))
    gone = "NOT IN (SELECT seq FROM entries)"
    holed = {session for (session,) in tx.rows(f"SELECT session FROM entries WHERE parent {gone}")}
    before = "SELECT MAX(seq) FROM entries e WHERE e.session = entries.session AND e.seq < entries.seq"
    tx.run(f"UPDATE entries SET parent = ({before}) WHERE parent {gone}")
    cut = {session for (session,) in tx.rows(f"SELECT id FROM sessions WHERE head IS NOT NULL AND head {gone}")}
    tx.run("UPDATE sessions SET head = (SELECT MAX(seq) FROM entries WHERE session = sessions.id)")
    for session in holed | cut:
        if not (head := tx.value("SELECT head FROM sessions WHERE id = ?", session)):
            continue
        last = (chain := entries.chain(tx, head, whole=True))[-1]
        if session in cut and not isinstance(last.body, TurnEnd):
            chain += entries.append(tx, session, head, [(last.at, _CUT_OFF)])
        entries.store_mended(tx, entries.paired(chain))
