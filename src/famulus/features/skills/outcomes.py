"""How each use of a skill turned out, from evidence alone, and the revert of a revision that does worse."""

import asyncio
import os
import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.entries import Entry, Intent, TurnEnd
from famulus.core.errors import BadInput
from famulus.core.messages import ToolResult
from famulus.engine.engine import Session
from famulus.engine.state import StateKey
from famulus.features.skills import checks
from famulus.features.skills.catalog import MAIN, Skill
from famulus.features.skills.history import LEARNERS, History, Result, Revision, Use
from famulus.features.skills.library import Library
from famulus.features.skills.notices import tell_owner
from famulus.features.skills.stored import now

FAILURES_TO_REVERT = 2
_USES_KEPT = 1000
_TRACKED = 20

Seen = dict[str, dict[str, str]]
"""For each skill, the hashes of the files that were read."""


class Loaded(Struct, frozen=True):
    """A use that later evidence in its session may still bear on."""

    name: str
    folder: str
    use: str
    after: int
    """The session's latest entry when it was loaded."""
    ended: int = 0
    """The entry that ended its turn."""
    calls: tuple[str, ...] = ()


_LOADED = StateKey("skills.loaded", list[Loaded])
_SEEN = StateKey("skills.seen", Seen)


async def begin(session: Session, skill: Skill) -> str:
    """Record a use. Returns a warning for the model if the last one failed."""
    store, library = _LOADED.of(session), Library(session.config)
    loaded = await store.get() or []
    before = (await seen(session)).get(skill.name, {}).get(MAIN)
    try:
        history = await see(session, skill, MAIN)
        unchanged = before == history.revisions[-1].files.get(MAIN)
        if unchanged and any(old.name == skill.name and not old.ended for old in loaded):
            return ""
        use = Use(os.urandom(6).hex(), now(), len(history.revisions), session.id, session.info.private_to_owner)
        await asyncio.to_thread(_add_use, library, skill.name, use)
    except (BadInput, OSError) as error:  # the skill itself is still good
        session.warn(f"The use of {skill.name} was not recorded: {error}")
        return ""
    new = Loaded(skill.name, skill.folder.name, use.id, session.head)
    await store.update(lambda old: [*(old or []), new][-_TRACKED:])
    last = history.uses[-1] if history.uses else use
    still_broken = last.result == "failed" and last.revision == use.revision
    return f"Its last use failed: {last.evidence}." if still_broken else ""


async def see(session: Session, skill: Skill, path: str) -> History:
    """Note that the session knows one of the skill's files as it is now."""
    _, history = await asyncio.to_thread(Library(session.config).observe, skill)

    def add(old: Seen | None) -> Seen:
        known = (old or {}).get(skill.name, {})
        return (old or {}) | {skill.name: known | {path: history.revisions[-1].files.get(path, "")}}

    await _SEEN.of(session).update(add)
    return history


async def seen(session: Session) -> Seen:
    return await _SEEN.of(session).get() or {}


async def conclude(session: Session, entries: Sequence[Entry], end: TurnEnd) -> list[str]:
    """Judge the uses of the turn that has ended. Returns the skills that failed."""
    store, failed = _LOADED.of(session), []
    loaded = await store.get() or []
    if all(item.ended for item in loaded):
        return []
    for index, item in enumerate(loaded):
        if not item.ended:
            later = [entry for entry in entries if entry.seq > item.after]
            calls = tuple(entry.body.call_id for entry in later if isinstance(entry.body, Intent))
            loaded[index] = replace(item, ended=entries[-1].seq, calls=calls)
            result, evidence = _judge(item, later, end)
            await _settle(session, item, result, evidence)
            if result == "failed":
                failed.append(item.name)
            else:
                session.engine.spawn(_consult_check(session, item), f"check of {item.name}")
    await store.put(loaded)
    return failed


async def corrected(session: Session, turn_end: int) -> list[str]:
    """The user found fault with the turn that ended at this entry, or with the running one if that is 0."""
    blamed = [item for item in await _LOADED.of(session).get() or [] if item.ended == turn_end]
    for item in blamed:
        await _settle(session, item, "failed", "the user corrected the result")
    return [item.name for item in blamed]


async def blame(session: Session, name: str, evidence: str) -> None:
    """The skill has failed in the running turn, whatever its exit codes say."""
    for item in await _LOADED.of(session).get() or []:
        if item.name == name and not item.ended:
            await _settle(session, item, "failed", evidence)


async def rolled_back(session: Session, call_ids: Sequence[str]) -> None:
    for item in await _LOADED.of(session).get() or []:
        if set(item.calls) & set(call_ids):
            await _settle(session, item, "failed", "the user rolled back its changes")


def _judge(item: Loaded, entries: Sequence[Entry], end: TurnEnd) -> tuple[Result, str]:
    """The skill's own scripts speak first. A mere look, such as a `grep` that finds nothing, says nothing."""
    intents: dict[str, Intent] = {}
    own, others = list[int](), list[int]()
    for body in (entry.body for entry in entries):
        if isinstance(body, Intent):
            intents[body.call_id] = body
        elif isinstance(body, ToolResult) and (intent := intents.get(body.call_id)):
            if intent.tool == "skill_manage" and body.diff and f'"{item.name}"' in intent.risk.subject:
                break  # what follows is the work of another revision
            if body.exit_code is not None and intent.risk.kind != "read":
                is_own = re.search(rf"/{re.escape(item.folder)}(?![\w.-])", intent.risk.subject)
                (own if is_own else others).append(body.exit_code)
    if not own and end.fault == "loop":
        return "failed", "the turn went round in circles"
    if not (codes := own or others) or (not own and end.status != "done"):
        return "unknown", ""
    return "failed" if codes[-1] else "worked", f"{'its script' if own else 'the last command'} exited with {codes[-1]}"


async def _consult_check(session: Session, item: Loaded) -> None:
    library = Library(session.config)
    history = await asyncio.to_thread(library.shelf.of(item.name).read)
    use = next((use for use in history.uses if use.id == item.use), None)
    if use and checks.script_in(hashes := history.revisions[use.revision - 1].files):
        report = await checks.run(library.config, await asyncio.to_thread(library.shelf.fetch, hashes))
        if report.status == "failed":
            await _settle(session, item, "failed", "its check failed")
        elif report.status == "passed":
            await _settle(session, item, "worked", "its check passed")


async def _settle(session: Session, item: Loaded, result: Result, evidence: str) -> None:
    if result == "unknown":
        return
    library = Library(session.config)
    report = await asyncio.to_thread(record, library, item.name, item.use, result, evidence)
    if report and session.config.is_owners:
        await tell_owner(session.engine, report, session)


def _add_use(library: Library, name: str, use: Use) -> None:
    with library.lock():
        history = library.shelf.of(name).read()
        history.uses = [*history.uses, use][-_USES_KEPT:]
        library.shelf.of(name).write(history)
        library.note(name, lambda u: replace(u, use_count=u.use_count + 1, last_used_at=use.at, state="active"))


def record(library: Library, name: str, use_id: str, result: Result, evidence: str) -> str:
    """A failure overrules a success, never the reverse. Returns a report if the skill was reverted for it."""
    with library.lock():
        history = library.shelf.of(name).read()
        open_to = ("unknown", "worked") if result == "failed" else ("unknown",)
        history.uses = [
            replace(use, result=result, evidence=evidence) if use.id == use_id and use.result in open_to else use
            for use in history.uses
        ]
        library.shelf.of(name).write(history)
        if result != "failed" or not (skill := library.find(name)) or skill.origin != "home":
            return ""
        history = library.observe(skill)[1]
        if not (better := _better_predecessor(history)):
            return ""
        latest = history.revisions[-1]
        after, before = (f"{revision.number} ({history.score(revision)})" for revision in (latest, better))
        why = f"revision {after} did worse than {before}"
        library.save(name, library.shelf.fetch(better.files), by="auto-revert", note=why)
    return f"The skill {name} was reverted: {why}. `famulus skills revert {name}` undoes that."


def _better_predecessor(history: History) -> Revision | None:
    """The last revision that was really tried, if the learned one after it does worse. Never past a user's edit."""
    *earlier, latest = history.revisions
    score = history.score(latest)
    if latest.by not in LEARNERS or score.failed < FAILURES_TO_REVERT:
        return None
    for revision in reversed(earlier):
        if revision.files != latest.files and any(former := history.score(revision)):
            return revision if former.rate > score.rate else None
        if revision.by not in LEARNERS:
            break
    return None
