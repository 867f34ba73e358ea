"""Moving and erasing all that is one person's. Either can be done again if it was cut short."""

import asyncio
import itertools
import shutil
from pathlib import Path

from famulus.chat.session_keys import Routes
from famulus.chat.shutting_out import stop_turns
from famulus.config.workspace import resident_workspace
from famulus.core.errors import Refused
from famulus.core.home import Home
from famulus.core.people import Principal, is_the_owner
from famulus.engine.engine import Engine
from famulus.features.jobs.jobs import Jobs
from famulus.features.memory.files import Document
from famulus.features.snapshots import taking
from famulus.journal import personal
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
    chats = await Routes(engine).direct_chats(person)
    accounts = {person, *await People(journal).shut_out_accounts(person)}
    count = await journal.db.write(lambda tx: personal.erase(tx, person, accounts, chats))
    await SearchIndex(journal.db).purge()
    await asyncio.to_thread(_delete, engine.config.home.of(person).root)
    if await (people := People(journal)).get(person, even_removed=True):
        await people.remove(person, erased=True)
    await taking.renew(engine)
    await journal.db.shrink()
    return count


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
