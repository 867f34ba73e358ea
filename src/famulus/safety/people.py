"""The people who share this Famulus, and the accounts and keys by which each is known."""

import hashlib
import os
import re
import time
import unicodedata
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.people import OWNER, Principal, Role, is_the_owner
from famulus.journal import Journal
from famulus.journal.database import Tx
from famulus.journal.records import NOBODYS, Space
from famulus.support.text import did_you_mean, one_line

KEY, OIDC = "key", "oidc"
_KEY_PREFIX = "sk-famulus-"  # a shape that is redacted
_ID = r"[^\W_][\w.-]{0,23}"


class Person(Struct, frozen=True):
    id: str
    name: str = ""
    role: Role = "member"
    day: float | None = None
    """Dollars, instead of the role's limit."""
    month: float | None = None
    added_at: float = 0
    removed: bool = False
    """They are shut out, and their name is kept for as long as their data is, so that nobody inherits it."""

    @property
    def principal(self) -> Principal:
        return Principal(self.id, self.name, self.role)


_THE_OWNER = Person(OWNER.id, role="owner")


_PEOPLE = Space("people", Person, NOBODYS)
_IDENTITIES = Space("identities", str, NOBODYS)
_SHUT_OUT = Space("shut-out", str, NOBODYS)
"""Accounts that no allowlist lets in, each with its person. One that has no person stands for itself."""


class People:
    """An identity is `PLATFORM:USER`, `oidc:EMAIL`, `oidc:sub:ID`, or `key:` and the digest of an API key.

    The owner is always here, without having been added.
    """

    def __init__(self, journal: Journal) -> None:
        self._db = journal.db
        self._people, self._identities = journal.space(_PEOPLE), journal.space(_IDENTITIES)
        self._shut_out = journal.space(_SHUT_OUT)

    async def by_platform(self, platform: str, user: str) -> Principal | None:
        return await self._known_as(f"{platform}:{user}")

    async def by_key(self, key: str) -> Principal | None:
        return await self._known_as(_key_identity(key))

    async def by_account(self, subject: str, verified_email: str = "") -> Principal | None:
        """Someone who signed in with OIDC. Give an address only if the provider has verified it."""
        by_email = [f"{OIDC}:{verified_email.lower()}"] if _is_email(verified_email) else []
        return await self._known_as(f"{OIDC}:sub:{subject}", *by_email)

    async def get(self, id: str, *, even_removed: bool = False) -> Person | None:
        person = await self._db.read_inline(lambda tx: self._get(tx, id))
        return person if person and (even_removed or not person.removed) else None

    async def find(self, typed: str) -> Person:
        return await self._db.read(lambda tx: self._find(tx, typed))

    async def all(self) -> list[Person]:
        return list(({OWNER.id: _THE_OWNER} | await self._people.all()).values())

    async def identities(self) -> dict[str, str]:
        """With the id of the person that each belongs to."""
        return await self._identities.all()

    def identities_in(self, tx: Tx) -> dict[str, str]:
        return self._identities.all_in(tx)

    def linked_to(self, tx: Tx, identity: str) -> str | None:
        return self._identities.get_in(tx, identity)

    async def is_shut_out(self, account: str) -> bool:
        return await self._db.read_inline(lambda tx: self.is_shut_out_in(tx, account))

    def is_shut_out_in(self, tx: Tx, account: str) -> bool:
        return self._shut_out.get_in(tx, account) is not None

    async def is_out(self, id: str) -> bool:
        """Of a person, whether or not they were ever added."""
        person = await self.get(id, even_removed=True)
        return person.removed if person else await self.is_shut_out(id)

    async def shut_out(self) -> dict[str, str]:
        """Accounts, with their persons."""
        return await self._shut_out.all()

    async def shut_out_account(self, account: str) -> None:
        await self._shut_out.update(account, lambda person: person or account)

    async def let_back_in(self, account: str) -> None:
        """As the person that it was."""
        if (id := await self._shut_out.get(account)) and await self.get(id, even_removed=True):
            await self.link(id, account)
        elif id:
            await self._shut_out.delete(account)

    async def shut_out_accounts(self, id: str) -> list[str]:
        return [account for account, whose in (await self._shut_out.all()).items() if whose == id]

    async def add(self, person: Person, *identities: str) -> Person:
        person = replace(person, id=plain_id(person.id), added_at=time.time())
        if not re.fullmatch(_ID, person.id):
            raise BadInput(
                f"'{one_line(person.id, 40)}' cannot name a person. Use up to 24 letters, digits, dots and dashes."
            )

        def work(tx: Tx) -> Person:
            if (old := self._get(tx, person.id)) and old.removed:
                raise Refused(
                    f"{person.id} was removed, and their data is still here. `famulus users link` lets them back in, "
                    "and `famulus users erase` frees the name."
                )
            if old:
                raise Refused(f"{person.id} is there already. `famulus users link` adds an account to them.")
            self._people.put_in(tx, person.id, person)
            self.link_in(tx, person.id, *identities)
            return person

        return await self._db.write(work)

    async def change(self, id: str, **fields: Any) -> Person:
        def work(tx: Tx) -> Person:
            person = replace(self._find(tx, id), **fields)
            if is_the_owner(person.id) and person != replace(_THE_OWNER, name=person.name):
                raise Refused("The owner keeps their role, and their limits are those under spend_limit.")
            self._people.put_in(tx, person.id, person)
            return person

        return await self._db.write(work)

    async def link(self, id: str, *identities: str) -> None:
        """It lets someone who was removed back in."""

        def work(tx: Tx) -> None:
            if (person := self._find(tx, id)).removed:
                self._people.put_in(tx, person.id, replace(person, removed=False))
            self.link_in(tx, person.id, *identities)

        await self._db.write(work)

    def link_in(self, tx: Tx, id: str, *identities: str) -> None:
        for identity in identities:
            if (whose := self._identities.get_in(tx, identity)) not in (None, id):
                raise Refused(f"{identity} belongs to {whose}. First: famulus users unlink {whose} {identity}")
            self._identities.put_in(tx, identity, id)
            self._shut_out.put_in(tx, identity, None)

    def unlink_in(self, tx: Tx, identity: str) -> None:
        self._identities.put_in(tx, identity, None)

    async def new_key(self, id: str) -> str:
        """Only its digest is kept, so it cannot be shown again."""
        await self.link(id, _key_identity(key := _KEY_PREFIX + os.urandom(24).hex()))
        return key

    async def unlink(self, id: str, identity: str) -> None:
        """A key is named by the start of its digest, as `shown` gives it."""

        def work(tx: Tx) -> None:
            person = self._find(tx, id)
            if not (found := [own for own in self._own(tx, person.id) if identity in (own, shown(own))]):
                raise NotFound(f"{identity} is not linked to {person.id}. `famulus users list` shows what is.")
            self._identities.put_in(tx, found[0], None)

        await self._db.write(work)

    async def remove(self, id: str, *, erased: bool = False) -> None:
        """Their keys go, and their accounts are shut out. Their name goes only if their data has."""

        def work(tx: Tx) -> None:
            if is_the_owner((person := self._find(tx, id)).id):
                raise Refused("The owner cannot be removed.")
            for identity in self._own(tx, person.id):
                self._identities.put_in(tx, identity, None)
                if not identity.startswith(f"{KEY}:"):
                    self._shut_out.put_in(tx, identity, person.id)
            for account, whose in self._shut_out.all_in(tx).items():
                if erased and whose == person.id:  # or whoever is next given the name would inherit the account
                    self._shut_out.put_in(tx, account, account)
            self._people.put_in(tx, person.id, None if erased else replace(person, removed=True))

        await self._db.write(work)

    async def _known_as(self, *identities: str) -> Principal | None:
        def work(tx: Tx) -> Principal | None:
            ids = (self._identities.get_in(tx, identity) for identity in identities)
            return next((person.principal for id in ids if id and (person := self._get(tx, id))), None)

        return await self._db.read_inline(work)

    def _get(self, tx: Tx, id: str) -> Person | None:
        return self._people.get_in(tx, id) or (_THE_OWNER if is_the_owner(id) else None)

    def _find(self, tx: Tx, typed: str) -> Person:
        if person := self._get(tx, id := plain_id(typed)):
            return person
        hint = did_you_mean(id, [OWNER.id, *self._people.all_in(tx)])
        raise NotFound(f"Nobody is called '{one_line(typed, 40)}'.{hint} `famulus users list` shows everyone.")

    def _own(self, tx: Tx, id: str) -> list[str]:
        return [identity for identity, whose in self._identities.all_in(tx).items() if whose == id]


def plain_id(typed: str) -> str:
    return unicodedata.normalize("NFKC", typed).strip().lower()


def account_identity(account: str) -> str:
    """From an email address, or `sub:` and the provider's id."""
    if _is_email(account):
        return f"{OIDC}:{account.lower()}"
    if account.startswith("sub:") and account[4:]:
        return f"{OIDC}:{account}"
    raise BadInput("Write an OIDC account as oidc:EMAIL or oidc:sub:ID.")


def shown(identity: str) -> str:
    return identity[: len(KEY) + 9] if identity.startswith(f"{KEY}:") else identity


def _is_email(text: str) -> bool:
    return "@" in text and not text.lower().startswith("sub:")


def _key_identity(key: str) -> str:
    return f"{KEY}:{hashlib.sha256(key.encode(errors='replace')).hexdigest()}"
