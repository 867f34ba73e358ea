"""Runs one turn, and kills its own process just before or after the journal's Nth commit.

Usage: dying.py N before|after. With N = 0 the `append` tool kills it, after its effect.
"""

import asyncio
import itertools
import os
import signal
import sys
from pathlib import Path

from famulus import Input, ToolContext, tool
from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.core.people import Address
from famulus.journal.sqlite import SqliteDatabase

INPUT = Input("Append one, count, append two.", reply_to=Address("test", "1"))
after_effect = []


@tool("probe")
async def append(ctx: ToolContext, word: str) -> str:
    """Append."""
    with Path(ctx.engine.workspace, "effects").open("a") as file:
        file.write(f"{word}\n")
    for callback in after_effect:
        callback()
    return "appended"


@tool("probe", effect="read")
async def count(ctx: ToolContext) -> str:
    """Count."""
    return "counted"


async def run_turn(engine):
    engine.registry.add(append, count)
    session = await engine.new_session(id="victim")
    return session, await session.run(INPUT, key="message:1")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


async def main(target, moment):
    commit, numbers = SqliteDatabase._commit, itertools.count(1)

    def commit_and_die(*args):
        due = next(numbers) == target
        if due and moment == "before":
            die()
        commit(*args)
        if due:
            die()

    SqliteDatabase._commit = commit_and_die
    if not target:
        after_effect.append(die)
    async with open_engine(load_config()) as engine:
        await run_turn(engine)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), sys.argv[2]))
