"""Forgetting something everywhere that Famulus has stored it."""

import asyncio
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from famulus.chat import targets
from famulus.chat.session_keys import Routes
from famulus.core.config import Config
from famulus.core.entries import Entry
from famulus.core.errors import BadInput, NotFound
from famulus.core.messages import AssistantMessage, UserMessage
from famulus.core.people import OWNER_HOME, is_the_owner
from famulus.engine.engine import Engine
from famulus.features.memory.files import Document, shared_notes
from famulus.features.memory.store import Memory
from famulus.features.snapshots import taking
from famulus.journal import personal, scrubbing
from famulus.journal.jobs import JobStore
from famulus.journal.scrubbing import Rewrite
from famulus.journal.search_index import SearchIndex
from famulus.support.files import write_atomically
from famulus.support.text import one_line, read_text

FORGOTTEN = "[forgotten]"
_MOST_NAMED = 20
_LARGEST_SEARCHED = 10 * 2**20
_ATTACHMENTS = ("chat", "api", "dashboard", "imported", "images")
"""The folders of `files/` that hold what people sent."""


class Traces(NamedTuple):
    text: str
    person: str
    entries: list[str]
    changes: int
    messages: dict[int, str]
    """With their sessions."""
    kept: list[str]
    """The jobs, skills and attachments that hold it. Taking lines out of those could change what they do or prove."""

    def __str__(self) -> str:
        counts = (
            f"Entries: {len(self.entries)}. Changes in the history: {self.changes}. Messages: {len(self.messages)}."
        )
        return "\n".join([*(f"- {entry}" for entry in self.entries), counts, *self.left()])

    def left(self) -> list[str]:
        more = [f"- and {len(self.kept) - _MOST_NAMED} more"] if len(self.kept) > _MOST_NAMED else []
        named = [f"- {each}" for each in self.kept[:_MOST_NAMED]]
        return ["These hold it until you edit or remove them:", *named, *more] if named else []


async def find_traces(engine: Engine, person: str, text: str) -> Traces:
    if not any(character.isalnum() for character in text):
        raise BadInput("Say what to forget: a few words that it holds.")
    entries, changes = await Memory(engine.config, engine.journal).matching(text, person)
    messages = await SearchIndex(engine.journal.db).holding(text, person)
    kept = await _kept(engine, person, re.compile(_as_words(text), re.IGNORECASE))
    if not (entries or changes or messages or kept):
        raise NotFound("Nothing holds those words. `famulus memory show` lists what is remembered.")
    return Traces(text, person, entries, changes, messages, kept)


async def forget(engine: Engine, traces: Traces) -> str:
    """Says what was done, and what is left."""
    await Memory(engine.config, engine.journal).forget(traces.text, traces.person)
    shared = Document.read(shared_notes(engine.config.home))
    if copies := set(shared.entries) & set(traces.entries):
        await engine.journal.db.write(lambda tx: scrubbing.erase_shared_notes(tx, copies))
        shared.save([entry for entry in shared.entries if entry not in copies])
    rewrite = _without(traces)
    changed = await _rewrite_journal(engine, traces.person, rewrite)
    messages = [entry.seq for entry in changed if isinstance(entry.body, UserMessage | AssistantMessage)]
    await SearchIndex(engine.journal.db).hide([*traces.messages, *messages])
    await asyncio.to_thread(_rewrite_files, engine.config.for_person(traces.person), rewrite)
    await taking.renew(engine)
    await engine.journal.db.shrink()
    lines = ["Forgotten: it is out of memory, its history, search and all that was stored of conversations."]
    if sessions := sorted({entry.session for entry in changed}):
        lines.append(f"The lines that held it now read {FORGOTTEN} in: {one_line(', '.join(sessions), 500)}")
    lines += traces.left()
    lines.append("The workspace was not searched, nor were attachments that are over 10 MB or not plain text.")
    if is_the_owner(traces.person):
        lines.append(taking.still_in_backups(engine.config.home))
    if provider := engine.config.settings.memory.provider:
        lines.append(f"What {provider} has stored must be deleted there.")
    return "\n".join(lines)


async def _kept(engine: Engine, person: str, words: re.Pattern[str]) -> list[str]:
    jobs = (job for job in await JobStore(engine.journal.db).all() if job.principal.id == person)
    named = [f"The job {job.id}" for job in jobs if words.search(f"{job.name}\n{job.prompt}")]
    own = engine.config.for_person(person).own
    folders = [own.skills, *(own.files / name for name in _ATTACHMENTS)]
    files = (file for folder in folders for file in sorted(folder.rglob("*")))
    return named + await asyncio.to_thread(lambda: [str(file) for file in files if _holds(file, words)])


def _holds(file: Path, words: re.Pattern[str]) -> bool:
    with suppress(OSError, BadInput):
        if file.is_file():
            return bool(words.search(file.name) or words.search(read_text(file, limit=_LARGEST_SEARCHED)))
    return False


def _without(traces: Traces) -> Rewrite:
    """The whole line goes, since to forget "my PIN" is to forget the number after it."""
    other_lines = [line.strip() for entry in traces.entries for line in entry.splitlines() if len(line.strip()) >= 20]
    words = re.compile("|".join([_as_words(traces.text), *map(re.escape, other_lines)]), re.IGNORECASE)
    lines = re.compile(rf"^.*(?:{words.pattern}).*$", re.IGNORECASE | re.MULTILINE)
    return lambda text: lines.sub(FORGOTTEN, text) if words.search(text) else text


def _as_words(text: str) -> str:
    """Whole ones, where the script has them, with any punctuation between."""
    words = re.findall(r"[^\W_]+", text)
    start, end = (r"\b" if character.isascii() else "" for character in (words[0][0], words[-1][-1]))
    return start + r"[\W_]{1,8}".join(words) + end


async def _rewrite_journal(engine: Engine, person: str, rewrite: Rewrite) -> list[Entry]:
    """One conversation at a time, so that other writers do not wait long. Returns the entries that changed."""
    db = engine.journal.db
    turns = await db.read(lambda tx: personal.turns_elsewhere(tx, person))
    changed = await db.write(lambda tx: scrubbing.rewrite_entries(tx, turns, rewrite))
    ids = [info.id for info in await db.read(lambda tx: personal.sessions_of(tx, person))]
    for id in ids:
        with suppress(NotFound):
            changed += await db.write(partial(scrubbing.rewrite_session, session=id, rewrite=rewrite))
    chats = await Routes(engine).direct_chats(person)
    if is_the_owner(person):
        chats |= set(map(str, [OWNER_HOME, *(await targets.homes(engine)).values()]))
    senders = {*ids, *(entry.session for entry in changed)}
    await db.write(lambda tx: scrubbing.rewrite_messages(tx, person, senders, chats, rewrite))
    return changed


def _rewrite_files(config: Config, rewrite: Rewrite) -> None:
    """Saved outputs, and for the owner the logs and what was typed at the prompt."""
    home, saved = config.home, config.own.files
    files = [file for file in saved.glob("*/*.txt") if file.parent.name not in _ATTACHMENTS] + [*saved.glob("*-*.*")]
    if config.is_owners:
        files += [*home.logs.glob("*.log*"), home.root / "history"]
    for file in files:
        if file.is_file() and not file.is_symlink():
            text = file.read_bytes().decode(errors="surrogateescape")
            if (new := rewrite(text)) != text:
                write_atomically(file, new.encode(errors="surrogateescape"))
