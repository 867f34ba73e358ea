"""The room that a SQLite journal takes on its disk, and the room that it needs in order to shrink."""

import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

RESERVE_BYTES = 8 * 2**20
TIGHT_BYTES = 2 * RESERVE_BYTES
_SMALL_BYTES = 2**20
_INCREMENTAL = 2


def free_bytes(path: Path) -> int:
    """On the disk that holds it, or would."""
    return shutil.disk_usage(_nearest(path)).free


def is_tight(path: Path) -> bool:
    return free_bytes(path) < TIGHT_BYTES


def is_read_only(path: Path) -> bool:
    return not os.access(_nearest(path), os.W_OK)


def keep_reserve(database: Path) -> None:
    """Deleting rows is a write too, so a file holds back the room for it. A small journal has little to give."""
    reserve = reserve_of(database)
    with suppress(OSError):
        size = min(database.stat().st_size, RESERVE_BYTES)
        if size >= _SMALL_BYTES and not reserve.exists() and free_bytes(database) > 2 * size:
            reserve.write_bytes(os.urandom(size))  # zeros would take no room on a disk that compresses


def release_reserve(database: Path) -> None:
    """If the disk is full."""
    with suppress(OSError):
        if is_tight(database):
            reserve_of(database).unlink()


def shrink(connection: sqlite3.Connection, database: Path) -> int:
    """Gives unused pages back to the disk. Returns the bytes that it could not give back, for want of room."""

    def pragma(name: str) -> int:
        return int(connection.execute(f"PRAGMA {name}").fetchone()[0])

    connection.execute("PRAGMA secure_delete = OFF")  # these pages are about to be cut off the file
    pragma("wal_checkpoint(TRUNCATE)")
    page, unused = pragma("page_size"), pragma("freelist_count")
    if pragma("auto_vacuum") == _INCREMENTAL:
        step = 64 if is_tight(database) else 4096
        for _ in range(0, unused, step):
            connection.executescript(f"PRAGMA incremental_vacuum({step}); PRAGMA wal_checkpoint(TRUNCATE)")
    elif unused and free_bytes(database) > 2 * (pragma("page_count") - unused) * page:
        # A journal from 0.1.0 cannot shrink in steps until it has been written anew, once.
        connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    return pragma("freelist_count") * page


def reserve_of(database: Path) -> Path:
    return Path(f"{database}-reserve")


def _nearest(path: Path) -> Path:
    return next(place for place in (path, *path.absolute().parents) if os.path.exists(place))  # noqa: PTH110
