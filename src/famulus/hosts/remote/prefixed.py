"""A back end that is reached by putting some words before a command, such as `kubectl exec -i POD --`."""

from famulus.core.host import Host, HostFactory, HostSpec, Protection
from famulus.hosts.remote.client import Client
from famulus.hosts.remote.host import RemoteHost
from famulus.hosts.remote.process import Shell
from famulus.hosts.remote.scripts import BOOTSTRAP


def through(program: str, *arguments: str, home: str = "/root") -> HostFactory:
    """`home` is the user's folder on the other side. Nothing there is taken to be disposable."""

    async def open_host(spec: HostSpec) -> Host:
        return _PrefixedHost(spec, program, arguments, home)

    return open_host


class _PrefixedHost(RemoteHost):
    protection = Protection("none", gaps=("Commands run with all the rights of the account on the other side.",))

    def __init__(self, spec: HostSpec, program: str, arguments: tuple[str, ...], home: str) -> None:
        self.name, self.user_home, self._arguments = program, home, arguments
        super().__init__(spec, " ".join([program, *arguments]), "~")
        self._client = Client(spec.config, program, install="Install it.")

    async def _connect(self) -> None:
        await self._client.ask(*self._arguments, "true")

    async def _start_bash(self) -> Shell:
        return await self._client.start(*self._arguments, *BOOTSTRAP)

    async def _disconnect(self) -> None:
        await self._client.aclose()
