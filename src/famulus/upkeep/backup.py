"""Making a backup. It takes all that is not named here, so whatever is added to a home later is covered."""

import asyncio
import io
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import aclosing, closing, contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from famulus.config import load_config
from famulus.core.errors import BadInput, StorageError
from famulus.core.home import Home
from famulus.journal import Journal, copying, snapshots
from famulus.support.files import write_atomically
from famulus.support.posix.locks import locked
from famulus.upkeep import archive
from famulus.upkeep.archive import without_secrets
from famulus.upkeep.homes import SECRETS, SIGN_INS, profiles_in, scratch_folder

NEVER = ("run", "cache", "logs", "backups", "update", "profiles", "state.db-*", ".famulus-*")
"""Globs for a home's own entries. `profiles` is walked by itself."""
BULKY = ("workspace", "checkpoints", "files")
_STAMP = ".latest"
_PERSON = re.compile(r"(profiles/[^/]+/)?people/[^/]+")


def default_path(home: Home, label: str = "famulus") -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    names = (home.backups / f"{label}-{stamp}{f'-{number}' if number else ''}.zip" for number in range(10_000))
    return next(path for path in names if not path.exists())


def last_backup(home: Home) -> float | None:
    """When this profile was last saved, by itself or with the default one."""
    stamps = (root / "backups" / _STAMP for root in (home.root, home.base))
    return max((stamp.stat().st_mtime for stamp in stamps if stamp.exists()), default=None)


def matches(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def back_up(
    home: Home, target: Path, *, secrets: bool, profiles: bool = True, without: Sequence[str] = ()
) -> tuple[archive.Contents, list[str]]:
    """Also returns what could not be taken, and why. `target` only appears, or is replaced, once it is complete."""
    contents = archive.Contents(str(home.root), secrets, [*without, *(() if secrets else SECRETS)])
    with (
        locked(home.run / "backup.lock"),
        scratch_folder(home.run / "backup") as scratch,
        _draft_of(target) as draft,
        draft.open("wb") as file,
    ):
        with closing(archive.Writer(file, contents)) as writer:
            walk = _Walk(writer, contents, scratch, skip={draft, target.resolve()})
            walk.home(home, "")
            others = list(profiles_in(home.root).items())[1:] if profiles else []
            if others:
                writer.add("profiles", (home.root / "profiles").stat())
            for name, other in others:
                writer.add(f"profiles/{name}", other.root.stat())
                walk.home(other, f"profiles/{name}/")
        file.flush()
        os.fsync(file.fileno())
    with suppress(OSError):
        write_atomically(home.backups / _STAMP, os.fsencode(target.absolute()))
    return contents, walk.gaps


class _Walk:
    def __init__(self, writer: archive.Writer, contents: archive.Contents, scratch: Path, skip: set[Path]) -> None:
        self._writer, self._contents, self._scratch, self._skip = writer, contents, scratch, skip
        self.gaps: list[str] = []

    def home(self, home: Home, prefix: str) -> None:
        """The journal comes first, so that every file that it mentions is there to be taken."""
        journal = (home.database, home.journal_id)
        if home.journal_id.exists():
            asyncio.run(_fetch_journal(home, fetched := self._scratch / "fetched"))
            self._database(fetched, prefix + home.database.name)
            fetched.unlink()
        elif home.database.exists():  # without it there is no backup, and an earlier one must not be replaced
            self._database(home.database, prefix + home.database.name)
        for path in sorted(home.root.iterdir()):
            if path == home.config and path.exists() and not self._contents.secrets:
                self._config(path, prefix + path.name)
            elif path.name in SIGN_INS and path.name not in self._contents.left_out:
                self._entry(path.resolve(), prefix + path.name, databases=True)
            elif path not in journal and not matches(path.name, (*NEVER, *self._contents.left_out)):
                # A link at this level is the user's way to keep settings or memory elsewhere, so it is followed.
                follow = path.exists() and path != home.workspace
                self._entry(path.resolve() if follow else path.parent.resolve() / path.name, prefix + path.name)

    def _database(self, path: Path, name: str) -> None:
        copy = self._scratch / "database"
        try:
            snapshots.take(path, copy, secrets=self._contents.secrets)
            self._entry(copy, name)
        finally:
            copy.unlink(missing_ok=True)

    def _config(self, path: Path, name: str) -> None:
        try:
            data = without_secrets(path)
        except BadInput as error:
            self._contents.left_out.append(path.name)
            self.gaps.append(f"{name}, as it cannot be searched for secrets (--secrets takes it as it is): {error}")
        else:
            self._writer.add(name, path.stat(), io.BytesIO(data), size=len(data))

    def _entry(self, path: Path, name: str, *, databases: bool = False) -> None:
        """With `databases`, a SQLite file is taken as of one moment rather than byte for byte."""
        if path in self._skip or fnmatchcase(path.name, ".famulus-*"):
            return None
        if databases and snapshots.is_database(path):
            try:
                return self._database(path, name)
            except StorageError as error:
                return self.gaps.append(f"{name}: {error}")
        if databases and path.name.endswith(("-wal", "-shm", "-journal")):
            return None
        if fnmatchcase(name, "*migration/config-*.yaml") and not self._contents.secrets:
            return self._config(path, name)
        try:
            status = path.lstat()
            children = sorted(path.iterdir()) if stat.S_ISDIR(status.st_mode) else None
            target = str(path.readlink()) if stat.S_ISLNK(status.st_mode) else ""
            file = open(path, "rb", opener=_no_link) if stat.S_ISREG(status.st_mode) else None  # noqa: SIM115
        except FileNotFoundError:
            return None
        except OSError as error:
            self.gaps.append(f"{name}: {error.strerror}.")
            return None
        if file:
            with file:
                status = os.fstat(file.fileno())  # it may have been replaced since
                self._writer.add(name, status, file, size=status.st_size)
        elif target or children is not None:
            self._writer.add(name, status, target=target)
        for child in children or ():
            if not _PERSON.fullmatch(name):
                self._entry(child, f"{name}/{child.name}", databases=databases)
            elif not matches(child.name, self._contents.left_out):
                self._entry(child, f"{name}/{child.name}", databases=child.name in SIGN_INS)
        return None


async def _fetch_journal(home: Home, file: Path) -> None:
    """From PostgreSQL, so that every backup can be restored on one machine."""
    async with aclosing(await Journal.open(load_config(home.root))) as journal:
        await copying.snapshot(journal.db, file, home.run)


def _no_link(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    target = target.resolve()
    if target.exists() and not target.is_file():
        raise BadInput(f"{target} is not an ordinary file. Name a file or a folder.")
    target.parent.mkdir(0o700, parents=True, exist_ok=True)
    (draft := target.with_name(f".famulus-{target.name}.part")).unlink(missing_ok=True)
    draft.touch(0o600, exist_ok=False)
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
