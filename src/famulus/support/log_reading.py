"""Reading a log across its rotations."""

import logging
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Literal, NamedTuple

BACKUPS = 3
"""How many rotated files a log keeps."""
Level = Literal["debug", "info", "warning", "error", "critical"]
_RECORD_START = re.compile(r"\n(?=\S)")
_HEAD = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)\S* ([A-Z]+) ")
_POLL_SECONDS = 0.2


class Record(NamedTuple):
    time: str
    """Local, as YYYY-MM-DD HH:MM:SS."""
    level: str
    text: str
    """All of it, with the lines of any traceback."""

    def is_at_least(self, level: str) -> bool:
        ranks = logging.getLevelNamesMapping()
        return ranks.get(self.level, 0) >= ranks[level.upper()]

    def fits(self, words: Iterable[str], level: str | None, since: str = "") -> bool:
        holds = all(word.lower() in self.text.lower() for word in words)
        return holds and self.time >= since and (not level or self.is_at_least(level))


class LogReader:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path, self._unfinished = path, b""
        self._file: IO[bytes] | None = None
        stack.callback(lambda: self._file and self._file.close())

    def newest_first(self) -> Iterator[Record]:
        """An older file is only read once it is reached."""
        yield from reversed(self._more())
        for number in range(1, BACKUPS + 1):
            with suppress(FileNotFoundError):
                yield from reversed(_records(Path(f"{self._path}.{number}").read_bytes()))

    def follow(self) -> Iterator[Record]:
        while True:
            yield from self._more()
            time.sleep(_POLL_SECONDS)

    def _more(self) -> list[Record]:
        data, replaced = self._unfinished, False
        with suppress(FileNotFoundError):
            status = self._path.stat()
            file = self._file
            replaced = not file or status.st_ino != os.fstat(file.fileno()).st_ino or status.st_size < file.tell()
        if self._file:
            data += self._file.read()
        if replaced:
            with suppress(FileNotFoundError):
                old, self._file = self._file, self._path.open("rb")
                data += self._file.read()
                if old:
                    old.close()
        whole, _, self._unfinished = data.rpartition(b"\n")
        return _records(whole)


def _records(data: bytes) -> list[Record]:
    texts = filter(None, _RECORD_START.split(data.decode(errors="replace").rstrip("\n")))
    return [Record(head[1], head[2], text) if (head := _HEAD.match(text)) else Record("", "", text) for text in texts]
