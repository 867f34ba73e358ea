"""Tying accounts to people."""

from contextlib import suppress

from famulus.chat import targets
from famulus.chat.allowlists import Allowlists
from famulus.chat.owners import Owners
from famulus.chat.pairing import Pairing
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.people import is_the_owner
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.features.people import data
from famulus.safety.people import KEY, OIDC, People, Person, account_identity
from famulus.support.text import one_line


def identity(engine: Engine, typed: str) -> str:
    """In the form that the platform itself gives."""
    kind, _, rest = (part.strip() for part in typed.partition(":"))
    if kind.lower() == OIDC:
        return account_identity(rest)
    if kind.lower() == KEY:
        return f"{KEY}:{rest}"
    if rest not in ("", "*") and (user := (manifest := targets.platform(engine, kind)).user_id(rest)):
        return f"{manifest.id}:{user}"
    raise BadInput(f"'{one_line(typed, 60)}' is no account. Write PLATFORM:USER, oidc:EMAIL or oidc:sub:ID.")


async def add(engine: Engine, person: Person, accounts: list[str]) -> Person:
    identities = await _linkable(engine, person.id, accounts)
    person = await People(engine.journal).add(person, *identities)
    await _adopt(engine, person, identities)
    return person


async def link(engine: Engine, person: Person, accounts: list[str]) -> None:
    identities = await _linkable(engine, person.id, accounts)
    for each in identities:
        if is_the_owner(person.id) and _is_chat_account(each):
            await Owners(engine).add(each)
    await People(engine.journal).link(person.id, *identities)
    await _adopt(engine, person, identities)


async def unlink(engine: Engine, person: Person, account: str) -> bool:
    """Returns whether a setting still lets it in."""
    platform, _, user = (found := identity(engine, account)).partition(":")
    if is_the_owner(person.id) and _is_chat_account(found):
        await Owners(engine).remove(found)
    else:
        await People(engine.journal).unlink(person.id, found)
    with suppress(NotFound):
        await Pairing(engine.journal).revoke(platform, user)
    if not (manifest := engine.registry.all(Manifest).get(platform)):
        return False
    lists = Allowlists(engine, manifest)
    return lists.open_to_all() or user in lists.users()


async def whom(engine: Engine, typed: str) -> str:
    """A person's id or an account, whether or not anything is stored for it."""
    return identity(engine, typed) if ":" in typed else (await People(engine.journal).find(typed)).id


async def whose_data(engine: Engine, typed: str) -> str:
    """A person's id, from their name or an account. Someone who was never added goes by their account."""
    people = People(engine.journal)
    if ":" not in typed:
        return (await people.find(typed)).id
    if await data.exists(engine, typed):
        return typed
    id = (await people.shut_out() | await people.identities()).get(account := identity(engine, typed), account)
    if id == account and not await data.exists(engine, id):
        raise NotFound(f"Nothing is stored for {one_line(typed, 60)}.")
    return id


async def _linkable(engine: Engine, id: str, accounts: list[str]) -> list[str]:
    identities = [identity(engine, account) for account in accounts]
    platforms = [targets.platform(engine, each.partition(":")[0]) for each in identities if _is_chat_account(each)]
    owners = await Owners(engine).accounts(*platforms)
    for each in identities:
        if each.startswith(f"{KEY}:"):
            raise BadInput("Keys are made, not chosen: use --key.")
        if each in owners and not is_the_owner(id):
            raise Refused(f"{each} counts as the owner's account. If that is wrong: famulus users unlink owner {each}")
    return identities


def _is_chat_account(identity: str) -> bool:
    return identity.partition(":")[0] not in (KEY, OIDC)


async def _adopt(engine: Engine, person: Person, identities: list[str]) -> None:
    for each in identities:
        if await data.exists(engine, each):
            await data.hand_over(engine, each, person.principal)
