"""The persona, scripts, hooks, skills and the workspace."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from famulus.core.config import Config
from famulus.core.errors import BadInput
from famulus.features.skills.catalog import scan
from famulus.features.skills.document import slug
from famulus.features.skills.library import Library
from famulus.migrate import reading
from famulus.migrate.model import ForeignSkill, Imported
from famulus.migrate.writers.move import Move, digest
from famulus.support.files import write_atomically

MAX_FILE, MAX_TOTAL, MAX_FILES = 32 * 2**20, 256 * 2**20, 5000
_REMADE = ("__pycache__", ".DS_Store")
_STAYING = {
    **dict.fromkeys(("node_modules", "venv", ".venv"), "Installed packages are not copied. Install them again."),
    ".git": "The files move, but not their git history.",
}
_MANIFESTS = ("skill.md", "hook.yaml")
_SECRET_FILE = re.compile(
    r"(.*\.)?env(\.(?!example|sample|template).*)?|\.netrc|id_(rsa|ecdsa|ed25519)|.*\.(pem|key|p12)"
    r"|\.?(.*[_-])?(auth|auth-profiles|credentials?|tokens?|secrets?)([_-].*)?\.(json|ya?ml|txt)|\.?(credentials|secrets)",
    re.IGNORECASE,
)

Tree = Mapping[Path, Path]
"""From a place within a folder to the file, or to a link that leads out of the folder."""


def carry(move: Move, found: Imported) -> dict[str, str]:
    """Returns the scripts, and folders of scripts, that had to take another name."""
    folder = (not move.report.profile and move.options.workspace_target) or move.home.workspace
    texts = {
        "persona": (move.home.soul, found.persona),
        "workspace": (folder / "AGENTS.md", found.instructions),
    }
    for part, (path, text) in texts.items():
        if text.strip():
            with move.attempt(part, path.name):
                _put(move, part, path.name, text.encode(), path)
    for part, paths in (("workspace", found.workspace), ("hooks", found.hooks)):
        for path in paths:
            _copy(move, part, path, move.home.root / part / path.name)
    return {path.name: _copy(move, "scripts", path, move.home.scripts / path.name).name for path in found.scripts}


def copy_folder(move: Move, part: str, name: str, folder: Path, wanted: Path, rival: Path | None = None) -> Path | None:
    """Returns where it is now. `rival` is a folder elsewhere that has the same name in the user's eyes."""
    tree = None
    with move.report.attempt(part, name):
        tree = _tree(move, part, folder)
    if tree is None:
        return None
    if move.overwrites(part):
        target = rival or wanted
        move.receipts.put("folder", str(folder), value=str(target.relative_to(move.home.root)))
    elif claimed := move.receipts.get("folder", str(folder)):
        target = move.home.root / claimed
    else:
        target = rival if rival and _holds(rival, tree) else _vacancy(move, wanted, tree, taken=bool(rival))
        # First, so that a folder which a crash left half filled is known as ours.
        move.receipts.put("folder", str(folder), value=str(target.relative_to(move.home.root)))
        if target not in (wanted, rival):
            move.report.add("check", part, name, f"Yours stays, and this one is called {target.name}.")
    for place in sorted(tree, key=lambda place: place.name.lower() in _MANIFESTS):  # it counts only once it is whole
        _copy_file(move, part, name, tree[place], target / place)
    return target


def _copy(move: Move, part: str, path: Path, target: Path) -> Path:
    with move.attempt(part, path.name):
        if _stays(move, part, path):
            return target
        if path.is_dir():
            return copy_folder(move, part, path.name, path, target) or target
        return _copy_file(move, part, path.name, path, target, follow=True)
    return target


def _copy_file(move: Move, part: str, name: str, path: Path, target: Path, *, follow: bool = False) -> Path:
    shown, data = target.relative_to(move.home.root), None
    with move.report.attempt(part, shown):
        reading.exists(path)
        if path.is_symlink() and not follow:
            _link(move, part, path, target)
        elif not move.options.secrets and any(_SECRET_FILE.fullmatch(p.name) for p in (path, path.resolve())):
            move.leave_secret(shown)
        elif path.stat().st_size > MAX_FILE:
            raise BadInput(f"It is over {MAX_FILE >> 20} MiB. Copy {path} yourself.")
        else:
            data = path.read_bytes()
    if data is None:
        return target
    mode = 0o600 if _SECRET_FILE.fullmatch(path.name) else path.stat().st_mode & 0o755 | 0o600
    return _put(move, part, name, data, target, mode)


def _put(move: Move, part: str, name: str, data: bytes, wanted: Path, mode: int = 0o600) -> Path:
    """A file from an earlier run is brought up to date, unless the user has changed it. Then both are kept."""
    place, mark = os.path.relpath(wanted, move.home.root), digest(data)
    if not move.overwrites(part) and (earlier := move.receipts.get("file", place, mark)):
        move.report.add("present", part, name)
        return wanted.with_name(earlier)

    def is_free(path: Path) -> bool:
        if not path.is_file() or path.is_symlink():
            return not os.path.lexists(path) or (path.is_file() and path.read_bytes() == data)
        held = path.read_bytes()
        return held in (data, b"") or move.receipts.get("written", place, digest(held)) == path.name

    paths = (wanted.with_name(stem + wanted.suffix) for stem in move.other_names(wanted.stem))
    if replacing := move.overwrites(part) and not is_free(wanted):
        move.set_aside(part, wanted)
    target = wanted if replacing else next(filter(is_free, paths))
    if is_new := replacing or not target.exists() or target.read_bytes() != data:
        if not move.dry:
            write_atomically(target, data, mode=mode)
        move.receipts.put("written", place, mark, value=target.name)
        move.check_ties(part, name, data[: 2**20].decode(errors="replace"))
    move.receipts.put("file", place, mark, value=target.name)
    move.report.add("moved" if is_new else "present", part, name)
    if target != wanted:
        move.report.add("check", part, name, f"Your {wanted.name} stays, and this one is beside it as {target.name}.")
    return target


def _link(move: Move, part: str, path: Path, target: Path) -> None:
    """What lies outside a folder may be anything, such as a private key, so it is linked again and not copied."""
    shown = str(target.relative_to(move.home.root))
    if not (move.dry or move.receipts.get("link", shown) or os.path.lexists(target)):
        target.parent.mkdir(parents=True, exist_ok=True)
        target.symlink_to(path.resolve())
    move.receipts.put("link", shown)
    move.report.add("check", part, shown, f"It is still a link to {path.resolve()}.")


def _vacancy(move: Move, wanted: Path, tree: Tree, *, taken: bool) -> Path:
    def is_free(path: Path) -> bool:
        return _holds(path, tree) if os.path.lexists(path) else not (taken and path == wanted)

    return next(filter(is_free, map(wanted.with_name, move.other_names(wanted.name))))


def _holds(folder: Path, tree: Tree) -> bool:
    """Whether the folder is a copy already."""
    pairs = ((folder / place, path) for place, path in tree.items() if path.is_file() and not path.is_symlink())
    return folder.is_dir() and all(
        copy.is_file() and copy.stat().st_size == path.stat().st_size and copy.read_bytes() == path.read_bytes()
        for copy, path in pairs
    )


def _tree(move: Move, part: str, folder: Path) -> Tree:
    tree, total = {}, 0
    for place, path in _walk(folder.resolve(), folder.resolve(), partial(_stays, move, part)):
        tree[place] = path
        total += size if (size := path.lstat().st_size) <= MAX_FILE else 0
        if len(tree) > MAX_FILES or total > MAX_TOTAL:
            raise BadInput(f"It holds over {MAX_FILES:,} files or {MAX_TOTAL >> 20} MiB. Copy {folder} yourself.")
    return tree


def _stays(move: Move, part: str, path: Path) -> bool:
    if path.name in _STAYING:
        move.report.add("left", part, f"{path.parent.name}/{path.name}", _STAYING[path.name])
    return path.name in (*_STAYING, *_REMADE)


def _walk(root: Path, folder: Path, stays: Callable[[Path], bool]) -> Iterator[tuple[Path, Path]]:
    for path in sorted(folder.iterdir()):
        real = Path(os.path.realpath(path))
        if stays(path) or real in (folder, *folder.parents):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(root, path, stays)
        else:
            belongs = real.is_file() and (real.is_relative_to(root) or path.name.lower() in _MANIFESTS)
            yield path.relative_to(root), real if belongs else path


def carry_skills(move: Move, config: Config, skills: Sequence[ForeignSkill]) -> dict[str, str]:
    """Returns what each is called here."""
    library, names = Library(config), {}
    held = {name: skill.folder for name, skill in scan({library.root: "home"}).skills.items()}
    for skill in skills:
        with move.attempt("skills", skill.name):
            archived, wanted = skill.place.parts[0] == ".archive", library.root / skill.place
            if any(folder in wanted.parents for folder in held.values() if folder != library.root):
                wanted = library.root / skill.place.name  # a skill cannot be a category
            rival = None if archived else held.get(skill.name)
            if rival and not _may_rival(move, skill, twin=skill.name in names):
                move.report.add("left", "skills", skill.name, f"{rival} has that name. See --skill-conflict.")
                continue
            if not (folder := copy_folder(move, "skills", skill.name, skill.folder, wanted, rival)):
                continue
            name = folder.name if archived else slug(folder.name) if rival and folder != rival else skill.name
            if not archived:
                names[skill.name], held[name] = name, folder
            if skill.usage and not move.dry and not move.receipts.get("usage", name):
                if name not in library.usage.read():
                    library.adopt(name, skill.usage)
                elif skill.usage.pinned:
                    library.mark(name, pinned=True)
                move.receipts.put("usage", name)
    return names


def renamed(skills: Sequence[str], names: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(names.get(slug(skill.rpartition("/")[2]), skill) for skill in skills)


def _may_rival(move: Move, skill: ForeignSkill, *, twin: bool) -> bool:
    """A `twin` has the name of one that came before it from the same home."""
    if move.options.skill_conflict == "skip":
        return bool(move.receipts.get("folder", str(skill.folder)))
    return not (twin and move.overwrites("skills"))
