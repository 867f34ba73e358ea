"""Everyone's `files/`: saved outputs and attachments."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from famulus.core.home import Home, is_saved_output
from famulus.core.settings.storage import RetentionSettings
from famulus.journal.database import to_json

OUTPUT_BYTES = 200 * 10**6
"""For each person. Past it, the oldest saved outputs go early."""
_IN_USE_SECONDS = 3600


class _File(NamedTuple):
    modified: float
    size: int
    path: Path


def expire(home: Home, settings: RetentionSettings, now: float) -> None:
    for root in (home.files, *home.root.glob("people/*/files")):
        outputs_size = 0
        for file in sorted(_files_in(root), reverse=True):
            name, age = file.path.relative_to(root).as_posix(), now - file.modified
            if name.startswith("sent/"):  # they go with their messages in the outbox
                continue
            days, crowded = settings.attachment_days, False
            if is_saved_output(name):
                outputs_size += file.size
                days, crowded = settings.output_days, outputs_size > OUTPUT_BYTES
            if days and (age > days * 86400 or (crowded and age > _IN_USE_SECONDS)):
                remove(root, file.path)


def of_session(root: Path, session: str) -> set[Path]:
    return {file.path for file in _files_in(root / re.sub(r"[^\w-]", "_", session)[-100:])}


def named_in(root: Path, texts: Iterable[str]) -> set[Path]:
    """The paths below `root` in these pieces of JSON, where they stand alone or within a sentence."""
    path = re.compile(re.escape(to_json(f"{root}/")[1:-1]) + r'(?=([^"\\]{1,300}))')
    names = set()
    for text in texts:
        for name in path.findall(text):
            names |= {name, re.split(r"[^\w./-]", name)[0].rstrip(".")}
    return {root / name for name in names if name}


def remove(root: Path, path: Path) -> None:
    """With the folders that this empties. Text may name any path, so nothing outside `root` is touched."""
    with suppress(OSError, ValueError):
        root, folder = root.resolve(), path.parent.resolve()
        if folder.is_relative_to(root):
            path.unlink()
            while folder != root:
                folder.rmdir()
                folder = folder.parent


def size_of(folder: Path) -> int:
    return sum(file.size for file in _files_in(folder))


def _files_in(folder: Path) -> Iterator[_File]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                status = (path := Path(parent, name)).lstat()
                yield _File(status.st_mtime, status.st_size, path)
