"""`cron tick`, killed just after the journal's Nth commit. Usage: dying.py N."""

import asyncio
import itertools
import os
import signal
import sys

from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.features.jobs.scheduler import Scheduler
from famulus.journal.sqlite import SqliteDatabase

commits, commit = itertools.count(1), SqliteDatabase._commit


def commit_and_die(self, connection, batch):
    if fatal := next(commits) == int(sys.argv[1]):
        self._call_soon = lambda *_: None  # so that nothing acts on this commit
    commit(self, connection, batch)
    if fatal:
        os.kill(os.getpid(), signal.SIGKILL)


async def main():
    async with open_engine(load_config()) as engine:
        await engine.shared(Scheduler).tick()


if __name__ == "__main__":
    SqliteDatabase._commit = commit_and_die
    asyncio.run(main())
