"""Which home is in use."""

import os
import re
import shlex
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.home import CONFINED, Home
from famulus.support.text import did_you_mean, read_text

PROFILE_NAME = re.compile(r"\w[\w.-]{0,63}")
ACTIVE_PROFILE = "active_profile"
"""A file in the base home that names the profile to use when none is given."""
RESTORING = ".famulus-restoring"
"""A file that names the backup for as long as a home is half replaced by it."""


def base_home(environ: Mapping[str, str]) -> Path:
    """The default profile's home, which holds the others under `profiles/`."""
    return Path(environ.get("FAMULUS_HOME") or "~/.famulus").expanduser().absolute()


def find_home(root: Path | None, environ: Mapping[str, str], profile: str = "") -> Home:
    """Creates nothing. The active profile only applies when no `root` is given."""
    base = root.expanduser().absolute() if root else base_home(environ)
    if (confined_by := environ.get(CONFINED)) and base.resolve().is_relative_to(Path(confined_by).resolve()):
        raise Refused(
            "This command is confined to Famulus's sandbox, which hides its settings, its journal and its gateway, so "
            "any answer from here would be wrong. The agent can use its `famulus` tool instead, with a slash command "
            "such as /status or /help. A person can run this in their own shell."
        )
    if not profile and not root and (base / ACTIVE_PROFILE).is_file():
        profile = read_text(base / ACTIVE_PROFILE).strip()
    if profile in ("", "default"):
        return Home(base)
    if not PROFILE_NAME.fullmatch(profile):
        raise BadInput(f"{profile!r} is not a profile name. Use letters, digits, '.', '-' and '_'.")
    if not (base / "profiles" / profile).is_dir():
        hint = did_you_mean(profile, (path.name for path in base.glob("profiles/*")))
        fix = f"Create it with `famulus -p default profile create {profile}`."
        raise NotFound(f"There is no profile '{profile}'.{hint} {fix}")
    return Home(base / "profiles" / profile)


def ensure_whole(home: Home) -> None:
    for root in (home.root, home.base):
        if (marker := root / RESTORING).exists():
            profile, backup = Home(root).profile, shlex.quote(os.fsdecode(marker.read_bytes()))
            raise BadInput(f"{root} is only half restored. Finish with: famulus -p {profile} import {backup}")


def make_private(home: Home) -> None:
    try:
        home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"{home.root} cannot be a home: {error.strerror}. Set FAMULUS_HOME to a folder.") from error
    for path in (home.root, home.env, home.auth):
        with suppress(OSError):  # absent, or mounted read-only
            mode = path.stat().st_mode
            if mode & 0o077 and not mode & stat.S_ISVTX:  # a sticky folder such as /tmp is shared on purpose
                path.chmod(mode & 0o700)
