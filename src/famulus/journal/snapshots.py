"""A SQLite journal as a file: copying it while it is in use, and fitting a copy into another home."""

import json
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from famulus.core.errors import StorageError
from famulus.journal import marks, schema, space
from famulus.journal.database import Damaged, to_json
from famulus.journal.sqlite import BUSY_SECONDS, is_damage, lenient_text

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


def copy_database(source: Path, target: Path) -> None:
    """One moment of another program's SQLite database, which may be in use.

    It is only ever opened for reading: SQLite obeys a rollback journal that it finds, and anyone may have written that.
    """
    with source.open("rb") as file:
        is_wal = file.read(19)[18:] == b"\2"
    if is_wal and not Path(f"{source}-wal").exists():  # nobody has it open, and a reader would leave files beside it
        with suppress(StorageError):
            return _copy_at_rest(source, target)
    return _copy(source, target, "ro")


def _copy(source: Path, target: Path, mode: str) -> None:
    try:
        _copy_live(source, target, mode)
    except StorageError:
        if not (space.is_read_only(source.parent) or space.is_read_only(source) or space.is_tight(source)):
            raise
        _copy_at_rest(source, target)


def _copy_live(source: Path, target: Path, mode: str) -> None:
    """In WAL mode, its writers do not wait."""
    target.touch(0o600)
    with _opened(source, mode=mode) as live, closing(sqlite3.connect(target)) as copy:
        live.execute("BEGIN")
        live.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()  # gives up on a lock, as `backup` never would
        live.backup(copy)


def _copy_at_rest(source: Path, target: Path) -> None:
    """SQLite must write beside a database to read it. Where it cannot, the files are copied and read elsewhere."""

    def stamps() -> dict[str, tuple[int, int]]:
        files = {end: file.stat() for end in ("", "-wal", "-journal") if (file := Path(f"{source}{end}")).exists()}
        return {end: (status.st_size, status.st_mtime_ns) for end, status in files.items()}

    with tempfile.TemporaryDirectory(prefix=".famulus-", dir=target.parent) as folder:
        for ending in (before := stamps()):
            shutil.copyfile(f"{source}{ending}", f"{folder}/copy{ending}", follow_symlinks=not ending)
        if stamps() != before:
            raise StorageError(f"{source} changed while it was copied. Stop the program that uses it.")
        _copy_live(Path(folder, "copy"), target, "ro")


def take(source: Path, target: Path, *, secrets: bool) -> None:
    """One moment of the journal, whichever version wrote it. Raises `Damaged` rather than copy damage."""
    marked = marks.read(source)
    _copy(source, target, "rw")
    with _opened(target, str(source)) as copy:
        if loss := marks.loss(copy, marked):
            raise Damaged(str(source), loss)
        for (finding,) in copy.execute("PRAGMA quick_check(5)").fetchall():
            if finding != "ok" and "search_text" not in finding:  # the search index can be made again
                raise Damaged(str(source), " ".join(finding.split()))
        if not secrets and _has_tables(copy):  # a secret that nobody knows, because an empty one has a meaning
            copy.execute("PRAGMA secure_delete = ON")
            unknown = "json_set(value, '$.secret', hex(randomblob(24)))"
            with copy:
                copy.execute(f"UPDATE records SET value = {unknown} WHERE {_WEBHOOKS}")
                copy.execute(f"DELETE FROM records WHERE {_LOGINS}")


def verify(path: Path, name: str) -> None:
    """Raises unless it is sound, and of a version that this program can open."""
    try:
        with _opened(path, name) as journal:
            if (finding := journal.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise Damaged(name, finding)
            if _has_tables(journal):
                schema.missing({applied for (applied,) in journal.execute("SELECT name FROM migrations")}, name)
    except Damaged as error:
        raise StorageError(f"{name} is damaged: {error.how}. Use another backup.") from error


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


def hold(path: Path, now: float) -> None:
    """Pauses a journal that has gone back in time: what was unfinished then may have been finished since.

    Until the owner resumes, its turns do not go on and its messages wait. Then they are marked as possible repeats.
    """
    with _opened(path) as journal:
        if _has_tables(journal):
            rows = [(key, to_json(now)) for key in ("since", "held")]
            journal.executemany("INSERT OR IGNORE INTO records VALUES ('pause', ?, ?)", rows)
            journal.execute("UPDATE outbox SET state = 'held', in_flight = 1 WHERE state = 'pending'")


def settle(path: Path) -> None:
    """Folds the write-ahead log in, so that the file can be moved by itself."""
    with suppress(StorageError), _opened(path) as journal:
        journal.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _has_tables(journal: sqlite3.Connection) -> bool:
    return bool(journal.execute("SELECT 1 FROM sqlite_master WHERE name = 'migrations'").fetchone())


@contextmanager
def _opened(path: Path, name: str = "", *, mode: str = "rw") -> Iterator[sqlite3.Connection]:
    try:
        address = f"{path.absolute().as_uri()}?mode={mode}"
        with closing(sqlite3.connect(address, timeout=BUSY_SECONDS, uri=True)) as journal, journal:
            journal.text_factory = lenient_text
            yield journal
    except sqlite3.Error as error:
        if is_damage(error):
            raise Damaged(name or str(path), str(error)) from error
        raise StorageError(f"{name or path} cannot be used: {error}. `famulus doctor` may say more.") from error
