"""Letting a stranger in: they are given a code in their chat, and the owner types it at the machine."""

import hashlib
import secrets
import time

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.channel import Incoming
from famulus.core.entries import Outgoing
from famulus.core.errors import NotFound, Refused
from famulus.core.people import Address
from famulus.journal import Journal, outbox
from famulus.journal.database import Tx
from famulus.journal.records import NOBODYS, Space

_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # without 0, O, 1 and I
CODE_LENGTH = 8
CODE_SECONDS = LOCK_SECONDS = 3600
ASK_AGAIN_SECONDS = 600
PENDING_LIMIT = 3
FAILURE_LIMIT = 5


class Paired(Struct, frozen=True):
    platform: str
    user_id: str
    user_name: str = ""
    approved_at: float = 0
    owner: bool = False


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

    async def offer_code(self, platform: str, message: Incoming) -> None:
        """Nothing is sent while the platform is locked, too many are waiting, or this person has just had one."""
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
            if not (recent or len(others) >= PENDING_LIMIT or now < door.locked_until):
                request = Request(message.user, message.user_name, chat, _digest(code), now)
                self._doors.put_in(tx, platform, replace(door, requests=(*others, request)))
                outbox.enqueue(tx, Outgoing(chat, text, reply_to=message.id))

        await self._db.write(work)

    async def approve(self, platform: str, code: str, *, owner: bool) -> Paired:
        def work(tx: Tx) -> Paired | None:
            door, now = self._doors.get_in(tx, platform) or _Door(), time.time()
            if now < door.locked_until:
                minutes = (door.locked_until - now) // 60 + 1
                raise Refused(f"After {FAILURE_LIMIT} wrong codes, pairing is locked for {minutes:.0f} more minutes.")
            if not (request := next((r for r in door.live() if r.digest == _digest(code)), None)):
                locked = door.failures + 1 >= FAILURE_LIMIT
                after = (
                    _Door(door.requests, 0, now + LOCK_SECONDS) if locked else _Door(door.requests, door.failures + 1)
                )
                self._doors.put_in(tx, platform, after)
                return None
            person = Paired(platform, request.user_id, request.user_name, now, owner)
            self._doors.put_in(tx, platform, _Door(tuple(r for r in door.live() if r != request)))
            self._paired.put_in(tx, f"{platform}:{person.user_id}", person)
            outbox.enqueue(tx, Outgoing(request.chat, "You're in. Send your message again, or /help."))
            return person

        if person := await self._db.write(work):
            return person
        raise NotFound(f"That code is wrong or has run out. Have them write to the bot on {platform} for a new one.")


def _digest(code: str) -> str:
    return hashlib.sha256("".join(code.upper().replace("-", "").split()).encode(errors="replace")).hexdigest()
