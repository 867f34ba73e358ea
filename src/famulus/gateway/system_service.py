"""Installing the gateway as a user's systemd unit or launchd agent."""

import plistlib
import re
import shlex
import shutil
import subprocess
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from famulus.chat.gateway_status import gateway_running
from famulus.chat.health import Health
from famulus.config import base_home
from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.core.home import Home
from famulus.gateway.control import await_start, run_command, start_detached
from famulus.gateway.variables import machine_settings
from famulus.support.files import write_atomically
from famulus.support.posix.nofollow import user_id

_STOP_SECONDS = 60
_CALL_SECONDS = 2 * _STOP_SECONDS  # a restart waits for the stop


class Manager(ABC):
    """Each home has a service of its own."""

    program: str

    def __init__(self, home: Home, env: Mapping[str, str]) -> None:
        self._home, self._env = home, env
        self._user_home = Path(env.get("HOME") or Path.home())
        base = base_home(env)
        self._command = [*run_command(profile_of(home, env)), "--quiet"]
        self._variables = {"FAMULUS_HOME": str(base), **machine_settings(Config(home, env=env))}
        usual = home.root == self._user_home / ".famulus"
        self._suffix = "" if usual else f"-{zlib.crc32(bytes(home.root)):08x}"

    @property
    @abstractmethod
    def file(self) -> Path: ...

    @property
    @abstractmethod
    def advice(self) -> str: ...

    @abstractmethod
    def definition(self) -> bytes: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def _enable(self) -> None: ...

    @abstractmethod
    def _disable(self) -> None: ...

    @abstractmethod
    def _reach(self) -> None: ...

    def check(self) -> None:
        """Before a running gateway is stopped for it."""
        otherwise = f"Use `famulus gateway start`, or have your own supervisor run: {shlex.join(self._command)}"
        if not shutil.which(self.program, path=self._env.get("PATH")):
            raise FamulusError(f"This machine has no {self.program}. {otherwise}")
        try:
            self._reach()
        except FamulusError as error:
            raise FamulusError(f"{error}\nIt needs a login of this user's own, not su or sudo. {otherwise}") from error

    def install(self) -> None:
        existed = self.file.exists()
        write_atomically(self.file, self.definition(), mode=0o644)
        try:
            self._enable()
        except FamulusError:
            if not existed:
                self.file.unlink()
            raise

    def uninstall(self) -> None:
        self._disable()
        self.file.unlink()

    def _call(self, *args: str, check: bool = True) -> bool:
        command = [self.program, *args]
        try:
            done = subprocess.run(
                command, env=self._env, capture_output=True, text=True, errors="replace", timeout=_CALL_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise FamulusError(f"`{' '.join(command)}` did not end within {_CALL_SECONDS} seconds.") from None
        if check and done.returncode:
            raise FamulusError(f"`{' '.join(command)}` failed: {(done.stderr or done.stdout).strip()}")
        return not done.returncode


class Systemd(Manager):
    program = "systemctl"

    @property
    def advice(self) -> str:
        return "To keep it running while you are logged out, run: loginctl enable-linger"

    @property
    def file(self) -> Path:
        folder = Path(self._env.get("XDG_CONFIG_HOME") or self._user_home / ".config")
        return folder / "systemd" / "user" / f"famulus-gateway{self._suffix}.service"

    def definition(self) -> bytes:
        lines = (
            "[Unit]",
            "Description=Famulus gateway",
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            f"ExecStart={' '.join(_unit_quoted(word).replace('$', '$$') for word in self._command)}",
            *(f"Environment={_unit_quoted(f'{name}={value}')}" for name, value in self._variables.items()),
            "Restart=on-failure",
            "RestartSec=5",
            "KillMode=mixed",
            "OOMPolicy=continue",  # or a command that is killed for its memory takes the gateway with it
            f"TimeoutStopSec={_STOP_SECONDS}",
            "",
            "[Install]",
            "WantedBy=default.target",
        )
        return ("\n".join(lines) + "\n").encode(errors="surrogateescape")

    def start(self) -> None:
        self._call("--user", "restart", self.file.name)  # To `start`, one that has yet to exit is running.

    def _reach(self) -> None:
        self._call("--user", "show-environment")

    def _enable(self) -> None:
        self._call("--user", "daemon-reload")
        self._call("--user", "enable", self.file.name)
        self.start()

    def _disable(self) -> None:
        self._call("--user", "disable", "--now", self.file.name, check=False)


class Launchd(Manager):
    """An agent lives in the desktop's session or, on a Mac that is only reached over SSH, in the background one."""

    program = "launchctl"
    _DOMAINS = {"Aqua": "gui", "Background": "user"}

    @property
    def advice(self) -> str:
        return "After the Mac restarts, it starts when you next log in."

    @property
    def file(self) -> Path:
        return self._user_home / "Library" / "LaunchAgents" / f"famulus.gateway{self._suffix}.plist"

    def definition(self) -> bytes:
        agent = {
            "Label": self.file.stem,
            "ProgramArguments": self._command,
            "EnvironmentVariables": self._variables,
            "LimitLoadToSessionType": self._session,  # With both, each would start a gateway.
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": _STOP_SECONDS,
            "StandardErrorPath": str(self._home.logs / "gateway.stderr"),
        }
        return plistlib.dumps(agent)

    def install(self) -> None:
        self._home.logs.mkdir(parents=True, exist_ok=True)
        super().install()

    def start(self) -> None:
        loaded = (target for target in self._targets() if self._call("print", target, check=False))
        if target := next(loaded, None):
            self._call("kickstart", "-k", target)
        else:  # as after a restart with nobody at the desktop
            self.install()

    @cached_property
    def _session(self) -> str:
        return "Aqua" if self._call("print", self._domain("Aqua"), check=False) else "Background"

    def _domain(self, session: str) -> str:
        return f"{self._DOMAINS[session]}/{user_id()}"

    def _targets(self) -> list[str]:
        return [f"{self._domain(session)}/{self.file.stem}" for session in self._DOMAINS]

    def _reach(self) -> None:
        self._call("print", self._domain(self._session))

    def _enable(self) -> None:
        """Not with `load`, which can fail and still exit with 0."""
        self._disable()
        domain = self._domain(self._session)
        self._call("enable", f"{domain}/{self.file.stem}")
        self._call("bootstrap", domain, str(self.file))

    def _disable(self) -> None:
        for target in self._targets():
            self._call("bootout", target, check=False)


def manager_for(home: Home, env: Mapping[str, str]) -> Manager:
    return Launchd(home, env) if sys.platform == "darwin" else Systemd(home, env)


def start(home: Home, env: Mapping[str, str]) -> Health:
    """As a service if one is installed, and otherwise in the background. One that runs already is left alone."""
    if gateway_running(home):
        return await_start(home)
    if not (manager := manager_for(home, env)).file.exists():
        return start_detached(home, profile_of(home, env))
    manager.start()
    return await_start(home)


def profile_of(home: Home, env: Mapping[str, str]) -> str:
    return "default" if home.root == base_home(env) else home.root.name


def _unit_quoted(word: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", word).replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"'
