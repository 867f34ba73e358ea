"""Another machine, through OpenSSH: one connection that all commands share."""

import asyncio
import os
import shlex
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from famulus.core.errors import BadInput
from famulus.core.host import Host, HostSpec, Process, Protection
from famulus.hosts.remote.client import Client
from famulus.hosts.remote.host import RemoteHost, Unreachable
from famulus.hosts.remote.process import Shell
from famulus.hosts.remote.scripts import BOOTSTRAP

_OPTIONS = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ConnectTimeout=15",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=3",
    "ControlPersist=no",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
)
_FIXES = {
    "IDENTIFICATION HAS CHANGED": "Its key has changed. Find out why before you replace it in known_hosts.",
    "Host key verification failed": "Connect once with `ssh` and check the key, or set terminal.ssh_known_hosts.",
    "Permission denied": "Check terminal.ssh_user, and set terminal.ssh_key or add the key to your agent.",
    "": "Check terminal.ssh_host and terminal.ssh_port, and that the machine is up.",
}


async def open_host(spec: HostSpec) -> Host:
    host = SshHost(spec)
    try:
        await host.find_home()
    except BaseException:
        await host.aclose()
        raise
    return host


class SshHost(RemoteHost):
    name = "ssh"
    protection = Protection("none", gaps=("Commands run with all the rights of your account on the SSH host.",))
    user_home = "/"

    def __init__(self, spec: HostSpec) -> None:
        settings = spec.config.settings.terminal
        if not settings.ssh_host:
            raise BadInput("The ssh back end needs a host. Run `famulus config set terminal.ssh_host NAME`.")
        user, port = settings.ssh_user, settings.ssh_port
        super().__init__(spec, f"{user and f'{user}@'}{settings.ssh_host}{f':{port}' if port else ''}", "~")
        self._ssh = Client(spec.config, "ssh", install="Install OpenSSH's client.")
        self._master: Process | None = None
        self._spares: list[Process] = []
        # Short, for a socket's sake, and named so that the local sandbox hides it.
        self._socket = Path(tempfile.mkdtemp(prefix="ssh-famulus-", dir="/tmp"), "socket")
        self._options = ["-T", "-S", str(self._socket), *(f"-o{option}" for option in _OPTIONS)]
        self._options += ["-l", user] if user else []
        self._options += ["-p", str(port)] if port else []
        self._options += ["-oIdentitiesOnly=yes", "-i", settings.ssh_key] if settings.ssh_key else []
        self._options += [f'-oUserKnownHostsFile="{settings.ssh_known_hosts}"'] if settings.ssh_known_hosts else []

    async def find_home(self) -> None:
        """Remembered, so that later starts need no connection until there is something to run."""
        key = f"ssh:{self.place}"
        if not (home := await self._state.get(key)):
            await self._connect()
            await self._state.put(key, home := os.fsdecode(await self._directly('printf %s "$HOME"')))
        self.user_home = home

    async def _connect(self) -> None:
        while self._spares:
            await self._spares.pop().close_stdin()
        if self._master and self._socket.exists() and await self._is_up():
            return
        if self._master:
            await self._master.kill()
        self._socket.unlink(missing_ok=True)
        self._master = await self._ssh.start(*self._options, "-M", "-N", "--", self._settings.ssh_host)
        failure = asyncio.ensure_future(self._master.errors())
        try:
            async with asyncio.timeout(60):
                while not (self._socket.exists() or failure.done()):
                    await asyncio.wait([failure], timeout=0.01)
        except TimeoutError:
            raise Unreachable(f"Could not log in to {self.place} within a minute. {_FIXES['']}") from None
        finally:
            failure.cancel()
        if not self._socket.exists():
            said = failure.result().decode(errors="replace").strip()
            fix = next(fix for sign, fix in _FIXES.items() if sign in said)
            raise Unreachable(f"Could not connect to {self.place}: {' '.join(said.splitlines()[-2:])}\n{fix}")

    async def _is_up(self) -> bool:
        try:
            await self._ssh.ask("-Ocheck", *self._options, "--", self._settings.ssh_host)
        except Unreachable:
            return False
        return True

    async def _start_bash(self) -> Shell:
        if not self._socket.exists():  # or ssh would quietly log in afresh for every command
            raise Unreachable(f"The connection to {self.place} was closed.")
        # A spare session is opened ahead of need. It answers only when prompted, which proves that it still works.
        shell = self._spares.pop() if self._spares else await self._new_session()
        with suppress(OSError):
            await shell.write(b"\n")
        if not self._spares:
            self._spares.append(await self._new_session())
        return shell

    async def _new_session(self) -> Process:
        prompted = shlex.join([*BOOTSTRAP[:-1], f"read -r || exit; {BOOTSTRAP[-1]}"])
        return await self._ssh.start(*self._options, "-oControlMaster=no", "--", self._settings.ssh_host, prompted)

    async def _disconnect(self) -> None:
        await self._ssh.aclose()
        shutil.rmtree(self._socket.parent, ignore_errors=True)
