"""Making a backup. It takes all that is not named here, so whatever is added to a home later is covered."""

import asyncio
import errno
import io
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, aclosing, closing, contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

from famulus.config import load_config
from famulus.core.errors import BadInput, StorageError
from famulus.core.home import Home
from famulus.features.retention.disk import what_to_free
from famulus.journal import Journal, copying, marks, snapshots, space
from famulus.journal.database import Damaged, NoRoom
from famulus.support.files import write_atomically
from famulus.support.posix.locks import locked
from famulus.upkeep import archive
from famulus.upkeep.archive import without_secrets
from famulus.upkeep.homes import SECRETS, profiles_in, scratch_folder

NEVER = ("run", "cache", "logs", "backups", "update", "profiles", "state.db-*", ".famulus-*")
"""Globs for a home's own entries. `profiles` is walked by itself."""
BULKY = ("workspace", "checkpoints", "files")
_BY_CHECKSUM = re.compile(r"(profiles/[^/]+/)?(people/[^/]+/|shared/)?(checkpoints|skills)/.*", re.DOTALL)
"""Files here are known by their checksums, and no program has them open."""
_BESIDE_DATABASE = re.compile(r"-(wal|shm|journal)$")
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
    try:
        gaps = _write(home, target, contents, profiles=profiles)
    except (OSError, StorageError) as error:
        if isinstance(error, Damaged) or not (cause := _lack_of_room(home, target, error)):
            raise
        raise NoRoom(f"{cause} Save to another disk with `famulus backup -o FOLDER`.") from error
    with suppress(OSError):
        write_atomically(home.backups / _STAMP, os.fsencode(target.absolute()))
    return contents, gaps


def _lack_of_room(home: Home, target: Path, error: Exception) -> str:
    if space.is_read_only(target.parent):
        return f"{target.parent} is read-only."
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or "disk is full" in str(error):
        advice = what_to_free(home) if target.absolute().is_relative_to(home.root) else ""
        return f"The disk has no room for {target}. {advice}".strip()
    return ""


@contextmanager
def _working_folder(home: Home, target: Path) -> Iterator[Path]:
    """For copies of databases: in the home if that has room, and else wherever there is."""
    needed = space.TIGHT_BYTES + 2 * (home.database.stat().st_size if home.database.exists() else 0)
    with ExitStack() as stack:
        if not space.is_read_only(home.run) and space.free_bytes(home.run) > needed:
            stack.enter_context(locked(home.run / "backup.lock"))
            yield stack.enter_context(scratch_folder(home.run / "backup"))
        else:
            places = [place for place in (Path(tempfile.gettempdir()), target.parent) if not space.is_read_only(place)]
            roomiest = max(places, key=space.free_bytes, default=target.parent)
            yield Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".famulus-", dir=roomiest)))


def _write(home: Home, target: Path, contents: archive.Contents, *, profiles: bool) -> list[str]:
    target.resolve().parent.mkdir(0o700, parents=True, exist_ok=True)
    with _working_folder(home, target) as scratch, _draft_of(target) as draft, draft.open("wb") as file:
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
    return walk.gaps


class _Walk:
    def __init__(self, writer: archive.Writer, contents: archive.Contents, scratch: Path, skip: set[Path]) -> None:
        self._writer, self._contents, self._scratch, self._skip = writer, contents, scratch, skip
        self.gaps: list[str] = []

    def home(self, home: Home, prefix: str) -> None:
        """The journal comes first, so that every file that it mentions is there to be taken."""
        journal = (home.database, home.journal_id)
        if home.journal_id.exists():
            asyncio.run(_fetch_journal(home, fetched := self._scratch / "fetched"))
            self._journal(fetched, prefix + home.database.name)
            fetched.unlink()
        elif home.database.exists():  # without it there is no backup, and an earlier one must not be replaced
            self._journal(home.database, prefix + home.database.name)
        elif marks.is_missing(home):
            raise Damaged(str(home.database), "it is gone")
        for path in sorted(home.root.iterdir()):
            if path == home.config and path.exists() and not self._contents.secrets:
                self._config(path, prefix + path.name)
            elif path not in journal and not matches(path.name, (*NEVER, *self._contents.left_out)):
                # A link at this level is the user's way to keep settings or memory elsewhere, so it is followed.
                follow = path.exists() and path != home.workspace
                self._entry(path.resolve() if follow else path.parent.resolve() / path.name, prefix + path.name)

    def _journal(self, path: Path, name: str) -> None:
        copy = self._scratch / "database"
        try:
            snapshots.take(path, copy, secrets=self._contents.secrets)
            self._entry(copy, name)
        finally:
            copy.unlink(missing_ok=True)

    def _database(self, path: Path, name: str) -> None:
        """As of one moment, with what its write-ahead log holds. Its bytes, read one by one, would not fit together."""
        copy = self._scratch / "database"
        try:
            status = path.stat()
            snapshots.copy_database(path, copy)
        except (StorageError, OSError) as error:
            self.gaps.append(f"{name}, a database that could not be copied: {error.__cause__ or error}.")
        else:
            with copy.open("rb") as file:
                self._writer.add(name, status, file, size=copy.stat().st_size)
        finally:
            copy.unlink(missing_ok=True)

    def _file(self, file: IO[bytes], name: str) -> None:
        status = os.fstat(file.fileno())  # it may have been replaced since it was listed
        self._writer.add(name, status, file, size=status.st_size)
        # A log that has grown is still a log, but another kind of database would be torn.
        if os.fstat(file.fileno()).st_mtime_ns != status.st_mtime_ns and b"\0" in os.pread(file.fileno(), 8192, 0):
            self.gaps.append(f"{name} as it is now: it changed while it was read, so the copy may be unusable.")

    def _config(self, path: Path, name: str) -> None:
        try:
            data = without_secrets(path)
        except BadInput as error:
            self._contents.left_out.append(path.name)
            self.gaps.append(f"{name}, as it cannot be searched for secrets (--secrets takes it as it is): {error}")
        else:
            self._writer.add(name, path.stat(), io.BytesIO(data), size=len(data))

    def _entry(self, path: Path, name: str) -> None:
        if path in self._skip or fnmatchcase(path.name, ".famulus-*"):
            return None
        if not _BY_CHECKSUM.fullmatch(name):
            if snapshots.is_database(path):
                return self._database(path, name)
            if (base := _BESIDE_DATABASE.sub("", str(path))) != str(path) and snapshots.is_database(Path(base)):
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
                self._file(file, name)
        elif target or children is not None:
            self._writer.add(name, status, target=target)
        for child in children or ():
            if not (_PERSON.fullmatch(name) and matches(child.name, self._contents.left_out)):
                self._entry(child, f"{name}/{child.name}")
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
    (draft := target.with_name(f".famulus-{target.name}.part")).unlink(missing_ok=True)
    draft.touch(0o600, exist_ok=False)
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
