"""Moving and erasing all that is one person's. Either can be done again if it was cut short."""

import asyncio
import itertools
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from famulus.chat.pairing import Pairing
from famulus.chat.session_keys import Routes
from famulus.chat.shutting_out import stop_turns
from famulus.config.workspace import resident_workspace
from famulus.core.entries import Taken
from famulus.core.errors import Refused
from famulus.core.home import Home
from famulus.core.messages import UserMessage
from famulus.core.people import Principal, is_the_owner
from famulus.engine.engine import Engine
from famulus.features.jobs.jobs import Jobs
from famulus.features.memory import traces
from famulus.features.memory.files import Document
from famulus.features.memory.group_files import contributions
from famulus.features.memory.hooks import Trace, Words
from famulus.features.people import sharing
from famulus.features.snapshots import taking
from famulus.journal import personal, scrubbing
from famulus.journal.database import Tx
from famulus.journal.jobs import JobStore
from famulus.journal.search_index import SearchIndex
from famulus.safety.grants import Grants
from famulus.safety.people import People

NOT_THE_OWNER = "The owner's data is the whole home. `famulus sessions delete` and `famulus memory forget` erase parts."


async def exists(engine: Engine, person: str) -> bool:
    has_folder = engine.config.home.of(person).root.exists()
    return has_folder or bool(await engine.journal.db.read(lambda tx: personal.sessions_of(tx, person)))


async def hand_over(engine: Engine, old: str, new: Principal) -> None:
    """What an account gathered before it was linked becomes its person's."""
    config = engine.config.for_person(new.id)
    await stop_turns(engine, old)
    await Grants(engine.journal).revoke("all", old)
    await asyncio.to_thread(_move_files, config.home.of(old), config.own, may_merge_skills=not config.is_owners)
    workspace = resident_workspace(config)
    await engine.journal.db.write(lambda tx: personal.hand_over(tx, old, new, workspace))


async def erase(engine: Engine, person: str) -> int:
    """Returns how many conversations went. Shut them out first."""
    if is_the_owner(person):
        raise Refused(NOT_THE_OWNER)
    journal, jobs = engine.journal, Jobs(engine)
    of_runs = [run.job for run in await journal.db.read(lambda tx: personal.runs_of(tx, person))]
    for id in {job.id for job in (*await JobStore(journal.db).all(), *of_runs) if job.principal.id == person}:
        await jobs.drop(id)
    home, chats = engine.config.home, await Routes(engine).direct_chats(person)
    accounts = {person, *await People(journal).shut_out_accounts(person)}
    own = await journal.db.read(lambda tx: personal.sessions_of(tx, person))
    public = await journal.db.read(lambda tx: personal.turns_in_groups(tx, person))
    said = {entry.body.text for entry in public if isinstance(entry.body, UserMessage) and not entry.body.notice}
    groups = {str(entry.body.input.reply_to) for entry in public if isinstance(entry.body, Taken)}
    notes = sharing.notes_from(engine.config.for_person(person))

    def erase_rows(tx: Tx) -> int:
        count = personal.erase(tx, person, accounts, chats)
        scrubbing.erase_turns(tx, person, said, groups)
        scrubbing.erase_shared_notes(tx, notes)
        return count

    # Files first: if this is cut short, the journal still says which they are.
    for trace in await traces_in_groups(engine, person):
        await trace.remove()
    sessions = {*(info.id for info in own), *(entry.session for entry in public)}
    await asyncio.to_thread(traces.rewrite_logs, home, sessions, lambda record: "")
    traces.drop_prompt_states(home)
    count = await journal.db.write(erase_rows)
    await asyncio.to_thread(sharing.unshare_all_of, engine.config.for_person(person))
    for platform, _, user in (account.partition(":") for account in accounts):
        await Pairing(journal).forget(platform, user)
    await SearchIndex(journal.db).purge()
    await asyncio.to_thread(_delete, home.of(person).root)
    if await (people := People(journal)).get(person, even_removed=True):
        await people.remove(person, erased=True)
    await taking.renew(engine)
    await journal.db.shrink()
    return count


async def traces_in_groups(engine: Engine, person: str) -> list[Trace]:
    """What erasing them does to the files of groups, which are other people's too."""
    checkpoints: list[Trace] = []
    others: list[Trace] = []
    for part in await contributions(engine, person):
        own = part.config.own
        whole = [*await asyncio.to_thread(part.sent), *part.made()]
        others += map(traces.deletion, whole)
        for file, lines in (await asyncio.to_thread(part.added)).items():
            if file not in whole:
                others.append(traces.rewriting(file, _any_of(lines, whole_lines=True)))
        if part.checkpoints:
            checkpoints.append(traces.discarding(part.store.folder, part.store.place))
        if telling := part.telling_lines():
            words = _any_of(telling)
            files = [*traces.files_in(own.workspace), *sorted(traces.saved_outputs(own))]  # not what others sent
            others += await traces.in_files((file for file in files if file not in whole), words)
            others += (await traces.in_other_features(engine, part.config, words)).traces
            checkpoints += await traces.in_checkpoints(own, words)
    return [*checkpoints, *others]


def _any_of(lines: Collection[str], *, whole_lines: bool = False) -> Words:
    pattern = "|".join(map(re.escape, lines))
    return Words(rf"^[ \t]*(?:{pattern})(?=[ \t\r]*$)" if whole_lines else pattern, scrubbing.ERASED)


def _move_files(old: Home, new: Home, *, may_merge_skills: bool) -> None:
    if not old.root.exists():
        return
    for file in old.memories.glob("*.md"):
        target = Document.read(new.memories / file.name)
        target.save(list(dict.fromkeys([*target.entries, *Document.read(file).entries])))
    wanted = [(old.workspace, new.workspace), (old.files, new.files)]
    for source, place in (*wanted, (old.skills, new.skills if may_merge_skills else new.workspace)):
        if source.exists() and any(source.iterdir()):
            place.parent.mkdir(parents=True, exist_ok=True)
            taken = place.exists() and any(place.iterdir())
            source.rename(_vacant(place, f"earlier-{source.name}") if taken else place)
    _delete(old.root)


def _vacant(folder: Path, name: str) -> Path:
    candidates = (folder / (name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(path for path in candidates if not (path.exists() or path.is_symlink()))


def _delete(folder: Path) -> None:
    """Some programs, such as Go, leave folders that even their owner may not change."""
    if folder.is_dir() and not folder.is_symlink():
        _unlock(folder)
        shutil.rmtree(folder)


def _unlock(folder: Path) -> None:
    folder.chmod(0o700)
    for entry in folder.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            _unlock(entry)
