"""The sandbox of one workspace at work: it starts commands inside, and holds file tools to the same rules."""

import asyncio
import errno
import os
import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from famulus.core import recording
from famulus.core.config import Config
from famulus.core.errors import Refused
from famulus.core.host import Command, Process
from famulus.core.reach import Given, Reach
from famulus.core.recording import Target
from famulus.hosts.sandbox import bubblewrap, caches
from famulus.hosts.sandbox.boundary import Boundary
from famulus.hosts.sandbox.detect import Mechanism
from famulus.hosts.sandbox.git import RUNS_CODE, is_harmless_change
from famulus.hosts.sandbox.network import Namespaced, Network, Supervised
from famulus.hosts.sandbox.places import DOTENV
from famulus.hosts.sandbox.rules import Access, Rules, inode, is_within, lineage, parent, stamp
from famulus.hosts.sandbox.tripwire import Tripwire
from famulus.support.posix import nofollow
from famulus.support.posix.launcher import Enclosure, Launcher, Line

if TYPE_CHECKING:
    from famulus.hosts.sandbox.watching import Watcher

_KERNEL = re.compile(r"/dev(/|$)|/proc/(\d|k(core|mem|msg))")
"""Famulus's own view of these is not the sandbox's: it includes Famulus's environment and memory."""
_IMPERSONAL = re.compile(r"LANG|LC_\w+|TZ|TERM|SSL_CERT_\w+")
_PROXY = re.compile(r"(https?|all|no|ftp)_proxy|npm_config_(https?_)?proxy", re.IGNORECASE)
_NOTHING = Given()
_LONGEST_CONFIG = 2**20
_AGENTS = ("SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "TMUX")


class Outside(Refused):
    """A change that a grant would allow."""

    def __init__(self, path: str, workspace: str, found: str) -> None:
        super().__init__(
            f"The sandbox does not allow changes to {path}: it is outside the workspace ({workspace}). "
            "Work there instead, or ask for the folder with request_access."
        )
        self.path = found


def _change_git_config(rules: Rules, source: str, path: str) -> bool:
    """Git saves its config by a rename, which the lock refuses. A harmless change is written for it, in place."""
    if not (path in rules.git and path.endswith("/config") and source == f"{path}.lock"):
        return False
    before, after = (nofollow.read(each, 0, _LONGEST_CONFIG) for each in (path, source))
    if max(len(before), len(after)) == _LONGEST_CONFIG or not is_harmless_change(before, after):
        return False
    with nofollow.beside(path) as (folder, name):
        descriptor = os.open(name, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    with os.fdopen(descriptor, "wb") as file:
        file.write(after.ljust(len(before), b"\n"))  # so that no end of the old text is ever read as a setting
        file.flush()
        file.truncate(len(after))
    nofollow.remove(source)
    return True


class Confinement:
    def __init__(self, mechanism: Mechanism, config: Config, workspace: str, user_home: str, owner: str) -> None:
        self._mechanism, self._config, self._workspace, self._user_home = mechanism, config, workspace, user_home
        self._boundary: Boundary | None = None
        self._tripwire = Tripwire()
        self._launcher = Launcher(owner, self._after_exit)
        self._patrol: asyncio.TimerHandle | None = None
        self._approved = 0
        self._starting = self._running = 0
        self._last_start = 0.0
        self._enclosed: Enclosure | None = None
        self._enclosed_for = self._latest = _NOTHING
        self._listed: list[str] = []
        self._watchers: dict[Line, Watcher] = {}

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

    @cached_property
    def _network(self) -> Network:
        if self.boundary.is_open or self._mechanism.name == "seatbelt":
            return Network()
        if self._mechanism.name == "bubblewrap":
            return Namespaced()
        from famulus.support.posix import linux

        return Supervised(self._is_writable, landlock_guards_sockets=linux.landlock_abi() >= linux.SOCKET_ABI)

    @cached_property
    def is_watched(self) -> bool:
        if self._mechanism.name == "seatbelt" or not self._config.settings.checkpoints.enabled:
            return False
        from famulus.support.posix import linux

        return linux.can_hold_file_calls()

    def gaps(self) -> tuple[str, ...]:
        if self._mechanism.name == "landlock":
            from famulus.hosts.sandbox import landlock

            return landlock.gaps(self.boundary.rules(), self._workspace, watched=self.is_watched)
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

    async def start(
        self, argv: Sequence[str], env: Mapping[str, str], command: Command, reach: Reach | None
    ) -> Process:
        if command.pty and self._mechanism.name == "landlock" and self.boundary.recent_rules().apart:
            raise Refused("This sandbox cannot keep people's terminals apart, so there is none. Leave out pty.")
        temp, cwd = self.boundary.temp, command.cwd or self._workspace
        temp.offer(cwd)
        temp.lend_named("\n".join([command.script, *command.env.values()]))
        self.boundary.enter(cwd)
        await self.boundary.look_for_dotenvs("\n".join([command.script, *command.env.values()]), cwd)
        given = await reach.given() if reach else _NOTHING
        if not self._config.settings.terminal.network or (self.boundary.is_open and not given.secrets):
            reach, given = None, replace(given, ports=frozenset())
        env = self._environment(env) | (await reach.variables() if reach else {})
        if not (self._launcher.busy or self._starting):
            self._network.visitors.clear()
        line = self._launcher.line(self._enclosure(given))
        watcher = self._watcher_of(line, given)
        self._starting += 1
        try:
            with line.reserved():
                env |= await self._network.prepare(line, reach, given)
                if watcher:
                    await watcher.expect(recording.current.get())
                self._watch()
                return await line.start(list(argv), cwd, env | dict(command.env), command.pty, command.merge_stderr)
        finally:
            self._starting -= 1

    def _watcher_of(self, line: Line, given: Given) -> "Watcher | None":
        if line not in self._watchers and (self.is_watched or isinstance(self._network, Supervised)):
            from famulus.hosts.sandbox.watching import Watcher

            rules = self.boundary.widened(self.boundary.recent_rules(), given)
            self._watchers[line] = Watcher(
                line, partial(self._seen_as_target, rules), self._network.hear, partial(_change_git_config, rules)
            )
            line.when_gone.append(partial(self._watchers.__delitem__, line))
        return self._watchers.get(line)

    def _seen_as_target(self, rules: Rules, path: str) -> Target | None:
        return self._target(rules, self.boundary.temp.outside(path))

    def target(self, path: str, given: Given) -> Target | None:
        """What undo needs to know of a path that `locate` returned."""
        return self._target(self.boundary.widened(self.boundary.recent_rules(), given), path)

    def _target(self, rules: Rules, path: str) -> Target | None:
        if rules.access(path) != "write" or is_within(path, "/proc"):
            return None
        root = next(folder for folder in lineage(path) if folder in rules.paths)
        return Target(path, "" if root in (self.boundary.temp.path, self.boundary.caches) else root)

    def _watch(self) -> None:
        if not self._launcher.busy:
            self._tripwire.disarm()
        self._arm()
        self._running, self._last_start = self._running + 1, time.time()
        if self._patrol is None:
            self._patrol = asyncio.get_running_loop().call_later(1, self._go_round)

    def _environment(self, outside: Mapping[str, str]) -> dict[str, str]:
        temp = self.boundary.temp
        folder = "/tmp" if temp.replaces_tmp else temp.path
        env = {name: value for name, value in outside.items() if name not in _AGENTS}
        if not self.boundary.is_open:
            env = {name: value for name, value in env.items() if not _PROXY.fullmatch(name)}
        if self._mechanism.name == "seatbelt":
            from famulus.hosts.sandbox import seatbelt

            env |= seatbelt.variables(env["PATH"], folder)
        return env | caches.variables(self.boundary.caches, env) | {"TMPDIR": folder}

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

    def locate(self, path: str, need: Access, given: Given, *, follow: bool = True) -> str:
        """The real, link-free path of what commands would find there, if they may do that to it."""
        rules = self.boundary.widened(self.boundary.recent_rules(), given)
        seen = self._resolve(path, follow)
        found = self.boundary.temp.outside(seen)
        if sys.platform == "darwin":  # where names match whatever their case
            access = Rules({key.casefold(): value for key, value in rules.paths.items()}).access(found.casefold())
        else:
            access = rules.access(found)
        is_shown = access == "write" or any(is_within(found, each) for each in given.readable)
        is_dotenv = DOTENV.search(found) and not is_shown and not Path(found).is_dir()
        if access == "hidden" or is_dotenv or _KERNEL.match(seen):
            advice = " If the task needs it, ask with request_access." if self.can_grant(found) else ""
            raise Refused(f"The sandbox hides {path}: it may hold credentials or Famulus's own data.{advice}")
        if need == "write" and access != "write" and self.can_grant(found):
            raise Outside(path, self._workspace, found)
        is_locked = RUNS_CODE.search(seen) or any(is_within(found, each) for each in rules.git)
        if need == "write" and (access != "write" or is_locked):
            raise Refused(
                f"The sandbox does not allow changes to {path}: it is protected, or outside the workspace "
                f"({self._workspace}). Work there instead, or ask the user through terminal's outside_sandbox."
            )
        return found

    def can_grant(self, path: str) -> bool:
        return self.boundary.can_grant(path) and not _KERNEL.match(path)

    async def aclose(self) -> None:
        was_busy = self._launcher.busy
        await self._launcher.aclose()
        if self._patrol:
            self._patrol.cancel()
        if was_busy:
            self._check()
        if self._boundary:
            await self._network.aclose()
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

    def _enclosure(self, given: Given) -> Enclosure:
        """The one in use for as long as it is true, so that commands see each other's processes."""
        rules, self._latest = self.boundary.widened(self.boundary.rules(), given), given
        if self._enclosed is None or (self._enclosed.stamps, self._enclosed_for) != (self._stamps(), given):
            if self._mechanism.name == "landlock":
                from famulus.hosts.sandbox import landlock

                enclosure, self._listed = landlock.enclose(rules)
            elif self._mechanism.name == "seatbelt":
                from famulus.hosts.sandbox import seatbelt

                enclosure = seatbelt.enclose(rules, self._seatbelt_ports(given))
            else:
                enclosure = bubblewrap.enclose(self._mechanism.program, rules, self.boundary.temp)
            if self.is_watched:
                enclosure = replace(enclosure, restrictions={**enclosure.restrictions, "watched": True})
            self._enclosed, self._enclosed_for = replace(enclosure, stamps=self._stamps()), given
        return self._enclosed

    def _stamps(self) -> tuple[int, ...]:
        held = (*self.boundary.temp.lent, *self._latest.writable, *self._latest.readable)
        return (*self.boundary.stamps, *map(inode, held), *map(stamp, self._listed))

    def _seatbelt_ports(self, given: Given) -> list[int | str]:
        """With no proxy to lead to the commands' own servers, the whole loopback stays open."""
        return [self._network.port, *sorted(given.ports)] if self._config.settings.terminal.network else ["*"]

    def _is_writable(self, path: str) -> bool:
        return self.boundary.widened(self.boundary.recent_rules(), self._latest).access(path) == "write"

    def _arm(self) -> None:
        self._tripwire.arm(self.boundary.unlockable(self._latest, git_is_locked=self._mechanism.name != "landlock"))

    def _check(self) -> str:
        return "" if self._approved else self._tripwire.check()

    def _after_exit(self) -> str:
        if self._running:  # Otherwise all is over, and what has appeared since is the user's.
            self._running -= 1
            for git in () if self._approved else self.boundary.note_new_repositories():
                self._tripwire.suspect(git, self._last_start)
        return self._check()

    def _go_round(self) -> None:
        self._patrol = None
        if self._launcher.busy:
            self._check()
            self._patrol = asyncio.get_running_loop().call_later(1, self._go_round)
