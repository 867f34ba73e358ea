"""A persistent Daytona sandbox, stopped when idle."""

import base64
from collections.abc import AsyncIterator
from contextlib import suppress

from famulus.core.errors import OutcomeUnknown
from famulus.core.host import Host, HostSpec
from famulus.hosts.remote.cloud import LEASE, CloudHost, Record, SdkShell, credentials
from famulus.hosts.remote.process import Shell
from famulus.hosts.remote.scripts import BOOTSTRAP
from famulus.support.extras import needs_extra

with needs_extra("daytona"):
    import daytona
    from daytona import v2

_START_SECONDS = 300


async def open_host(spec: HostSpec) -> Host:
    return DaytonaHost(spec)


class DaytonaHost(CloudHost):
    name = "daytona"
    sdk_errors = (daytona.DaytonaError, OSError)
    fix = "Check DAYTONA_API_KEY and terminal.daytona_image."
    _sandbox: v2.AsyncSandbox
    _client: daytona.AsyncDaytona | None = None

    async def _wake(self, record: Record) -> bool:
        if self._client is None:
            (key,) = credentials(self._config, "DAYTONA_API_KEY")
            target = self._config.env.get("DAYTONA_TARGET") or None
            self._client = daytona.AsyncDaytona(daytona.DaytonaConfig(api_key=key, target=target))
        sandbox = await self._find(self._client, record.id)
        was_running = sandbox is not None and sandbox.state == "started"
        if sandbox is None:
            sandbox = await self._create(self._client)
            await self._update(id=sandbox.id)
            if record.id:
                self._news.append("[The sandbox had been deleted, so this is a new one without its files.]")
        if sandbox.state in ("stopping", "pausing"):
            await sandbox.wait(until=("stopped", "paused"), timeout=_START_SECONDS)
        if sandbox.state in ("stopped", "paused"):
            await sandbox.start(timeout=_START_SECONDS)
        elif sandbox.state != "started":
            await sandbox.wait(timeout=_START_SECONDS)
        self._sandbox = sandbox
        return was_running

    async def _find(self, client: daytona.AsyncDaytona, id: str) -> v2.AsyncSandbox | None:
        with suppress(v2.NotFoundError):
            if id and (sandbox := await client.v2.get(id)).state not in ("destroying", "destroyed"):
                return sandbox
        return None

    async def _create(self, client: daytona.AsyncDaytona) -> v2.AsyncSandbox:
        settings = self._settings
        return await client.v2.create_from_build(
            v2.ImageBuilder.from_registry(settings.daytona_image),
            # After a crash before its id was journalled, the name gives the same sandbox rather than a second one.
            name=self.place,
            user="root",
            persistent=True,
            resources=v2.Resources(cpu=settings.container_cpu, memory_mib=settings.container_memory),
            lifecycle_policy={"timeout_seconds": LEASE, "on_timeout": "stop"},
            network_policy={"block_all": not settings.network},
        )

    async def _exec(self) -> Shell:
        handle = await self._sandbox.process.start(argv=BOOTSTRAP, stdin="open")

        async def output() -> AsyncIterator[bytes]:
            async for event in handle.stream_logs(encoding="base64"):
                if event.type == "warning":
                    raise OutcomeUnknown("Daytona dropped output that came too fast")
                if event.type == "log" and event.frame.channel == "stdout":
                    yield base64.b64decode(event.frame.data)

        return SdkShell(output(), handle.write_stdin, handle.close_stdin, self._translating)

    async def _renew(self) -> None:
        await self._sandbox.update_lifecycle_policy(timeout_seconds=LEASE, on_timeout="stop")

    async def _sleep(self) -> None:
        await self._sandbox.stop()

    async def _release(self) -> None:
        if self._client:
            await self._client.close()
