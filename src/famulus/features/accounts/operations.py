"""Adding, listing, trying and removing accounts."""

from typing import Annotated, Unpack

from msgspec.structs import asdict

from famulus.core.errors import FamulusError, Refused
from famulus.engine.operation import Caller, Group, Option, Result, operation
from famulus.features.accounts import adding
from famulus.features.accounts.account import Use, accounts

ACCOUNTS = Group("accounts", "Connect your own mail, calendars and contacts.")
_USES: tuple[Use, ...] = ("mail", "calendar", "contacts")


@operation("accounts add", effect="widen")
async def add(
    caller: Caller, name: str, *, password: Annotated[str, Option(hidden=True)] = "", **wishes: Unpack[adding.Wishes]
) -> Result:
    """Connect an account, or change one. It is saved only if its servers let Famulus in."""
    if caller.way in ("slash", "tool"):
        raise Refused("A password does not belong in a conversation. Run this in a shell: famulus accounts add NAME")
    return await adding.save(caller.engine, await adding.plan(caller.config, name, wishes), password=password)


@operation("accounts list", effect="read", private=True, default=True)
async def list_(caller: Caller) -> Result:
    """Show the accounts, and never their passwords."""
    found = {each.name: (each, ", ".join(use for use in _USES if each.serves(use))) for each in accounts(caller.config)}
    rows = [{"name": name, "has": has, **asdict(account.settings)} for name, (account, has) in found.items()]
    text = "\n".join(f"- `{name}` {account.user}: {has}" for name, (account, has) in found.items())
    return Result(
        text or "There are no accounts. `famulus accounts add NAME` adds one.", rows, ("name", "address", "has")
    )


@operation("accounts test", effect="read", private=True)
async def test(caller: Caller, name: str = "") -> Result:
    """Log in to each server of an account, or of all. Nothing is sent or changed."""
    rows = [
        {"account": account.name, "server": use, "ok": not isinstance(outcome, FamulusError), "detail": str(outcome)}
        for account in accounts(caller.config, name=name)
        for use, outcome in (await adding.tried(account)).items()
    ]
    lines = (f"- {row['account']}, {row['server']}: {'' if row['ok'] else 'FAILED. '}{row['detail']}" for row in rows)
    failure = "" if all(row["ok"] for row in rows) else "Not every server let Famulus in."
    return Result("\n".join(lines) or "There are no accounts.", rows, failure=failure)


@operation("accounts remove", effect="change", aliases=("rm",))
async def remove(caller: Caller, name: str) -> str:
    """Forget an account and its password. Nothing on its servers is touched."""
    (account,) = accounts(caller.config, name=name or "?")
    await adding.forget(caller.engine, account)
    return f"Removed '{account.name}'. If it had an app password or a sign-in, you can withdraw that at the provider."
