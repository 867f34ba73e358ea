"""Uninstalling: the service, the program and, if asked, the data."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from famulus.core.errors import FamulusError, Refused
from famulus.core.home import Home
from famulus.gateway import control, system_service
from famulus.support.extras import pip_command
from famulus.upkeep.homes import ensure_idle, profiles_in, remove_tree
from famulus.upkeep.installation import PACKAGE, checkout


class Removal(NamedTuple):
    what: str
    do: Callable[[], object]


def removals(base: Path, environ: Mapping[str, str], *, data: bool) -> list[Removal]:
    """The program comes last. A clone is never deleted: it may hold the user's own work."""
    managers = [system_service.manager_for(home, environ) for home in profiles_in(base).values()]
    found = [Removal(f"the service {manager.file}", manager.uninstall) for manager in managers if manager.file.exists()]
    if data and base.exists():
        _check_is_only_a_home(base, environ)
        what = "all data but the backups" if backups_in(base) else "all data"
        found.append(Removal(f"{what}, for good: {base}", partial(_remove_home, base)))
    return [*found, *(Removal(f"the link {link}", link.unlink) for link in _links(environ)), *_program()]


def stop_everything(base: Path) -> None:
    for home in profiles_in(base).values():
        control.stop(home)
    for home in profiles_in(base).values():
        ensure_idle(home)


def _check_is_only_a_home(base: Path, environ: Mapping[str, str]) -> None:
    home, others = Home(base), (Path(environ.get("HOME") or Path.home()), PACKAGE, Path(sys.prefix))
    ours = home.database.exists() or home.run.is_dir() or base.name == ".famulus"
    if not ours or any(other.resolve().is_relative_to(base.resolve()) for other in others):
        raise Refused(f"{base} may hold more than Famulus's data. Leave out --full, and delete the data yourself.")


def backups_in(base: Path) -> list[Path]:
    """The archives in their default places. Whoever backs up before uninstalling means to keep them."""
    return sorted(path for home in profiles_in(base).values() for path in home.backups.glob("*.zip"))


def _remove_home(base: Path) -> None:
    if kept := backups_in(base):
        _remove_all_but(base, kept)
    else:
        remove_tree(base.resolve())
        base.unlink(missing_ok=True)


def _remove_all_but(folder: Path, kept: list[Path]) -> None:
    for path in set(folder.iterdir()) - set(kept):
        if any(file.is_relative_to(path) for file in kept):
            if not path.is_symlink():  # what a link leads to is not the home's
                _remove_all_but(path, kept)
        elif path.is_dir():
            remove_tree(path)
        else:
            path.unlink()


def _links(environ: Mapping[str, str]) -> list[Path]:
    folders = (*environ.get("PATH", "").split(os.pathsep), f"{environ.get('HOME') or Path.home()}/.local/bin")
    clone = checkout()
    ours = [Path(clone.folder, "scripts/run").resolve()] if clone else []
    if not clone or clone.is_installed():
        ours.append(Path(sys.prefix, "bin/famulus").resolve())
    links = dict.fromkeys(Path(folder).resolve() / "famulus" for folder in folders if folder)
    return [link for link in links if link.is_symlink() and link.resolve() in ours]


def _program() -> list[Removal]:
    prefix, clone = Path(sys.prefix), checkout()
    if clone and prefix.resolve() == Path(clone.folder).resolve() / ".venv":
        return [Removal(f"the environment {prefix}", partial(remove_tree, prefix))]
    if clone and not clone.is_installed():
        return []
    command = [*pip_command("uninstall"), "famulus"]
    for receipt, manager in (("pipx_metadata.json", ["pipx"]), ("uv-receipt.toml", ["uv", "tool"])):
        if (prefix / receipt).exists() and shutil.which(manager[0]):
            command = [*manager, "uninstall", prefix.name]
    return [Removal(f"the package in {prefix}", partial(_run_uninstaller, command))]


def _run_uninstaller(command: list[str]) -> None:
    done = subprocess.run(command, input="y\n", capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise FamulusError(f"`{' '.join(command)}` failed: {done.stderr.strip()[-1000:]}")
