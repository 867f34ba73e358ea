"""The folders, hosts and secrets that a job needs. Nobody can be asked during a run, so they are granted ahead."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from famulus.config.workspace import resident_workspace
from famulus.core.entries import Action
from famulus.core.errors import BadInput, FamulusError, NotFound
from famulus.core.host import Host, with_home
from famulus.core.jobs import Job, Refusal
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine
from famulus.features.access.folders import grantable
from famulus.features.access.visit import Visit, allow_arguments
from famulus.features.jobs import scripts
from famulus.journal.jobs import JobStore
from famulus.safety.grants import Grant, GrantKind, Grants, grant_of
from famulus.safety.network.addresses import Place
from famulus.safety.network.table import Words
from famulus.support.text import one_line

_MOST = 8
_ORIGIN = re.compile(r"\b(?:https?|wss?|ssh|git)://(?:[^\s/@]+@)?(?:\[[\da-f:]+\]|[\w.-]+)(?::\d+)?", re.IGNORECASE)
_PATH = re.compile(r"""(?<![\w:/.~}-])(?:~|\$HOME|\$\{HOME\})?/[^\s"'`<>|;&(),$]+""")
_SENDS = re.compile(r"\b(post|put|send|upload|push|submit|publish)", re.IGNORECASE)
# As a shell, coreutils and Python word it.
_REFUSED_WRITE = re.compile(
    r"""(?:^|[\s'‘"])(/[^\n:'’"]{1,500})['’"]?: (?:Read-only file system|Permission denied)"""
    r"""|(?:Read-only file system|Permission denied): '(/[^\n']{1,500})'"""
)


async def lacking(engine: Engine, job: Job, named: Sequence[str] = ()) -> list[Grant]:
    """What it has not been granted, of what is `named` and of what its prompt and script point to."""
    visit = Visit(engine, job.principal, job=job.id)
    text = f"{'' if job.no_agent else job.prompt}\n{scripts.source(engine.config, job.script)}"
    paths = _PATH.findall(text)[:100]
    host = await _local_host(engine, job) if visit.is_owners and (paths or named) else None
    wanted = [_parse(job, host, each) for each in named]
    secrets = [name for name in await visit.secrets() if re.search(rf"\b{re.escape(name)}\b", text)]
    held = await visit.grants()
    unbound = [name for name in secrets if not any(grant.subject == name for grant in held)]
    # A run may read the page that it watches, and any host that a person typed.
    unreadable = _places(_without_watched(job, text)) if job.untrusted else []
    for place in _places(text):
        wanted += [_grant(job, "secret", name, place) for name in unbound]
        if not unbound and (place in unreadable or _SENDS.search(text)):
            wanted.append(_grant(job, "host", place))
    if host and host.protection.confined:
        folders = (_folder_of(host, path.rstrip(".:!?")) for path in paths)
        wanted += [_grant(job, "folder", folder) for folder in folders if folder]
    if host:
        writable = (host.workspace, *engine.config.settings.terminal.writable)
        held += [_grant(job, "folder", os.path.realpath(with_home(folder, host))) for folder in writable]
    distinct = {grant.id: grant for grant in wanted if not any(_covers(each, grant) for each in held)}
    return list(distinct.values())[:_MOST]


async def ask(ctx: ToolContext, job: Job, named: Sequence[str]) -> None:
    """One question for each, while the job's maker is there."""
    for grant in await lacking(ctx.engine, job, named):
        if not ctx.principal.has_owner_rights and grant.kind != "host":
            continue
        risk = Risk("write", allow_arguments(grant), f"the job '{job.name}' needs it", local=False)
        question = f"Let the job '{job.name}' {_use(grant)} whenever it runs?"
        answer = await ctx.approve(f"job-{grant.id}", question, risk, choices=("job", "no"))
        if answer and answer.value == "job":
            await Grants(ctx.engine.journal).add(grant)


async def offers(engine: Engine, job: Job) -> list[Action]:
    """The same questions for a job that was made by a command."""
    wanted = map(allow_arguments, await lacking(engine, job))
    return [Action(f"Allow {each} for this job", f"/allow {each} --job {job.id}") for each in wanted]


def advice(job: Job, grant: Grant) -> str:
    return f"It may not {_use(grant)} yet. This allows it: famulus allow {allow_arguments(grant)} --job {job.id}"


async def grant_named_hosts(engine: Engine, job: Job) -> Job:
    """For a job from release 0.1.0 or from another program, where it had the whole network. It is done once."""
    for place in _places(f"{job.prompt}\n{scripts.source(engine.config, job.script)}"):
        await Grants(engine.journal).add(_grant(job, "host", place))
    with suppress(NotFound):
        return await JobStore(engine.journal.db).change(job.id, lambda job: replace(job, needs_grants=True))
    return job


def refused_writes(host: Host, output: str) -> Iterator[Refusal]:
    """The sandbox does not tell what it refused, but programs do."""
    for found in _REFUSED_WRITE.finditer(output[-8000:]) if host.protection.confined else ():
        path = found[1] or found[2]
        if (folder := _folder_of(host, path)) and not Path(folder).is_relative_to(host.workspace):
            yield Refusal(f"Changing {path}", shlex.join(["folder", folder]))


def _folder_of(host: Host, path: str) -> str:
    """The one to grant for a path, if the sandbox is all that stands in the way of changing it."""
    path = with_home(re.sub(r"^\$(HOME|\{HOME\})", "~", path), host)
    with suppress(FamulusError, OSError, ValueError):
        found = Path(path)
        is_program = found.is_file() and os.access(found, os.X_OK)
        folder = found if found.is_dir() else found.parent
        if folder.is_dir() and len(folder.parts) > 2 and os.access(folder, os.W_OK) and not is_program:
            return grantable(host, str(folder), read_only=False)
    return ""


def _places(text: str) -> list[str]:
    """Only from whole URLs, since `report.zip` and `setup.py` would pass for hosts."""
    words = Words()
    for origin in _ORIGIN.findall(text):
        words.add_typed(re.sub(r"//.*@", "//", origin))
    return sorted(str(place) for place in words.typed if place.host in text.lower())


def _without_watched(job: Job, text: str) -> str:
    return re.sub(rf"{re.escape(job.watch)}(?=[.,;:!?)]*(?:\s|$))", "", text) if job.watches_web else text


def _parse(job: Job, host: Host | None, need: str) -> Grant:
    kind, _, subject = need.strip().partition(" ")
    match kind, subject.split():
        case "folder", [_, *_] if host:
            path = posixpath.join(host.workspace, with_home(subject.strip(), host))
            return _grant(job, "folder", grantable(host, path, read_only=False))
        case "host", [place]:
            return _grant(job, "host", str(Place.parse(place)))
        case "secret", [name, place]:
            return _grant(job, "secret", name.removeprefix("$"), str(Place.parse(place)))
    raise BadInput(f"'{one_line(need)}' cannot be granted. Write 'folder PATH', 'host HOST' or 'secret NAME HOST'.")


def _grant(job: Job, kind: GrantKind, subject: str, host: str = "") -> Grant:
    return grant_of(kind, subject, job.principal.id, host=host, job=job.id)


def _covers(held: Grant, wanted: Grant) -> bool:
    if held.kind == wanted.kind == "folder":
        return Path(wanted.subject).is_relative_to(held.subject)
    if held.kind == "secret" and wanted.kind == "host":
        return held.host == wanted.subject
    return (held.kind, held.subject, held.host) == (wanted.kind, wanted.subject, wanted.host)


def _use(grant: Grant) -> str:
    if grant.kind == "secret":
        return f"send the secret {grant.subject} to {grant.host}"
    return f"change the folder {grant.subject}" if grant.kind == "folder" else f"connect to {grant.subject}"


async def _local_host(engine: Engine, job: Job) -> Host | None:
    if (job.backend or engine.config.settings.terminal.backend) == "local":
        with suppress(FamulusError):  # its runs will say what is wrong
            return await engine.host("local", job.workdir or resident_workspace(engine.config))
    return None
