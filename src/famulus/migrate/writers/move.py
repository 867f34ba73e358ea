"""What the steps of one migration share."""

import json
import os
import re
import shutil
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Literal

from famulus.core.errors import Refused
from famulus.core.home import Home
from famulus.engine.engine import Engine
from famulus.migrate.homes import ForeignHome
from famulus.migrate.report import Report

FOLDER = "migration"


@dataclass(frozen=True)
class Options:
    secrets: bool = False
    preset: Literal["full", "user-data"] = "full"
    dry_run: bool = False
    overwrite: bool = False
    """For files and settings. What is replaced is set aside."""
    skill_conflict: Literal["rename", "skip", "overwrite"] = "rename"
    workspace_target: Path | None = None


class Receipts:
    """What earlier runs brought, so that a later one does not bring back what the user has removed or changed.

    A receipt follows its step. A step that lost its receipt to a crash finds its own work, and leaves it.
    """

    def __init__(self, path: Path, *, dry: bool) -> None:
        self._path, self._dry = path, dry
        self._known: dict[str, str] = {}
        with suppress(FileNotFoundError):
            for line in path.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a line that a crash cut short
                    key, value = json.loads(line)
                    self._known[key] = value

    def get(self, *thing: object) -> str:
        return self._known.get(digest(thing), "")

    def put(self, *thing: object, value: str = "done") -> None:
        if self._known.get(key := digest(thing)) != value:
            self._known[key] = value
            if not self._dry:
                self._path.parent.mkdir(exist_ok=True)
                with self._path.open("a", encoding="ascii") as file:
                    file.write("\n" + json.dumps([key, value]))


class Move:
    def __init__(
        self, source: ForeignHome, home: Home, environ: Mapping[str, str], options: Options, report: Report
    ) -> None:
        self.source, self.home, self.environ, self.options, self.report = source, home, environ, options, report
        self.dry = options.dry_run
        self.receipts = Receipts(home.root / FOLDER / "receipts", dry=self.dry)
        self.engine: Engine | None = None
        """Never open in a dry run."""
        self._aside = home.backups / f"replaced-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        folders = rf"\.{source.kind}/|\.clawdbot/|\.moltbot/|HERMES_HOME|{re.escape(str(source.path))}/"
        self._old_home = re.compile(rf"{folders}|^\s*(?:from|import) hermes_\w+", re.MULTILINE)

    @asynccontextmanager
    async def opened(self, open_engine: Callable[[], AbstractAsyncContextManager[Engine]]) -> AsyncIterator[None]:
        if self.dry:
            yield
        else:
            async with open_engine() as self.engine:
                yield

    def attempt(self, part: str, name: object) -> AbstractContextManager[None]:
        return self.report.attempt(part, name, "failed")

    def other_names(self, name: str, joint: str = "-") -> Iterator[str]:
        """The name, and then what to call a thing whose name is taken."""
        yield name
        yield (marked := f"{name}{joint}{self.source.kind}")
        yield from (f"{marked}{joint}{number}" for number in count(2))

    def overwrites(self, part: str) -> bool:
        return self.options.skill_conflict == "overwrite" if part == "skills" else self.options.overwrite

    def set_aside(self, part: str, path: Path) -> None:
        if path.parent.resolve().is_relative_to(self.source.path.resolve()):
            raise Refused(f"{path} is reached by a link into {self.source.path}, which must not change.")
        place = path.relative_to(self.home.root if path.is_relative_to(self.home.root) else path.parent)
        if not self.dry:
            (self._aside / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, self._aside / place)
        self.report.add("check", part, place, f"Yours is replaced, and kept in {self._aside}.")

    def leave_secret(self, name: object) -> None:
        self.report.add("left", "secrets", name, "Secrets move only with --migrate-secrets.")

    def check_ties(self, part: str, name: object, text: str) -> None:
        if self._old_home.search(text):
            why = f"It still refers to {self.source.title}'s home or code. Edit it before you remove those."
            self.report.add("check", part, name, why)


def digest(thing: object) -> str:
    data = thing if isinstance(thing, bytes) else ascii(thing).encode()
    return sha256(data).hexdigest()[:24]
