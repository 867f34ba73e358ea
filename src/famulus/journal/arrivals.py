"""The inbound queue: chat messages, from their acknowledgement until a session or a command has them.

| State | The message | Its body |
|---|---|---|
| `parked` | waits for the profile that answers its chat to start | `Incoming` |
| `waiting` | is next in its chat | `Incoming`, and nothing once it has been handled |
| `held` | has been made a session's input, and waits for `famulus resume` | `Held` |
"""

import time
from collections.abc import Collection, Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct

from famulus.core.channel import Incoming
from famulus.core.entries import Input, Outgoing
from famulus.core.people import Address
from famulus.journal import outbox
from famulus.journal.database import Database, Tx, to_json

T = TypeVar("T")

HELD = "arrivals:held"
_ADD = """INSERT INTO arrivals (dedupe_key, platform, chat, at, state, body) VALUES (?, ?, ?, ?, ?, ?)
          ON CONFLICT DO NOTHING"""


class Arrival(Struct, frozen=True):
    id: int
    key: str
    at: float
    tries: int
    message: Incoming


class Held(Struct, frozen=True):
    session: str
    input: Input
    key: str


class Arrivals:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def add(self, platform: str, messages: Sequence[Incoming], *, handled: Sequence[Incoming] = ()) -> None:
        """Those that were seen before are dropped. The `handled` ones only count as seen from now on."""
        bodies = [*((m, to_json(m)) for m in messages), *((m, None) for m in handled)]
        rows = [(_key(platform, m), platform, m.chat, time.time(), "waiting", body) for m, body in bodies]
        await self._db.write(lambda tx: tx.run_many(_ADD, rows))

    async def park(self, platform: str, message: Incoming) -> None:
        row = (f"parked:{_key(platform, message)}", platform, message.chat, time.time(), "parked", to_json(message))
        await self._db.write(lambda tx: tx.run(_ADD, *row))

    async def parked(self) -> list[tuple[int, str, Incoming]]:
        """Each with its id and its platform, oldest first."""
        return await self._db.read_inline(lambda tx: _in_state(tx, "parked", Incoming))

    async def hold(self, held: Held) -> None:
        def work(tx: Tx) -> None:
            tx.run(_ADD, f"held:{held.key}", "", "", time.time(), "held", to_json(held))
            tx.notify(HELD)

        await self._db.write(work)

    async def held(self) -> list[tuple[int, Held]]:
        rows = await self._db.read_inline(lambda tx: _in_state(tx, "held", Held))
        return [(id, held) for id, _, held in rows]

    async def remove(self, id: int) -> None:
        """A parked or held message that has been passed on."""
        await self._db.write(lambda tx: tx.run("DELETE FROM arrivals WHERE id = ?", id))

    async def has(self, platform: str, message: Incoming) -> bool:
        sql = "SELECT 1 FROM arrivals WHERE dedupe_key = ?"
        return bool(await self._db.read_inline(lambda tx: tx.value(sql, _key(platform, message))))

    async def waiting(self, chat: Address) -> list[Arrival]:
        sql = """SELECT id, dedupe_key, at, tries, body FROM arrivals
                 WHERE platform = ? AND chat = ? AND body IS NOT NULL AND state = 'waiting' ORDER BY id LIMIT 30"""
        rows = await self._db.read_inline(lambda tx: tx.rows(sql, chat.platform, chat.chat))
        return [Arrival(id, key, at, n, msgspec.json.decode(body, type=Incoming)) for id, key, at, n, body in rows]

    async def waiting_chats(self, platform: str) -> list[Address]:
        sql = """SELECT chat FROM arrivals WHERE platform = ? AND body IS NOT NULL AND state = 'waiting'
                 GROUP BY chat ORDER BY MIN(id)"""
        return [Address(platform, chat) for (chat,) in await self._db.read(lambda tx: tx.rows(sql, platform))]

    async def begin(self, arrival: Arrival) -> None:
        """Committed before anything that must not simply be done again after a crash."""
        await self._db.write(lambda tx: tx.run("UPDATE arrivals SET tries = tries + 1 WHERE id = ?", arrival.id))

    async def finish(self, arrivals: Sequence[Arrival], reply: Outgoing | None = None) -> None:
        def work(tx: Tx) -> None:
            tx.run_many("UPDATE arrivals SET body = NULL WHERE id = ?", [(arrival.id,) for arrival in arrivals])
            if reply:
                outbox.enqueue(tx, reply)

        await self._db.write(work, urgent=reply is not None)

    async def forget(self, platforms: Sequence[str], before: float) -> None:
        sql = f"DELETE FROM arrivals WHERE body IS NULL AND at < ? AND platform IN ({', '.join('?' * len(platforms))})"
        await self._db.write(lambda tx: tx.run(sql, before, *platforms))


def erase(tx: Tx, person: str, accounts: Collection[str]) -> None:
    """What someone has sent that no conversation has taken yet. An account is `platform:user`."""
    unread = [*_in_state(tx, "waiting", Incoming), *_in_state(tx, "parked", Incoming)]
    ids = [id for id, platform, message in unread if f"{platform}:{message.user}" in accounts]
    ids += [id for id, _, held in _in_state(tx, "held", Held) if held.input.principal.id == person]
    tx.run_many("UPDATE arrivals SET body = NULL WHERE id = ?", [(id,) for id in ids])


def _in_state(tx: Tx, state: str, kind: type[T]) -> list[tuple[int, str, T]]:
    rows = tx.rows("SELECT id, platform, body FROM arrivals WHERE body IS NOT NULL AND state = ? ORDER BY id", state)
    return [(id, platform, msgspec.json.decode(body, type=kind)) for id, platform, body in rows]


def _key(platform: str, message: Incoming) -> str:
    return ":".join(filter(None, (platform, message.account, message.chat, message.id)))
