"""The sandbox of one workspace at work: it starts commands inside, and holds file tools to the same rules."""

import asyncio
import errno
import logging
import os
import re
import stat
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.errors import Refused
from famulus.core.host import Command, Process
from famulus.hosts.sandbox import bubblewrap
from famulus.hosts.sandbox.boundary import Boundary
from famulus.hosts.sandbox.detect import Mechanism
from famulus.hosts.sandbox.rules import RUNS_CODE, Access, Rules, entries, inode, lineage, parent, risky_settings, stamp
from famulus.support.posix import nofollow
from famulus.support.posix.launcher import Enclosure, Launcher

# Undoes changes to the protected paths that the OS cannot lock. Nothing is deleted: it is set aside.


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
        """For a repository that was not being watched: the next check removes the hooks made since then."""
        folder = f"{git}/hooks"
        for hook in [folder] if Path(folder).is_symlink() else _hooks(folder):
            with suppress(OSError):
                if os.lstat(hook).st_ctime >= since - _CLOCK_TICK:
                    self._before[hook] = None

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
            if now and before and _is_harmless(before, now):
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


def _is_harmless(before: _Sight, now: _Sight) -> bool:
    if not now.path.endswith("/config") or now.data is None or before.data is None:
        return False
    return risky_settings(now.data) <= risky_settings(before.data)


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


_KERNEL = re.compile(r"/dev(/|$)|/proc/(\d|k(core|mem|msg))")
"""Famulus's own view of these is not the sandbox's: it includes Famulus's environment and memory."""
_IMPERSONAL = re.compile(r"LANG|LC_\w+|TZ|TERM|SSL_CERT_\w+|(?i:(https?|all|no)_proxy)")
_AGENTS = ("SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "TMUX")


class Confinement:
    def __init__(self, mechanism: Mechanism, config: Config, workspace: str, user_home: str, owner: str) -> None:
        self._mechanism, self._config, self._workspace, self._user_home = mechanism, config, workspace, user_home
        self._boundary: Boundary | None = None
        self._tripwire = Tripwire()
        self._launcher = Launcher(owner, self._after_exit)
        self._patrol: asyncio.TimerHandle | None = None
        self._approved = 0
        self._running = 0
        self._last_start = 0.0
        self._enclosed: Enclosure | None = None
        self._listed: list[str] = []

    @property
    def boundary(self) -> Boundary:
        """Made on first use, because most conversations touch no file."""
        if not self._boundary:
            private_tmp = self._mechanism.name == "bubblewrap"
            self._boundary = Boundary(self._config, self._workspace, self._user_home, private_tmp=private_tmp)
        return self._boundary

    @property
    def busy(self) -> bool:
        return self._launcher.busy

    def gaps(self) -> tuple[str, ...]:
        if self._mechanism.name == "landlock":
            from famulus.hosts.sandbox import landlock

            return landlock.gaps(self.boundary.rules(), self._workspace)
        if self._mechanism.name == "seatbelt":
            from famulus.hosts.sandbox import seatbelt

            return seatbelt.GAPS
        return ()

    def environment_apart(self, env: Mapping[str, str]) -> dict[str, str]:
        """For someone other than the owner: only what is no more than a setting of the machine."""
        rules = self.boundary.rules()
        folders = [*env["PATH"].split(":"), *os.defpath.split(":")]
        path = [each for each in folders if each.startswith("/") and rules.access(os.path.realpath(each)) != "hidden"]
        kept = {name: value for name, value in env.items() if _IMPERSONAL.fullmatch(name)}
        return kept | {"PATH": ":".join(dict.fromkeys(path)), "HOME": self._workspace}

    async def start(self, argv: Sequence[str], env: Mapping[str, str], command: Command) -> Process:
        if command.pty and self._mechanism.name == "landlock" and self.boundary.recent_rules().apart:
            raise Refused("This sandbox cannot keep people's terminals apart, so there is none. Leave out pty.")
        temp, cwd = self.boundary.temp, command.cwd or self._workspace
        temp.offer(cwd)
        temp.lend_named("\n".join([command.script, *command.env.values()]))
        self.boundary.enter(cwd)
        enclosure = self._enclosure(self.boundary.rules())
        if not self._launcher.busy:
            self._tripwire.disarm()
        self._arm()
        self._running, self._last_start = self._running + 1, time.time()
        if self._patrol is None:
            self._patrol = asyncio.get_running_loop().call_later(1, self._go_round)
        folder = "/tmp" if temp.replaces_tmp else temp.path
        env = {name: value for name, value in env.items() if name not in _AGENTS}
        if self._mechanism.name == "seatbelt":
            from famulus.hosts.sandbox import seatbelt

            env |= seatbelt.variables(env["PATH"], folder)
        env |= {"TMPDIR": folder, "UV_CACHE_DIR": f"{folder}/.uv-cache", **command.env}
        return await self._launcher.start(
            argv, env, cwd=cwd, pty=command.pty, merge_stderr=command.merge_stderr, enclosure=enclosure
        )

    @contextmanager
    def standing_back(self) -> Iterator[None]:
        """While a command that a person let out of the sandbox runs, changes to protected paths are taken as its."""
        self._check()
        self._approved += 1
        try:
            yield
        finally:
            self._approved -= 1
            self._last_start = time.time()
            self._tripwire.disarm()
            if self._launcher.busy:
                self._arm()

    def locate(self, path: str, need: Access, *, follow: bool = True) -> str:
        """The real, link-free path of what commands would find there, if they may do that to it."""
        rules = self.boundary.recent_rules()
        seen = self._resolve(path, follow)
        found = self.boundary.temp.outside(seen)
        if sys.platform == "darwin":  # where names match whatever their case
            access = Rules({key.casefold(): value for key, value in rules.paths.items()}).access(found.casefold())
        else:
            access = rules.access(found)
        if access == "hidden" or _KERNEL.match(seen):
            raise Refused(f"The sandbox hides {path}: it may hold credentials or Famulus's own data.")
        if need == "write" and (access != "write" or RUNS_CODE.search(seen)):
            raise Refused(
                f"The sandbox does not allow changes to {path}: it is protected, or outside the workspace "
                f"({self._workspace}). Work there instead, or ask the user through terminal's outside_sandbox."
            )
        return found

    async def aclose(self) -> None:
        was_busy = self._launcher.busy
        await self._launcher.aclose()
        if self._patrol:
            self._patrol.cancel()
        if was_busy:
            self._check()
        if self._boundary:
            self._boundary.temp.close()

    def _resolve(self, path: str, follow: bool) -> str:
        temp = self.boundary.temp
        done, waiting, links = "/", path.split("/")[::-1], 0
        while waiting:
            if (name := waiting.pop()) in ("", ".", ".."):
                done = parent(done) if name == ".." else done
                continue
            temp.offer(step := f"{done.rstrip('/')}/{name}")
            if _KERNEL.match(step) or not (follow or waiting) or not os.path.islink(temp.outside(step)):  # noqa: PTH114
                done = step
                continue
            if (links := links + 1) > 40:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
            target = str(Path(temp.outside(step)).readlink())
            done = "/" if target.startswith("/") else done
            waiting += target.split("/")[::-1]
        return done

    def _enclosure(self, rules: Rules) -> Enclosure:
        """The one in use for as long as it is true, so that commands see each other's processes."""
        if self._enclosed is None or self._enclosed.stamps != self._stamps():
            if self._mechanism.name == "landlock":
                from famulus.hosts.sandbox import landlock

                enclosure, self._listed = landlock.enclose(rules)
            elif self._mechanism.name == "seatbelt":
                from famulus.hosts.sandbox import seatbelt

                enclosure = seatbelt.enclose(rules)
            else:
                enclosure = bubblewrap.enclose(self._mechanism.program, rules, self.boundary.temp)
            self._enclosed = replace(enclosure, stamps=self._stamps())
        return self._enclosed

    def _stamps(self) -> tuple[int, ...]:
        return (*self.boundary.stamps, *map(inode, self.boundary.temp.lent), *map(stamp, self._listed))

    def _arm(self) -> None:
        self._tripwire.arm(self.boundary.unlockable(git_is_locked=self._mechanism.name != "landlock"))

    def _check(self) -> str:
        return "" if self._approved else self._tripwire.check()

    def _after_exit(self) -> str:
        if self._running:  # Otherwise all is over, and what has appeared since is the user's.
            self._running -= 1
            for git in () if self._approved else self.boundary.unnoted_repositories():
                self._tripwire.suspect(git, self._last_start)
        return self._check()

    def _go_round(self) -> None:
        self._patrol = None
        if self._launcher.busy:
            self._check()
            self._patrol = asyncio.get_running_loop().call_later(1, self._go_round)
