"""Which mechanism works on this machine."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from famulus.core.config import Config
from famulus.hosts.sandbox.rules import Rules, is_within
from famulus.support.posix.nofollow import user_id


class Mechanism(NamedTuple):
    name: Literal["bubblewrap", "landlock", "seatbelt", "none"]
    program: str = ""


def detect(config: Config, workspace: str) -> Mechanism:
    if config.settings.terminal.sandbox == "off":
        return Mechanism("none")
    if sys.platform == "darwin":
        from famulus.hosts.sandbox import seatbelt

        trial = seatbelt.profile(Rules({"/private/var/empty": "hidden"}, network=False))
        works = _works(config, seatbelt.PROGRAM, "-p", trial, "/usr/bin/true")
        return Mechanism("seatbelt" if works else "none")
    from famulus.hosts.sandbox import bubblewrap

    # A copy in the workspace could be one that a command put there.
    folders = config.env.get("PATH", os.defpath).split(":")
    trusted = [
        path for path in folders if path.startswith("/") and (workspace == "/" or not is_within(path, workspace))
    ]
    if (program := shutil.which("bwrap", path=":".join(trusted))) and _works(config, program, *bubblewrap.TRIAL):
        return Mechanism("bubblewrap", program)
    from famulus.support.posix import linux

    is_open = config.is_owners and config.settings.terminal.network is True
    can_cut_network = is_open or os.uname().machine in linux.SECCOMP_MACHINES
    return Mechanism("landlock" if linux.landlock_abi() >= 2 and can_cut_network else "none")


def _works(config: Config, program: str, *trial: str) -> bool:
    """A success is remembered until the program, the user, the container or the boot changes."""
    record, situation = config.home.cache / "sandbox", ""
    with suppress(OSError):
        situation = f"{program} {Path(program).stat().st_mtime_ns} {user_id()} {_system()}"
        if record.read_bytes() == os.fsencode(situation):
            return True
    try:
        subprocess.run([program, *trial], stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return False
    with suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_bytes(os.fsencode(situation))
    return True


@cache
def _system() -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text() if sys.platform == "linux" else ""
    return f"{Path('/').stat().st_dev} {boot}"
