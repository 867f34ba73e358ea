"""Real gateway processes that are quick to start: each is forked from one that has done the imports."""

import gc
import importlib
import json
import os
import pkgutil
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

_SHARED = (
    "channels.rendering channels.sockets gateway.callbacks gateway.process app.logs ui.cli.commands.gateway "
    "ui.cli.root ui.dashboard.serving hosts.local"
)
_WHOLE = "channels models.wire features tools"


class ForkServer:
    def __init__(self, process):
        self._process = process

    @asynccontextmanager
    async def gateway(self, setup):
        """`famulus gateway run`, killed with SIGKILL at the end of the block."""
        from tests.gateway.running import is_serving
        from tests.helpers import eventually

        log = setup.home.parent / "gateway.out"
        pid = self._ask(["start", setup.env, str(setup.workspace), str(log)])

        def serving():
            assert self._ask(["alive"]), log.read_text()
            return is_serving(setup, pid)

        try:
            await eventually(serving)
            yield
        finally:
            self._ask(["kill"])

    def _ask(self, request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@contextmanager
def open_nursery():
    env = {"PYTHONPATH": str(Path(__file__).parents[2] / "src"), "LANG": "C.UTF-8", "TZ": "UTC"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-P", __file__], env=env, **pipes) as process:
        yield ForkServer(process)


def _serve():
    for name in _SHARED.split():
        importlib.import_module(f"famulus.{name}")
    for name in _WHOLE.split():
        package = importlib.import_module(f"famulus.{name}")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            with suppress(ImportError):  # an extra is missing
                importlib.import_module(module.name)
    for name in ("httpcore2", "truststore", "anyio._backends._asyncio"):  # the HTTP client imports these on first use
        importlib.import_module(name)
    gc.freeze()
    sys.modules["famulus.gateway.process"].TICK_SECONDS = 0.05  # how soon it reports that it is up
    child = 0
    for line in sys.stdin:
        match json.loads(line):
            case ["start", *place]:
                child = os.fork() or _become_gateway(*place)
            case ["alive"] if child and os.waitpid(child, os.WNOHANG)[0]:
                child = 0
            case ["kill"]:
                child = _kill(child)
        print(child, flush=True)
    _kill(child)


def _kill(child):
    if child:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    return 0


def _become_gateway(env, folder, log):
    from famulus.__main__ import main

    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    sys.argv[1:] = ["gateway", "run"]
    sys.exit(main())


if __name__ == "__main__":
    _serve()
