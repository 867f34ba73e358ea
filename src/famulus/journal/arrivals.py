"""Chat messages that have been acknowledged to their platform, until a session or a command has them."""

import time
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from famulus.core.channel import Incoming
from famulus.core.entries import Outgoing
from famulus.core.people import Address
from famulus.journal import outbox
from famulus.journal.database import Database, Tx, to_json


class Arrival(Struct, frozen=True):
    id: int
    key: str
    at: float
    tries: int
    message: Incoming


class Arrivals:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def add(self, platform: str, messages: Sequence[Incoming]) -> None:
        """Those that were seen before are dropped."""
        sql = (
            "INSERT INTO arrivals (dedupe_key, platform, chat, at, body) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        )
        rows = [(_key(platform, m), platform, m.chat, time.time(), to_json(m)) for m in messages]
        await self._db.write(lambda tx: tx.run_many(sql, rows))

    async def has(self, platform: str, message: Incoming) -> bool:
        sql = "SELECT 1 FROM arrivals WHERE dedupe_key = ?"
        return bool(await self._db.read_inline(lambda tx: tx.value(sql, _key(platform, message))))

    async def waiting(self, chat: Address) -> list[Arrival]:
        sql = """SELECT id, dedupe_key, at, tries, body FROM arrivals
                 WHERE platform = ? AND chat = ? AND body IS NOT NULL ORDER BY id LIMIT 30"""
        rows = await self._db.read_inline(lambda tx: tx.rows(sql, chat.platform, chat.chat))
        return [Arrival(id, key, at, n, msgspec.json.decode(body, type=Incoming)) for id, key, at, n, body in rows]

    async def waiting_chats(self, platform: str) -> list[Address]:
        sql = "SELECT chat FROM arrivals WHERE platform = ? AND body IS NOT NULL GROUP BY chat ORDER BY MIN(id)"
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


def _key(platform: str, message: Incoming) -> str:
    return ":".join(filter(None, (platform, message.account, message.chat, message.id)))
