"""A contained Apptainer or Singularity instance, whose workspace and home are folders that Famulus keeps."""

from contextlib import suppress
from pathlib import Path

from famulus.core.errors import BadInput
from famulus.core.host import Host, HostSpec, Protection
from famulus.hosts.remote.client import Client
from famulus.hosts.remote.host import RemoteHost, Unreachable
from famulus.hosts.remote.process import Shell
from famulus.hosts.remote.scripts import BOOTSTRAP
from famulus.hosts.remote.tenancy import digest

_FIX = "Check terminal.singularity_image, and that `apptainer exec --containall IMAGE true` works for this user."
_PULL_SECONDS = 1800


async def open_host(spec: HostSpec) -> Host:
    return SingularityHost(spec)


class SingularityHost(RemoteHost):
    name = "singularity"
    user_home = "/home/famulus"

    def __init__(self, spec: HostSpec) -> None:
        super().__init__(spec, f"famulus-{digest(str(spec.config.home.root), spec.workspace)}", "/workspace")
        self.protection = Protection(self.name, confined=True, disposable=True, network=self._network)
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
        options += [] if self._settings.network else ["--net", "--network=none"]
        overlay = self._settings.singularity_overlay
        options += [f"--overlay={Path(overlay).expanduser().absolute()}"] if overlay else []
        image = self._settings.singularity_image
        image = image if "://" in image else str(Path(image).expanduser().absolute())
        self._started = True
        await self._client.ask("instance", "start", *options, image, self._instance, fix=_FIX, timeout=_PULL_SECONDS)

    async def _start_bash(self) -> Shell:
        return await self._client.start("exec", "--cleanenv", "--pwd=/", f"instance://{self._instance}", *BOOTSTRAP)

    async def _disconnect(self) -> None:
        if self._started:
            await self._stop(self._instance)
        await self._client.aclose()

    async def _stop(self, instance: str) -> None:
        with suppress(Unreachable):
            await self._client.ask("instance", "stop", "--force", instance)
