"""Noticing that a SQLite journal has lost commits.

An emptied file is a valid database, and so is one whose write-ahead log is gone. So the journal counts its commits, in
SQLite's `user_version`, and a small file beside it repeats the count. That file may lag behind, but never runs ahead.
"""

import glob
import os
import sqlite3
from contextlib import suppress
from functools import cache
from pathlib import Path

from famulus.core.home import Home


@cache
def file_of(database: Path) -> Path:
    return Path(f"{database}-mark")


def read(database: Path) -> int | None:
    try:
        return int(file_of(database).read_bytes())
    except (OSError, ValueError):
        return None


def write(database: Path, number: int) -> None:
    """In place and unsynced: it costs a commit next to nothing, and works on a full disk."""
    with suppress(OSError):
        descriptor = os.open(file_of(database), os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, b"%010d\n" % number)
        finally:
            os.close(descriptor)


def commits(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def count(connection: sqlite3.Connection) -> int:
    """Adds the open transaction to the commits, and returns their number."""
    number = commits(connection) + 1
    connection.execute(f"PRAGMA user_version = {number}")
    return number


def loss(connection: sqlite3.Connection, marked: int | None) -> str:
    """What has become of the journal, if anything. Read the mark first, as another process may commit meanwhile."""
    if marked is None:
        return ""
    if not connection.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchone():
        return "it has been emptied"
    if (missing := marked - commits(connection)) > 0:
        return f"it has lost its latest changes ({missing:,}), as when its -wal file is deleted"
    return ""


def is_missing(home: Home) -> bool:
    """Without snapshots there is nothing to bring back, and moving the journal away means starting afresh."""
    return not os.path.exists(home.database) and bool(glob.glob("*.db.gz", root_dir=home.snapshots))  # noqa: PTH110, PTH207
