"""Approved users, and which of them is the owner: the other agents have no such notion."""

from collections import defaultdict

from msgspec.structs import replace

from famulus.chat.access import Access
from famulus.chat.pairing import Pairing
from famulus.core.people import OWNER, Principal
from famulus.core.platforms import Manifest
from famulus.migrate.model import Imported
from famulus.migrate.reading import words
from famulus.migrate.writers.move import Move


class Owners(dict[str, set[str]]):
    """By chat platform."""

    def principal(self, platform: str, user: str) -> Principal:
        return OWNER if not user or user in self.get(platform, {user}) else Principal(f"{platform}:{user}")


async def carry(move: Move, found: Imported) -> Owners:
    users, owners = _users(found), Owners()
    for person in found.people:
        name = f"{person.platform}:{person.user_id}"
        with move.attempt("approved users", name):
            is_new = not move.receipts.get("person", name)
            if is_new and move.engine:
                pairing = Pairing(move.engine.journal)
                if is_new := all(name != f"{p.platform}:{p.user_id}" for p in await pairing.approved()):
                    unclaimed = await Access(move.engine, _manifest(move, person.platform)).unclaimed()
                    await pairing.add(replace(person, owner=unclaimed and len(users[person.platform]) == 1))
            move.receipts.put("person", name)
            move.report.add("moved" if is_new else "present", "approved users", name)
    for platform, ids in users.items() if move.engine else ():
        assert move.engine
        manifest = _manifest(move, platform)
        named = await Access(move.engine, manifest).owners()
        owners[platform] = named or (ids if len(ids) == 1 else set())
        if not named and ids:
            why = (
                f"Nothing says which user is you. Set {manifest.variable_name('OWNER')} in .env to your id, and "
                "migrate again. The others are members, who do not see your memory or your conversations."
            )
            move.report.add("check", "approved users", platform, why)
    return owners


def _users(found: Imported) -> dict[str, set[str]]:
    """Everyone who was let in, or had a conversation."""
    users: dict[str, set[str]] = defaultdict(set)
    for person in found.people:
        users[person.platform].add(person.user_id)
    for name, value in found.variables.items():
        if name.endswith("_ALLOWED_USERS") and not name.startswith("GATEWAY") and "_GROUP_" not in name:
            users[name.removesuffix("_ALLOWED_USERS").lower()].update(set(words(value)) - {"*"})
    for conversation in found.conversations:
        if conversation.chat and conversation.user:
            users[conversation.chat.platform].add(conversation.user)
    return users


def _manifest(move: Move, platform: str) -> Manifest:
    known = move.engine.registry.all(Manifest) if move.engine else {}
    return known.get(platform) or Manifest(platform, platform, "", ())
