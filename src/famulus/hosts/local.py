"""This machine, behind the sandbox where one works."""

import asyncio
import errno
import os
import shutil
import stat
import zlib
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from famulus.core import reach, recording
from famulus.core.config import Config
from famulus.core.errors import OutcomeUnknown, Refused
from famulus.core.home import CONFINED
from famulus.core.host import Command, FileInfo, Host, HostSpec, Process, Protection
from famulus.core.recording import Irreversible, Touch
from famulus.hosts.environment import UNATTENDED, child_environment, withheld_secrets
from famulus.hosts.sandbox.confinement import Confinement, Outside
from famulus.hosts.sandbox.detect import detect
from famulus.hosts.sandbox.rules import Access
from famulus.support.files import write_atomically
from famulus.support.posix import nofollow
from famulus.support.posix.family import kill_orphans
from famulus.support.posix.launcher import Launcher

_NO_SANDBOX = (
    "No sandbox works on this machine. Install bubblewrap, or use a kernel with Landlock (Linux 5.19 or later)."
)


async def open_host(spec: HostSpec) -> Host:
    return LocalHost(spec.config, spec.workspace)


async def _announce(recorder: recording.Recorder, touch: Touch) -> None:
    while True:
        try:
            return await asyncio.to_thread(recorder.before, touch)
        except Irreversible as change:
            await recorder.permit(change)


class LocalHost:
    name = "local"
    place = ""

    def __init__(self, config: Config, workspace: str | Path) -> None:
        self.workspace = str(Path(workspace).resolve())
        self.user_home = self._real_home = config.env.get("HOME") or str(Path.home())
        self._config = config
        self._bash = shutil.which("bash", path=os.defpath) or shutil.which("bash") or "bash"
        self._owner = f"{zlib.crc32(bytes(config.home.root)):08x}"
        self._unconfined = Launcher(self._owner)
        self._approved: set[asyncio.Task[None]] = set()
        self._sandbox: Confinement | None = None
        mechanism = detect(config, self.workspace)
        if mechanism.name == "none":
            why = "The sandbox is off." if config.settings.terminal.sandbox == "off" else _NO_SANDBOX
            self.protection = Protection("none", gaps=(f"Commands run with all of your rights. {why}",))
        else:
            self._sandbox = Confinement(mechanism, config, self.workspace, self.user_home, self._owner)
            self.protection = Protection(
                mechanism.name,
                confined=True,
                gaps=self._sandbox.gaps(),
                network=self._network(),
                watched=self._sandbox.is_watched,
            )
        if self._sandbox and not config.is_owners:
            self.user_home = self.workspace

    def _network(self) -> Literal["open", "ask", "off"]:
        if not (setting := self._config.settings.terminal.network):
            return "off"
        return "open" if setting is True and self._config.is_owners else "ask"

    async def spawn(self, command: Command) -> Process:
        self._insist_on_sandbox()
        argv = [self._bash, "-c", command.script]
        if self._sandbox is None:
            return await self._start_unconfined(argv, command)
        if not command.unconfined:
            return await self._sandbox.start(argv, self._env_inside, command, reach.current.get())
        with ExitStack() as leeway:
            # Before the start, or what a quick command changes would be undone.
            leeway.enter_context(self._sandbox.standing_back())
            process = await self._start_unconfined(argv, command)
            task = asyncio.create_task(self._keep_until_exit(leeway.pop_all(), process))
        self._approved.add(task)
        task.add_done_callback(self._approved.discard)
        return process

    async def stat(self, path: str) -> FileInfo | None:
        self._insist_on_sandbox()
        if self._workspace_lacks(path):
            return None
        try:
            found = nofollow.status(await self._locate(path, "read"))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return FileInfo(found.st_size, found.st_mtime_ns, stat.S_ISDIR(found.st_mode))

    async def read(self, path: str, *, start: int = 0, limit: int | None = None) -> bytes:
        return await asyncio.to_thread(nofollow.read, await self._locate(path, "read"), start, limit)

    async def write(self, path: str, data: bytes) -> None:
        async with self._replacing(found := await self._locate(path, "write")):
            await asyncio.to_thread(nofollow.write, found, data)

    async def remove(self, path: str) -> None:
        async with self._replacing(found := await self._locate(path, "write", follow=False)):
            nofollow.remove(found)

    async def keep(self, name: str, data: bytes) -> str:
        path = self._config.own.files / name
        await asyncio.to_thread(write_atomically, path, data)
        return str(path)

    async def expose(self, local_path: str) -> str:
        if self._sandbox:
            self._sandbox.boundary.show(local_path)
        return local_path

    async def news(self) -> list[str]:
        return []

    async def reap(self) -> None:
        await asyncio.to_thread(kill_orphans, self._owner)

    async def is_idle(self) -> bool:
        return not (self._unconfined.busy or (self._sandbox and self._sandbox.busy))

    async def aclose(self) -> None:
        await self._unconfined.aclose()
        await asyncio.gather(*self._approved)
        if self._sandbox:
            await self._sandbox.aclose()

    @cached_property
    def _env(self) -> dict[str, str]:
        return child_environment(self._config) | UNATTENDED | {"HOME": self._real_home}

    @cached_property
    def _env_inside(self) -> dict[str, str]:
        if self._sandbox and not self._config.is_owners:
            return self._sandbox.environment_apart(self._env) | UNATTENDED
        withheld = withheld_secrets(self._config)
        kept = {name: value for name, value in self._env.items() if name not in withheld}
        return kept | ({CONFINED: str(self._config.home.base)} if self._sandbox else {})

    async def _start_unconfined(self, argv: list[str], command: Command) -> Process:
        return await self._unconfined.start(
            argv,
            {**self._env, **command.env},
            cwd=command.cwd or self.workspace,
            pty=command.pty,
            merge_stderr=command.merge_stderr,
        )

    @asynccontextmanager
    async def _replacing(self, path: str) -> AsyncIterator[None]:
        """Tell undo of the file, and of the folders that will be made for it."""
        recorder, asker, over = recording.current.get(), reach.current.get(), asyncio.Event()
        try:
            if recorder and self._sandbox and self.protection.watched:
                given = await asker.given() if asker else reach.Given()
                missing = [str(folder) for folder in reversed(Path(path).parents) if not folder.exists()]
                for each in (*missing, path):
                    if target := self._sandbox.target(each, given):
                        await _announce(recorder, Touch("remove", target, over.is_set, by_file_tool=True))
            yield
        finally:
            over.set()

    async def _locate(self, path: str, need: Access, *, follow: bool = True) -> str:
        self._insist_on_sandbox()
        if "\0" in path:
            raise OSError(errno.EINVAL, "A path cannot hold a NUL character", path)
        place = Path(self.workspace, path)
        if self._sandbox:
            return await self._locate_inside(self._sandbox, str(place), need, follow)
        return os.path.realpath(place) if follow else str(Path(os.path.realpath(place.parent), place.name))

    async def _locate_inside(self, sandbox: Confinement, path: str, need: Access, follow: bool) -> str:
        if not (asker := reach.current.get()):
            return sandbox.locate(path, need, reach.Given(), follow=follow)
        try:
            return sandbox.locate(path, need, await asker.given(), follow=follow)
        except Outside as outside:
            await asker.ask_for_folder(self._folder_for(outside.path))
        return sandbox.locate(path, need, await asker.given(), follow=follow)

    def _folder_for(self, path: str) -> str:
        """The one to ask for, so that this file can be changed."""
        if (folder := str(Path(path).parent)) in ("/", os.path.realpath(self._real_home)):
            raise Refused(
                f"The sandbox does not allow changes to {path}: it is outside the workspace ({self.workspace}). "
                "Use the workspace or a subfolder, or ask for the whole folder with request_access."
            )
        return folder

    def can_grant(self, path: str) -> bool:
        return self._sandbox is None or self._sandbox.can_grant(path)

    def _workspace_lacks(self, path: str) -> bool:
        """No link is followed, so the answer needs none of the sandbox's rules, which are costly to work out."""
        folder = self.workspace.rstrip("/") + "/"
        if not path.startswith(folder) or ".." in path or "\0" in path:
            return False
        return not os.path.lexists(folder + path.removeprefix(folder).partition("/")[0])

    def _insist_on_sandbox(self) -> None:
        if self._sandbox is None and not self._config.is_owners:
            raise Refused(f"Only a sandbox keeps people's files apart, so only the owner can use any. {_NO_SANDBOX}")
        if self._sandbox is None and self._config.settings.terminal.sandbox == "required":
            raise Refused(f"terminal.sandbox is 'required', so nothing runs. {_NO_SANDBOX}")

    @staticmethod
    async def _keep_until_exit(leeway: ExitStack, process: Process) -> None:
        with leeway, suppress(OutcomeUnknown):
            await process.wait()
