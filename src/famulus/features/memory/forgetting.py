"""Forgetting something everywhere that Famulus has stored it."""

import asyncio
import re
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from famulus.chat import targets
from famulus.chat.session_keys import Routes
from famulus.core.config import Config
from famulus.core.entries import Entry
from famulus.core.errors import BadInput, NotFound
from famulus.core.messages import AssistantMessage, UserMessage
from famulus.core.people import OWNER_HOME, is_the_owner
from famulus.engine.engine import Engine
from famulus.features.memory import traces
from famulus.features.memory.files import Document, shared_notes
from famulus.features.memory.group_files import contributions
from famulus.features.memory.hooks import Trace, Words
from famulus.features.memory.store import Memory
from famulus.features.snapshots import taking
from famulus.journal import personal, scrubbing
from famulus.journal.scrubbing import Rewrite
from famulus.journal.search_index import SearchIndex
from famulus.support.text import one_line

FORGOTTEN = "[forgotten]"
_WORD = r"[^\W_]+(?:\+\+|#)?"  # "C++" and "C#" are not "C"
_LATIN = r"[0-9A-Za-zÀ-ÖØ-öø-ɏ]"


class Plan(NamedTuple):
    """What is to go."""

    asked: Words
    """What was typed. Each entry of memory that holds it goes."""
    words: Words
    """That and the other lines of those entries, which go from everywhere else."""
    person: str
    entries: list[str]
    changes: int
    messages: dict[int, str]
    """With their sessions."""
    elsewhere: list[Trace]
    left: list[Trace]
    """What holds the words too, but is to stay."""
    spared_spaces: set[str]

    def __str__(self) -> str:
        counts = (
            f"Entries: {len(self.entries)}. Changes in the history: {self.changes}. Messages: {len(self.messages)}."
        )
        others = [f"- {trace.shown}" for trace in self.elsewhere]
        return "\n".join([*(f"- {entry}" for entry in self.entries), counts, *others, *self.what_stays()])

    def what_stays(self) -> list[str]:
        heading = "The words are also in files, skills or jobs. Those stay as they are, unless you add --everywhere to:"
        return [heading, *(f"- {trace.shown}" for trace in self.left)] if self.left else []


async def plan(engine: Engine, person: str, text: str, *, everywhere: bool = False) -> Plan:
    """What the person made, sent or set up may hold the words by chance, so it only changes with `everywhere`."""
    if not any(character.isalnum() for character in text):
        raise BadInput("Say what to forget: a few words that it holds.")
    config = engine.config.for_person(person)
    asked = _whole_words(text)
    entries, changes = await Memory(engine.config, engine.journal).matching(asked, person)
    if is_the_owner(person):  # anyone else only takes back the copies of their own entries
        shared = Document.read(shared_notes(config.home)).entries
        entries += [entry for entry in shared if asked.are_in(entry) and entry not in entries]
    messages = await SearchIndex(engine.journal.db).holding(text, person)
    words = _with_lines_of(entries, asked)
    copies, belongings = await _in_folders(engine, config, words)
    features = await traces.in_other_features(engine, config, words)
    belongings += features.traces
    if not (entries or changes or messages or copies or belongings or await _is_in_journal(engine, person, words)):
        raise NotFound("Nothing holds those words. `famulus memory show` lists what is remembered.")
    going, left = ([*belongings, *copies], []) if everywhere else (copies, belongings)
    return Plan(asked, words, person, entries, changes, messages, going, left, features.spaces)


async def forget(engine: Engine, plan: Plan) -> str:
    """Says what was done, and what is out of reach."""
    home = engine.config.home
    for trace in plan.elsewhere:  # first, so that the same plan can be made again if one of them fails
        await trace.remove()
    await Memory(engine.config, engine.journal).forget(plan.asked, plan.person)
    shared = Document.read(shared_notes(home))
    if copies := set(shared.entries) & set(plan.entries):
        await engine.journal.db.write(lambda tx: scrubbing.erase_shared_notes(tx, copies))
        shared.save([entry for entry in shared.entries if entry not in copies])
    changed = await _rewrite_journal(engine, plan.person, plan.words.removed_from, plan.spared_spaces)
    messages = [entry.seq for entry in changed if isinstance(entry.body, UserMessage | AssistantMessage)]
    await SearchIndex(engine.journal.db).hide([*plan.messages, *messages])
    sessions = sorted({entry.session for entry in changed})
    await asyncio.to_thread(traces.rewrite_logs, home, sessions, plan.words.removed_from)
    traces.drop_prompt_states(home)
    await taking.renew(engine)
    await engine.journal.db.shrink()
    lines = ["Forgotten: it is out of memory, its history, search, conversations and saved outputs."]
    if sessions:
        lines.append(f"The lines that held it now read {FORGOTTEN} in: {one_line(', '.join(sessions), 500)}")
    lines += [f"Done: {trace.shown}" for trace in plan.elsewhere] + plan.what_stays()
    lines.append("Pictures, recordings, archives, Git's history and documents that cannot be opened were not read.")
    if is_the_owner(plan.person):
        lines.append(taking.still_in_backups(home))
    if provider := engine.config.settings.memory.provider:
        lines.append(f"What {provider} has stored must be deleted there.")
    return "\n".join(lines)


def _whole_words(text: str) -> Words:
    """With any punctuation between them. Forgetting "tea" leaves "team", but not "绿tea"."""
    words = re.findall(_WORD, text)
    start = f"(?<!{_LATIN})" if re.match(_LATIN, words[0]) else ""
    end = f"(?!{_LATIN})" if re.match(_LATIN, words[-1][-1]) else ""
    loosely, as_typed = r"[\W_]{1,8}".join(map(re.escape, words)), r"\s+".join(map(re.escape, text.split()))
    return Words(f"{start}(?:{loosely}|{as_typed}){end}", FORGOTTEN)


def _with_lines_of(entries: list[str], words: Words) -> Words:
    lines = (line.strip() for entry in entries for line in entry.splitlines())
    others = [re.escape(line) for line in lines if len(line) >= scrubbing.TELLING]
    return words._replace(pattern="|".join([words.pattern, *others]))


async def _in_folders(engine: Engine, config: Config, words: Words) -> tuple[list[Trace], list[Trace]]:
    """In the copies that Famulus keeps of what was said and printed, and in all else.

    Checkpoints come first, since only they may be in use and refuse to go.
    """
    own = config.own
    copies = await asyncio.to_thread(traces.saved_outputs, own) | set(traces.files_in(own.logs))
    if (typed := own.root.resolve() / "history").exists():
        copies.add(typed)
    folders = (own.files, own.root / "tmp", own.workspace, own.scripts)
    files = await asyncio.to_thread(list, traces.files_in(*folders))
    checkpoints = await traces.in_checkpoints(own, words)
    for part in await contributions(engine, config.person):
        files += (sent := await asyncio.to_thread(part.sent))
        copies |= traces.saved_outputs(part.config.own).intersection(sent)
        added = await asyncio.to_thread(part.added)
        written = {file for file, lines in added.items() if any(map(words.are_in, lines))}
        written |= {file for file in part.made() if await traces.holds(file, words)}
        if written or any(words.are_in(checkpoint.action.label) for checkpoint in part.checkpoints):
            checkpoints.append(traces.discarding(part.store.folder, part.store.place))
        files += sorted(written)
    others = await traces.in_files((file for file in files if file not in copies), words)
    return await traces.in_files(sorted(copies), words, by_name=False), [*checkpoints, *others]


async def _is_in_journal(engine: Engine, person: str, words: Words) -> bool:
    """Where search does not look, such as in a tool's result or a job's report.

    It takes the rewrite's own way through the journal, so that the two cannot come to differ.
    """
    found = False

    def look(text: str) -> str:
        nonlocal found
        found = found or words.are_in(text)
        return text

    await _rewrite_journal(engine, person, look, only_looking=True)
    return found


async def _rewrite_journal(
    engine: Engine, person: str, rewrite: Rewrite, spared: Collection[str] = (), *, only_looking: bool = False
) -> list[Entry]:
    """One conversation at a time, so that other writers do not wait long. Returns the entries that changed."""
    db = engine.journal.db
    transact = db.read if only_looking else db.write
    turns = await db.read(lambda tx: personal.turns_elsewhere(tx, person))
    changed = await transact(lambda tx: scrubbing.rewrite_entries(tx, turns, rewrite))
    ids = [info.id for info in await db.read(lambda tx: personal.sessions_of(tx, person))]
    for id in ids:
        with suppress(NotFound):
            changed += await transact(partial(scrubbing.rewrite_session, session=id, rewrite=rewrite))
    chats = await Routes(engine).direct_chats(person)
    if is_the_owner(person):
        chats |= set(map(str, [OWNER_HOME, *(await targets.homes(engine)).values()]))
    senders = {*ids, *(entry.session for entry in changed)}
    await transact(lambda tx: scrubbing.rewrite_messages(tx, senders, chats, rewrite))
    await transact(lambda tx: scrubbing.rewrite_runs(tx, person, rewrite))
    await transact(lambda tx: scrubbing.rewrite_records(tx, person, chats, spared, rewrite))
    return changed
