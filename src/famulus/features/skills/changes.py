"""The one way by which a model changes a skill: the change is refused, waits for the owner, or goes live."""

import asyncio
import os
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from msgspec import Struct

from famulus.core.errors import BadInput, Refused
from famulus.engine.engine import Session
from famulus.features.skills import checks, document, edits, loose_scripts, outcomes, scanner
from famulus.features.skills.catalog import MAIN, Skill
from famulus.features.skills.dictation import is_dictated
from famulus.features.skills.document import parse
from famulus.features.skills.edits import Edit
from famulus.features.skills.files import Files, changed, diff, text_of
from famulus.features.skills.history import LEARNERS, Author
from famulus.features.skills.library import Library, writable
from famulus.features.skills.matching import overlapping
from famulus.features.skills.proposals import Proposal, Proposals
from famulus.features.skills.stored import now
from famulus.features.trust.words import OwnWords, has_read_outside_text
from famulus.safety.redaction import Redactor, contains_mask

APPROVAL_IS_ON = "skills.write_approval is on"
FROM_OUTSIDE = "the conversation read untrusted content"
FROM_OTHERS = "it comes from a conversation with someone else"


class Learner(Struct, frozen=True):
    by: Author
    session: str = ""
    doubt: str = ""
    """Why nothing that it writes may go live unapproved, except the owner's own words."""
    unasked: bool = True
    """Nobody watches, so only the agent's own skills are its to change."""
    seen: outcomes.Seen = {}
    own_words: OwnWords = OwnWords()
    scripts: frozenset[str] = frozenset()
    """Those that the conversation wrote outside any skill."""


class Changed(NamedTuple):
    name: str
    note: str
    diff: str
    revision: int = 0
    waiting: Proposal | None = None
    checked: bool = False

    def __str__(self) -> str:
        if waiting := self.waiting:
            return (
                f"The change to the skill {self.name} ({self.note}) waits for the owner's approval, because "
                f"{waiting.reason}. They are asked to keep or drop it, and can read it with /skills review {waiting.id}"
            )
        number = f" as revision {self.revision}" if self.revision else ""
        passed = " Its check passed." if self.checked else ""
        return f"Skill {self.name}: {self.note}{number}.{passed} To undo: /skills revert {self.name}"


class _Draft(NamedTuple):
    name: str
    live: Files
    files: Files
    note: str
    category: str
    doubt: str


async def learner_in(session: Session, by: Author, *, for_owner: bool = True) -> Learner:
    """`for_owner`: whoever owns the skills is the one who asks."""
    root, doubt, own = await session.root(), "", OwnWords()
    if not for_owner or root.shared:
        doubt = FROM_OTHERS
    elif await has_read_outside_text(session):
        doubt, own = FROM_OUTSIDE, OwnWords.latest((await session.transcript()).entries, session.info)
    scripts = loose_scripts.written_in((await session.transcript()).entries)
    return Learner(by, session.id, doubt, by != "agent" or bool(root.job), await outcomes.seen(session), own, scripts)


async def change(library: Library, learner: Learner, steps: Sequence[Edit], why: str = "") -> Changed:
    """Make the steps, which all concern one skill, into one revision."""
    draft = await asyncio.to_thread(_draft, library, learner, steps)
    doubt = draft.doubt or await _prove(library, draft)
    note = f"{draft.note}: {why}" if why else draft.note
    return await asyncio.to_thread(_commit, library, learner, draft._replace(doubt=doubt, note=note))


def _draft(library: Library, learner: Learner, steps: Sequence[Edit]) -> _Draft:
    first, skill = steps[0], library.find(steps[0].name)
    name = skill.name if skill else first.name
    waiting = Proposals(library).of(name, learner.session)
    if first.action == "create":
        if skill:
            raise BadInput(f"The skill {name} exists already. Read it with skill_view and patch it.")
        document.check_name(name)
        for part in first.category.split("/")[:4] if first.category else ():
            document.check_name(part, "category")
        waiting = None
    elif not waiting:
        skill = library.get(name)
    live = library.observe(writable(skill))[0] if skill else {}
    if waiting and (not waiting.files or library.shelf.fetch(waiting.base) != live):
        waiting, skill = None, library.get(name)
    start: Files = library.shelf.fetch(waiting.files) if waiting else live
    files = start
    for step in steps:
        if skill and not waiting:
            _insist_on_reading(library, learner, skill, step, live)
        files = edits.apply(step, name, files)
    if files == start:
        raise BadInput(f"That leaves {name} exactly as it is, so nothing was saved.")
    _refuse_secrets(library, start, files)
    loose_scripts.refuse(learner.scripts, start, files)
    lookalike = _lookalike(library, first, files)
    doubt = "" if is_dictated(learner.own_words, live, files, first.category) else learner.doubt
    doubt = doubt or lookalike or (waiting.reason if waiting else _doubt(library, learner, skill, live, files))
    notes = dict.fromkeys([*(waiting.note.split(", ") if waiting else ()), *(step.summary for step in steps)])
    given_category = first.category if first.action == "create" else ""
    category = waiting.category if waiting else given_category
    return _Draft(name, live, files, ", ".join(notes), category, doubt)


def _insist_on_reading(library: Library, learner: Learner, skill: Skill, step: Edit, live: Files) -> None:
    """A whole file is only replaced by someone who wrote it or has read it as it is."""
    if step.action not in ("edit", "write_file") or (path := step.path) not in live:
        return
    revisions = library.shelf.of(skill.name).read().revisions
    current = revisions[-1].files[path]
    *_, writer = takewhile(lambda revision: revision.files.get(path) == current, reversed(revisions))
    wrote_it = writer.by in LEARNERS and writer.session == learner.session
    if not wrote_it and learner.seen.get(skill.name, {}).get(path) != current:
        raise Refused(f"{path} holds text that you have not read. Read it with skill_view's file_path, then try again.")


def _refuse_secrets(library: Library, old: Files, new: Files) -> None:
    redactor = Redactor(library.config)
    for path in changed(old, new):
        before, after = (text_of(files.get(path, b"")) or "" for files in (old, new))
        masked = contains_mask(after) and not contains_mask(before)
        if masked or any(after[span.start : span.end] not in before for span in redactor.find(after)):
            raise BadInput(f"{path} would hold a secret, or the mask of one. Name an environment variable instead.")


def _lookalike(library: Library, first: Edit, files: Files) -> str:
    if first.action != "create" or not files:
        return ""
    if not (other := overlapping(first.name, parse(text_of(files[MAIN]) or ""), library.enabled())):
        return ""
    if first.distinct:
        return f"it resembles {other.name}"
    raise Overlap(other)


class Overlap(Refused):
    def __init__(self, skill: Skill) -> None:
        self.skill = skill
        super().__init__(
            f"Not created: the skill {skill.name} covers this ({skill.description[:200]}). Read it with skill_view and "
            "patch it. If yours really does another job, pass distinct=true and the owner decides."
        )


def _doubt(library: Library, learner: Learner, skill: Skill | None, live: Files, files: Files) -> str:
    if library.config.settings.skills.write_approval:
        return APPROVAL_IS_ON
    if skill and not files and skill.origin != "home":
        raise Refused(f"{skill.name} is built in. The user can hide it with skills.disabled.")
    if skill and (learner.unasked or not files) and not library.is_agents(skill):
        return "the skill is pinned, or not the agent's own work"
    known = {(finding.path, finding.what) for finding in scanner.scan(live)}
    for finding in scanner.scan(files):
        if finding.level == "dangerous" and (finding.path, finding.what) not in known:
            return f"it looks dangerous ({finding})"
    return ""


async def _prove(library: Library, draft: _Draft) -> str:
    """Why it must wait, if it must. A model cannot pass the check by weakening it."""
    if not draft.files:
        return ""
    report = await checks.run(library.config, draft.files)
    if report.status == "no sandbox":
        return "no sandbox works here to run its check in"
    if report.status == "failed":
        raise Refused(
            f"Not saved, because the skill's check fails with this change. {report.output}\nFix the change. If the "
            "check must change too, remove_file it first and write it last; the owner then decides."
        )
    old = checks.script_in(draft.live)
    same = not old or (checks.script_in(draft.files) == old and draft.files[old] == draft.live[old])
    return "" if same else "it changes the skill's check"


def _commit(library: Library, learner: Learner, draft: _Draft) -> Changed:
    name, by, session = draft.name, learner.by, learner.session
    done = Changed(name, draft.note, diff(draft.live, draft.files))
    with library.lock():
        if (library.observe(skill)[0] if (skill := library.find(name)) else {}) != draft.live:
            raise Refused(f"{name} was changed by someone else just now. Read it again with skill_view.")
        proposals = Proposals(library)
        if draft.files == draft.live and (withdrawn := proposals.of(name, session)):
            proposals.reject(withdrawn.id)
            return done._replace(note="the waiting change is withdrawn")
        if draft.doubt:
            base, files = library.shelf.keep(draft.live), library.shelf.keep(draft.files)
            if same := next((p for p in proposals.all() if (p.name, p.base, p.files) == (name, base, files)), None):
                return done._replace(waiting=same)
            id = os.urandom(3).hex()
            proposal = Proposal(id, name, now(), by, session, draft.note, draft.doubt, base, files, draft.category)
            proposals.put(proposal)
            return done._replace(waiting=proposal)
        if not draft.files:
            library.archive(name)
            return done
        saved = library.save(name, draft.files, by=by, note=draft.note, session=session, category=draft.category)
        return done._replace(revision=saved.number, checked=bool(checks.script_in(draft.files)))
