"""Giving everyone a skill or a note. What they get is a copy, so nothing that is learned later goes with it."""

import shutil

from famulus.core.config import Config
from famulus.core.errors import BadInput, NotFound
from famulus.features.memory.files import Document, path_of, shared_notes
from famulus.features.skills.catalog import scan
from famulus.features.skills.document import slug
from famulus.features.skills.files import read_files, write_files
from famulus.features.skills.library import Library
from famulus.support.text import did_you_mean, one_line


def skills(config: Config) -> list[str]:
    return list(scan({config.home.shared.skills: "external"}).skills)


def share_skill(config: Config, name: str) -> str:
    """One of `config.person`'s. Sharing it again brings the copy up to date."""
    skill = Library(config).get(name)
    copy = config.home.shared.skills / skill.name
    write_files(copy, read_files(copy) if copy.exists() else {}, read_files(skill.folder, whole=True))
    return skill.name


def unshare_skill(config: Config, name: str) -> str:
    shared = scan({config.home.shared.skills: "external"}).skills
    if not (skill := shared.get(slug(name))):
        raise NotFound(f"No skill '{one_line(name, 60)}' is shared.{did_you_mean(name, shared)}")
    shutil.rmtree(skill.folder)
    return skill.name


def notes(config: Config) -> list[str]:
    return Document.read(shared_notes(config.home)).entries


def share_note(config: Config, words: str) -> str:
    """The one entry of `config.person`'s memory that holds these words."""
    entry, shared = _the_one(_notes_of(config), words), Document.read(shared_notes(config.home))
    shared.save(list(dict.fromkeys([*shared.entries, entry])))
    return entry


def unshare_note(config: Config, words: str) -> str:
    shared = Document.read(shared_notes(config.home))
    entry = _the_one(shared.entries, words)
    shared.save([other for other in shared.entries if other != entry])
    return entry


def notes_from(config: Config) -> set[str]:
    """The shared notes that are still word for word those of `config.person`."""
    return set(_notes_of(config)) & set(notes(config))


def unshare_all_of(config: Config) -> None:
    """Their notes, and the skills that nobody has changed since."""
    for note in notes_from(config):
        unshare_note(config, note)
    originals = [read_files(skill.folder) for skill in scan({config.own.skills: "external"}).skills.values()]
    for skill in scan({config.home.shared.skills: "external"}).skills.values():
        if read_files(skill.folder) in originals:
            shutil.rmtree(skill.folder)


def _notes_of(config: Config) -> list[str]:
    return [e for name in ("memory", "user") for e in Document.read(path_of(config.home, config.person, name)).entries]


def _the_one(entries: list[str], words: str) -> str:
    wanted = " ".join(words.casefold().split())
    plain = {entry: " ".join(entry.casefold().split()) for entry in entries}
    found = [entry for entry, text in plain.items() if text == wanted]
    found = found or [entry for entry, text in plain.items() if wanted and wanted in text]
    if len(found) > 1:
        raise BadInput(f"{len(found)} entries hold those words. Give more of the one that you mean.")
    if not found:
        raise NotFound(f"No entry holds '{one_line(words, 60)}'.")
    return found[0]
