"""Commands that show and change what runs unasked."""

from famulus.core.errors import BadInput
from famulus.engine.commands import Invocation, command
from famulus.engine.registry import Registry
from famulus.safety.grants import Grant, Grants
from famulus.support.text import one_line


@command("yolo", usage="[on|off]", owner_only=True)
async def yolo(call: Invocation) -> str:
    """Turn approval questions off or on for this conversation."""
    wanted = {"": not call.session.info.options.yolo, "on": True, "off": False}.get(call.argument.lower())
    if wanted is None:
        raise BadInput("Use /yolo, /yolo on or /yolo off.")
    await call.session.configure(yolo=wanted)
    if not wanted:
        return f"Approvals follow your settings again (mode: {call.engine.config.settings.approvals.mode})."
    protection = (await call.session.host()).protection
    contained = protection.confined or protection.disposable
    sandbox = (
        "The sandbox stays on." if contained else "**There is no sandbox here**, so commands have all your rights."
    )
    return (
        f"This conversation now runs destructive commands without asking. {sandbox} "
        "Forbidden commands and `approvals.deny` are still refused. /yolo turns the questions back on."
    )


@command("approvals", usage="[revoke ID|all]")
async def approvals(call: Invocation) -> str:
    """List or revoke lasting approvals."""
    grants, info = Grants(call.engine.journal), call.session.info
    person = None if call.principal.role == "owner" else call.principal.id
    verb, _, which = call.argument.partition(" ")
    if verb == "revoke" and which.strip():
        return f"Grants revoked: {len(await grants.revoke(which.strip(), person))}."
    if call.argument not in ("", "list"):
        raise BadInput("Use /approvals, /approvals revoke ID or /approvals revoke all.")
    # Commands that were approved elsewhere are not for a group to read.
    sessions = (info.id,) if info.shared else (info.id, "")
    lines = [_line(grant) for grant in await grants.all(person) if grant.session in sessions]
    mode = "off (/yolo)" if info.options.yolo else call.engine.config.settings.approvals.mode
    listing = "\n".join(lines) + "\n\n`/approvals revoke ID` takes one back." if lines else "No lasting approvals here."
    return f"Mode: {mode}.\n\n{listing}"


def _line(grant: Grant) -> str:
    scope = "this session" if grant.session else "always"
    outside = ", outside the sandbox" if grant.unconfined else ""
    subject, folder = (one_line(text, 120).replace("`", "'") or "-" for text in (grant.subject, grant.cwd))
    return f"- `{grant.id}` `{subject}` in `{folder}` ({scope}{outside})"


def register(registry: Registry) -> None:
    registry.add(yolo, approvals)
