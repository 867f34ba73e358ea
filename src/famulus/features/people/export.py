"""One person's data as a ZIP archive."""

import asyncio
import os
import stat
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from famulus.chat.session_keys import Routes
from famulus.core.errors import BadInput
from famulus.core.home import Home
from famulus.engine.engine import Engine
from famulus.features.memory.store import Memory
from famulus.journal import packed_runs, personal
from famulus.journal.audit import Audit, Effect
from famulus.journal.database import to_json
from famulus.journal.jobs import JobStore
from famulus.journal.ledger import Scope
from famulus.journal.transfer import export_messages
from famulus.safety.grants import Grants
from famulus.safety.people import People, Person, shown
from famulus.support.posix import nofollow

_PIECE = 8 * 2**20


async def export(engine: Engine, person: str, path: Path) -> None:
    """To a new file, which only its maker can read."""
    try:
        file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
    except OSError as error:
        raise BadInput(f"{path} was not written: {error.strerror}. Name another file.") from error
    try:
        with file, ZipFile(file, "w", ZIP_DEFLATED) as archive:
            await _add_records(archive, engine, person)
            await asyncio.to_thread(_add_files, archive, engine.config.home.of(person), os.path.realpath(path))
    except BaseException:
        path.unlink()
        raise


async def _add_records(archive: ZipFile, engine: Engine, person: str) -> None:
    journal, db, people = engine.journal, engine.journal.db, People(engine.journal)
    sessions = await db.read(lambda tx: personal.sessions_of(tx, person))
    accounts = [shown(identity) for identity, whose in (await people.identities()).items() if whose == person]
    about = {
        "person": await people.get(person, even_removed=True) or Person(person),
        "accounts": accounts,
        "spending": await journal.ledger.totals_by("model", Scope(person=person)),
    }
    archive.writestr("person.json", to_json(about))
    chats = await Routes(engine).direct_chats(person)
    listings: dict[str, Iterable[object]] = {
        "sessions": sessions,
        "jobs": [job for job in await JobStore(db).all() if job.principal.id == person],
        "job-runs": await db.read(lambda tx: [*packed_runs.of_person(tx, person), *personal.runs_of(tx, person)]),
        "memory-history": await Memory(engine.config, journal).changes(person=person),
        "approvals": await Grants(journal).all(person),
        "records": await db.read(lambda tx: personal.records_of(tx, person, chats)),
        "threads": await db.read(lambda tx: personal.turns_elsewhere(tx, person)),
        "audit": await _effects(engine, person, {info.id for info in sessions}),
    }
    for name, rows in listings.items():
        archive.writestr(f"{name}.jsonl", _lines(rows))
    with archive.open("messages.jsonl", "w", force_zip64=True) as file:
        for info in sessions:
            file.write(_lines(await export_messages(db, info.id)))
    with archive.open("entries.jsonl", "w", force_zip64=True) as file:
        for info in sessions:
            file.write(_lines(await db.read(partial(personal.entries_of, session=info.id))))


async def _effects(engine: Engine, person: str, sessions: set[str]) -> list[Effect]:
    every = Audit(engine.journal.db).effects()
    return [e async for e in every if e.session in sessions or (e.asked_by == person and e.tool)][::-1]


def _lines(rows: Iterable[object]) -> bytes:
    return "".join(f"{to_json(row)}\n" for row in rows).encode()


def _add_files(archive: ZipFile, own: Home, itself: str) -> None:
    """Never through a link, which could lead to someone else's files."""
    for top in (own.memories, own.skills, own.workspace, own.files):
        for folder, _, names in os.walk(base := os.path.realpath(top)):
            for path in (Path(folder, name) for name in sorted(names)):
                if stat.S_ISREG(path.lstat().st_mode) and str(path) != itself:
                    name = f"{top.name}/{path.relative_to(base)}".encode(errors="backslashreplace").decode()
                    with archive.open(name, "w", force_zip64=True) as file:
                        start = 0
                        while piece := nofollow.read(str(path), start, _PIECE):
                            start += file.write(piece)
