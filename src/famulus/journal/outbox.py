"""Messages that wait to be delivered, and what became of them."""

import time
from typing import Any, Literal

import msgspec
from msgspec import Struct

from famulus.core.entries import Outgoing
from famulus.core.people import OWNER_HOME, Address
from famulus.journal.database import Database, Tx, to_json

TOPIC = "outbox"
"""A message was queued."""
PROGRESS = "outbox:progress"
"""One was delivered, or an attempt failed."""
GIVE_UP_DAYS = 3
"""How long a message waits for its platform."""
NOTICES_KEPT = 20
"""How many messages wait for the owner while there is no gateway or no home channel."""
_COLUMNS = "id, at, state, body, posted, in_flight, attempts, error"


class Delivery(Struct, frozen=True):
    id: int
    at: float
    state: Literal["pending", "held", "sent", "failed"]
    """It is `held` in a restored home, until the owner resumes."""
    message: Outgoing
    posted: int
    in_flight: bool
    attempts: int
    """Those that failed."""
    error: str
    """Why it failed, or why it is still pending."""


def enqueue(tx: Tx, message: Outgoing, key: str | None = None) -> None:
    """A second message with the same key is dropped."""
    to, deadline = message.to, message.question.expires_at if message.question else None
    tx.run(
        """INSERT INTO outbox (dedupe_key, platform, chat, at, body, asks_until) VALUES (?, ?, ?, ?, ?, ?)
           ON CONFLICT DO NOTHING""",
        *(key, to.platform, to.chat, time.time(), to_json(message), deadline),
    )
    if to == OWNER_HOME:
        waiting = "FROM outbox WHERE state = 'pending' AND platform = ?"
        latest = f"SELECT id {waiting} ORDER BY id DESC LIMIT {NOTICES_KEPT}"
        tx.run(f"DELETE {waiting} AND id NOT IN ({latest})", to.platform, to.platform)
    tx.notify(TOPIC)


def release_held(tx: Tx) -> None:
    tx.run("UPDATE outbox SET state = 'pending', at = ? WHERE state = 'held'", time.time())
    tx.notify(TOPIC)


def _select(tx: Tx, where: str, *params: object) -> list[Delivery]:
    return [_decode(*row) for row in tx.rows(f"SELECT {_COLUMNS} FROM outbox WHERE {where}", *params)]


def _decode(id: int, at: float, state: Any, body: str, posted: int, flying: int, attempts: int, error: str) -> Delivery:
    return Delivery(id, at, state, msgspec.json.decode(body, type=Outgoing), posted, bool(flying), attempts, error)


class Outbox:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def send(self, message: Outgoing, key: str | None = None) -> None:
        await self._db.write(lambda tx: enqueue(tx, message, key))

    async def delivery(self, key: str) -> Delivery | None:
        """What became of the message that was sent with this key. Watch `PROGRESS` for changes."""
        return await self._one("dedupe_key = ?", key)

    async def get(self, id: int) -> Delivery | None:
        return await self._one("id = ?", id)

    async def by_message_id(self, chat: Address, message_id: str) -> Delivery | None:
        """The message that a post in a chat is part of."""
        post = "SELECT outbox FROM posts WHERE platform = ? AND chat = ? AND message_id = ?"
        return await self._one(f"id = ({post})", chat.platform, chat.chat, message_id)

    async def message_ids(self, id: int) -> list[str]:
        """What the platform calls the posts of a delivery."""
        sql = "SELECT message_id FROM posts WHERE outbox = ?"
        return [message_id for (message_id,) in await self._db.read(lambda tx: tx.rows(sql, id))]

    async def next_for(self, chat: Address) -> Delivery | None:
        return await self._one("state = 'pending' AND platform = ? AND chat = ? ORDER BY id", chat.platform, chat.chat)

    async def questions(self, chat: Address) -> list[Delivery]:
        """Those put to a chat whose time has not run out, answered or not."""
        where = "platform = ? AND chat = ? AND asks_until > ? ORDER BY id"
        return await self._db.read_inline(lambda tx: _select(tx, where, chat.platform, chat.chat, time.time()))

    async def waiting_chats(self) -> list[Address]:
        sql = "SELECT platform, chat FROM outbox WHERE state = 'pending' GROUP BY platform, chat ORDER BY MIN(id)"
        return [Address(*row) for row in await self._db.read_inline(lambda tx: tx.rows(sql))]

    async def undelivered(self, since: float) -> list[Delivery]:
        where = "state IN ('pending', 'held') OR (state = 'failed' AND at > ?) ORDER BY id"
        return await self._db.read(lambda tx: _select(tx, where, since))

    async def readdress(self, delivery: Delivery, to: Address) -> None:
        body = to_json(msgspec.structs.replace(delivery.message, to=to))
        await self._change(delivery.id, "platform = ?, chat = ?, body = ?", to.platform, to.chat, body, topic=TOPIC)

    async def mark_in_flight(self, id: int) -> None:
        """Committed before a post is sent, so that a crash cannot hide that it may have arrived."""
        await self._change(id, "in_flight = 1")

    async def posted(self, delivery: Delivery, part: int, message_id: str, *, last: bool) -> None:
        def work(tx: Tx) -> None:
            sql = "UPDATE outbox SET posted = ?, in_flight = 0, error = '', state = ? WHERE id = ?"
            tx.run(sql, part + 1, "sent" if last else "pending", delivery.id)
            if message_id:
                to = delivery.message.to
                sql = "INSERT INTO posts VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
                tx.run(sql, to.platform, to.chat, message_id, delivery.id)
            tx.notify(PROGRESS)

        await self._db.write(work)

    async def postpone(self, id: int, error: str, *, in_flight: bool) -> None:
        await self._change(id, "attempts = attempts + 1, error = ?, in_flight = ?", error, int(in_flight))

    async def fail(self, id: int, error: str) -> None:
        await self._change(id, "state = 'failed', error = ?", error)

    async def tidy(self, *, give_up_before: float, forget_before: float) -> None:
        def work(tx: Tx) -> None:
            sql = "UPDATE outbox SET state = 'failed', error = ? || error WHERE state = 'pending' AND at < ?"
            tx.run(sql, "It waited too long. ", give_up_before)
            tx.run("DELETE FROM posts WHERE outbox IN (SELECT id FROM outbox WHERE at < ?)", forget_before)
            tx.run("DELETE FROM outbox WHERE at < ? AND state <> 'held'", forget_before)
            tx.notify(PROGRESS)

        await self._db.write(work)

    async def _one(self, where: str, *params: object) -> Delivery | None:
        return next(iter(await self._db.read_inline(lambda tx: _select(tx, f"{where} LIMIT 1", *params))), None)

    async def _change(self, id: int, changes: str, *params: object, topic: str = PROGRESS) -> None:
        def work(tx: Tx) -> None:
            tx.run(f"UPDATE outbox SET {changes} WHERE id = ?", *params, id)
            tx.notify(topic)

        await self._db.write(work)
