"""Skills and their histories as plain rows, for the command line, slash commands and the dashboard."""

from datetime import datetime

from msgspec import Struct

from famulus.features.skills.document import slug
from famulus.features.skills.library import Library
from famulus.features.skills.stored import Usage


class SkillRow(Struct, frozen=True):
    name: str
    description: str
    path: str
    category: str
    source: str
    """`user`, `agent`, `hub`, `external` or `bundled`."""
    state: str
    """`active`, `stale`, `disabled`, or `unsupported` on this platform."""
    pinned: bool
    uses: int
    last_used_at: datetime | None


class RevisionRow(Struct, frozen=True):
    name: str
    revision: int
    at: datetime
    by: str
    note: str
    session: str
    worked: int
    failed: int
    last_failure: str


def skill_rows(library: Library) -> list[SkillRow]:
    from famulus.features.skills.hub import Hub

    usage, installed = library.usage.read(), Hub(library).installed()
    disabled = set(map(slug, library.config.settings.skills.disabled))
    rows = []
    for name, skill in sorted(library.catalog().skills.items()):
        record = usage.get(name, Usage())
        author = "hub" if name in installed else "agent" if record.created_by == "agent" else "user"
        source = author if skill.origin == "home" else skill.origin
        state = "stale" if record.state == "stale" else "active"
        state = "disabled" if name in disabled else state if skill.runs_here else "unsupported"
        facts = (record.pinned, record.use_count, record.last_used_at)
        rows.append(SkillRow(name, skill.description, skill.path, skill.category, source, state, *facts))
    return rows


def revision_rows(library: Library, name: str = "") -> list[RevisionRow]:
    """Of one skill or of all, oldest first."""
    histories = (
        {name: library.history(name)} if name else {n: library.shelf.of(n).read() for n in library.shelf.names()}
    )
    rows = []
    for skill, history in histories.items():
        for r in history.revisions:
            uses = [use for use in history.uses if use.revision == r.number]
            failures = [use.evidence for use in uses if use.result == "failed"]
            score = (sum(use.result == "worked" for use in uses), len(failures), "".join(failures[-1:]))
            rows.append(RevisionRow(skill, r.number, r.at, r.by, r.note, r.session, *score))
    return sorted(rows, key=lambda row: row.at)
