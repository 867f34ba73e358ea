"""Letting a stranger in: the owner presses a button in their own chat, or types the stranger's code."""

import hashlib
import json
import secrets
import shlex
import time

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.channel import Incoming
from famulus.core.entries import Action, Outgoing
from famulus.core.errors import NotFound, Refused
from famulus.core.people import Address
from famulus.journal import Journal, outbox, personal
from famulus.journal.database import Tx
from famulus.journal.records import NOBODYS, Space
from famulus.support.text import one_line

_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # without 0, O, 1 and I
CODE_LENGTH = 8
CODE_SECONDS = LOCK_SECONDS = 3600
ASK_AGAIN_SECONDS = 600
PENDING_LIMIT = 3
FAILURE_LIMIT = 5
_IGNORED_KEPT = 500


class Paired(Struct, frozen=True):
    platform: str
    user_id: str
    user_name: str = ""
    approved_at: float = 0
    owner: bool = False
    """A sign from 0.1.0 or from another agent's files. Who the owner is, is in `chat.owners`."""


class Request(Struct, frozen=True):
    user_id: str
    user_name: str
    chat: Address
    digest: str
    at: float


class _Door(Struct, frozen=True):
    requests: tuple[Request, ...] = ()
    failures: int = 0
    locked_until: float = 0
    ignored: tuple[str, ...] = ()

    def live(self) -> list[Request]:
        return [request for request in self.requests if time.time() < request.at + CODE_SECONDS]


_PAIRED = Space("paired", Paired, NOBODYS)
_DOORS = Space("pairing", _Door, NOBODYS)


class Pairing:
    def __init__(self, journal: Journal) -> None:
        self._db = journal.db
        self._paired, self._doors = journal.space(_PAIRED), journal.space(_DOORS)

    async def approved(self) -> list[Paired]:
        return list((await self._paired.all()).values())

    def approved_in(self, tx: Tx) -> list[Paired]:
        return list(self._paired.all_in(tx).values())

    async def get(self, platform: str, user_id: str) -> Paired | None:
        return await self._paired.get(f"{platform}:{user_id}")

    async def pending(self) -> list[Request]:
        return [request for door in (await self._doors.all()).values() for request in door.live()]

    async def add(self, person: Paired) -> None:
        await self._paired.put(f"{person.platform}:{person.user_id}", person)

    async def revoke(self, platform: str, user_id: str) -> None:
        if not await self._paired.get(key := f"{platform}:{user_id}"):
            raise NotFound(f"{user_id} is not paired on {platform}. `famulus pairing list` shows who is.")
        await self._paired.delete(key)

    async def clear_pending(self) -> None:
        for platform in await self._doors.all():
            await self._doors.update(platform, lambda door: replace(door or _Door(), requests=()))

    async def offer_code(self, platform: str, message: Incoming, *, tell: Address | None = None) -> None:
        """Nothing is sent while the platform is locked, too many are waiting, or this person has just had one.

        `tell` is the owner's own chat.
        """
        code, now = "".join(secrets.choice(_ALPHABET) for _ in range(CODE_LENGTH)), time.time()
        chat = Address(platform, message.chat, message.thread)
        text = (
            f"I don't know you yet. Your pairing code is `{code}`, good for one hour. "
            f"To let you in, my owner runs:\n\n`famulus pairing approve {platform} {code}`"
        )

        def work(tx: Tx) -> None:
            door = self._doors.get_in(tx, platform) or _Door()
            others = [request for request in door.live() if request.user_id != message.user]
            recent = any(r.user_id == message.user and now < r.at + ASK_AGAIN_SECONDS for r in door.requests)
            if recent or len(others) >= PENDING_LIMIT or now < door.locked_until or message.user in door.ignored:
                return
            request = Request(message.user, message.user_name, chat, _digest(code), now)
            self._doors.put_in(tx, platform, replace(door, requests=(*others, request)))
            outbox.enqueue(tx, Outgoing(chat, text, reply_to=message.id))
            if tell:
                once_a_day = f"{personal.notice_key(f'{platform}:{message.user}')}{now // 86_400:.0f}"
                outbox.enqueue(tx, _notice(tell, request), once_a_day)

        await self._db.write(work)

    async def approve(self, platform: str, code: str, *, user_id: str = "") -> Paired:
        """With `user_id`, only that person's code counts."""

        def work(tx: Tx) -> Paired | None:
            door, now = self._doors.get_in(tx, platform) or _Door(), time.time()
            if now < door.locked_until:
                minutes = (door.locked_until - now) // 60 + 1
                raise Refused(f"After {FAILURE_LIMIT} wrong codes, pairing is locked for {minutes:.0f} more minutes.")
            if not (request := next((r for r in door.live() if r.digest == _digest(code)), None)):
                if door.failures + 1 >= FAILURE_LIMIT:
                    self._doors.put_in(tx, platform, replace(door, failures=0, locked_until=now + LOCK_SECONDS))
                else:
                    self._doors.put_in(tx, platform, replace(door, failures=door.failures + 1))
                return None
            if user_id not in ("", request.user_id):
                raise Refused(f"That code was given to someone else, not to {user_id}. Nobody was let in.")
            return self._let_in(tx, platform, request.user_id)

        if person := await self._db.write(work):
            return person
        raise NotFound(f"That code is wrong or has run out. Have them write to the bot on {platform} for a new one.")

    async def let_in(self, platform: str, user_id: str) -> Paired:
        return await self._db.write(lambda tx: self._let_in(tx, platform, user_id))

    async def ignore(self, platform: str, user_id: str) -> None:
        """They get no more codes, and the owner hears no more of them."""

        def without(door: _Door | None) -> _Door:
            door = _without(door or _Door(), user_id)
            return replace(door, ignored=(*door.ignored, user_id)[-_IGNORED_KEPT:])

        await self._doors.update(platform, without)

    async def forget(self, platform: str, user_id: str) -> None:
        await self._doors.update(platform, lambda door: door and _without(door, user_id))

    def _let_in(self, tx: Tx, platform: str, user_id: str) -> Paired:
        door, key = self._doors.get_in(tx, platform) or _Door(), f"{platform}:{user_id}"
        request = next((request for request in door.requests if request.user_id == user_id), None)
        name = request.user_name if request else ""
        person = self._paired.get_in(tx, key) or Paired(platform, user_id, name, time.time())
        self._doors.put_in(tx, platform, replace(_without(door, user_id), failures=0))
        self._paired.put_in(tx, key, person)
        if request:
            outbox.enqueue(tx, Outgoing(request.chat, "You're in. Send your message again, or /help."))
        return person


def _notice(to: Address, request: Request) -> Outgoing:
    """The name is quoted, since the stranger chose it."""
    platform, name = request.chat.platform, json.dumps(one_line(request.user_name, 64), ensure_ascii=False)
    text = f"Someone wants to talk to me: {platform}:{request.user_id}, who goes by {name}. Anyone can take any name."
    who = shlex.join([platform, request.user_id])
    actions = (Action("Let in", f"/pairing let-in {who}"), Action("Ignore", f"/pairing ignore {who}"))
    return Outgoing(to, text, actions=actions, verbatim=True)


def _without(door: _Door, user_id: str) -> _Door:
    requests = tuple(request for request in door.requests if request.user_id != user_id)
    return replace(door, requests=requests, ignored=tuple(id for id in door.ignored if id != user_id))


def _digest(code: str) -> str:
    return hashlib.sha256("".join(code.upper().replace("-", "").split()).encode(errors="replace")).hexdigest()
