"""Filling a home, and seeing all that is in it."""

import os
import sqlite3
import sys
from contextlib import closing

DISPOSABLE = {"run", "cache", "logs", "backups", "update", "state.db-wal", "state.db-shm", "state.db-mark"}


def write(path, text, mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if mode:
        path.chmod(mode)


def state_of(folder):
    """Every file with its mode and contents, and every row of every journal."""
    state = {}
    for path in sorted(folder.iterdir()):
        if path.is_symlink():
            state[path.name] = os.readlink(path)  # noqa: PTH115
        elif path.name == "state.db":
            with closing(sqlite3.connect(path)) as journal:
                tables = [name for (name,) in journal.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
                state[path.name] = {table: journal.execute(f"SELECT * FROM {table}").fetchall() for table in tables}
                unpaused = "SELECT * FROM records WHERE space <> 'pause'"  # a restore pauses
                state[path.name]["records"] = journal.execute(unpaused).fetchall()
        elif path.name not in DISPOSABLE:
            state[path.name] = (path.stat().st_mode, state_of(path) if path.is_dir() else path.read_bytes())
    return state


def dying_at(event, holding, count=1):
    """A command line for Famulus that is killed at that audit event, the `count`th time its arguments hold the text."""
    program = f"""
import os, sys
left = [{count}]
def hook(event, arguments):
    if event == {event!r} and {holding!r} in str(arguments):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), 9)
sys.addaudithook(hook)
from famulus.__main__ import main
main()"""
    return [sys.executable, "-c", program]
