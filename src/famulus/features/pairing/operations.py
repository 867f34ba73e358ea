"""What the owner can do about pairing: `famulus pairing`, `/pairing` and the Pairing page."""

from typing import Annotated, Any

from msgspec.structs import replace

from famulus.channels.dialects import literal
from famulus.chat import targets
from famulus.chat.access import Access, is_first_person
from famulus.chat.allowlists import Allowlists
from famulus.chat.owners import Owners
from famulus.chat.pairing import Paired, Pairing
from famulus.chat.shutting_out import shut_out
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.engine.engine import Engine
from famulus.engine.operation import Caller, Group, Option, Result, operation
from famulus.safety.people import People
from famulus.support.text import one_line

PAIRING = Group("pairing", "Let people in who wrote to the bot, and shut them out again.")


async def people(engine: Engine) -> list[dict[str, Any]]:
    """Everyone who is paired, is the owner, waits or is shut out."""
    pairing, owners = Pairing(engine.journal), Owners(engine)
    own, unconfirmed = await owners.accounts(), await owners.unconfirmed()

    def row(account: str, state: str, name: str = "", since: float = 0) -> dict[str, Any]:
        platform, _, user = account.partition(":")
        state = "unconfirmed" if account in unconfirmed else state
        who = {"platform": platform, "user_id": user, "user_name": name}
        return who | {"state": state, "since": since, "owner": account in own}

    paired = {f"{person.platform}:{person.user_id}": person for person in await pairing.approved()}
    return [
        *(row(account, "approved", person.user_name, person.approved_at) for account, person in paired.items()),
        *(row(account, "approved") for account in sorted(own - paired.keys())),
        *(row(f"{r.chat.platform}:{r.user_id}", "pending", r.user_name, r.at) for r in await pairing.pending()),
        *(row(account, "shut out") for account in await People(engine.journal).shut_out()),
    ]


@operation("pairing list", effect="read", private=True, default=True)
async def list_(caller: Caller) -> Result:
    """Show who is paired, who is waiting and who is shut out."""
    rows = await people(caller.engine)
    return Result(
        "" if rows else "Nobody is paired or waiting.",
        rows,
        ("platform", "user_id", "user_name", "state", "owner"),
        quoted="\n".join("{platform} {user_id} {user_name!r}: {state}".format(**row) for row in rows),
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
    user: Annotated[str, "Accept the code only if it was given to this user."] = "",
) -> Result:
    """Let in the person who was given this code."""
    engine, manifest = caller.engine, targets.platform(caller.engine, platform)
    await Owners(engine).accounts()  # settled before this person could count as a sign
    is_owner = await is_first_person(engine, manifest) if owner is None else owner
    person = await Pairing(engine.journal).approve(manifest.id, code, user_id=user)
    return await _welcome(caller, person, as_owner=is_owner)


@operation("pairing let-in", effect="widen", private=True)
async def let_in(caller: Caller, platform: str, user: str) -> Result:
    """Let someone in as a member, without a code. It also ends being shut out."""
    person = await Pairing(caller.engine.journal).let_in(*_account(caller, platform, user))
    return await _welcome(caller, person, as_owner=False)


async def _welcome(caller: Caller, person: Paired, *, as_owner: bool) -> Result:
    engine, account = caller.engine, f"{person.platform}:{person.user_id}"
    await (Owners(engine).add(account) if as_owner else People(engine.journal).let_back_in(account))
    who = f"{one_line(person.user_name, 64)} ({person.user_id})" if person.user_name else person.user_id
    who = literal(who) if caller.chat else who
    if account not in await Owners(engine).accounts():
        return Result(f"{who} is in, as a member. If that is you: `famulus users link owner {account}`", person)
    undo = caller.command(f"pairing revoke {person.platform} {person.user_id}")
    text = f"{who} is in, as the owner, with your memory and your conversations.\nIf that is not you: {undo}"
    return Result(text, replace(person, owner=True))


@operation("pairing ignore", effect="change", private=True)
async def ignore(caller: Caller, platform: str, user: str) -> str:
    """Give a stranger no more codes, and hear no more of them."""
    platform, user = _account(caller, platform, user)
    if await (pairing := Pairing(caller.engine.journal)).get(platform, user):
        raise Refused(
            f"{user} has been let in. To shut them out: {caller.command(f'pairing revoke {platform} {user}')}"
        )
    await pairing.ignore(platform, user)
    return f"{user} is ignored on {platform}."


@operation("pairing revoke", effect="change")
async def revoke(caller: Caller, platform: str, user: str) -> str:
    """Shut someone out, whatever the allowlists say, and pause their jobs. `let-in` undoes it."""
    platform, user = _account(caller, platform, user)
    engine, account = caller.engine, f"{platform}:{user}"
    manifest = targets.platform(engine, platform)
    access = Access(engine, manifest)
    is_in = user in await access.owners() or await access.knows(user) or Allowlists(engine, manifest).open_to_all()
    if not is_in and not await People(engine.journal).is_shut_out(account):
        raise NotFound(f"{user} is not let in on {platform}. `famulus pairing list` shows who is paired.")
    person = await shut_out(engine, account)
    return f"{user} is shut out on {platform}." if person == account else f"{person} is shut out, on every account."


@operation("pairing confirm", effect="widen", private=True)
async def confirm(caller: Caller, platform: str, user: str) -> str:
    """Say that an account which counts as the owner is indeed yours."""
    owners, account = Owners(caller.engine), ":".join(_account(caller, platform, user))
    if account not in await owners.accounts():
        raise NotFound(f"{account} is not the owner's. To make it so: `famulus users link owner {account}`")
    await owners.add(account)
    return f"{account} stays the owner's."


@operation("pairing demote", effect="change", private=True)
async def demote(caller: Caller, platform: str, user: str) -> str:
    """Make an account that counts as the owner a member, with data of its own."""
    platform, user = _account(caller, platform, user)
    await Owners(caller.engine).remove(f"{platform}:{user}")
    return f"{platform}:{user} is no longer the owner's. It is a member for as long as it is paired or on an allowlist."


def _account(caller: Caller, platform: str, user: str) -> tuple[str, str]:
    manifest = targets.platform(caller.engine, platform)
    if (spelled := manifest.user_id(user.strip())) in ("", "*"):
        raise BadInput("Give the person's id on that platform. /whoami shows it to them.")
    return manifest.id, spelled


@operation("pairing clear-pending", effect="change")
async def clear_pending(caller: Caller) -> str:
    """Make all codes that were given out worthless."""
    await Pairing(caller.engine.journal).clear_pending()
    return "No code is valid now."
