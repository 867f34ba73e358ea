"""Where skills hold words that are to be forgotten: their files, their history and the changes that wait."""

import asyncio
import shutil
from functools import partial
from pathlib import Path

from famulus.features.memory import traces
from famulus.features.memory.hooks import SeekingTraces, Trace, Words
from famulus.features.skills.catalog import SPELLINGS, scan
from famulus.features.skills.files import read_files
from famulus.features.skills.library import Library
from famulus.features.skills.proposals import Proposals


async def seek(hook: SeekingTraces) -> None:
    library, words = Library(hook.config), hook.words
    found = [trace for folder in _folders(library) for trace in await _in_skill(library, folder, words)]
    found += await _in_history(library, words)
    found += [traces.deletion(file) for file in hook.config.own.cache.resolve().glob("skills.*") if found]
    hook.traces += found


def _folders(library: Library) -> list[Path]:
    """With the archived ones, and the copies that were shared."""
    own = [file.parent for file in traces.files_in(library.root) if file.name in SPELLINGS]
    shared = [skill.folder.resolve() for skill in scan({library.config.home.shared.skills: "external"}).skills.values()]
    if shared and not library.config.is_owners:
        originals = [read_files(folder) for folder in own]
        shared = [folder for folder in shared if read_files(folder) in originals]
    return list(dict.fromkeys([*own, *shared]))


async def _in_skill(library: Library, folder: Path, words: Words) -> list[Trace]:
    """Only prose loses lines. A script goes whole, since it might do harm without one."""

    def delete() -> None:
        with library.lock():
            shutil.rmtree(folder)
            library.usage.write({name: usage for name, usage in library.usage.read().items() if name != folder.name})

    if words.are_in(folder.name) and folder != library.root.resolve():
        return [Trace(f"Delete the skill {folder}", partial(asyncio.to_thread, delete))]
    files = [file for file in traces.files_in(folder) if ".history" not in file.parts]
    holding = [file for file in files if await traces.holds(file, words)]
    return [traces.rewriting(file, words) if file.suffix == ".md" else traces.deletion(file) for file in holding]


async def _in_history(library: Library, words: Words) -> list[Trace]:
    """A skill's revisions are numbered and refer to one another, so they go together."""
    shelf, proposals = library.shelf, Proposals(library)
    kept = traces.files_in(library.root / ".history")
    holding = {file.name: file for file in kept if file.name != ".pending" and await traces.holds(file, words)}
    found = []
    for proposal in proposals.all():
        digests = {*proposal.base.values(), *proposal.files.values()}
        if digests & holding.keys() or words.are_in(f"{proposal.name}\n{proposal.note}\n{proposal.reason}"):
            reject = partial(asyncio.to_thread, proposals.reject, proposal.id)
            found.append(Trace(f"Drop the change that waits for the skill {proposal.name}", reject))
    for name in shelf.names():
        history = shelf.of(name)
        digests = {digest for revision in history.read().revisions for digest in revision.files.values()}
        if holding.pop(history.path.name, None) or digests & holding.keys() or words.are_in(name):
            delete = traces.deletion(history.path.resolve()).remove
            found.append(Trace(f"Delete the history of the skill {name}", delete))
    return found + [traces.deletion(file) for file in holding.values()]
