"""Finding skills in folders. A file is parsed only when it has changed since any process last saw it."""

import os
import stat
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import BadInput
from famulus.core.version import __version__
from famulus.features.skills.document import MAX_CHARACTERS, Document, parse, slug
from famulus.support.files import write_atomically
from famulus.support.text import read_text, well_formed

Origin = Literal["home", "external", "bundled"]

BUNDLED = Path(__file__).with_name("bundled")
OPTIONAL = Path(__file__).with_name("optional")
MAIN = "SKILL.md"
SPELLINGS = (MAIN, "skill.md", "SKILL.MD", "Skill.md")
SKIPPED = ("node_modules", "__pycache__", "__MACOSX", "venv")
_DEEPEST = 5
_PLATFORMS = {"darwin": "macos", "mac": "macos", "osx": "macos", "win32": "windows"}


class Skill(Struct, frozen=True):
    name: str
    description: str
    path: str
    """Its SKILL.md."""
    origin: Origin = "home"
    category: str = ""
    tags: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    """Tools and toolsets without which it is hidden."""
    fallback_for: tuple[str, ...] = ()
    """Tools and toolsets with which it is hidden."""
    for_model: bool = True
    """Otherwise only a person may start it."""
    for_user: bool = True
    """Otherwise it has no slash command."""

    @property
    def folder(self) -> Path:
        return Path(self.path).parent

    @property
    def runs_here(self) -> bool:
        return not self.platforms or _PLATFORMS.get(sys.platform, sys.platform) in self.platforms

    def suits(self, tools: Collection[str]) -> bool:
        """Whether a model with these tools is told of it."""
        has_all = all(name in tools for name in self.requires)
        return self.for_model and has_all and not any(name in tools for name in self.fallback_for)


class Problem(Struct, frozen=True):
    path: str
    reason: str
    """A sentence that names the file and the fix."""


class Catalog(NamedTuple):
    skills: dict[str, Skill]
    problems: list[Problem]

    def before(self, other: "Catalog") -> "Catalog":
        """Both together, with these skills hiding their namesakes."""
        rest = {name: skill for name, skill in other.skills.items() if name not in self.skills}
        return Catalog(self.skills | rest, self.problems + other.problems)


class _Parsed(Struct, array_like=True):
    stamp: str
    skill: Skill | None
    problem: str = ""


def scan(roots: Mapping[Path, Origin], cache: Path | None = None) -> Catalog:
    """A skill in an earlier root hides its namesakes in later ones."""
    known: dict[str, _Parsed] = {}
    if cache:
        with suppress(OSError, msgspec.MsgspecError):
            known = msgspec.msgpack.decode(cache.read_bytes(), type=dict[str, _Parsed])
    seen: dict[str, _Parsed] = {}
    catalog = Catalog({}, [])
    for root, origin in roots.items():
        found = Catalog({}, [])
        for path, category, status in _walk(str(root), (), set()):
            stamp = f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_size} {origin} {category} {__version__}"
            parsed = known.get(path)
            if not parsed or parsed.stamp != stamp:
                parsed = _parse(path, category, origin, stamp)
            seen[path] = parsed
            if problem := _place(parsed.skill, found.skills) if parsed.skill else parsed.problem:
                found.problems.append(Problem(path, problem))
        catalog = catalog.before(found)
    if cache and seen != known:
        with suppress(OSError, UnicodeError):
            write_atomically(cache, msgspec.msgpack.encode(seen))
    return catalog


@lru_cache(maxsize=1)
def bundled(cache: Path) -> Catalog:
    """They are the same for everyone, and change only with the program."""
    return scan({BUNDLED: "bundled"}, cache)


def read_document(path: Path) -> Document:
    text = read_text(path, limit=4 * MAX_CHARACTERS)
    if len(text) > MAX_CHARACTERS:
        raise BadInput(f"{path} is over {MAX_CHARACTERS:,} characters. Move the detail into references/.")
    if not (document := parse(text)).description:
        raise BadInput(f"{path} is empty. Give it a description and instructions.")
    return document


def _walk(folder: str, above: tuple[str, ...], visited: set[str]) -> Iterator[tuple[str, str, os.stat_result]]:
    """Plain strings, as `pathlib` would cost more than the system calls do."""
    for name in SPELLINGS:
        try:
            status = os.stat(path := f"{folder}/{name}")  # noqa: PTH116
        except OSError:
            continue
        if stat.S_ISREG(status.st_mode):
            yield path, "/".join(above[:-1]), status
            if above:
                return
            break
    if len(above) > _DEEPEST or (real := os.path.realpath(folder)) in visited:
        return
    visited.add(real)
    try:
        with os.scandir(folder) as entries:
            names = sorted(entry.name for entry in entries if entry.is_dir())
    except OSError:
        return
    for name in names:
        if not name.startswith(".") and name not in SKIPPED and name.isprintable():
            yield from _walk(f"{folder}/{name}", (*above, name), visited)


def _parse(path: str, category: str, origin: Origin, stamp: str) -> _Parsed:
    try:
        document = read_document(Path(path))
    except (BadInput, FileNotFoundError) as error:
        return _Parsed(stamp, None, str(error))
    if not (name := document.name or slug(Path(path).parent.name)):
        return _Parsed(stamp, None, f"{path} has no usable name. Add a line such as 'name: my-skill'.")
    platforms = (word.lower() for word in document.words("platforms") or document.words("os"))
    skill = Skill(
        name,
        well_formed(document.description),
        path,
        origin,
        category or slug("".join(document.words("category")[:1])),
        document.words("tags"),
        tuple(_PLATFORMS.get(word, word) for word in platforms),
        document.words("requires_tools") + document.words("requires_toolsets"),
        document.words("fallback_for_tools") + document.words("fallback_for_toolsets"),
        not document.flag("disable-model-invocation", default=False),
        document.flag("user-invocable", default=True),
    )
    return _Parsed(stamp, skill)


def _place(skill: Skill, found: dict[str, Skill]) -> str:
    """Of two that claim one name, the one whose folder is called so keeps it, and the other goes by its folder."""
    if skill.name in found:
        if slug(skill.folder.name) == skill.name != slug(found[skill.name].folder.name):
            found[skill.name], skill = skill, found[skill.name]
        if (name := slug(skill.folder.name)) in found or not name:
            return f"{skill.path} has the same name as {found[skill.name].path}. Rename one of them."
        skill = replace(skill, name=name)
    found[skill.name] = skill
    return ""
