"""Who gets in, and which of them is the owner. Nobody does unless a rule says so."""

import re
from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import lru_cache

from famulus.chat.pairing import Paired, Pairing
from famulus.chat.targets import configured_home
from famulus.core.channel import Incoming
from famulus.core.people import OWNER, Principal
from famulus.core.platforms import Manifest, is_true
from famulus.engine.engine import Engine
from famulus.journal.records import NOBODYS, Space
from famulus.safety.people import People
from famulus.support.text import one_line

_SPACED_PHONE = re.compile(r"\+(?:[ ().-]{0,2}\d){7,15}(?![ ().-]*\d)")


_HOME_USERS = Space("home_users", str, NOBODYS)


@dataclass(frozen=True)
class BorrowedAccess:
    """In the registry of a profile that another's gateway serves: that one's rules say who gets in."""

    keeper: Engine
    name: str = "host"


def keeper_of(engine: Engine) -> Engine:
    return next((borrowed.keeper for borrowed in engine.registry.all(BorrowedAccess).values()), engine)


class Access:
    def __init__(self, engine: Engine, manifest: Manifest) -> None:
        engine = keeper_of(engine)
        self._engine, self._manifest = engine, manifest
        self._people = People(engine.journal)
        # Where a DM's id is not its user's, whose it is only shows when they write in it.
        self._home_users = engine.journal.space(_HOME_USERS)

    async def admits(self, message: Incoming) -> bool:
        """A bot has to be named: allowing everyone does not cover it."""
        return (self._open_to_all() and not message.from_bot) or await self._knows(message.user)

    async def identify(self, message: Incoming) -> Principal | None:
        """None for a stranger. A bot is never more than a guest."""
        if not await self.admits(message):
            return None
        user, name = message.user, one_line(message.user_name, 64)
        if not message.from_bot:
            if person := await self._people.by_platform(self._manifest.id, user):
                return Principal(person.id, person.name or name, person.role)
            home = configured_home(self._manifest, self._engine.config)
            if home and message.direct and home.chat == message.chat and not await self._home_users.get(str(home)):
                await self._home_users.put(str(home), user)
            if user in await self.owners():
                return Principal(OWNER.id, name, "owner")
        member = not message.from_bot and await self._knows(user)
        return Principal(f"{self._manifest.id}:{user}", name, "member" if member else "guest")

    async def unclaimed(self) -> bool:
        """Nothing says who belongs here."""
        home = configured_home(self._manifest, self._engine.config)
        return not (home or self._allowlisted() or self._named("OWNER") or await self._paired() or await self._linked())

    async def only_owner(self) -> bool:
        """Nobody else gets in."""
        paired = {person.user_id for person in await self._paired()}
        admitted = self._allowlisted() | paired | set(await self._linked())
        return not self._open_to_all() and admitted <= await self.owners()

    async def owners(self) -> set[str]:
        """What `famulus users` says of someone comes before any rule."""
        linked = await self._linked()
        return {user for user in (*await self._owners_by_rule(), *linked) if linked.get(user, OWNER.id) == OWNER.id}

    async def _owners_by_rule(self) -> Set[str]:
        paired = await self._paired()
        if chosen := self._named("OWNER") or {person.user_id for person in paired if person.owner}:
            return chosen
        if home := configured_home(self._manifest, self._engine.config):
            if (whose := self._manifest.user_id(home.chat)) in self._allowlisted() | {p.user_id for p in paired}:
                return {whose}
            if user := await self._home_users.get(str(home)):
                return {user}
        listed = self._named("ALLOWED_USERS") or self._allowlisted()
        return listed if len(listed) == 1 and "*" not in listed else set()

    async def _knows(self, user: str) -> bool:
        listed = user in self._allowlisted() | self._named("OWNER") or user in await self._linked()
        return listed or any(person.user_id == user for person in await self._paired())

    async def _linked(self) -> dict[str, str]:
        """Users, with their persons."""
        prefix, links = f"{self._manifest.id}:", await self._people.identities()
        return {identity.removeprefix(prefix): id for identity, id in links.items() if identity.startswith(prefix)}

    async def _paired(self) -> list[Paired]:
        return [p for p in await Pairing(self._engine.journal).approved() if p.platform == self._manifest.id]

    def _open_to_all(self) -> bool:
        switches = (self._manifest.variable_name("ALLOW_ALL_USERS"), "GATEWAY_ALLOW_ALL_USERS")
        return any(is_true(self._engine.config.env.get(name, "")) for name in switches) or "*" in self._allowlisted()

    def _allowlisted(self) -> frozenset[str]:
        """In the global list, `platform:user` counts on that platform only."""
        listed = _entries(self._engine.config.env.get("GATEWAY_ALLOWED_USERS", ""))
        entries = (entry.removeprefix(f"{self._manifest.id}:") for entry in listed)
        platforms = self._engine.registry.all(Manifest)
        ours = tuple(entry for entry in entries if entry.partition(":")[0] not in platforms)
        return self._named("ALLOWED_USERS") | _ids(ours, self._manifest.user_id)

    def _named(self, suffix: str) -> frozenset[str]:
        listed = self._engine.config.env.get(self._manifest.variable_name(suffix), "")
        return _ids(_entries(listed), self._manifest.user_id)


@lru_cache
def _entries(listed: str) -> tuple[str, ...]:
    listed = _SPACED_PHONE.sub(lambda number: number[0].replace(" ", ""), listed)
    # Brackets and quotes are a list's only at its edges: o'brien@example.org is not brien@example.org.
    entries = re.findall(r"[^\s,;，]+", re.sub(r"(?s)\A\s*\[(.*)\]\s*\Z", r"\1", listed))
    return tuple(name for entry in entries if (name := entry.strip("\"'")))


@lru_cache
def _ids(entries: tuple[str, ...], spell: Callable[[str], str]) -> frozenset[str]:
    return frozenset(entry if entry == "*" else spell(entry) for entry in entries) - {""}


async def is_first_person(engine: Engine, manifest: Manifest) -> bool:
    """Whether Famulus knows nobody yet, so that whoever is paired now must be its owner."""
    platforms = [other for other in engine.registry.all(Manifest).values() if other.enabled(engine.config)]
    return all([await Access(engine, platform).unclaimed() for platform in (manifest, *platforms)])
