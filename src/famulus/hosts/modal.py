"""A Modal sandbox. Modal cannot stop one, so hibernating takes a snapshot and waking starts from it."""

from contextlib import suppress

from famulus.core.host import Host, HostSpec
from famulus.hosts.remote.cloud import LEASE, CloudHost, Record, SdkShell, credentials
from famulus.hosts.remote.process import Shell
from famulus.hosts.remote.scripts import BOOTSTRAP
from famulus.support.extras import needs_extra

with needs_extra("modal"):
    import modal

_APP = "famulus"
_LONGEST_LIFE = 24 * 3600
_LEASE_FILE = "/run/famulus-lease"
# Modal's own idle timeout waits for every command to end, which a forgotten server never does.
_WATCHDOG = (
    f"touch {_LEASE_FILE}; "
    f"while [ $(($(date +%s) - $(stat -c %Y {_LEASE_FILE} || echo 0))) -lt {LEASE} ]; do sleep 10; done"
)


async def open_host(spec: HostSpec) -> Host:
    return ModalHost(spec)


class ModalHost(CloudHost):
    name = "modal"
    sdk_errors = (modal.Error, OSError)
    fix = "Check MODAL_TOKEN_ID, MODAL_TOKEN_SECRET and terminal.modal_image."
    _sandbox: modal.Sandbox
    _client: modal.Client | None = None

    async def _wake(self, record: Record) -> bool:
        if self._client is None:
            token = credentials(self._config, "MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET")
            self._client = await modal.Client.from_credentials.aio(*token)
        client, settings = self._client, self._settings
        app = await modal.App.lookup.aio(_APP, client=client, create_if_missing=True)
        with suppress(modal.exception.NotFoundError):
            self._sandbox = await modal.Sandbox.from_name.aio(_APP, self.place, client=client)
            await self._update(id=self._sandbox.object_id)
            return True
        self._sandbox = await modal.Sandbox.create.aio(
            *("bash", "-c", _WATCHDOG),
            app=app,
            name=self.place,
            image=modal.Image.from_id(record.snapshot, client)
            if record.snapshot
            else modal.Image.from_registry(settings.modal_image),
            # On a volume, the workspace also survives an end that left no time for a snapshot.
            volumes={self.workspace: modal.Volume.from_name(self.place, create_if_missing=True, client=client)},
            timeout=_LONGEST_LIFE,
            cpu=settings.container_cpu,
            memory=settings.container_memory,
            block_network=not settings.network,
            client=client,
        )
        await self._update(id=self._sandbox.object_id)
        return False

    async def _exec(self) -> Shell:
        process = await self._sandbox.exec.aio(*BOOTSTRAP, text=False)

        async def send(data: bytes) -> None:
            process.stdin.write(data)
            await process.stdin.drain.aio()

        async def close() -> None:
            process.stdin.write_eof()
            await process.stdin.drain.aio()

        return SdkShell(aiter(process.stdout), send, close, self._translating)

    async def _renew(self) -> None:
        await (await self._sandbox.exec.aio("touch", _LEASE_FILE)).wait.aio()

    async def _sleep(self) -> None:
        try:
            await self._update(snapshot=(await self._sandbox.snapshot_filesystem.aio(ttl=None)).object_id)
        finally:
            await self._sandbox.terminate.aio(wait=True)
