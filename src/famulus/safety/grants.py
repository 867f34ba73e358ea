"""What a person or a job has been allowed: an exact action, a tool, a folder, a host, or a secret for a host."""

import time
from hashlib import sha256
from pathlib import PurePath
from typing import Literal

from msgspec import Struct

from famulus.core.errors import BadInput, NotFound
from famulus.journal import Journal
from famulus.journal.records import Space, Whose

GrantKind = Literal["action", "tool", "folder", "reading", "host", "secret", "recipient", "no-undo"]
"""`folder` may be changed, and `reading` is a hidden path that may be read.

`no-undo` is a file or folder that may be changed even when undo could not restore it.
"""


class Grant(Struct, frozen=True):
    id: str
    """A digest of all that it is limited to."""
    tool: str
    subject: str
    """With secrets masked."""
    cwd: str
    person: str
    unconfined: bool
    session: str
    """Empty for always."""
    granted_at: float
    kind: GrantKind = "action"
    host: str = ""
    """Where a secret may be sent."""
    job: str = ""
    """The only job that it holds for, if any."""


_GRANTS = Space("grants", Grant, Whose(person="person", session="session"))


def grant_of(kind: GrantKind, subject: str, person: str, *, host: str = "", session: str = "", job: str = "") -> Grant:
    """Any but an `action`, which the policy makes."""
    id = sha256(ascii((kind, subject, host, person, session, job)).encode()).hexdigest()[:16]
    return Grant(id, "", subject, "", person, False, session, time.time(), kind, host, job)


class Grants:
    def __init__(self, journal: Journal) -> None:
        self._records = journal.space(_GRANTS)

    async def get(self, id: str) -> Grant | None:
        return await self._records.get(id)

    async def add(self, grant: Grant) -> None:
        await self._records.put(grant.id, grant)

    async def all(self, person: str | None = None) -> list[Grant]:
        grants = (grant for grant in (await self._records.all()).values() if person in (None, grant.person))
        return sorted(grants, key=lambda grant: grant.granted_at)

    async def held(self, person: str, *, session: str = "", job: str = "") -> list[Grant]:
        """Those that count in this conversation or job."""
        return [grant for grant in await self.all(person) if grant.session in ("", session) and grant.job in ("", job)]

    async def waives_undo(self, path: str, person: str, *, job: str = "") -> bool:
        held = await self.held(person, job=job)
        return any(grant.kind == "no-undo" and PurePath(path).is_relative_to(grant.subject) for grant in held)

    async def revoke(self, which: str, person: str | None = None) -> list[Grant]:
        """`which` is an id or its start, an exact subject or host, or `all`. With `person`, only their own grants."""
        grants = await self.all(person)
        by_id = [grant for grant in grants if which and grant.id.startswith(which)]
        # A secret's host is granted with it, so taking a host back takes those grants too.
        chosen = [grant for grant in grants if which and which in ("all", grant.subject, grant.host)]
        if not chosen and which != "all":
            if not by_id:
                raise NotFound(f"There is no grant '{which}'. List the approvals to see their ids.")
            if len(by_id) > 1:
                raise BadInput(f"{len(by_id)} grants have an id that starts with '{which}'. Give more of it.")
            chosen = by_id
        for grant in chosen:
            await self._records.delete(grant.id)
        return chosen

    async def of_secrets(self) -> list[Grant]:
        return [grant for grant in await self.all() if grant.kind == "secret"]

    async def revoke_secret(self, name: str) -> None:
        """For when its value goes, since the next value under this name must not inherit its hosts."""
        for grant in await self.of_secrets():
            if grant.subject == name:
                await self._records.delete(grant.id)
