"""A home and its profiles as folders: what is in them, and who is using them."""

import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from famulus.chat.gateway_status import gateway_running
from famulus.config.homes import PROFILE_NAME
from famulus.core.errors import Refused
from famulus.core.home import Home
from famulus.journal.presence import present

SIGN_INS = ("mcp-tokens", "browser", "desktop", "platforms", "whatsapp")
_OLD_COPIES = ("config.*.bak", "config.rejected.yaml", "state.db.*.bak*")
SECRETS = (".env", ".env.*", "auth.json", *SIGN_INS, *_OLD_COPIES)
"""What in a home holds credentials, as globs."""


def profiles_in(base: Path) -> dict[str, Home]:
    """The default one first."""
    folders = sorted(path for path in base.glob("profiles/*") if path.is_dir() and PROFILE_NAME.fullmatch(path.name))
    return {"default": Home(base)} | {path.name: Home(path) for path in folders if path.name != "default"}


def ensure_idle(home: Home) -> None:
    if gateway_running(home):
        raise Refused(f"A gateway is running for {home.root}. Stop it first, with `famulus gateway stop`.")
    if users := sorted(holder.partition("-")[0] for holder in present(home.run)):
        raise Refused(f"Famulus is using {home.root}, in process {', '.join(users)}. Close that first.")


def remove_tree(folder: Path) -> None:
    """Read-only folders too. A link is removed, never followed."""
    if folder.is_symlink():
        return folder.unlink()
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        _open_up(folder)
        shutil.rmtree(folder)
    return None


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """For the holder of a lock, as it first clears away what a killed process left there."""
    remove_tree(folder)
    folder.mkdir(0o700)
    try:
        yield folder
    finally:
        remove_tree(folder)


def _open_up(folder: Path) -> None:
    with suppress(OSError):
        folder.chmod(stat.S_IRWXU)
        for child in folder.iterdir():
            if child.is_dir() and not child.is_symlink():
                _open_up(child)
