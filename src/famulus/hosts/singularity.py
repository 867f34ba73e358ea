"""A contained Apptainer or Singularity instance, whose workspace and home are folders that Famulus keeps."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from famulus.core import reach
from famulus.core.errors import BadInput, FamulusError
from famulus.core.host import Host, HostSpec, Protection
from famulus.hosts.environment import passed_through, withheld_secrets
from famulus.hosts.remote.client import Client
from famulus.hosts.remote.host import RemoteHost, Unreachable, container_name
from famulus.hosts.remote.process import Shell
from famulus.hosts.remote.scripts import BOOTSTRAP
from famulus.hosts.sandbox.network import Namespaced
from famulus.support.posix.launcher import Enclosure, Launcher, Line

_FIX = "Check terminal.singularity_image, and that `apptainer exec --containall IMAGE true` works for this user."
_PULL_SECONDS = 1800


async def open_host(spec: HostSpec) -> Host:
    return SingularityHost(spec)


class SingularityHost(RemoteHost):
    name = "singularity"
    user_home = "/home/famulus"

    def __init__(self, spec: HostSpec) -> None:
        super().__init__(spec, container_name(spec), "/workspace")
        self._is_proxied = self._settings.network == "ask" or bool(self._settings.network and not spec.config.is_owners)
        network = "ask" if self._is_proxied else self._network
        self.protection = Protection(self.name, confined=True, disposable=True, network=network)
        self._wardens, self._ports = Launcher(self._tenancy.owner), Namespaced()
        self._inside: Line | None = None
        self._client = Client(spec.config, "apptainer", "singularity", install="Install Apptainer.")
        self._kept = spec.config.home.root.absolute() / "containers" / self.place
        self._prefix = f"famulus-{self._tenancy.owner}-"
        # One per process, since an overlay or an instance cannot safely be handed from one to another.
        self._instance = self._prefix + self._tenancy.token
        self._started = False
        if set(f"{self._kept}{self.workspace}") & set(":,"):
            raise BadInput(f"Apptainer cannot mount {self._kept} at {self.workspace}: paths must be free of : and ,")

    async def _connect(self) -> None:
        for name in (await self._client.ask("instance", "list", fix=_FIX)).split():
            token = name.removeprefix(self._prefix)
            if name.startswith(self._prefix) and (name == self._instance or not self._tenancy.is_alive(token)):
                await self._stop(name)
        for folder in ("workspace", "home", "temp"):
            (self._kept / folder).mkdir(parents=True, exist_ok=True)
        options = ["--containall", "--no-mount=bind-paths,cwd,hostfs", f"--workdir={self._kept}/temp"]
        options += [f"--home={self._kept}/home:{self.user_home}", f"--bind={self._kept}/workspace:{self.workspace}"]
        options += [] if self.protection.network == "open" else ["--net", "--network=none"]
        overlay = self._settings.singularity_overlay
        options += [f"--overlay={Path(overlay).expanduser().absolute()}"] if overlay else []
        image = self._settings.singularity_image
        image = image if "://" in image else str(Path(image).expanduser().absolute())
        self._started = True
        await self._client.ask("instance", "start", *options, image, self._instance, fix=_FIX, timeout=_PULL_SECONDS)
        if self._is_proxied:
            await self._enter_network()

    async def _enter_network(self) -> None:
        """A warden joins the instance's empty network and nothing else of it, so that the proxy can listen there."""
        await self._wardens.aclose()
        listing = await self._client.ask("instance", "list", "--json", self._instance, fix=_FIX)
        try:
            pid = json.loads(listing)["instances"][0]["pid"]
            has_own_users = not os.path.samefile(f"/proc/{pid}/ns/user", "/proc/self/ns/user")  # noqa: PTH121
            as_owner = ("--user", "--preserve-credentials") if has_own_users else ()
            wrapper = (shutil.which("nsenter") or "nsenter", f"--target={pid}", "--net", *as_owner)
            self._inside = self._wardens.line(Enclosure(wrapper))
            # A warden with nothing to watch would be closed.
            await self._inside.start(["/bin/sh", "-c", "read never"], "/", {}, pty=False, merge_stderr=True)
        except (OSError, ValueError, LookupError, FamulusError) as error:
            raise Unreachable(
                f"The proxy cannot be put into the container's network ({error}). That takes nsenter, and an Apptainer "
                "that is not setuid. Set terminal.network to true for an open network, or to false for none."
            ) from error

    async def _variables(self) -> dict[str, str]:
        withheld = withheld_secrets(self._config)
        env = {name: value for name, value in passed_through(self._config).items() if name not in withheld}
        if not (self._inside and (visit := reach.current.get())):
            return env
        given = await visit.variables()
        copies = {path: await self.expose(path) for path in set(given.values()) if path.startswith("/")}
        env |= {name: copies.get(value, value) for name, value in given.items()}
        return env | await self._ports.prepare(self._inside, visit, await visit.given())

    async def _start_bash(self) -> Shell:
        return await self._client.start("exec", "--cleanenv", "--pwd=/", f"instance://{self._instance}", *BOOTSTRAP)

    async def _disconnect(self) -> None:
        await self._wardens.aclose()
        await self._ports.aclose()
        if self._started:
            await self._stop(self._instance)
        await self._client.aclose()

    async def _stop(self, instance: str) -> None:
        with suppress(Unreachable):
            await self._client.ask("instance", "stop", "--force", instance)
