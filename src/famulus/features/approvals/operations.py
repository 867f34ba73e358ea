"""Giving, listing and taking back what the agent may reach."""

import posixpath
import re
from pathlib import Path
from typing import Annotated

from msgspec.structs import asdict

from famulus.channels.email import ADDRESS
from famulus.chat.session_keys import Routes
from famulus.config.editing import set_secret, unset_secret
from famulus.core.errors import BadInput, NotFound
from famulus.core.host import with_home
from famulus.core.people import OWNER
from famulus.engine import toolsets
from famulus.engine.operation import ANYONE, PROSE, Caller, Group, Option, Result, WrongUsage, operation
from famulus.features.access.folders import grantable
from famulus.safety.grants import Grant, GrantKind, Grants, grant_of
from famulus.safety.network.addresses import Place
from famulus.safety.secrets import PASTED
from famulus.support.text import did_you_mean, one_line

ALLOW = Group("allow", "Let the agent reach a folder, a host or a recipient, or use a secret or a tool.")
APPROVALS = Group("approvals", "List or revoke what the agent was granted.")
SECRETS = Group("secrets", "Keep tokens that commands can use for their hosts, but never see.")

Job = Annotated[str, "Only for the job with this id or name.", Option("--job", metavar="JOB")]


@operation("allow folder", effect="widen")
async def allow_folder(
    caller: Caller,
    path: str,
    *,
    read_only: Annotated[bool, "Only let a hidden file or folder be read."] = False,
    job: Job = "",
    group: Annotated[str, "For everyone in this group. In a group it is that one.", Option(metavar="ADDRESS")] = "",
) -> Result:
    """Let commands and file tools change a folder."""
    host = await caller.engine.host("local")
    path = with_home(path, host)
    if (group or not job) and (group := await _group(caller, group)):
        host = await caller.engine.host("local", person=group, role="owner")
    if not (posixpath.isabs(path) or caller.way == "shell"):
        raise BadInput("Give the whole path, starting with / or ~/.")
    found = grantable(host, path, read_only=read_only)
    if not Path(found).exists():
        raise BadInput(f"There is no folder {found}. Make it first.")
    return await give(caller, "reading" if read_only else "folder", found, job=job, group=group)


async def _group(caller: Caller, typed: str) -> str:
    if not typed:
        return str(caller.chat) if caller.shared and caller.chat else ""
    if typed not in await Routes(caller.engine).groups():
        raise NotFound(f"No group {one_line(typed, 60)} has talked to me. /whoami in the group shows its address.")
    return typed


@operation("allow no-undo", effect="widen")
async def allow_no_undo(caller: Caller, path: str, *, job: Job = "") -> Result:
    """Let a file, or what is in a folder, be changed even when undo could not restore it."""
    path = with_home(path, await caller.engine.host("local")) if path.startswith("~") else path
    if not (posixpath.isabs(path) or caller.way == "shell"):
        raise BadInput("Give the whole path, starting with / or ~/.")
    return await give(caller, "no-undo", str(Path(path).resolve()), job=job)


@operation("allow host", effect="widen")
async def allow_host(caller: Caller, host: Annotated[str, Option(metavar="HOST[:PORT]")], *, job: Job = "") -> Result:
    """Let the agent read from a host and send to it."""
    return await give(caller, "host", str(Place.parse(host)), job=job)


@operation("allow secret", effect="widen")
async def allow_secret(
    caller: Caller, name: str, host: Annotated[str, Option(metavar="HOST[:PORT]")], *, job: Job = ""
) -> Result:
    """Let a secret that is already in .env or the environment be sent to a host."""
    if not caller.engine.config.env.get(name):
        raise NotFound(f"There is no variable {one_line(name, 60)}. Store it with `famulus secrets set`.")
    return await give(caller, "secret", name, host=str(Place.parse(host)), job=job)


@operation("allow recipient", effect="widen")
async def allow_recipient(caller: Caller, address: str, *, job: Job = "") -> Result:
    """Let the agent send mail and invitations to an address without asking."""
    if not re.fullmatch(ADDRESS, address):
        raise BadInput(f"'{one_line(address, 60)}' is not a mail address. Write it like ann@example.org.")
    return await give(caller, "recipient", address.lower(), job=job)


@operation("allow tool", effect="widen")
async def allow_tool(caller: Caller, name: str) -> Result:
    """Let a tool such as mail or calendar make its changes without asking. Writing to other people still asks."""
    if not name.startswith("mcp__"):  # Its server need not be running now.
        known = await toolsets.known(caller.engine.draft_session("cli", caller.principal.id))
        if name not in known:
            raise NotFound(f"There is no tool '{one_line(name, 60)}'.{did_you_mean(name, known)}")
    return await give(caller, "tool", name)


@operation("approvals list", effect="read", needs=ANYONE, default=True)
async def list_grants(caller: Caller) -> Result:
    """Show what was granted for a conversation, for a job or for always."""
    grants, mode = await Grants(caller.engine.journal).all(_only(caller)), caller.engine.config.settings.approvals.mode
    if session := caller.session:
        # What was approved elsewhere is not for a group to read.
        sessions = (session.id,) if caller.shared else (session.id, "")
        group = str(caller.chat) if caller.shared else None
        grants = [grant for grant in grants if grant.session in sessions or grant.person == group]
    heading = f"Mode: {'off (/yolo)' if session and session.info.options.yolo else mode}."
    listing = "\n".join(f"- {_line(grant)}" for grant in grants) + "\n\n`/approvals revoke ID` takes one back."
    rows = [{**asdict(grant), "scope": _scope(grant), "where": grant.host or grant.cwd} for grant in grants]
    columns = ("id", "kind", "scope", "person", "unconfined", "where", "subject")
    return Result(f"{heading}\n\n{listing if grants else 'There are no lasting approvals.'}", rows, columns)


@operation("approvals revoke", effect="change", needs=ANYONE)
async def revoke(
    caller: Caller,
    which: Annotated[str, PROSE, Option(metavar="ID")] = "",
    *,
    everything: Annotated[bool, "Revoke every grant.", Option("--all")] = False,
) -> Result:
    """Take back a grant, named by its id or by its exact command, folder, host or secret."""
    if everything == bool(which):
        raise WrongUsage("Give either an ID from `famulus approvals list`, or --all.")
    revoked = await Grants(caller.engine.journal).revoke(which or "all", _only(caller))
    lines = "" if caller.shared else "\n".join(f"Revoked {grant.id}: {one_line(grant.subject)}" for grant in revoked)
    return Result(f"Grants revoked: {len(revoked)}.", revoked, quoted=lines)


async def store_secret(caller: Caller, name: str, value: str, hosts: list[Place]) -> Result:
    """Not an operation, so that a value can never be typed into a chat. The hosts of an earlier value are dropped."""
    config, grants = caller.engine.config, Grants(caller.engine.journal)
    if not value or not value.isprintable():
        raise BadInput("A secret is one line of text, and this is empty or has several.")
    await grants.revoke_secret(name)
    set_secret(config.home, name, value)
    for host in hosts:
        await grants.add(grant_of("secret", name, OWNER.id, host=str(host)))
    is_shadowed = name not in config.private and config.env.get(name, value) != value
    warnings = [f"{name} is also set in your environment, which wins. Unset it there."] if is_shadowed else []
    return Result(f"Commands can now use ${name} for {', '.join(map(str, hosts))}.", warnings=warnings)


@operation("secrets list", effect="read", private=True, default=True)
async def list_secrets(caller: Caller) -> Result:
    """Show each secret's name and hosts, and never its value."""
    hosts, env = await _hosts_by_secret(caller), caller.engine.config.env
    rows = [{"name": name, "hosts": each, "set": bool(env.get(name))} for name, each in hosts.items()]
    text = "\n".join(f"- `{name}` for {', '.join(each) or 'no host yet'}" for name, each in hosts.items())
    return Result(text or "There are no secrets. `famulus secrets set` stores one.", rows, ("name", "hosts", "set"))


@operation("secrets remove", effect="change", aliases=("rm",))
async def remove_secret(caller: Caller, name: str) -> str:
    """Delete a secret from .env, and the grants of its hosts."""
    if name not in await _hosts_by_secret(caller):
        raise NotFound(f"There is no secret {one_line(name, 60)}. `famulus secrets list` shows them.")
    await Grants(caller.engine.journal).revoke_secret(name)
    unset_secret(caller.engine.config.home, name)
    return f"Removed {name}."


async def give(
    caller: Caller, kind: GrantKind, subject: str, *, host: str = "", job: str = "", group: str = ""
) -> Result:
    person = group or caller.principal.id
    if job and group:
        raise WrongUsage("Give either --job or --group.")
    if job:
        from famulus.features.jobs.jobs import Jobs

        found = await Jobs(caller.engine, caller.principal).find(job)
        job, person = found.id, found.principal.id
    await Grants(caller.engine.journal).add(grant := grant_of(kind, subject, person, host=host, job=job))
    return Result(f"Granted{f' to everyone in {group}' if group else ''}: {_line(grant)}", grant)


async def _hosts_by_secret(caller: Caller) -> dict[str, list[str]]:
    """A pasted key is a secret before it has any host."""
    hosts: dict[str, list[str]] = {name: [] for name in sorted(caller.engine.config.private) if name.startswith(PASTED)}
    for grant in await Grants(caller.engine.journal).of_secrets():
        hosts.setdefault(grant.subject, []).append(grant.host)
    return hosts


def _only(caller: Caller) -> str | None:
    return None if caller.principal.has_owner_rights else caller.principal.id


def _scope(grant: Grant) -> str:
    if grant.job:
        return f"job {grant.job}"
    return "session" if grant.session else "always"


def _line(grant: Grant) -> str:
    subject, where = (one_line(text, 120).replace("`", "'") or "-" for text in (grant.subject, grant.host or grant.cwd))
    what = {"action": f"`{subject}` in `{where}`", "secret": f"secret `{subject}` for `{where}`"}
    scope = "this session" if grant.session else _scope(grant)
    outside = ", outside the sandbox" if grant.unconfined else ""
    return f"`{grant.id}` {what.get(grant.kind, f'{grant.kind} `{subject}`')} ({scope}{outside})"
