"""Tying accounts to people, and shutting people out."""

from contextlib import suppress

from msgspec.structs import replace

from famulus.chat import targets
from famulus.chat.access import Access
from famulus.chat.pairing import Pairing
from famulus.core.channel import Incoming
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.people import OWNER
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.features.people import data
from famulus.journal.jobs import JobStore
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
    await People(engine.journal).link(person.id, *identities)
    await _adopt(engine, person, identities)


async def unlink(engine: Engine, person: Person, account: str) -> list[str]:
    """Returns it if a setting still lets it in."""
    await People(engine.journal).unlink(person.id, found := identity(engine, account))
    return await _unpair(engine, [found])


async def shut_out(engine: Engine, id: str) -> list[str]:
    """End their turns, pause their jobs and take their accounts. Returns those that a setting still lets in."""
    people, jobs, own = People(engine.journal), JobStore(engine.journal.db), [id]
    if await people.get(id):
        own = [identity for identity, whose in (await people.identities()).items() if whose == id]
        await people.remove(id)
    still_in = await _unpair(engine, own)
    why = "Its person was removed."
    for job in await jobs.all():
        if job.principal.id == id and job.state == "scheduled":
            await jobs.change(job.id, lambda job: replace(job, state="paused", next_run_at=None, paused_reason=why))
    await data.stop_turns(engine, id)
    return still_in


async def whose_data(engine: Engine, typed: str) -> str:
    """A person's id, from their name or an account. Someone who was never added goes by their account."""
    people = People(engine.journal)
    if ":" not in typed:
        return (await people.find(typed)).id
    if await data.exists(engine, typed):
        return typed
    id = (await people.identities()).get(account := identity(engine, typed), account)
    if id == account and not await data.exists(engine, id):
        raise NotFound(f"Nothing is stored for {one_line(typed, 60)}.")
    return id


async def _linkable(engine: Engine, id: str, accounts: list[str]) -> list[str]:
    identities = [identity(engine, account) for account in accounts]
    for each in identities:
        platform, _, user = each.partition(":")
        if platform == KEY:
            raise BadInput("Keys are made, not chosen: use --key.")
        manifest = engine.registry.all(Manifest).get(platform)
        if manifest and id != OWNER.id and user in await Access(engine, manifest).owners():
            raise Refused(
                f"{each} counts as the owner's account. If that is wrong, put your own id in "
                f"{manifest.variable_name('OWNER')} in .env."
            )
    return identities


async def _adopt(engine: Engine, person: Person, identities: list[str]) -> None:
    for each in identities:
        if await data.exists(engine, each):
            await data.hand_over(engine, each, person.principal)


async def _unpair(engine: Engine, identities: list[str]) -> list[str]:
    still_in = []
    for each in identities:
        platform, _, user = each.partition(":")
        with suppress(NotFound):
            await Pairing(engine.journal).revoke(platform, user)
        manifest = engine.registry.all(Manifest).get(platform)
        if manifest and await Access(engine, manifest).admits(Incoming("", "", user, direct=False)):
            still_in.append(each)
    return still_in
