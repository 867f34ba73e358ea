"""Whether a gateway is running, whether it takes on new work, and which sessions it keeps going."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING

from famulus.core.entries import Input, Taken
from famulus.core.home import Home
from famulus.core.platforms import Manifest
from famulus.journal import Journal, outbox
from famulus.journal.database import Tx
from famulus.journal.records import NOBODYS, Records, Space
from famulus.support.posix.locks import is_locked

if TYPE_CHECKING:
    from famulus.engine.engine import Session

_PAUSE = Space("pause", float, NOBODYS)
_ATTENDED_SOURCES = ("cli", "tui", "acp", "library", "import")
NO_GATEWAY = (
    "No gateway is running. Start one with `famulus gateway start`, or for good with `famulus gateway install`."
)


def gateway_lock(home: Home) -> Path:
    return home.run / "gateway.lock"


def gateway_running(home: Home) -> bool:
    return is_locked(gateway_lock(home))


def pause_record(journal: Journal) -> Records[float]:
    """Watch its topic to hear of `famulus pause` and `famulus resume`."""
    return journal.space(_PAUSE)


async def is_paused(journal: Journal) -> bool:
    """While it is, start nothing new, and stop nothing."""
    return await pause_record(journal).get("since") is not None


async def is_held(journal: Journal) -> bool:
    """The home was restored and has not been resumed since, so even work that had begun waits."""
    return await pause_record(journal).get("held") is not None


async def set_paused(journal: Journal, paused: bool) -> None:
    record = pause_record(journal)

    def resume(tx: Tx) -> None:
        record.put_in(tx, "since", None)
        record.put_in(tx, "held", None)
        outbox.release_held(tx)

    await (record.update("since", lambda since: since or time.time()) if paused else journal.db.write(resume))


async def until_released(journal: Journal) -> None:
    """For whatever takes up unfinished work at a start."""
    with journal.watch(pause_record(journal).topic) as changes:
        while await is_held(journal):
            await changes.wait()


async def goes_on_unwatched(session: Session) -> bool:
    """A turn at a terminal waits for its person, as do its subagents, even in a session that began in a chat."""
    engine, root = session.engine, await session.root()
    if root.source not in (*_ATTENDED_SOURCES, *engine.registry.all(Manifest)):
        return True
    while not await _answers_in_a_chat(session):
        if not session.info.parent:
            return False
        session = await engine.session(session.info.parent)
    return True


async def _answers_in_a_chat(session: Session) -> bool:
    waiting = [body for _, body in await session.engine.journal.inbox.pending(session.id) if isinstance(body, Input)]
    if any(input.reply_to for input in waiting):
        return True
    transcript = await session.transcript()
    latest = transcript.in_turn(Taken) if waiting else transcript.every(Taken)
    return bool(latest and latest[-1].input.reply_to)
