"""The snapshots: verified, compressed copies of a SQLite journal, numbered in the order they were taken."""

import asyncio
import gzip
import os
import re
import shutil
import time
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from famulus.core.errors import StorageError
from famulus.core.home import Home
from famulus.engine.engine import Engine
from famulus.journal import snapshots, space
from famulus.journal.database import Damaged, NoRoom
from famulus.support.posix.locks import locked

_NAME = re.compile(r"(\d+)-(\d{8}T\d{6}Z)\.db\.gz")


class Snapshot(NamedTuple):
    number: int
    at: float
    path: Path


def listed(home: Home) -> list[Snapshot]:
    """Newest first, by number, since a clock can be wrong."""
    names = ((_NAME.fullmatch(path.name), path) for path in home.snapshots.glob("*.db.gz"))
    found = [Snapshot(int(name[1]), datetime.fromisoformat(name[2]).timestamp(), path) for name, path in names if name]
    return sorted(found, reverse=True)


def take(home: Home, now: float, *, keep: int) -> None:
    """Older ones go only once the new one is verified and on the disk."""
    home.snapshots.mkdir(0o700, parents=True, exist_ok=True)
    copy, packed = home.snapshots / ".draft", home.snapshots / ".draft.gz"
    with locked(home.run / "snapshots.lock"):
        _clear_drafts(home)
        if space.free_bytes(home.snapshots) < (needed := 2 * home.database.stat().st_size + space.TIGHT_BYTES):
            raise NoRoom(f"A snapshot of the journal needs {needed / 1e6:,.0f} MB of free disk space.")
        try:
            snapshots.take(home.database, copy, secrets=True)
            _pack(copy, packed)
            earlier = listed(home)
            number = earlier[0].number + 1 if earlier else 1
            packed.replace(home.snapshots / f"{number:06}-{datetime.fromtimestamp(now, UTC):%Y%m%dT%H%M%SZ}.db.gz")
        finally:
            _clear_drafts(home)
        for old in earlier[keep - 1 :]:
            old.path.unlink()


async def renew(engine: Engine) -> None:
    """After something was deleted for good, so that no snapshot holds it or brings it back."""
    home = engine.config.home
    if not (stale := listed(home)):
        return
    try:
        await asyncio.to_thread(take, home, time.time(), keep=1)
    except Damaged:
        return  # they are all that a repair has to go on
    except (StorageError, OSError):
        for old in stale:
            old.path.unlink(missing_ok=True)


def still_in_backups(home: Home) -> str:
    """For whoever has deleted something for good: the owner's own backups are never changed."""
    found = sorted(str(path) for path in home.backups.glob("*") if path != home.snapshots)
    named = f", and neither are these: {', '.join(found)}" if found else "."
    return f"Backups that were copied elsewhere are not changed{named}"


def unpack_latest(home: Home, target: Path) -> Snapshot | None:
    """The newest that is still sound."""
    for snapshot in listed(home):
        with suppress(gzip.BadGzipFile, EOFError, zlib.error, StorageError):
            with gzip.open(snapshot.path) as packed, target.open("wb") as file:
                shutil.copyfileobj(packed, file)
            snapshots.verify(target, str(snapshot.path))
            return snapshot
    return None


def _pack(source: Path, target: Path) -> None:
    target.touch(0o600)
    with source.open("rb") as plain, target.open("wb") as file:
        with gzip.GzipFile("state.db", "wb", 3, file) as packed:
            shutil.copyfileobj(plain, packed)
        file.flush()
        os.fsync(file.fileno())


def _clear_drafts(home: Home) -> None:
    for draft in home.snapshots.glob(".draft*"):
        draft.unlink()
