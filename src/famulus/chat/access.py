"""Who gets in, and as whom. Nobody does unless a rule says so."""

from msgspec.structs import replace

from famulus.chat.allowlists import Allowlists
from famulus.chat.keeper import keeper_of
from famulus.chat.owners import Owners
from famulus.chat.pairing import Pairing
from famulus.chat.targets import configured_home, private_owner_chats
from famulus.core.channel import Incoming
from famulus.core.people import Address, Principal
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.journal.records import NOBODYS, Space
from famulus.safety.people import People
from famulus.support.text import one_line

_USUAL_IDS = Space("usual-ids", str, NOBODYS)
"""By `platform:lasting_id`, the id that an account goes by here."""


class Access:
    def __init__(self, engine: Engine, manifest: Manifest) -> None:
        engine = keeper_of(engine)
        self._engine, self._manifest = engine, manifest
        self._people, self._pairing = People(engine.journal), Pairing(engine.journal)
        self._lists, self._owners = Allowlists(engine, manifest), Owners(engine)

    async def admits(self, message: Incoming) -> bool:
        """A bot has to be named: allowing everyone does not cover it."""
        await self._owners.follow_settings()
        if await self._people.is_shut_out(self._account(message.user)):
            return False
        return (self._lists.open_to_all() and not message.from_bot) or await self.knows(message.user)

    async def identify(self, message: Incoming) -> Principal | None:
        """None for a stranger. A bot is never more than a guest."""
        if not await self.admits(message):
            return None
        account, name = self._account(message.user), one_line(message.user_name, 64)
        if message.from_bot:
            return Principal(account, name, "guest", message.forgeable)
        await self._owners.hear_from(self._manifest, message)
        if person := await self._people.by_platform(self._manifest.id, message.user):
            return Principal(person.id, person.name or name, person.role, message.forgeable)
        return Principal(account, name, "member" if await self.knows(message.user) else "guest", message.forgeable)

    async def knows(self, user: str) -> bool:
        """They are let in by name."""
        return user in self._lists.users() or await self._is_stored(user)

    async def under_usual_id(self, message: Incoming) -> Incoming:
        """An account stays the same person when the platform begins or ceases to show its phone number."""
        if not message.lasting_id:
            return message
        usual_ids, key = self._engine.journal.space(_USUAL_IDS), self._account(message.lasting_id)
        usual = await usual_ids.get(key)
        ids = [id for id in (usual, message.user, message.lasting_id) if id]
        standings = [await self._standing(id) for id in ids]
        user = ids[standings.index(max(standings))]
        message = replace(message, user=user, chat=user if message.chat == message.user else message.chat)
        if user != usual and await self.admits(message):
            await usual_ids.put(key, user)
        return message

    async def unclaimed(self) -> bool:
        """Nothing says who belongs here."""
        prefix = f"{self._manifest.id}:"
        linked = any(identity.startswith(prefix) for identity in await self._people.identities())
        paired = any(person.platform == self._manifest.id for person in await self._pairing.approved())
        home = configured_home(self._manifest, self._engine.config)
        return not (home or self._lists.users() or self._lists.owners() or paired or linked)

    async def owners(self) -> set[str]:
        prefix = f"{self._manifest.id}:"
        accounts = await self._owners.accounts(self._manifest)
        return {account.removeprefix(prefix) for account in accounts if account.startswith(prefix)}

    async def _standing(self, user: str) -> tuple[bool, bool, bool]:
        return await self._people.is_shut_out(self._account(user)), await self._is_stored(user), await self.knows(user)

    async def _is_stored(self, user: str) -> bool:
        platform = self._manifest.id
        return bool(await self._people.by_platform(platform, user) or await self._pairing.get(platform, user))

    def _account(self, user: str) -> str:
        return f"{self._manifest.id}:{user}"


async def is_first_person(engine: Engine, manifest: Manifest) -> bool:
    """Whether Famulus knows nobody yet, so that whoever is paired now must be its owner."""
    platforms = [other for other in engine.registry.all(Manifest).values() if other.enabled(engine.config)]
    unclaimed = [await Access(engine, platform).unclaimed() for platform in (manifest, *platforms)]
    return all(unclaimed) and not await Owners(engine).accounts()


async def private_chat_of_owner(engine: Engine, *among: Manifest) -> Address | None:
    """Never just the home channel, which others may read. A platform whose senders can be forged comes last."""
    manifests = [m for m in among or engine.registry.all(Manifest).values() if m.enabled(engine.config)]
    direct = await private_owner_chats(engine)
    for manifest in sorted(manifests, key=lambda manifest: manifest.forgeable):
        if chat := direct.get(manifest.id):
            return chat
        home = configured_home(manifest, engine.config)
        if home and not manifest.forgeable and manifest.user_id(home.chat) in await Access(engine, manifest).owners():
            return home
    return None
