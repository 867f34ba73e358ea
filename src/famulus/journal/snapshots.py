"""A SQLite journal as a file: copying it while it is in use, and fitting a copy into another home."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from famulus.core.errors import StorageError
from famulus.journal import schema

_WEBHOOKS = "space = 'webhooks' AND json_extract(value, '$.secret') <> ''"
_API_KEYS = "space = 'identities' AND key LIKE 'key:%'"
_LOGINS = f"""
    space LIKE 'channel:%' AND key LIKE 'login %' OR space = 'channel:weixin' AND key LIKE 'context %'
    OR space IN ('dashboard-links', 'dashboard-visits') OR {_API_KEYS}
"""


def is_database(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(16) == b"SQLite format 3\0"
    return False


def take(source: Path, target: Path, *, secrets: bool) -> None:
    """One moment of the journal, whichever version wrote it. Writers do not wait."""
    target.touch(0o600)
    with _opened(source) as live, closing(sqlite3.connect(target)) as copy:
        live.backup(copy)
        if not secrets and _has_tables(copy):  # a secret that nobody knows, because an empty one has a meaning
            copy.execute("PRAGMA secure_delete = ON")
            unknown = "json_set(value, '$.secret', hex(randomblob(24)))"
            with copy:
                copy.execute(f"UPDATE records SET value = {unknown} WHERE {_WEBHOOKS}")
                copy.execute(f"DELETE FROM records WHERE {_LOGINS}")


def verify(path: Path, name: str) -> None:
    """Raises unless it is sound, and of a version that this program can open."""
    with _opened(path, name) as journal:
        if (finding := journal.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise StorageError(f"{name} is damaged: {finding}. Use another backup.")
        if _has_tables(journal):
            schema.missing({applied for (applied,) in journal.execute("SELECT name FROM migrations")}, name)


def inherit_secrets(path: Path, earlier: Path) -> None:
    """Gives a copy that was taken without secrets those of the journal that it replaces, if that can be read."""
    with suppress(StorageError), _opened(earlier) as old, _opened(path) as new:
        logins = old.execute(f"SELECT space, key, value FROM records WHERE {_LOGINS}")
        new.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", logins)
        known = "SELECT key FROM records WHERE space = 'people' UNION SELECT 'owner'"
        # Or whoever is next given that name would inherit the key.
        new.execute(f"DELETE FROM records WHERE {_API_KEYS} AND json_extract(value, '$') NOT IN ({known})")
        rows = old.execute(f"SELECT json_extract(value, '$.secret'), key FROM records WHERE {_WEBHOOKS}").fetchall()
        new.executemany(
            f"UPDATE records SET value = json_set(value, '$.secret', ?) WHERE key = ? AND {_WEBHOOKS}", rows
        )


def relocate(path: Path, old_home: str, new_home: str) -> None:
    """Points the workspaces and attachments that were in one home at the other."""
    if old_home == new_home or not path.exists():
        return
    places = (
        ("sessions", "options", "workspace"),
        ("sessions", "options", "cwd"),
        ("entries", "body", "path"),
        ("inputs", "body", "path"),
        ("outbox", "body", "path"),
        ("jobs", "body", "workdir"),
    )
    with _opened(path) as journal:
        for table, column, key in places if _has_tables(journal) else ():
            old, new = (f'"{key}":{json.dumps(f"{home}/", ensure_ascii=False)[:-1]}' for home in (old_home, new_home))
            sql = f"UPDATE {table} SET {column} = REPLACE({column}, ?, ?) WHERE INSTR({column}, ?)"
            journal.execute(sql, (old, new, old))


def settle(path: Path) -> None:
    """Folds the write-ahead log in, so that the file can be moved by itself."""
    with suppress(StorageError), _opened(path) as journal:
        journal.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _has_tables(journal: sqlite3.Connection) -> bool:
    return bool(journal.execute("SELECT 1 FROM sqlite_master WHERE name = 'migrations'").fetchone())


@contextmanager
def _opened(path: Path, name: str = "") -> Iterator[sqlite3.Connection]:
    try:
        address = f"{path.absolute().as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, timeout=10, uri=True)) as journal, journal:
            yield journal
    except sqlite3.Error as error:
        raise StorageError(f"{name or path} cannot be used: {error}. `famulus doctor` may say more.") from error
