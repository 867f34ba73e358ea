"""Deleting conversations for good: their rows, their files, their words in snapshots, and the room they took."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from famulus.core.errors import NotFound
from famulus.core.sessions import SessionInfo
from famulus.engine.engine import Engine
from famulus.features.retention import files
from famulus.features.snapshots import taking
from famulus.journal import pruning, sessions, space
from famulus.journal.database import Tx
from famulus.journal.search_index import SearchIndex

_MARKER = "/files/"


async def delete_sessions(engine: Engine, infos: Sequence[SessionInfo]) -> int:
    """Returns the bytes that are free within the journal, but that a full disk kept it from giving back."""
    db, home = engine.journal.db, engine.config.home
    gone: list[str] = []
    loose: dict[Path, set[Path]] = defaultdict(set)
    try:
        for info in sorted(infos, key=lambda info: -info.created_at):  # a branch before what it came from
            root = home.of(info.place).files
            with suppress(NotFound):  # it went with its parent
                ids, paths = await db.write(partial(_delete, info.id, root))
                gone += ids
                loose[root] |= paths
            if space.is_tight(home.database):
                await db.shrink()
    finally:
        for root, paths in loose.items():
            await _remove_unused(engine, root, paths)
    await db.write(lambda tx: pruning.forget_deliveries(tx, gone))
    await db.shrink()  # which makes room for the next step
    await SearchIndex(db).purge()
    await taking.renew(engine)
    return await db.shrink()


def _delete(session: str, root: Path, tx: Tx) -> tuple[list[str], set[Path]]:
    """Returns the sessions that went, and the files that they had."""
    paths: set[Path] = set()
    for id in (ids := pruning.family(tx, session)):
        paths |= files.of_session(root, id) | files.named_in(root, pruning.mentioning(tx, _MARKER, id))
    sessions.delete(tx, session)
    return ids, paths


async def _remove_unused(engine: Engine, root: Path, paths: set[Path]) -> None:
    """A branch, or any other conversation that names a file, keeps it."""
    if paths:
        used = await engine.journal.db.read(lambda tx: files.named_in(root, pruning.mentioning(tx, _MARKER)))
        for path in paths - used:
            await asyncio.to_thread(files.remove, root, path)
