"""The memory files: whose they are, and how they are read and written."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from famulus.core.config import Config
from famulus.core.errors import BadInput
from famulus.core.home import Home
from famulus.core.people import is_the_owner
from famulus.support.files import write_atomically
from famulus.support.text import Decoded, decode, unix_lines, warn_of_guess

Target = Literal["memory", "user"]
SEPARATOR = "\n§\n"
MAX_BYTES = 8 * 2**20
_SEPARATOR_LINE = re.compile(r"^[ \t]*§[ \t]*$", re.MULTILINE)
_IN_UTF_8 = re.compile("[\r\n]§[\r\n]".encode())
"""The separator shows the encoding, even if the file has a stray byte."""


def path_of(home: Home, person: str, name: Target | Literal["archive"]) -> Path:
    return home.of(person).memories / f"{name.upper()}.md"


def shared_notes(home: Home) -> Path:
    return home.shared.memories / "MEMORY.md"


def limits(config: Config, person: str) -> dict[Target, int]:
    """The files that are switched on for this person, with their sizes in characters."""
    settings = config.settings.memory
    notes: dict[Target, int] = {"memory": settings.memory_char_limit}
    profile: dict[Target, int] = {"user": settings.user_char_limit}
    has_notes = settings.memory_enabled and is_the_owner(person)
    return (notes if has_notes else {}) | (profile if settings.user_profile_enabled else {})


def split(text: str) -> list[str]:
    return [entry for part in _SEPARATOR_LINE.split(unix_lines(text)) if (entry := part.strip())]


def size(entries: Sequence[str]) -> int:
    return len(SEPARATOR.join(entries))


class Document(Struct):
    """A file as it was just now. Saving keeps its encoding and its line ends."""

    path: Path
    entries: list[str] = []
    modified: float = 0
    source: Decoded = field(default_factory=lambda: Decoded(""))

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            with path.open("rb") as file:
                data, modified = file.read(MAX_BYTES + 1), path.stat().st_mtime
        except FileNotFoundError:
            return cls(path)
        except OSError as error:
            raise BadInput(f"{path} cannot be read: {error.strerror}. Make it a readable text file.") from error
        if len(data) > MAX_BYTES:
            raise BadInput(f"{path} is larger than the limit of {MAX_BYTES:,} bytes. Shorten it.")
        encoding = "utf-8" if _IN_UTF_8.search(data) else ""
        if (source := decode(data, encoding, western=True)) is None:
            raise BadInput(f"{path} is not a text file, so it was left as it is. Save it as UTF-8.")
        if source.guessed:
            warn_of_guess(path, source.encoding)
        return cls(path, split(source.text), modified, source)

    def save(self, entries: Sequence[str]) -> None:
        if list(entries) == self.entries:
            return
        old = self.source.text
        text = SEPARATOR.join(entries) + ("\n" if entries and old.endswith(("\n", "\r")) else "")
        write_atomically(self.path, self.source.rewritten(text), mode=None if self.modified else 0o600)
