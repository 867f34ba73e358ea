"""Say who the people are, what they share, and export or erase their data."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from famulus.chat.owners import Owners
from famulus.chat.shutting_out import shut_out
from famulus.core.errors import Refused
from famulus.core.people import OWNER, Role, is_the_owner
from famulus.engine.budget import personal_limits
from famulus.engine.engine import Engine
from famulus.features.people import accounts, data, sharing
from famulus.features.people.export import export as export_data
from famulus.features.snapshots import taking
from famulus.safety.people import People, Person, shown
from famulus.ui.cli.context import current_config, pass_engine, with_engine
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import confirm, json_option, print_listing, say, warn

_ROLE = click.Choice(get_args(Role), case_sensitive=False)
_KIND = click.Choice(("skill", "memory"), case_sensitive=False)
_key_option = click.option("--key", is_flag=True, help="Also make them an API key, which is shown once.")
_accounts_argument = click.argument("typed", metavar="[ACCOUNT]...", nargs=-1)


def _dollars(text: str) -> float | None:
    """None for the role's limit."""
    if text.lower() == "role":
        return None
    try:
        if 0 <= (amount := float(text.strip("$ "))) < math.inf:
            return amount
    except ValueError:
        pass
    raise click.BadParameter(f"'{text}' is no limit. Give dollars, such as 2.50, or 'role'.")


def _details(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--month", metavar="DOLLARS", help="Their limit for a month, or 'role' for their role's."),
        click.option("--day", metavar="DOLLARS", help="Their limit for a day, or 'role' for their role's."),
        click.option("--name", metavar="TEXT", help="What the model calls them."),
        click.option("--role", type=_ROLE, help="A new person is a member."),
    ):
        function = option(function)
    return function


def _given(details: dict[str, str | None]) -> dict[str, Any]:
    given = {field: text for field, text in details.items() if text is not None}
    return {field: _dollars(text) if field in ("day", "month") else text for field, text in given.items()}


@click.group(cls=Verbs, default="list")
def command() -> None:
    """Say who the people are, what they share, and export or erase their data.

    An ACCOUNT is PLATFORM:USER, such as telegram:123, or oidc:EMAIL, or oidc:sub:ID.
    """


@command.command("list")
@json_option
@pass_engine
async def list_(engine: Engine, as_json: bool) -> None:
    """Show everyone who was added, with their accounts and limits."""
    people, found = People(engine.journal), []
    await Owners(engine).accounts()  # stores those that the settings name
    identities = await people.identities()
    for person in await people.all():
        limits = await personal_limits(engine.config, engine.journal, person.principal)
        found.append(
            {"id": person.id, "name": person.name, "role": "removed" if person.removed else person.role}
            | {"day": None, "month": None, **{limit.setting: limit.dollars for limit in limits}}
            | {"accounts": [shown(identity) for identity, whose in identities.items() if whose == person.id]}
        )
    print_listing(found, ("id", "name", "role", "day", "month", "accounts"), as_json=as_json)


@command.command()
@click.argument("person")
@_accounts_argument
@_details
@_key_option
def add(person: str, typed: tuple[str, ...], key: bool, **details: str | None) -> None:
    """Add a person. Their accounts are let in, and bring along what they have gathered."""
    wanted = Person(person, **_given(details))

    async def work(engine: Engine) -> None:
        added = await accounts.add(engine, wanted, list(typed))
        say(f"Added {added.id}, with the role {added.role}.")
        if key:
            await _show_new_key(engine, added)

    with_engine(work)


@command.command()
@click.argument("person")
@_accounts_argument
@_key_option
def link(person: str, typed: tuple[str, ...], key: bool) -> None:
    """Tie more accounts, or a new API key, to a person. You are `owner`."""
    if not (typed or key):
        raise click.UsageError("Give an account, such as telegram:123, or --key.")

    async def work(engine: Engine) -> None:
        await accounts.link(engine, found := await People(engine.journal).find(person), list(typed))
        if typed:
            say(f"Linked to {found.id}: {', '.join(typed)}")
        if key:
            await _show_new_key(engine, found)

    with_engine(work)


@command.command()
@click.argument("person")
@click.argument("account")
@pass_engine
async def unlink(engine: Engine, person: str, account: str) -> None:
    """Take an account or a key, as `list` shows it, from a person. Their data stays theirs."""
    if await accounts.unlink(engine, await People(engine.journal).find(person), account):
        warn(f"An allowlist or an allow-all switch in .env still lets {account} in, as someone new.")
    say(f"{account} is no longer linked.")


@command.command("set")
@click.argument("person")
@_details
def set_(person: str, **details: str | None) -> None:
    """Change a person's role, name or limits, from their next message on."""
    if not (fields := _given(details)):
        raise click.UsageError("Give --role, --name, --day or --month.")
    say(f"Changed {with_engine(lambda engine: People(engine.journal).change(person, **fields)).id}.")


@command.command()
@click.argument("person")
@pass_engine
async def remove(engine: Engine, person: str) -> None:
    """Shut a person or an account out, and pause their jobs. Their data stays, and `link` lets them back in."""
    id = await shut_out(engine, await accounts.whom(engine, person))
    say(f"Removed {id}. Their data is still here: see `famulus users export` and `famulus users erase`.")


@command.command()
@click.argument("person")
@click.argument("file", type=click.Path(path_type=Path))
@pass_engine
async def export(engine: Engine, person: str, file: Path) -> None:
    """Write all of a person's data to a new ZIP file. Someone who was never added goes by their account."""
    await export_data(engine, await accounts.whose_data(engine, person), file)
    say(f"Wrote {file}.")


@command.command()
@click.argument("person")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def erase(person: str, yes: bool) -> None:
    """Remove a person, and delete their conversations, memory, skills, jobs and files for good."""
    if is_the_owner(id := with_engine(lambda engine: accounts.whose_data(engine, person))):
        raise Refused(data.NOT_THE_OWNER)
    in_groups = with_engine(lambda engine: data.traces_in_groups(engine, id))
    for line in dict.fromkeys(trace.shown for trace in in_groups):
        say(f"In a group: {line}")
    confirm(f"Erase all of {id}'s data? This cannot be undone.", yes=yes)

    async def work(engine: Engine) -> None:
        if id not in await People(engine.journal).identities():  # else it is what a linked account had before
            await shut_out(engine, id)
        say(f"Erased {id}. Conversations deleted: {await data.erase(engine, id)}.")
        say("Not covered: folders outside the home, containers, chat platforms and providers.")
        say(taking.still_in_backups(engine.config.home))

    with_engine(work)


@command.command()
@click.argument("kind", type=_KIND)
@click.argument("words", nargs=-1, required=True)
@click.option("--from", "person", default=OWNER.id, metavar="PERSON", help="Someone else's, with their consent.")
@pass_engine
async def share(engine: Engine, kind: str, words: tuple[str, ...], person: str) -> None:
    """Give all members a copy of a skill, or of the memory entry that holds these words."""
    config = engine.config.for_person(await accounts.whose_data(engine, person))
    copy = sharing.share_skill if kind == "skill" else sharing.share_note
    say(f"Shared: {copy(config, ' '.join(words))}")


@command.command()
@click.argument("kind", type=_KIND)
@click.argument("words", nargs=-1, required=True)
def unshare(kind: str, words: tuple[str, ...]) -> None:
    """Take a shared skill or entry back. The original stays."""
    drop = sharing.unshare_skill if kind == "skill" else sharing.unshare_note
    say(f"No longer shared: {drop(current_config(), ' '.join(words))}")


@command.command()
@json_option
def shared(as_json: bool) -> None:
    """Show what is shared."""
    config = current_config()
    rows = [{"kind": "skill", "text": name} for name in sharing.skills(config)]
    rows += [{"kind": "memory", "text": entry} for entry in sharing.notes(config)]
    print_listing(rows, ("kind", "text"), as_json=as_json, empty="Nothing is shared.")


async def _show_new_key(engine: Engine, person: Person) -> None:
    say(f"The API key of {person.id}, which cannot be shown again:\n{await People(engine.journal).new_key(person.id)}")
