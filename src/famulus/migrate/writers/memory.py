"""Memory. What does not fit goes to the archive, which is searched."""

from collections.abc import Mapping, Sequence
from functools import partial

from famulus.core.config import Config
from famulus.core.errors import BadInput
from famulus.core.people import OWNER
from famulus.features.memory.files import MAX_BYTES, SEPARATOR, Document, Target, path_of, size
from famulus.features.memory.store import Memory
from famulus.journal.database import Tx
from famulus.migrate.writers.move import Move


async def carry(move: Move, config: Config, memory: Mapping[Target, Sequence[str]]) -> None:
    limits = {"memory": config.settings.memory.memory_char_limit, "user": config.settings.memory.user_char_limit}
    for target, entries in memory.items():
        if entries:
            with move.attempt("memory", f"{target.upper()}.md"):
                add = partial(_add, move, target, entries, limits[target])
                # A transaction is the lock that every writer of memory holds.
                await move.engine.journal.db.write(add) if move.engine else add(None)


def _add(move: Move, target: Target, entries: Sequence[str], limit: int, tx: Tx | None) -> None:
    document, archive = (Document.read(path_of(move.home, OWNER.id, name)) for name in (target, "archive"))
    known = set(map(plain, (*document.entries, *archive.entries)))
    kept, archived, room = [], [], limit - size(document.entries) + (0 if document.entries else len(SEPARATOR))
    for entry in entries:
        if plain(entry) in known or move.receipts.get("memory", entry):
            continue
        known.add(plain(entry))
        if (needed := len(SEPARATOR) + len(entry)) <= room:
            kept.append(entry)
            room -= needed
        else:
            archived.append(entry)
    if len(SEPARATOR.join((*archive.entries, *archived)).encode()) > MAX_BYTES:
        raise BadInput(f"The archive would grow past its limit of {MAX_BYTES:,} bytes. Remove old notes first.")
    if move.engine and tx:
        archive.save([*archive.entries, *archived])
        Memory(move.engine.config, move.engine.journal).import_in(tx, target, kept)
    for entry in entries:
        move.receipts.put("memory", entry)
    name = document.path.name
    if kept:
        move.report.add("moved", "memory", f"{len(kept):,} in {name}")
    if archived:
        move.report.add("moved", "memory", f"{len(archived):,} past the limit of {name}, in the searchable archive")
    if not kept and not archived:
        move.report.add("present", "memory", name)


def plain(entry: str) -> str:
    return " ".join(entry.casefold().split())
