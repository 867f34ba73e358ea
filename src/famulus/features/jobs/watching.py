"""Watchers: jobs that look at a page, a feed or a file, and go on only with what has changed."""

import asyncio
import re
from difflib import SequenceMatcher
from hashlib import sha256
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from famulus.config.workspace import resident_workspace
from famulus.core import reach
from famulus.core.errors import BadInput, FamulusError, NotFound, Refused, StorageError
from famulus.core.jobs import Job
from famulus.engine.engine import Engine
from famulus.features.access.visit import Visit
from famulus.features.jobs.scripts import PassingFailure
from famulus.journal.records import Space, Whose
from famulus.support import documents
from famulus.support.offload import offload
from famulus.support.text import one_line

_LARGEST_FILE = 5 * 2**20
_CONTEXT_LINES = 2
_LINK_QUERY = re.compile(r"(\]\([^\s()?#]*)[?#][^\s()]*")


class Looks(Struct, frozen=True):
    person: str
    lines: dict[str, list[str]]
    """By digest: what was last reported on, and what was seen since, which counts once its run has gone well."""


LOOKS = Space("watched", Looks, Whose(person="person"))


class Sight(NamedTuple):
    lines: list[str]
    is_feed: bool

    @property
    def digest(self) -> str:
        return sha256("\n".join(map(_compared, self.lines)).encode()).hexdigest()


def visit_for(engine: Engine, job: Job) -> Visit:
    """Its address counts as typed, since whoever set it was allowed the first look."""
    return Visit(engine, job.principal, job=job.id, typed=job.watch if job.watches_web else "")


async def begin(engine: Engine, job: Job) -> Job:
    """Take the first look while someone is there to put it right. The agent's is under its conversation's rules."""
    try:
        with reach.within(reach.current.get() or visit_for(engine, job)):
            sight = await _look(engine, job)
    except PassingFailure as error:
        raise BadInput(f"{error} Nothing was saved.") from None
    if job.watch_part.startswith("css:") and not sight.lines:
        raise BadInput(f"Nothing on that page matches {job.watch_part}. It may be drawn by scripts, which are not run.")
    await engine.journal.space(LOOKS).put(job.id, Looks(job.principal.id, {sight.digest: sight.lines}))
    return replace(job, seen=sight.digest, misses=0)


async def last_seen(engine: Engine, job: Job) -> list[str]:
    looks = await engine.journal.space(LOOKS).get(job.id)
    return looks.lines.get(job.seen, []) if looks else []


async def check(engine: Engine, job: Job) -> tuple[str, str]:
    """The digest of what is there now, and the difference, which is empty if there is nothing to tell."""
    sight, records = await _look(engine, job), engine.journal.space(LOOKS)
    if (digest := sight.digest) == job.seen:
        return digest, ""
    before = await last_seen(engine, job)
    await records.put(job.id, Looks(job.principal.id, {job.seen: before, digest: sight.lines}))
    if sight.is_feed:
        known = set(before)
        changes = [f"+ {line}" for line in sight.lines if line not in known]
    else:
        changes = await asyncio.to_thread(_difference, before, sight.lines)
    return digest, "\n".join(changes)


async def _look(engine: Engine, job: Job) -> Sight:
    try:
        download = await (_fetch if job.watches_web else _read)(engine, job)
        if documents.may_be_document("", download[1]) and (text := await documents.text_of(job.watch, download[1])):
            download = (download[0], text.encode(), "text/plain", "utf-8")
        work, limits = "famulus.features.jobs.sights:lines_of", (documents.SECONDS, documents.MEGABYTES)
        lines, is_feed = await offload(
            work, *download, job.watch_part, env={}, seconds=limits[0], megabytes=limits[1], what="Reading it"
        )
    except (Refused, StorageError):
        raise
    except (FamulusError, OSError) as error:
        raise PassingFailure(f"{one_line(job.watch, 200)} could not be checked: {error}") from None
    return Sight(engine.redactor.redact("\n".join(lines)).splitlines(), is_feed)


async def _fetch(engine: Engine, job: Job) -> tuple[str, bytes, str, str]:
    from famulus.tools.web.fetching import fetch

    return await fetch(engine.config.for_person(job.principal.id), job.watch)


async def _read(engine: Engine, job: Job) -> tuple[str, bytes, str, str]:
    """Through the host, so that the sandbox decides what may be seen."""
    who, workspace = job.principal, job.workdir or resident_workspace(engine.config)
    host = await engine.host(job.backend, workspace, person=who.id, role=who.role)
    if not (info := await host.stat(job.watch)) or info.is_dir:
        raise NotFound("There is no such file. A page's address begins with https://.")
    if info.size > _LARGEST_FILE:
        raise BadInput(f"It is larger than {_LARGEST_FILE // 2**20} MB. A script could print the part that matters.")
    media_type = "text/html" if job.watch.lower().endswith((".html", ".htm")) else "text/plain"
    return "", await host.read(job.watch, limit=_LARGEST_FILE), media_type, ""


def _compared(line: str) -> str:
    """Many sites put a new token in their links at each visit."""
    return _LINK_QUERY.sub(r"\1", line)


def _difference(old: list[str], new: list[str]) -> list[str]:
    lines: list[str] = []
    matcher = SequenceMatcher(None, [*map(_compared, old)], [*map(_compared, new)])
    for group in matcher.get_grouped_opcodes(_CONTEXT_LINES):
        lines += ["…"] if lines else []
        for kind, old_start, old_end, new_start, new_end in group:
            if kind == "equal":
                lines += [f"  {one_line(line, 200)}" for line in new[new_start:new_end]]
            else:
                lines += [f"- {line}" for line in old[old_start:old_end]]
                lines += [f"+ {line}" for line in new[new_start:new_end]]
    return lines
