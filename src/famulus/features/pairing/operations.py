"""What the owner can do about pairing: `famulus pairing`, `/pairing` and the Pairing page."""

from typing import Annotated

from famulus.chat import targets
from famulus.chat.access import Access, is_first_person
from famulus.chat.pairing import Pairing
from famulus.core.platforms import Manifest
from famulus.engine.operation import Caller, Group, Option, Result, operation

PAIRING = Group("pairing", "Let people in who wrote to the bot, and shut them out again.")


@operation("pairing list", effect="read", private=True, default=True)
async def list_(caller: Caller) -> Result:
    """Show who is paired, and who is waiting. Only they can tell you their code."""
    engine, pairing = caller.engine, Pairing(caller.engine.journal)
    manifests, people = engine.registry.all(Manifest), []
    for p in await pairing.approved():
        owners = await Access(engine, manifests[p.platform]).owners() if p.platform in manifests else ()
        people.append((p.platform, p.user_id, p.user_name, "approved", p.approved_at, p.user_id in owners))
    people += [(r.chat.platform, r.user_id, r.user_name, "pending", r.at, False) for r in await pairing.pending()]
    fields = ("platform", "user_id", "user_name", "state", "since", "owner")
    return Result(
        "" if people else "Nobody is paired or waiting.",
        [dict(zip(fields, person, strict=True)) for person in people],
        ("platform", "user_id", "user_name", "state", "owner"),
        quoted="\n".join(f"{platform} {id} {name!r}: {state}" for platform, id, name, state, *_ in people),
    )


@operation("pairing approve", effect="widen", private=True)
async def approve(
    caller: Caller,
    platform: str,
    code: str,
    *,
    owner: Annotated[
        bool | None, "Whether it is you. By default only the very first person is.", Option("--owner/--member")
    ] = None,
) -> Result:
    """Let in the person who was given this code."""
    engine, manifest = caller.engine, targets.platform(caller.engine, platform)
    is_owner = await is_first_person(engine, manifest) if owner is None else owner
    person = await Pairing(engine.journal).approve(manifest.id, code, owner=is_owner)
    who = f"{person.user_name} ({person.user_id})" if person.user_name else person.user_id
    if person.user_id not in await Access(engine, manifest).owners():
        variable = manifest.variable_name("OWNER")
        return Result(f"{who} is in, as a member. If that is you, set {variable}={person.user_id}.", person)
    undo = caller.command(f"pairing revoke {manifest.id} {person.user_id}")
    text = f"{who} is in, as the owner, with your memory and your conversations.\nIf that is not you: {undo}"
    return Result(text, person)


@operation("pairing revoke", effect="change")
async def revoke(caller: Caller, platform: str, user: str) -> str:
    """Shut a paired person out, from their next message on. An allowlist that names them still lets them in."""
    await Pairing(caller.engine.journal).revoke(platform.lower(), user)
    return f"{user} is no longer paired on {platform}."


@operation("pairing clear-pending", effect="change")
async def clear_pending(caller: Caller) -> str:
    """Make all codes that were given out worthless."""
    await Pairing(caller.engine.journal).clear_pending()
    return "No code is valid now."
