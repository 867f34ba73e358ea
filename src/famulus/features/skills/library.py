"""A person's skills. The files are the truth and nothing is held in memory, so a `Library` costs nothing to make.

Every method does blocking I/O. Changes are safe across threads and processes.
"""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.features.skills import files as folders
from famulus.features.skills.catalog import Catalog, Origin, Skill, bundled, scan
from famulus.features.skills.document import slug
from famulus.features.skills.files import Files
from famulus.features.skills.history import LEARNERS, Author, History, Revision, Shelf
from famulus.features.skills.stored import Stored, Usage, now
from famulus.support.posix.locks import locked
from famulus.support.text import did_you_mean


def archived_name(entry: str) -> str:
    """Without the time that tells an earlier copy from the latest."""
    return re.sub(r"\.\d{8}-\d{6}-\d{6}$", "", entry)


class Library:
    def __init__(self, config: Config) -> None:
        self.config, self.root = config, config.own.skills
        self.shelf = Shelf(self.root / ".history")
        self.usage = Stored(self.root / ".usage.json", dict[str, Usage], dict)
        self._archive = self.root / ".archive"
        self._threads, self._depth = threading.RLock(), 0

    def catalog(self) -> Catalog:
        """Everything that was found, including what is disabled or meant for another platform."""
        roots: dict[Path, Origin] = {self.root: "home"}
        for folder in self.config.settings.skills.external_dirs if self.config.is_owners else ():
            # `Path.expanduser` would raise for a slip such as "~skills", and no skill at all would load.
            roots.setdefault(self.config.home.root / os.path.expanduser(folder), "external")  # noqa: PTH111
        own = scan(roots | {self.config.home.shared.skills: "external"}, self.config.own.cache / "skills.msgpack")
        return own.before(bundled(self.config.home.cache / "bundled-skills.msgpack"))

    def enabled(self) -> list[Skill]:
        disabled = set(map(slug, self.config.settings.skills.disabled))
        return [skill for skill in self.catalog().skills.values() if skill.runs_here and skill.name not in disabled]

    def find(self, name: str) -> Skill | None:
        """By its name or its folder's, with or without the category."""
        skills, wanted = self.catalog().skills, slug(name.rpartition("/")[2])
        return skills.get(wanted) or next((s for s in skills.values() if slug(s.folder.name) == wanted), None)

    def get(self, name: str) -> Skill:
        if skill := self.find(name):
            return skill
        skills, problems = self.catalog()
        if problem := next((p for p in problems if Path(p.path).parent.name == name), None):
            raise BadInput(problem.reason)
        if name in self.archived():
            raise NotFound(f"The skill '{name}' is archived. `famulus curator restore {name}` brings it back.")
        raise NotFound(f"There is no skill '{name}'.{did_you_mean(name, skills)} List the skills to see their names.")

    def archived(self) -> list[str]:
        return sorted(path.name for path in self._archive.glob("[!.]*"))

    @contextmanager
    def lock(self) -> Iterator[None]:
        with self._threads, nullcontext() if self._depth else locked(self.config.home.run / "skills.lock"):
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1

    def note(self, name: str, change: Callable[[Usage], Usage]) -> None:
        with self.lock():
            usage = self.usage.read()
            self.usage.write(usage | {name: change(usage.get(name, Usage()))})

    def mark(self, name: str, **fields: Any) -> None:
        """Set fields of its `Usage`, such as `pinned`."""
        self.note(name, lambda usage: replace(usage, **fields))

    def adopt(self, name: str, usage: Usage) -> None:
        """For an importer: take over the record of a skill whose folder was copied here or into `.archive/`."""
        with self.lock():
            self.note(name, lambda _: usage)
            folder = skill.folder if (skill := self.find(name)) and skill.origin == "home" else self._archive / name
            if usage.created_by == "agent" and (files := folders.read_files(folder)):
                self._record(name, files, "agent", "imported")

    def observe(self, skill: Skill) -> tuple[dict[str, bytes], History]:
        """Its files and its history. Whatever Famulus did not write is first recorded as the user's revision."""
        with self.lock():
            files = folders.read_files(skill.folder)
            by: Author = "bundled" if skill.origin == "bundled" else "user"
            return files, self._record(skill.name, files, by, "as shipped" if by == "bundled" else "written by hand")

    def history(self, name: str) -> History:
        """Also of a skill that is archived or gone."""
        if not self.find(name) and (history := self.shelf.of(slug(name)).read()).revisions:
            return history
        return self.observe(self.get(name))[1]

    def is_agents(self, skill: Skill) -> bool:
        """Made by the agent, not pinned and never edited by the user, so it may be tidied without asking."""
        usage = self.usage.read().get(skill.name, Usage())
        made = skill.origin == "home" and usage.created_by == "agent" and not usage.pinned
        return made and not self.observe(skill)[1].user_edited

    def save(
        self, name: str, files: Files, *, by: Author, note: str, session: str = "", category: str = ""
    ) -> Revision:
        """Make `files` the skill's next revision, unchecked. A bundled skill is copied into the home."""
        with self.lock():
            self.usage.read()
            skill = self.find(name)
            old = self.observe(writable(skill))[0] if skill else {}
            if skill and skill.origin == "home":
                folder = skill.folder
            else:
                folder, old = self._vacant(f"{category}/{name}".lstrip("/")), {}
            self.shelf.of(name).read()  # a damaged record must stop the change before it is made
            folders.write_files(folder, old, files)
            history = self._record(name, files, by, note, session)
            if skill:
                self.note(name, lambda u: replace(u, patch_count=u.patch_count + 1, last_patched_at=now()))
            else:
                self.note(name, lambda _: Usage("agent" if by in LEARNERS else None, created_at=now()))
            return history.revisions[-1]

    def diff(self, name: str, old: int | None = None, new: int | None = None) -> str:
        """By default the latest change. Revision 0 is nothing."""
        history = self.history(name)
        new = len(history.revisions) if new is None else new
        old = new - 1 if old is None else old
        before, after = (self._files(name, history, number) if number else {} for number in (old, new))
        return folders.diff(before, after)

    def revert(self, name: str, number: int | None = None) -> str:
        """Go back to a revision, by default the previous one, and say so. Undoing the only one archives the skill."""
        with self.lock():
            if not self.find(name) and name in self.archived():
                self.restore(name)
                if number is None:
                    return f"Restored {name} from the archive."
            name = skill.name if (skill := self.find(name)) else slug(name)
            history = self.history(name)
            if number is None:  # a skill that is gone comes back as it last was
                number = len(history.revisions) - 1 if skill else len(history.revisions)
            if number == 0:
                self.archive(name)
                return f"{name} had no earlier revision, so it is archived. Revert again to bring it back."
            saved = self.save(name, self._files(name, history, number), by="user", note=f"back to revision {number}")
            return f"{name} is as it was in revision {number}, now as revision {saved.number}."

    def archive(self, name: str) -> None:
        with self.lock():
            skill = self.get(name)
            if skill.origin != "home" or skill.folder == self.root:
                raise Refused(f"{skill.name} is not a folder in {self.root}. To hide it, add it to skills.disabled.")
            history = self.observe(skill)[1]
            history.place = skill.folder.relative_to(self.root).as_posix()
            self.shelf.of(skill.name).write(history)
            self.mark(skill.name, state="archived", archived_at=now())
            self._archive.mkdir(exist_ok=True)
            if os.path.lexists(target := self._archive / skill.name):
                target.rename(self._archive / f"{skill.name}.{now():%Y%m%d-%H%M%S-%f}")
            skill.folder.rename(target)

    def restore(self, entry: str) -> None:
        """An earlier copy of a skill that was archived twice also comes back under the skill's own name."""
        with self.lock():
            if entry not in (archived := self.archived()):
                raise NotFound(f"'{entry}' is not in the archive.{did_you_mean(entry, archived)}")
            name = archived_name(entry)
            if (skill := self.find(name)) and skill.origin == "home":
                raise Refused(f"There is a skill called {name} again, at {skill.folder}. Rename one of them first.")
            target = self._vacant(self.shelf.of(name).read().place or name)
            target.parent.mkdir(parents=True, exist_ok=True)
            (self._archive / entry).rename(target)
            self.mark(name, state="active", archived_at=None, last_viewed_at=now())

    def _vacant(self, place: str) -> Path:
        folder = self.root / place
        if folder.exists() and any(folder.iterdir()):
            raise Refused(f"{folder} exists already and holds other files. Choose another name.")
        if any((self.root / above / "SKILL.md").exists() for above in Path(place).parents[:-1]):
            raise Refused(f"{folder.parent} is a skill, so it cannot be a category. Choose another category.")
        return folder

    def _files(self, name: str, history: History, number: int) -> Files:
        if not 1 <= number <= len(history.revisions):
            raise NotFound(f"{name} has no revision {number}. It has 1 to {len(history.revisions)}.")
        return self.shelf.fetch(history.revisions[number - 1].files)

    def _record(self, name: str, files: Files, by: Author, note: str, session: str = "") -> History:
        history, hashes = self.shelf.of(name).read(), self.shelf.keep(files)
        if not history.revisions or history.revisions[-1].files != hashes:
            history.revisions.append(Revision(len(history.revisions) + 1, now(), by, note, hashes, session))
            self.shelf.of(name).write(history)
        return history


def writable(skill: Skill) -> Skill:
    if skill.origin == "external":
        raise Refused(
            f"{skill.name} is in an external folder, which Famulus only reads. The user can edit {skill.path}."
        )
    return skill
