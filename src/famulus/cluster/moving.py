"""Moving a home's journal to PostgreSQL and back. Until the copy is verified, nothing about the home changes."""

import shutil
import time
from contextlib import aclosing
from pathlib import Path
from typing import NamedTuple

from famulus.config.editing import set_secret, set_setting, unset_secret, unset_setting
from famulus.core.config import Config
from famulus.core.errors import BadInput, Refused
from famulus.core.home import Home
from famulus.journal import Journal, copying, marks
from famulus.journal.database import Database
from famulus.journal.postgres import schema
from famulus.journal.postgres.database import PostgresDatabase
from famulus.journal.presence import present
from famulus.journal.sqlite import SqliteDatabase

VARIABLE = "FAMULUS_JOURNAL_URL"
"""The URL may hold a password, so it is kept in `.env`."""


class Moved(NamedTuple):
    rows: dict[str, int]
    to: str
    original: str


async def to_server(config: Config, url: str) -> Moved:
    """`journal.url` may be set already, so that one who set it first, or was cut short, can go on."""
    home = config.home
    if home.journal_id.exists():
        raise BadInput("The journal is in PostgreSQL already. For another server, `famulus journal move sqlite` first.")
    if config.env.get(VARIABLE, url) != url and VARIABLE not in config.private:
        raise BadInput(f"The environment's {VARIABLE} names another database. Unset it, or move the journal there.")
    async with aclosing(await SqliteDatabase.open(home.database, home.run)) as source:
        _require_alone(home, source)
        lease = config.settings.journal.lease_seconds
        async with aclosing(await PostgresDatabase.open(url, home, lease, check_home=False)) as target:
            if await target.read(schema.is_tied):
                raise Refused(
                    f"{target.name} holds a journal already, and was left untouched. Use another database, or empty "
                    "this one with: DROP SCHEMA famulus, famulus_queue CASCADE"
                )
            rows = await copying.copy(source, target)
            _require_alone(home, source, target)
            set_secret(home, VARIABLE, url)
            set_setting(home, "journal.url", f"${{{VARIABLE}}}")
            await target.write(lambda tx: schema.tie(tx, home))
    shutil.rmtree(home.snapshots, ignore_errors=True)  # a later repair must not fall back on them
    return Moved(rows, target.name, str(_set_aside(home.database)))


async def to_file(config: Config) -> Moved:
    home = config.home
    if not config.settings.journal.url:
        raise BadInput(f"The journal is in {home.database} already.")
    draft = home.database.with_suffix(".moving")
    for leftover in home.root.glob(f"{draft.name}*"):
        leftover.unlink()
    async with aclosing((await Journal.open(config)).db) as source:
        _require_alone(home, source)
        async with aclosing(await SqliteDatabase.open(draft, home.run)) as target:
            rows = await copying.copy(source, target)
            _require_alone(home, source, target)
    if home.database.exists():
        _set_aside(home.database)
    draft.replace(home.database)
    unset_setting(home, "journal.url")
    home.journal_id.unlink()
    unset_secret(home, VARIABLE)
    return Moved(rows, str(home.database), source.name)


def _require_alone(home: Home, *ours: Database) -> None:
    if others := present(home.run) - {db.holder for db in ours}:
        ids = ", ".join(sorted(holder.partition("-")[0] for holder in others))
        raise Refused(f"The journal is in use (process {ids}). Stop the gateway, workers and chats, then move it.")


def _set_aside(database: Path) -> Path:
    """With its write-ahead log, if it has one."""
    kept = database.with_name(time.strftime(f"{database.name}.%Y%m%d-%H%M%S.bak"))
    for ending in ("-wal", "-shm", ""):
        if (file := Path(f"{database}{ending}")).exists():
            file.replace(f"{kept}{ending}")
    marks.file_of(database).unlink(missing_ok=True)
    return kept
