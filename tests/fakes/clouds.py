"""Stand-ins for the entry points of Modal's, Daytona's and Vercel's SDKs. Commands really run, on a `Machine`.

Their values and errors are the SDKs' own types where those are public. mypy checks the calls against the real SDKs.
"""

import asyncio
import base64
import inspect
import shutil
import subprocess
import time
from datetime import timedelta
from types import SimpleNamespace as Thing

from tests.fakes.machine import Machine


class Cloud:
    """One account with at most one sandbox."""

    def __init__(self, folder):
        self.folder = folder
        self.machine = None
        self.made = self.boots = self.renewals = 0
        self._processes = []
        self.began = self.allowed = 0
        """When the session began, and for how many seconds it may run. Only Vercel's stand-in goes by them."""

    @property
    def running(self):
        return bool(self.machine and self.machine.pid)

    def make(self, mounts=None):
        self.made += 1
        self.machine = Machine(self.folder / f"disk{self.made}", mounts)

    def boot(self, *command):
        self.boots += 1
        self.machine.start(*command)

    async def stop(self, **_):
        if self.machine:
            self.machine.stop()

    async def aclose(self):
        await self.stop()
        for process in self._processes:
            await process.stdout.read()
            await process.wait()

    async def run(self, argv, stopped):
        if not self.running:
            raise stopped
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = await asyncio.create_subprocess_exec(*self.machine.command(argv), **pipes, limit=2**20)
        self._processes.append(process)

        async def chunks():
            while data := await process.stdout.read(65536):
                yield data

        async def send(data):
            process.stdin.write(data)
            await process.stdin.drain()

        async def close():
            process.stdin.close()

        return Thing(process=process, chunks=chunks, send=send, close=close)


def like(real, *, method=True):
    """Reject the arguments that the real function would."""

    def decorate(function):
        async def checked(*args, **kwargs):
            inspect.signature(real).bind(*[None] * method, *args, **kwargs)
            return await function(*args, **kwargs)

        return checked

    return decorate


def aio(function):
    return Thing(aio=function)


def install_modal(cloud, monkeypatch):
    import modal

    from famulus.hosts import modal as backend

    def sandbox():
        async def execute(*argv, text=True):
            cloud.renewals += argv[0] == "touch"
            run, buffer = await cloud.run(argv, modal.exception.NotFoundError("Sandbox has finished")), []

            async def drain():
                while buffer:
                    await (run.close() if (item := buffer.pop(0)) is None else run.send(item))

            def write(data):
                assert len(data) <= 2 * 2**20, "the SDK's buffer is full"
                buffer.append(data)

            stdin = Thing(write=write, write_eof=lambda: buffer.append(None), drain=aio(drain))
            return Thing(stdout=run.chunks(), stdin=stdin, wait=aio(run.process.wait))

        async def snapshot(*, ttl):
            if not cloud.running:
                raise modal.exception.NotFoundError("Sandbox has finished")
            shutil.copytree(cloud.machine.disk, cloud.folder / (id := f"im-{cloud.made}"), symlinks=True)
            (cloud.folder / id / "pid").unlink()
            return Thing(object_id=id)

        calls = {"exec": execute, "snapshot_filesystem": snapshot, "terminate": cloud.stop}
        return Thing(object_id=f"sb-{cloud.made}", **{name: aio(call) for name, call in calls.items()})

    @like(modal.Sandbox.create, method=False)
    async def create(*command, image, volumes, timeout, **_):
        if cloud.running:
            raise modal.exception.AlreadyExistsError("A Sandbox with this name is running")
        assert timeout <= 24 * 3600
        cloud.make({path: cloud.folder / name for path, name in volumes.items()})
        if image.startswith("im-"):
            shutil.copytree(cloud.folder / image, cloud.machine.disk, symlinks=True)
        cloud.boot(command)
        return sandbox()

    @like(modal.Sandbox.from_name, method=False)
    async def from_name(*_, **__):
        if not cloud.running:
            raise modal.exception.NotFoundError("No running Sandbox has this name")
        return sandbox()

    async def sign_in(id, secret):
        if secret != "right":
            raise modal.exception.AuthError("Token is invalid")
        return Thing()

    @like(modal.App.lookup, method=False)
    async def lookup(*_, **__):
        return Thing()

    stand_in = Thing(
        exception=modal.exception,
        Client=Thing(from_credentials=aio(sign_in)),
        App=Thing(lookup=aio(lookup)),
        Sandbox=Thing(create=aio(create), from_name=aio(from_name)),
        Image=Thing(from_id=lambda id, client: id, from_registry=lambda tag: tag),
        Volume=Thing(from_name=lambda name, create_if_missing, client: name),
    )
    monkeypatch.setattr(backend, "modal", stand_in)
    return {"MODAL_TOKEN_ID": "id", "MODAL_TOKEN_SECRET": "right"}


def install_daytona(cloud, monkeypatch):
    import daytona
    from daytona import v2
    from daytona.v2.daytona import AsyncDaytona as Client

    from famulus.hosts import daytona as backend

    class Sandbox:
        id = "sbx_1"
        state = property(lambda _: "started" if cloud.running else "stopped")
        stop = staticmethod(like(v2.AsyncSandbox.stop)(cloud.stop))

        def __init__(self):
            self.process = Thing(start=start_process)

        @staticmethod
        @like(v2.AsyncSandbox.start)
        async def start(**_):
            cloud.boot()

        @staticmethod
        @like(v2.AsyncSandbox.update_lifecycle_policy)
        async def update_lifecycle_policy(*, timeout_seconds, on_timeout):
            assert on_timeout == "stop"
            cloud.renewals += 1

    @like(v2.AsyncProcessService.start)
    async def start_process(*, argv, stdin):
        run = await cloud.run(argv, v2.ConflictError("The sandbox is not started"))

        async def stream_logs(*, encoding):
            assert (encoding, stdin) == ("base64", "open")
            async for data in run.chunks():
                frame = v2.LogFrame(cursor="c", channel="stdout", data=base64.b64encode(data).decode(), timestamp_ms=0)
                yield v2.StreamLogFrameEvent(frame=frame, cursor="c")
            yield v2.StreamLogEofEvent(cursor="c")

        return Thing(stream_logs=stream_logs, write_stdin=run.send, close_stdin=run.close)

    def client(config):
        def authorise():
            if config.api_key != "right":
                raise v2.AuthenticationError("Invalid credentials")

        @like(Client.create_from_build)
        async def create(builder, *, persistent, lifecycle_policy, **_):
            authorise()
            assert persistent and lifecycle_policy["on_timeout"] == "stop"
            cloud.make()
            cloud.boot()
            return Sandbox()

        async def get(id):
            authorise()
            if not cloud.machine:
                raise v2.NotFoundError("No such sandbox")
            return Sandbox()

        return Thing(v2=Thing(create_from_build=create, get=get), close=lambda: asyncio.sleep(0))

    monkeypatch.setattr(backend, "daytona", Thing(AsyncDaytona=client, DaytonaConfig=daytona.DaytonaConfig))
    return {"DAYTONA_API_KEY": "right"}


def install_vercel(cloud, monkeypatch):
    import httpx2
    from vercel import sandbox as sdk

    class Session:
        started_at = property(lambda _: int(cloud.began * 1000))
        execution_time_limit = property(lambda _: timedelta(seconds=cloud.allowed))

        async def refresh(self):
            pass

    @like(sdk.Sandbox.create_process)
    async def create_process(command, args, **_):
        if not cloud.running:
            cloud.boot()
        run = await cloud.run([command, *args], None)

        async def readline():
            return (await run.process.stdout.readline()).decode(errors="replace")

        return Thing(stdin=Thing(send=run.send, aclose=run.close), stdout=Thing(readline=readline))

    @like(sdk.Sandbox.extend_execution_time_limit)
    async def extend(seconds):
        assert seconds >= 1
        if cloud.allowed + seconds > 45 * 60:  # on the Hobby plan
            message = "Failed to extend timeout: extension would exceed maximum execution timeout"
            error = {"error": {"code": "sandbox_timeout_invalid", "message": message}}
            raise sdk.SandboxApiError(httpx2.Response(400), message, data=error)
        cloud.allowed += seconds
        cloud.renewals += 1

    def create(*, options):
        @like(sdk.SandboxClient.get_or_create_sandbox)
        async def get_or_create(*, persistent, execution_time_limit, **_):
            if (await options.credentials_factory()).token != "right":
                raise sdk.SandboxCredentialsError("Not authorized")
            assert persistent
            if is_new := cloud.machine is None:
                cloud.make()
            if not cloud.running:
                cloud.boot()
                cloud.began, cloud.allowed = time.time() - 100, execution_time_limit
            calls = {"create_process": create_process, "stop": cloud.stop, "extend_execution_time_limit": extend}
            return Thing(current_session=Session(), current_session_id=f"sbx_{cloud.boots}", **calls), is_new

        return Thing(get_or_create_sandbox=get_or_create, aclose=lambda: asyncio.sleep(0))

    monkeypatch.setattr(sdk.SandboxClient, "create", create)
    return {"VERCEL_TOKEN": "right", "VERCEL_TEAM_ID": "team", "VERCEL_PROJECT_ID": "project"}


INSTALL = {"modal": install_modal, "daytona": install_daytona, "vercel": install_vercel}
