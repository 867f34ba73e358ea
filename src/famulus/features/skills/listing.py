"""Skills and their histories as plain rows, for the command line, slash commands and the dashboard."""

from collections.abc import Collection
from datetime import datetime

from msgspec import Struct

from famulus.features.skills.catalog import Skill
from famulus.features.skills.document import slug
from famulus.features.skills.history import tally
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
        source, state = _source(skill, record, installed), _state(skill, record, disabled)
        facts = (record.pinned, record.use_count, record.last_used_at)
        rows.append(SkillRow(name, skill.description, skill.path, skill.category, source, state, *facts))
    return rows


def _source(skill: Skill, record: Usage, installed: Collection[str]) -> str:
    if skill.origin != "home":
        return skill.origin
    if skill.name in installed:
        return "hub"
    return "agent" if record.created_by == "agent" else "user"


def _state(skill: Skill, record: Usage, disabled: Collection[str]) -> str:
    if skill.name in disabled:
        return "disabled"
    if not skill.runs_here:
        return "unsupported"
    return "stale" if record.state == "stale" else "active"


def revision_rows(library: Library, name: str = "") -> list[RevisionRow]:
    """Of one skill or of all, oldest first."""
    histories = (
        {name: library.history(name)} if name else {n: library.shelf.of(n).read() for n in library.shelf.names()}
    )
    rows = []
    for skill, history in histories.items():
        for r in history.revisions:
            score = tally([use for use in history.uses if use.revision == r.number])
            rows.append(RevisionRow(skill, r.number, r.at, r.by, r.note, r.session, *score))
    return sorted(rows, key=lambda row: row.at)
