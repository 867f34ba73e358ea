"""What was learned, used and failed lately, and what waits for the owner, across skills and memory."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct

from famulus.core.errors import NotFound
from famulus.core.people import OWNER
from famulus.engine.engine import Engine
from famulus.features.memory.store import Memory
from famulus.features.skills.history import LEARNERS, tally
from famulus.features.skills.hooks import Reporting
from famulus.features.skills.library import Library
from famulus.features.skills.listing import RevisionRow, revision_rows
from famulus.features.skills.proposals import Proposals
from famulus.features.skills.review.queue import Reviews
from famulus.features.skills.stored import now

_MEMORY = "memory-"


class Used(Struct, frozen=True):
    name: str
    uses: int
    worked: int
    failed: int
    last_failure: str


class Remembered(Struct, frozen=True):
    id: int
    at: datetime
    summary: str


class Waiting(Struct, frozen=True):
    id: str
    kind: Literal["skill", "memory"]
    name: str
    change: str
    reason: str
    at: datetime
    diff: str


class LearningReport(Struct, frozen=True):
    days: int
    learned: list[RevisionRow]
    """Revisions that a model made, and automatic reverts."""
    used: list[Used]
    remembered: list[Remembered]
    waiting: list[Waiting]
    reviews_owed: int
    routines: list[str]
    """What each has saved since it was made."""


async def report(engine: Engine, days: int) -> LearningReport:
    since, library = now() - timedelta(days=days), Library(engine.config)
    rows = await asyncio.to_thread(revision_rows, library)
    learned = [row for row in rows if row.at >= since and row.by in (*LEARNERS, "auto-revert")]
    remembered = [
        Remembered(change.id, datetime.fromtimestamp(change.at, UTC), change.summary)
        for change in await Memory(engine.config, engine.journal).changes(since=since.timestamp(), person="owner")
        if change.is_learned
    ]
    used, owed = await asyncio.to_thread(_used, library, since), await engine.shared(Reviews).owed.all()
    routines = (await engine.emit(Reporting(engine))).routines
    return LearningReport(days, learned, used, remembered, await waiting(engine), len(owed), routines)


async def waiting(engine: Engine, person: str = OWNER.id) -> list[Waiting]:
    """What this person decides on: their own skills, and for the owner everyone's memory."""
    proposals = Proposals(Library(engine.config.for_person(person)))
    skills = await asyncio.to_thread(
        lambda: [Waiting(p.id, "skill", p.name, p.note, p.reason, p.at, proposals.diff(p.id)) for p in proposals.all()]
    )
    memories = [
        Waiting(f"{_MEMORY}{c.id}", "memory", c.target, c.summary, c.reason, datetime.fromtimestamp(c.at, UTC), c.diff)
        for c in await Memory(engine.config, engine.journal).pending()
        if person == OWNER.id
    ]
    return sorted(skills + memories, key=lambda item: item.at)


async def find_waiting(engine: Engine, id: str, person: str = OWNER.id) -> Waiting:
    if not (item := next((item for item in await waiting(engine, person) if item.id == id), None)):
        raise NotFound(f"No change '{id}' is waiting; it may have been amended. `skills review` lists those that are.")
    return item


async def decide(engine: Engine, id: str, person: str = OWNER.id, *, approve: bool) -> str:
    item, proposals = await find_waiting(engine, id, person), Proposals(Library(engine.config.for_person(person)))
    if item.kind == "memory":
        memory = Memory(engine.config, engine.journal)
        await (memory.approve if approve else memory.reject)(int(id.removeprefix(_MEMORY)))
    elif approve:
        return await proposals.approve(id)
    else:
        await asyncio.to_thread(proposals.reject, id)
    return f"{'Approved' if approve else 'Rejected'}: {item.name} ({item.change})."


def describe(report: LearningReport, *, most: int = 10) -> list[str]:
    """Markdown lines, with the latest or most used few of each kind."""
    parts = {
        "Skills learned": [f"`{r.name}` revision {r.revision}, by {r.by}: {r.note}" for r in reversed(report.learned)],
        "Skills used": [
            f"`{u.name}`: {u.uses} used, {u.worked} worked, {u.failed} failed"
            + (f" ({u.last_failure})" if u.failed else "")
            for u in report.used
        ],
        "Routines (/routines)": report.routines,
        "Remembered": [f"change {item.id}: {item.summary}" for item in reversed(report.remembered)],
        "Waiting for you (/skills review)": [
            f"`{w.id}` {f'skill {w.name}' if w.kind == 'skill' else w.kind}: {w.change}" for w in report.waiting
        ],
    }
    lines = []
    for heading, items in parts.items():
        if items:
            lines += [f"\n**{heading}**", *(f"- {item}" for item in items[:most])]
            if len(items) > most:
                lines.append(f"- and {len(items) - most} more")
    if report.reviews_owed:
        lines.append(
            f"\nConversations yet to be reviewed: {report.reviews_owed}. `famulus skills learn` does that now."
        )
    return lines


def _used(library: Library, since: datetime) -> list[Used]:
    found = []
    for name in library.shelf.names():
        if uses := [use for use in library.shelf.of(name).read().uses if use.at >= since]:
            found.append(Used(name, len(uses), *tally(uses)))
    return sorted(found, key=lambda used: (-used.failed, -used.uses))
