"""Let people in who wrote to the bot, and shut them out again."""

from typing import Any

import click

from famulus.chat import targets
from famulus.chat.access import Access, is_first_person
from famulus.chat.pairing import Pairing
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.ui.cli.context import with_engine
from famulus.ui.cli.output import json_option, print_listing, say


@click.group(invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """Let people in who wrote to the bot, and shut them out again."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_)


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show who is paired, and who is waiting. Only they can tell you their code."""

    async def rows(engine: Engine) -> list[dict[str, Any]]:
        pairing, manifests = Pairing(engine.journal), engine.registry.all(Manifest)
        owners = {id: await Access(engine, manifest).owners() for id, manifest in manifests.items()}
        people = [
            (p.platform, p.user_id, p.user_name, "approved", p.approved_at, p.user_id in owners.get(p.platform, ()))
            for p in await pairing.approved()
        ]
        people += [(r.chat.platform, r.user_id, r.user_name, "pending", r.at, False) for r in await pairing.pending()]
        fields = ("platform", "user_id", "user_name", "state", "since", "owner")
        return [dict(zip(fields, person, strict=True)) for person in people]

    columns = ("platform", "user_id", "user_name", "state", "owner")
    print_listing(with_engine(rows), columns, as_json=as_json, empty="Nobody is paired or waiting.")


@command.command()
@click.argument("platform")
@click.argument("code")
@click.option("--owner/--member", default=None, help="Whether it is you. By default only the very first person is.")
def approve(platform: str, code: str, owner: bool | None) -> None:
    """Let in the person who was given this code."""

    async def work(engine: Engine) -> None:
        manifest = targets.platform(engine, platform)
        is_owner = await is_first_person(engine, manifest) if owner is None else owner
        person = await Pairing(engine.journal).approve(manifest.id, code, owner=is_owner)
        who = f"{person.user_name} ({person.user_id})" if person.user_name else person.user_id
        if person.user_id in await Access(engine, manifest).owners():
            say(f"{who} is in, as the owner, with your memory and your conversations.")
            say(f"If that is not you: famulus pairing revoke {manifest.id} {person.user_id}")
        else:
            say(f"{who} is in, as a member. If that is you, set {manifest.variable_name('OWNER')}={person.user_id}.")

    with_engine(work)


@command.command()
@click.argument("platform")
@click.argument("user")
def revoke(platform: str, user: str) -> None:
    """Shut a paired person out, from their next message on. An allowlist that names them still lets them in."""
    with_engine(lambda engine: Pairing(engine.journal).revoke(platform.lower(), user))
    say(f"{user} is no longer paired on {platform}.")


@command.command("clear-pending")
def clear_pending() -> None:
    """Make all codes that were given out worthless."""
    with_engine(lambda engine: Pairing(engine.journal).clear_pending())
    say("No code is valid now.")
