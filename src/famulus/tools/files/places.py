"""Paths as a model reads them, and what to say when they lead nowhere."""

import posixpath
import re
import shlex
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct

from famulus.core.errors import FamulusError, NotFound
from famulus.core.host import Command, FileInfo, Host
from famulus.engine.state import StateKey

VERSION = StateKey("file", str)
"""For each path, the version that the session last read or wrote."""
_FEW = 20
_LOOK_ALIKES = str.maketrans("‘’ʼ“”‐‑‒–—−꞉∶：", "'''\"\"------:::")


class Place(Struct, frozen=True):
    """A host, and the folder that relative paths start from."""

    host: Host
    cwd: str

    def short(self, path: str) -> str:
        return path.removeprefix(self.cwd.rstrip("/") + "/")

    async def stat(self, path: str) -> FileInfo | None:
        with self.explained(path, "reached"):
            return await self.host.stat(path)

    async def as_spelled(self, path: str) -> str:
        """The path of the one file whose name looks the same, if there is none of this very name.

        A model cannot see that a screenshot's space is U+202F, or that macOS stored an accent apart from its letter.
        """
        folder, name = posixpath.split(path)
        if not name or re.fullmatch(r"[\w./-]+", self.short(path), re.ASCII):
            return path
        with suppress(OSError, FamulusError):
            if await self.host.stat(path):
                return path
            folder = await self.as_spelled(folder)
            entries = [entry.rstrip("/") for entry in await self.entries(folder)]
            alike = [entry for entry in entries if _looks(entry) == _looks(name)]
            return posixpath.join(folder, alike[0] if len(alike) == 1 else name)
        return path

    async def existing(self, path: str) -> FileInfo:
        if info := await self.stat(path):
            return info
        from difflib import get_close_matches

        folder, name = posixpath.split(path)
        while not ((above := await self.stat(folder)) and above.is_dir):
            folder, name = posixpath.split(folder)
        names = {entry.rstrip("/").casefold(): entry for entry in await self.entries(folder)}
        # The same ending alone makes short names look alike.
        close = [
            each for each in get_close_matches(name.casefold(), names) if get_close_matches(_stem(name), [_stem(each)])
        ]
        if near := await self._namesakes(path) or [self.short(posixpath.join(folder, names[each])) for each in close]:
            raise NotFound(f"{self.short(path)} does not exist. Did you mean {' or '.join(near)}?")
        if self.short(path) == path and folder != posixpath.dirname(path):  # made up, most likely
            raise NotFound(
                f"{path} does not exist. Give a path from the current folder, such as {posixpath.basename(path)}."
            )
        place = "The current folder" if folder == self.cwd else self.short(folder)
        holds = f"holds only: {', '.join(names.values())}." if names else "is empty."
        hint = f"{place} {holds}" if len(names) <= _FEW else "Look for it with search_files."
        raise NotFound(f"{self.short(path)} does not exist. {hint}")

    async def files(self, depth: int = 3) -> list[str]:
        """Some hundreds of the files below the current folder, the shallowest first, without hidden ones."""
        from famulus.hosts.run import run

        script = rf"""for depth in $(seq {depth}); do
            find . -maxdepth $depth \( -name '.?*' -o -name node_modules -o -name __pycache__ \) -prune \
                -o -type f -print | head -n 1000 | sort
        done"""
        done = await run(self.host, Command(script, self.cwd, merge_stderr=False), timeout=2)
        return list(dict.fromkeys(line.removeprefix("./") for line in done.text.split("\n")[:-1]))

    async def _namesakes(self, path: str) -> list[str]:
        """Models get a file's name right far more often than its folder."""
        name = posixpath.basename(path).casefold()
        return [file for file in await self.files() if posixpath.basename(file).casefold() == name][:3]

    async def entries(self, folder: str) -> list[str]:
        """Up to 2,000 names. Those of folders end with a slash."""
        from famulus.hosts.run import run

        command = Command(f"ls -Ap -- {shlex.quote(folder + '/')} | head -n 2000", merge_stderr=False)
        return (await run(self.host, command, timeout=10)).text.split("\n")[:-1]

    @contextmanager
    def explained(self, path: str, done: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FamulusError(f"{self.short(path)} cannot be {done}: {error.strerror or error}.") from error


def _looks(name: str) -> str:
    visible = "".join(char for char in unicodedata.normalize("NFC", name) if unicodedata.category(char) != "Cf")
    return re.sub(r"\s", " ", visible).translate(_LOOK_ALIKES)


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0].casefold()


def size_in_words(size: int) -> str:
    return f"{size:,} bytes" if size < 10_000 else f"{size / 1e3:,.0f} KB" if size < 1e6 else f"{size / 1e6:,.1f} MB"
