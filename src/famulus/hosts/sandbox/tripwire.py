"""Undoes changes to the protected paths that the OS cannot lock. Nothing is deleted: it is set aside."""

import logging
import os
import stat
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from famulus.hosts.sandbox.git import GIT_SETTINGS, disarmed, risky_settings
from famulus.hosts.sandbox.rules import entries, lineage
from famulus.support.posix import nofollow

log = logging.getLogger(__name__)

_ASIDE = ".blocked-"
_CLOCK_TICK = 0.01
"""Seconds by which a file's time may lag behind the clock."""


class _Sight(Struct, frozen=True):
    path: str
    """The watched path, or the first link on the way to it."""
    link: str = ""
    data: bytes | None = None
    mode: int = 0


class Tripwire:
    def __init__(self) -> None:
        self._before: dict[str, _Sight | None] = {}

    def arm(self, paths: list[str]) -> None:
        """A path that is already watched keeps the state that it had then."""
        for path in paths:
            if path not in self._before:
                self._before |= {each: _look(each) for each in (path, *_hooks(path))}

    def suspect(self, git: str, since: float) -> None:
        """For a repository that was not being watched: the next check removes what was planted since then."""
        folder = f"{git}/hooks"
        for hook in [folder] if Path(folder).is_symlink() else _hooks(folder):
            if _is_newer(hook, since):
                self._before[hook] = None
        if _is_newer(f"{git}/commondir", since):  # It would lead git to settings elsewhere.
            self._before[f"{git}/commondir"] = None
        # Git never touches `description` again, so an older one means that the settings may be the user's.
        for name in GIT_SETTINGS if _is_newer(f"{git}/description", since) else ():
            if _is_newer(f"{git}/{name}", since) and (config := _look(f"{git}/{name}")) and config.data:
                self._before[config.path] = replace(config, data=disarmed(config.data))

    def disarm(self) -> None:
        self._before.clear()

    def check(self) -> str:
        """Put things back, and return a line about each."""
        for hook in [hook for path in self._before for hook in _hooks(path)]:
            self._before.setdefault(hook, None)
        remarks = ""
        for path, before in self._before.items():
            if (now := _look(path)) == before:
                continue
            if now and _is_harmless(before, now):
                self._before[path] = now
                continue
            try:
                if not _undo(before, now):
                    continue
                remark = f"The sandbox protects {path}, so the change to it was undone."
            except OSError as error:
                remark = f"The protected path {path} was changed and could not be put back: {error.strerror}."
            log.warning(remark)
            remarks += f"\n[{remark}]\n"
            self._before[path] = _look(path)
        return remarks


def _is_newer(path: str, since: float) -> bool:
    """Or missing."""
    with suppress(OSError):
        return os.lstat(path).st_ctime >= since - _CLOCK_TICK
    return True


def _hooks(path: str) -> list[str]:
    if not path.endswith("/hooks") or Path(path).is_symlink():
        return []
    return [hook for hook in entries(path) if not hook.endswith(".sample") and _ASIDE not in hook]


def _look(path: str) -> _Sight | None:
    if not os.path.lexists(path):
        return None
    with suppress(OSError):
        for place in reversed([*lineage(path)]):
            if stat.S_ISLNK(mode := os.lstat(place).st_mode):
                return _Sight(place, link=str(Path(place).readlink()))
        if stat.S_ISREG(mode):
            return _Sight(path, data=nofollow.read(path, 0, 2**24), mode=stat.S_IMODE(mode))
    return _Sight(path)


def _is_harmless(before: _Sight | None, now: _Sight) -> bool:
    if now.path.endswith("/commondir"):  # A linked work tree's leads to the repository that holds it.
        return Path(now.path).parents[1].name == "worktrees" and now.data == b"../..\n"
    old = before.data if before else b""
    if Path(now.path).name not in GIT_SETTINGS or now.data is None or old is None:
        return False
    return risky_settings(now.data) <= risky_settings(old)


def _undo(before: _Sight | None, now: _Sight | None) -> bool:
    """False when there was nothing to do, as when a whole repository was deleted."""
    if now:
        nofollow.rename(now.path, f"{Path(now.path).name}{_ASIDE}{os.urandom(3).hex()}")
    if before and Path(before.path).parent.is_dir():
        if before.link:
            nofollow.symlink(before.path, before.link)
        elif before.data is not None:
            nofollow.write(before.path, before.data, mode=before.mode)
        return True
    return now is not None
