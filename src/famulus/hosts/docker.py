"""A container per workspace that keeps its files, through Docker's or Podman's command line."""

from contextlib import suppress
from pathlib import Path

from famulus.core.errors import BadInput
from famulus.core.host import Host, HostSpec, Protection
from famulus.hosts.remote.client import Client
from famulus.hosts.remote.host import RemoteHost, Unreachable, container_name
from famulus.hosts.remote.process import Shell
from famulus.hosts.remote.scripts import BOOTSTRAP
from famulus.hosts.remote.tenancy import digest

_ENGINE_FIX = "Start the engine, and check that this user may use it."
_PULL_SECONDS = 1800


async def open_host(spec: HostSpec) -> Host:
    return DockerHost(spec, "docker", "podman")


async def open_podman(spec: HostSpec) -> Host:
    return DockerHost(spec, "podman")


class DockerHost(RemoteHost):
    user_home = "/var/tmp"
    """Any user can write there, whatever the image."""

    def __init__(self, spec: HostSpec, *programs: str) -> None:
        self.name = programs[0]
        self._label = f"famulus.home={digest(str(spec.config.home.root))}"
        super().__init__(spec, container_name(spec), "/workspace")
        self._client = Client(spec.config, *programs, install="Install Docker or Podman.")
        self._volumes = [_volume(text, spec) for text in self._settings.docker_volumes]
        self._options = self._run_options()
        self._container = f"{self.place}-{digest(self._options)}"
        disposable = all("ro" in "".join(parts[2:]).split(",") for parts in self._volumes)
        self.protection = Protection(self.name, confined=True, disposable=disposable, network=self._network)

    def _run_options(self) -> list[str]:
        settings = self._settings
        options = ["--init", "--cap-drop=ALL", "--security-opt=no-new-privileges", f"--label={self._label}"]
        options += [f"--pids-limit={settings.container_pids}", f"--cpus={settings.container_cpu:g}"]
        options += [f"--memory={settings.container_memory}m", "--tmpfs=/tmp:rw,noexec,nosuid,nodev,size=512m"]
        options += [] if settings.network else ["--network=none"]
        options += [f"--user={settings.docker_user}"] if settings.docker_user else []
        options += [f"--volume={':'.join(parts)}" for parts in self._volumes]
        if not any(Path(self.workspace).is_relative_to(parts[1]) for parts in self._volumes):
            # A volume, so that the files outlast a container that new settings replace.
            options.append(f"--volume={self.place}:{self.workspace}")
        options += [f"--env={name}={value}" for name, value in {"HOME": self.user_home, **settings.docker_env}.items()]
        return [*options, "--entrypoint=tail", "--", settings.docker_image, "-f", "/dev/null"]

    async def _connect(self) -> None:
        containers = await self._containers()
        await self._clean_up(containers)
        if self._container not in containers:
            fix = "Check terminal.docker_image and terminal.docker_volumes."
            try:
                await self._client.ask(
                    "create", f"--name={self._container}", *self._options, fix=fix, timeout=_PULL_SECONDS
                )
            except Unreachable:
                if self._container not in await self._containers():  # Another process may have been quicker.
                    raise
        await self._client.ask("start", self._container, fix=_ENGINE_FIX)

    async def _containers(self) -> dict[str, bool]:
        """This home's containers, and whether each is running."""
        arguments = ("ps", "--all", f"--filter=label={self._label}", "--format={{.Names}} {{.State}}")
        rows = map(str.split, (await self._client.ask(*arguments, fix=_ENGINE_FIX)).splitlines())
        return {row[0]: row[1].lower() in ("running", "up") for row in rows}

    async def _clean_up(self, containers: dict[str, bool]) -> None:
        """Stop what a dead Famulus left running, and remove this workspace's containers with older settings."""
        for name, is_running in containers.items():
            place = name.rpartition("-")[0]
            if name != self._container and not self._tenancy.others(place):
                with suppress(Unreachable):
                    if place == self.place:
                        await self._client.ask("rm", "--force", name)
                    elif is_running:
                        await self._client.ask("stop", name)

    async def _start_bash(self) -> Shell:
        return await self._client.start("exec", "--interactive", self._container, *BOOTSTRAP)

    async def _disconnect(self) -> None:
        with suppress(Unreachable):
            if self._connected and not self._tenancy.others():
                await self._client.ask("stop", self._container)
        await self._client.aclose()


def _volume(text: str, spec: HostSpec) -> list[str]:
    """The source, the target and any options. `.` is the folder that Famulus was started in."""
    source, *rest = text.split(":")
    if not (source and rest and rest[0].startswith("/")):
        raise BadInput(f"terminal.docker_volumes has {text!r}. Write each as source:/target or source:/target:ro.")
    if source.startswith("~"):
        source = spec.config.env.get("HOME", str(Path.home())) + source[1:]
    elif source.startswith("."):
        source = str(Path(spec.workspace if Path(spec.workspace).is_dir() else ".", source).resolve())
    return [source, *rest]
