"""Updating. A copy of the present program carries it out, so it depends on nothing that it replaces.

The copy and the plan are in the home's `update/` until the update has worked or has been undone. After a kill,
running that folder with Python takes it up again, whatever state the installation is in.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from famulus.chat.gateway_status import gateway_running
from famulus.core.errors import FamulusError, Refused
from famulus.core.home import Home
from famulus.gateway import control, system_service
from famulus.support.files import write_atomically
from famulus.support.posix.locks import FileLock
from famulus.upkeep.backup import BULKY, back_up, default_path
from famulus.upkeep.homes import ensure_idle, profiles_in, remove_tree
from famulus.upkeep.installation import PACKAGE, Checkout, Package, Revision, installed_extras
from famulus.upkeep.restore import restore

KEPT_BACKUPS = 3
_LABEL = "before-update"
_CHECK_SECONDS = 1800  # it includes the migrations
_MAIN = """import os, sys
from famulus.__main__ import main

os.environ["FAMULUS_HOME"] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
sys.argv[1:] = ["update", "--carry-out"]
main()
"""


class Plan(Struct):
    installation: Checkout | Package
    old: Revision
    new: Revision
    extras: list[str]
    gateways: list[str]
    """The profiles whose gateways were running."""
    known_faults: dict[str, list[str]] = {}
    """The checks that failed before, by profile. They are not held against the new version."""
    backup: str = ""
    """Set before anything is changed."""
    failure: str = ""
    """Set once it is being undone."""


def plan_file(base: Path) -> Path:
    return base / "update" / "plan.json"


def finishing_command(base: Path) -> list[str]:
    return [sys.executable, str(plan_file(base).parent)]


def prepare(base: Path, installation: Checkout | Package, new: Revision) -> None:
    installation.check_can_move(new)
    homes = profiles_in(base)
    gateways = [name for name, home in homes.items() if gateway_running(home) and not control.is_hosted(home)]
    for home in homes.values():
        if home.journal_id.exists():
            raise Refused(
                f"The journal of {home.root} is in PostgreSQL, where a failed update could not be undone. Stop the "
                "gateway and all workers, run `famulus backup --secrets`, and install the new version on each machine."
            )
        if not gateway_running(home):
            ensure_idle(home)
    with _only_update(base):
        if plan_file(base).exists():
            return
        remove_tree(folder := plan_file(base).parent)
        shutil.copytree(PACKAGE, folder / "famulus")
        (folder / "__main__.py").write_text(_MAIN)
        os.sync()
        plan = Plan(installation, installation.current(), new, installed_extras(), gateways)
        write_atomically(plan_file(base), msgspec.json.encode(plan))


class Update:
    def __init__(self, base: Path, environ: Mapping[str, str], tell: Callable[[str], None]) -> None:
        self._base, self._environ, self._tell = base, environ, tell
        self._homes = profiles_in(base)
        self._plan = msgspec.json.decode(plan_file(base).read_bytes(), type=Plan)

    def carry_out(self) -> None:
        """Raises if the old version is what is installed afterwards."""
        plan = self._plan
        with _only_update(self._base):
            if plan.backup:
                self._stop_gateways()
                patch = Home(self._base).backups / time.strftime("interrupted-update-%Y%m%d-%H%M%S.patch")
                plan.installation.recover(patch)
            else:
                self._safeguard()
            self._tell(f"If this is interrupted, finish it with: {shlex.join(finishing_command(self._base))}")
            if not plan.failure:
                self._advance()
            if plan.failure:
                self._go_back()
            self._close()
        if plan.failure:
            raise FamulusError(f"{plan.new.name} did not work, so {plan.old.name} was put back. {plan.failure}")
        self._tell(f"Updated from {plan.old.name} to {plan.new.name}. The backup is {plan.backup}.")

    def _safeguard(self) -> None:
        """If this fails nothing has changed, and the update is called off."""
        home = Home(self._base)
        try:
            self._plan.known_faults = {name: list(self._faults(name)) for name in self._homes}
            self._stop_gateways()
            self._tell("Backing up…")
            _, gaps = back_up(home, target := default_path(home, _LABEL), secrets=True, without=BULKY)
            if gaps:
                raise Refused(f"Nothing was updated, because the backup would lack {gaps[0]}")
        except (FamulusError, OSError):
            self._close()
            self._start_gateways()
            raise
        self._plan.backup = str(target)
        self._save()

    def _advance(self) -> None:
        plan = self._plan
        try:
            self._tell(f"Installing {plan.new.name}…")
            plan.installation.move(plan.new, plan.old, plan.extras)
            self._tell("Migrating and checking…")
            for name in self._homes:
                for check, text in self._faults(name).items():
                    if check not in plan.known_faults.get(name, ()):
                        raise FamulusError(text)
            self._start_gateways()
        except (FamulusError, OSError) as error:
            plan.failure = str(error)
            self._save()

    def _go_back(self) -> None:
        plan = self._plan
        self._tell(f"Going back to {plan.old.name}…")
        self._stop_gateways()
        plan.installation.move(plan.old, plan.new, plan.extras)
        if aside := restore(Path(plan.backup), Home(self._base), paused=False):
            self._tell(f"The data as {plan.new.name} left it is in {aside}.")
        plan_file(self._base).unlink()  # before a gateway takes messages, which a second restore would set aside
        self._start_gateways()

    def _faults(self, profile: str) -> dict[str, str]:
        """As the installed program sees them. Opening the journal migrates it."""
        command = [sys.executable, "-P", "-m", "famulus", "-p", profile, "doctor", "--offline", "--json"]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_CHECK_SECONDS)
        except subprocess.TimeoutExpired:
            raise FamulusError(f"Its check took over {_CHECK_SECONDS} seconds.") from None
        try:
            return {found["check"]: found["problem"] for found in json.loads(done.stdout) if found["level"] == "error"}
        except (ValueError, TypeError, KeyError):
            return {"start": f"It does not start: {done.stderr.strip()[-1000:]}"}

    def _stop_gateways(self) -> None:
        for name, home in self._homes.items():
            if gateway_running(home) and not control.is_hosted(home) and name not in self._plan.gateways:
                self._plan.gateways.append(name)
            control.stop(home)
        for home in self._homes.values():
            ensure_idle(home)

    def _start_gateways(self) -> None:
        for name in self._plan.gateways:
            if name in self._homes and not gateway_running(self._homes[name]):
                system_service.start(self._homes[name], self._environ)

    def _save(self) -> None:
        write_atomically(plan_file(self._base), msgspec.json.encode(self._plan))

    def _close(self) -> None:
        plan_file(self._base).unlink(missing_ok=True)
        backups = sorted(Home(self._base).backups.glob(f"{_LABEL}-*.zip"), key=lambda path: path.stat().st_mtime)
        for old in backups[:-KEPT_BACKUPS]:
            old.unlink()


def clear_away(base: Path) -> None:
    """The copy, once it has no more to do."""
    if not plan_file(base).exists():
        remove_tree(plan_file(base).parent)


@contextmanager
def _only_update(base: Path) -> Iterator[None]:
    if not (lock := FileLock(Home(base).run / "update.lock")).acquire():
        raise Refused("Another `famulus update` is running. Wait for it.")
    try:
        yield
    finally:
        lock.release()
