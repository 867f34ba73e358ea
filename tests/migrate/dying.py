"""Kills a migration at each of its writes in turn, runs it again, and prints what the home then holds.

The first line is that of a migration that nothing interrupted.
"""

import asyncio
import itertools
import json
import os
import signal
import sqlite3
import sys
from pathlib import Path

from famulus.app.compose import build_registry
from famulus.core.config import Config
from famulus.core.home import Home
from famulus.journal.sqlite import SqliteDatabase
from famulus.migrate import ForeignHome
from famulus.migrate.run import migrate
from famulus.migrate.writers.move import Options, Receipts

QUERIES = {
    "entries": "SELECT session, body FROM entries ORDER BY seq",
    "jobs": "SELECT id, json_extract(body, '$.script'), json_extract(body, '$.state') FROM jobs ORDER BY id",
    "records": "SELECT * FROM records WHERE space != 'memory' ORDER BY space, key",
    # Memory that reached its file but not the journal counts as typed by the user.
    "memory": "SELECT key, json_remove(value, '$.at', '$.source') FROM records WHERE space = 'memory' ORDER BY key",
    "searchable": "SELECT COUNT(*) FROM search_messages",
}


def run(source, home, fatal):
    """Whether it lived to the end."""
    if child := os.fork():
        status = os.waitpid(child, 0)[1]
        assert status in (0, signal.SIGKILL)
        return status == 0
    steps = itertools.count(1)

    def mortal(write):
        def wrapped(*args, **options):
            if next(steps) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            return write(*args, **options)

        return wrapped

    os.fsync = lambda descriptor: None  # a kill does not need it, and it is most of the time
    Path.replace, Receipts.put, SqliteDatabase.write = map(mortal, (Path.replace, Receipts.put, SqliteDatabase.write))
    reports = asyncio.run(migrate(ForeignHome("hermes", source), Home(home), os.environ, Options(secrets=True)))
    os._exit(any(report.with_outcome("failed") for report in reports))


def state(home):
    files = {
        str(path.relative_to(home)): path.read_text()
        for path in home.rglob("*")
        if path.is_file() and not {"run", "cache", "migration"} & set(path.relative_to(home).parts)
        if not path.name.startswith("state.db") and path.suffix != ".tmp"
    }
    db = sqlite3.connect(home / "state.db")
    held = {name: db.execute(sql).fetchall() for name, sql in QUERIES.items()}
    db.close()
    return json.dumps({"files": files, "copies": [str(path) for path in home.glob("cache/**/*.db")], **held})


def main(source, folder):
    build_registry(Config(Home(folder)))  # so that no child has to import it all
    run(source, folder / "whole", 0)
    print(state(folder / "whole"), flush=True)
    for fatal in itertools.count(1, 3):
        if run(source, home := folder / str(fatal), fatal):
            return
        assert run(source, home, 0)
        print(state(home), flush=True)


main(*map(Path, sys.argv[1:]))
