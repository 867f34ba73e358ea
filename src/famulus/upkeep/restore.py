"""Restoring a backup. All of it is unpacked and checked first, and what it replaces is set aside, never deleted."""

import filecmp
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from famulus.chat.gateway_status import gateway_lock
from famulus.config import set_secret
from famulus.config.homes import RESTORING, make_private
from famulus.core.errors import BadInput, Refused
from famulus.core.home import Home
from famulus.features.snapshots import damage
from famulus.journal import snapshots, space
from famulus.support.files import write_atomically
from famulus.support.posix.locks import FileLock
from famulus.upkeep import archive
from famulus.upkeep.archive import inline_secrets
from famulus.upkeep.backup import NEVER, matches
from famulus.upkeep.homes import ensure_idle, remove_tree, scratch_folder


def replaced_by(contents: archive.Contents, home: Home) -> list[Path]:
    """The entries that a restore would set aside."""
    entries = (path for place in _places(contents) for path in sorted((home.root / place).glob("*")))
    return [path for path in entries if not matches(path.name, (*NEVER, *contents.left_out))]


def restore(source: Path, home: Home, *, paused: bool = True) -> Path | None:
    """Returns the folder with what was replaced. Profiles that the backup lacks are left alone.

    Leave it `paused` unless nothing has run since the backup was taken.
    """
    contents = archive.read_contents(source)
    places, aside = _places(contents), home.backups / f"replaced-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    if places[1:] and home.profile != "default":
        raise BadInput(f"{source} holds several profiles, so it cannot go into one. Restore it with `-p default`.")
    make_private(home)
    with _exclusive(home), scratch_folder(home.run / "import") as staged, ExitStack() as stack:
        archive.unpack(source, contents, staged)
        for place in places:
            _prepare(Home(staged / place), Home(home.root / place), contents, place)
            if paused and (database := Home(staged / place).database).exists():
                snapshots.hold(database, time.time())
        for place in places[1:]:
            stack.enter_context(_exclusive(Home(home.root / place)))
        os.sync()
        write_atomically(marker := home.root / RESTORING, os.fsencode(source.absolute()))
        for place in places:
            _swap(Home(staged / place), Home(home.root / place), aside / place, contents, source)
        marker.unlink()
    return aside if aside.exists() else None


def rehearse(source: Path) -> None:
    """All the checks of a restore, in a temporary folder."""
    contents, folder = archive.read_contents(source), Path(tempfile.mkdtemp(prefix="famulus-"))
    try:
        archive.unpack(source, contents, folder)
        for place in _places(contents):
            _verify(Home(folder / place))
    finally:
        remove_tree(folder)


def _places(contents: archive.Contents) -> list[str]:
    folders = (item.path for item in contents.items if item.kind == "folder")
    return [".", *(path for path in folders if path.startswith("profiles/") and path.count("/") == 1)]


def _verify(staged: Home) -> None:
    if staged.database.is_symlink():
        raise BadInput("The journal in this backup is a link, so `famulus backup` did not make it.")
    if staged.database.exists():
        snapshots.verify(staged.database, "The journal in this backup")


def _prepare(staged: Home, home: Home, contents: archive.Contents, place: str) -> None:
    _verify(staged)
    if staged.database.exists():
        snapshots.relocate(staged.database, str(Path(contents.home, place)), str(home.root))
        if not contents.secrets:
            snapshots.inherit_secrets(staged.database, home.database)


def _swap(staged: Home, home: Home, aside: Path, contents: archive.Contents, source: Path) -> None:
    make_private(home)
    if not contents.secrets:
        _keep_inline_secrets(staged, home)
    snapshots.settle(home.database)
    space.reserve_of(home.database).unlink(missing_ok=True)
    names = [*_exchanged(staged.root, home.root, contents), *(Path(path.name) for path in home.root.glob("state.db-*"))]
    names = [
        name for name in names if not ((here := home.root / name).is_symlink() and _same(here, staged.root / name))
    ]
    arriving = [name for name in names if os.path.lexists(staged.root / name) and not matches(str(name), NEVER)]
    for name in names:
        if os.path.lexists(path := home.root / name) and (name in arriving or path.resolve() != source.resolve()):
            aside.mkdir(0o700, parents=True, exist_ok=True)
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, aside / name)
    if home.snapshots.exists():  # they are of the journal that has just been set aside
        aside.mkdir(0o700, parents=True, exist_ok=True)
        shutil.move(home.snapshots, aside)
    damage.report(home, None)
    for name in arriving:
        shutil.move(staged.root / name, home.root / name)


def _exchanged(staged: Path, here: Path, contents: archive.Contents, within: Path = Path()) -> Iterator[Path]:
    """People's folders are taken apart, as what a backup leaves out of the home it also leaves out of them."""
    for name in sorted({within / path.name for root in (staged, here) for path in (root / within).iterdir()}):
        saved, depth = staged / name, len(name.parts)
        folders = all(path.is_dir() and not path.is_symlink() for path in (saved, here / name))
        if name.parts[0] == "people" and depth < 3 and folders:
            yield from _exchanged(staged, here, contents, name)
        elif depth == 1 and matches(name.name, NEVER):
            continue
        elif depth == 2 or os.path.lexists(saved) or not matches(name.name, contents.left_out):
            yield name


def _same(here: Path, saved: Path) -> bool:
    """A link to settings or memory elsewhere stays a link, as long as they are what the backup has."""
    if saved.is_symlink():
        return here.is_symlink() and here.readlink() == saved.readlink()
    if here.is_dir() and saved.is_dir():
        names = {path.name for path in (*here.iterdir(), *saved.iterdir())}
        return all(_same(here / name, saved / name) for name in names)
    return here.is_file() and saved.is_file() and filecmp.cmp(here, saved, shallow=False)


def _keep_inline_secrets(staged: Home, home: Home) -> None:
    """Where the backup's settings have a variable for a secret that the present ones spell out, it goes in `.env`."""
    with suppress(FileNotFoundError, BadInput):
        wanted = staged.config.read_bytes().replace(b"\0", b"")
        for secret in inline_secrets(home.config):
            if f"${{{secret.variable}}}".encode() in wanted:
                set_secret(home, secret.variable, secret.value)


@contextmanager
def _exclusive(home: Home) -> Iterator[None]:
    """It holds the gateway's lock, so that none starts meanwhile."""
    ensure_idle(home)
    if not (lock := FileLock(gateway_lock(home))).acquire():
        raise Refused(f"Something else has just started to use {home.root}. Try again.")
    try:
        yield
    finally:
        lock.release()
