"""A disk that is filling up, and what to do about it."""

import asyncio

from famulus.core.entries import Outgoing
from famulus.core.home import Home
from famulus.core.people import OWNER_HOME
from famulus.engine.engine import Engine
from famulus.features.retention import files
from famulus.journal import space

LOW_BYTES = 200 * 2**20


async def warn_if_low(engine: Engine, now: float) -> None:
    """Once a day, while a message can still be saved."""
    home = engine.config.home
    if (free := space.free_bytes(home.root)) < LOW_BYTES:
        advice = await asyncio.to_thread(what_to_free, home)
        text = f"Only {free // 2**20} MiB are free on my disk, and on a full one I cannot answer. {advice}"
        await engine.journal.outbox.send(Outgoing(OWNER_HOME, text, verbatim=True), f"low-disk:{now // 86400:.0f}")


def what_to_free(home: Home) -> str:
    """Advice for a full disk."""
    places = {
        home.cache: "can be deleted",
        home.logs: "can be deleted",
        home.backups: "can be moved to another disk",
        home.checkpoints: "shrinks with `famulus checkpoints prune`",
        home.files: "holds saved outputs and attachments",
        home.workspace: "holds the agent's work",
    }
    sizes = sorted(((files.size_of(folder), folder) for folder in places), reverse=True)
    found = [f"{folder} ({size / 1e6:,.1f} MB) {places[folder]}" for size, folder in sizes[:3] if size >= 100_000]
    return f"To free space: {'; '.join(found)}." if found else f"Delete files outside {home.root} on the same disk."
