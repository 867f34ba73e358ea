"""Who is signed in. Only digests of links and cookies are stored, so a copy of the journal lets nobody in."""

import hashlib
import hmac
import secrets
import time

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import Refused
from famulus.core.people import OWNER, Principal
from famulus.engine.engine import Engine
from famulus.journal.database import Tx
from famulus.journal.records import Records, Space, Whose
from famulus.safety.people import People

LINK_SECONDS = 3600
VISIT_SECONDS = 30 * 86400


class Account(Struct, frozen=True):
    issuer: str
    subject: str
    email: str = ""
    """Only if the provider has verified it."""


class LoginSession(Struct, frozen=True):
    """Of a person who was given a link, or of an OIDC account."""

    person: str = ""
    account: Account | None = None
    granted_at: float = 0
    expires_at: float = 0
    key: str = ""
    """The digest of what the browser must send with every request."""
    is_script: bool = False
    """No browser holds its cookie, so the cookie alone may read."""

    @property
    def ticket(self) -> str:
        """It stands in for the key in an address, and only reads."""
        return digest(f"ticket {self.key}")

    def has_key(self, key: str) -> bool:
        return hmac.compare_digest(self.key, digest(key))

    def has_ticket(self, ticket: str) -> bool:
        return hmac.compare_digest(digest(self.ticket), digest(ticket))


_LINKS = Space("dashboard-links", LoginSession, Whose(person="person"))
_VISITS = Space("dashboard-visits", LoginSession, Whose(person="person"))


class LoginSessions:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._db = engine, engine.journal.db
        self._links = engine.journal.space(_LINKS)
        self._visits = engine.journal.space(_VISITS)
        self.topic = self._visits.topic

    async def link(self, origin: str, person: str = OWNER.id) -> str:
        token = await self._add(self._links, LoginSession(person, granted_at=time.time()), LINK_SECONDS)
        return f"{origin}/sign-in?token={token}"

    async def redeem(self, token: str) -> LoginSession | None:
        """A link works once."""

        def work(tx: Tx) -> LoginSession | None:
            if link := self._links.get_in(tx, digest(token)):
                self._links.put_in(tx, digest(token), None)
            return link if link and link.expires_at > time.time() else None

        return await self._db.write(work)

    async def begin(self, visit: LoginSession) -> tuple[str, str]:
        """The cookie and the key.

        A browser sends a cookie to every port of a host, and so to any local server that the agent starts. It keeps
        the key in storage of this port's own, and no later page repeats it, so a cookie alone gets nothing.
        """
        if not await self.principal(visit):
            name = visit.account and (visit.account.email or f"sub:{visit.account.subject}")
            advice = f" To let it in, the owner runs: famulus users link PERSON oidc:{name}" if name else ""
            raise Refused(f"That account is not known here.{advice}")
        key = secrets.token_urlsafe(32)
        return await self._add(self._visits, replace(visit, key=digest(key)), VISIT_SECONDS), key

    async def find(self, cookie: str) -> LoginSession | None:
        visit = await self._visits.get(digest(cookie)) if cookie else None
        return visit if visit and visit.expires_at > time.time() else None

    async def principal(self, visit: LoginSession) -> Principal | None:
        """Asked for every request, so that a change of role or a removal holds at once."""
        people, oidc = People(self._engine.journal), self._engine.config.settings.dashboard.oidc
        if not (account := visit.account):
            person = await people.get(visit.person)
            # Not someone else who was added later under the same name.
            return person.principal if person and person.added_at <= visit.granted_at else None
        if account.issuer != oidc.issuer:
            return None
        emails = {owner.lower() for owner in oidc.owners if "@" in owner and not owner.startswith("sub:")}
        if f"sub:{account.subject}" in oidc.owners or account.email.lower() in emails:
            return OWNER
        return await people.by_account(account.subject, account.email)

    async def end(self, cookie: str) -> None:
        await self._visits.delete(digest(cookie))

    async def end_all(self) -> None:
        def work(tx: Tx) -> None:
            for records in (self._links, self._visits):
                for name in records.all_in(tx):
                    records.put_in(tx, name, None)

        await self._db.write(work)

    async def _add(self, records: Records[LoginSession], visit: LoginSession, seconds: float) -> str:
        token, now = secrets.token_urlsafe(32), time.time()

        def work(tx: Tx) -> None:
            for name, old in records.all_in(tx).items():
                if old.expires_at < now:
                    records.put_in(tx, name, None)
            records.put_in(tx, digest(token), replace(visit, expires_at=now + seconds))

        await self._db.write(work)
        return token


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
