"""A persistent Vercel Sandbox, which snapshots itself whenever it stops."""

import base64
import math
import shlex
import subprocess
import time
from collections.abc import AsyncIterator

from famulus.core.host import Host, HostSpec
from famulus.hosts.remote.cloud import LEASE, CloudHost, Record, SdkShell, credentials
from famulus.hosts.remote.process import Shell
from famulus.hosts.remote.scripts import BOOTSTRAP
from famulus.support.extras import needs_extra

with needs_extra("vercel"):
    import httpx2
    from vercel import sandbox as sdk

_MB_PER_CPU = 2048
_FRESH = 15 * 60
"""Seconds for which a session is used for new commands. The lowest plan ends it after 45 minutes."""
# The SDK hands over output only as lines of text, so it travels as base64, each piece encoded as it comes.
_ENCODED = (
    f"{shlex.join(BOOTSTRAP)} | "
    'while piece=$(dd bs=65536 count=1 2>/dev/null | base64 -w0) && [ "$piece" ]; do echo "$piece"; done'
)


async def open_host(spec: HostSpec) -> Host:
    return VercelHost(spec)


class VercelHost(CloudHost):
    name = "vercel"
    sdk_errors = (sdk.SandboxError, httpx2.HTTPError, OSError)
    fix = "Check VERCEL_TOKEN, VERCEL_TEAM_ID and VERCEL_PROJECT_ID."
    _sandbox: sdk.Sandbox
    _client: sdk.SandboxClient | None = None

    async def _wake(self, record: Record) -> bool:
        token, team, project = credentials(self._config, "VERCEL_TOKEN", "VERCEL_TEAM_ID", "VERCEL_PROJECT_ID")

        async def sign_in() -> sdk.SandboxCredentials:
            return sdk.SandboxCredentials(token=token, team_id=team, project_id=project)

        if self._client is None:
            self._client = sdk.SandboxClient.create(options=sdk.SandboxServiceOptions(credentials_factory=sign_in))
        cpus = math.ceil(self._settings.container_cpu)
        self._sandbox, is_new = await self._client.get_or_create_sandbox(
            name=self.place,
            persistent=True,
            execution_time_limit=LEASE,
            snapshot_expiration=0,
            snapshot_retention=sdk.SnapshotRetention(count=1),
            resources=sdk.SandboxResources(vcpus=cpus, memory=cpus * _MB_PER_CPU),
            network_policy=None if self._settings.network else sdk.NetworkPolicy.deny_all(),
        )
        if is_new and record.id:
            self._news.append("[The sandbox had been deleted, so this is a new one without its files.]")
        await self._update(id=self._sandbox.current_session_id)
        return self._sandbox.current_session_id == record.id

    async def _exec(self) -> Shell:
        process = await self._sandbox.create_process(
            "bash", ["-c", _ENCODED], sudo=True, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        stdin, stdout = process.stdin, process.stdout
        assert stdin and stdout  # Both were asked for.

        async def output() -> AsyncIterator[bytes]:
            while line := await stdout.readline():
                yield base64.b64decode(line)

        return SdkShell(output(), stdin.send, stdin.aclose, self._translating)

    async def _renew(self) -> None:
        if session := self._sandbox.current_session:
            await session.refresh()
        if session and session.started_at and session.execution_time_limit:
            self._stale_at = session.started_at / 1000 + _FRESH
            ends_at = session.started_at / 1000 + session.execution_time_limit.total_seconds()
            if (wanted := int(time.time() + LEASE - ends_at)) > 60:
                await self._extend(wanted, ends_at)

    async def _extend(self, seconds: int, ends_at: float) -> None:
        try:
            await self._sandbox.extend_execution_time_limit(seconds)
        except sdk.SandboxApiError as error:
            if error.code != "sandbox_timeout_invalid":
                raise
            self._ends_at = ends_at

    async def _sleep(self) -> None:
        await self._sandbox.stop()

    async def _release(self) -> None:
        if self._client:
            await self._client.aclose()
