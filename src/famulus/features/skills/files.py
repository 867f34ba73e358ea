"""A skill's folder as a value, which can be compared, kept, checked and put back."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path, PurePosixPath

from famulus.core.errors import BadInput
from famulus.features.skills.catalog import MAIN, SKIPPED, SPELLINGS
from famulus.support.files import write_atomically
from famulus.support.text import decode, unix_lines

Files = Mapping[str, bytes]
"""By path within the folder. Links, hidden files and oversized ones are no part of it, so they are never touched."""

MAX_FILE = 2**20
MAX_FILES = 1000
MAX_TOTAL = 32 * 2**20


def paths_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if _counts(name))
        paths = (Path(parent, name) for name in sorted(names) if _counts(name))
        yield from (path for path in paths if path.is_file() and not path.is_symlink())


def read_files(folder: Path, *, whole: bool = False) -> dict[str, bytes]:
    """With `whole`, an oversized file is an error, rather than left out."""
    files, total = {}, 0
    for path in paths_in(folder):
        if (size := path.stat().st_size) <= MAX_FILE:
            name = path.relative_to(folder).as_posix()
            files[MAIN if name in SPELLINGS else name] = path.read_bytes()
            total += size
        elif whole:
            raise BadInput(f"{path.name} in the skill {folder.name} is over the limit of 1 MiB for one file.")
        if len(files) > MAX_FILES or total > MAX_TOTAL:
            raise BadInput(f"{folder} holds over {MAX_FILES:,} files or 32 MiB, too much for a skill. Move data out.")
    return files


def write_files(folder: Path, old: Files, new: Files) -> None:
    """SKILL.md goes last, so that a new skill is only found once it is whole."""
    paths = {name: _target(folder, name) for name in changed(old, new)}
    for name in sorted(paths, key=lambda name: name == MAIN):
        if name in new:
            write_atomically(paths[name], new[name], mode=0o755 if new[name].startswith(b"#!") else None)
        else:
            paths[name].unlink(missing_ok=True)
            with suppress(OSError):
                paths[name].parent.rmdir()


def inner_path(name: str) -> str:
    path = PurePosixPath(re.sub(r"^\$\{\w+_SKILL_DIR\}/", "", name))
    if path.is_absolute() or not path.parts or not all(map(_counts, path.parts)):
        raise BadInput(f"'{name}' is not a path inside the skill. Use one such as scripts/run.py or references/api.md.")
    return MAIN if str(path).lower() == "skill.md" else str(path)


def changed(old: Files, new: Files) -> list[str]:
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))


def digest(files: Files) -> str:
    return sha256(
        "".join(f"{sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files)).encode()
    ).hexdigest()


def text_of(data: bytes) -> str | None:
    return unix_lines(decoded.text) if (decoded := decode(data, western=True)) else None


def diff(old: Files, new: Files) -> str:
    from difflib import unified_diff

    lines: list[str] = []
    for name in changed(old, new):
        before, after = text_of(old.get(name, b"")), text_of(new.get(name, b""))
        if before is None or after is None:
            lines.append(f"Binary file {name} differs")
        else:
            ends = (f"a/{name}" if name in old else "/dev/null", f"b/{name}" if name in new else "/dev/null")
            lines += unified_diff(before.splitlines(), after.splitlines(), *ends, lineterm="")
    return "\n".join(lines)


def _counts(name: str) -> bool:
    return not name.startswith(".") and name not in SKIPPED and name.isprintable()


def _target(folder: Path, name: str) -> Path:
    spellings = SPELLINGS if name == MAIN else ()
    path = next((folder / each for each in spellings if (folder / each).exists()), folder / name)
    if path.resolve() != folder.resolve() / path.relative_to(folder):
        raise BadInput(f"{path} is reached through a link, so it is not changed. The user can edit it by hand.")
    if path.exists() and (path.is_dir() or path.stat().st_size > MAX_FILE):
        raise BadInput(f"{path} is a folder, or too large to keep a copy of, so it is not changed. Use another name.")
    return path
