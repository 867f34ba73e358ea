import asyncio
import os
import socket
from pathlib import Path

import pytest

from famulus.core.config import Config
from famulus.core.home import Home
from famulus.core.settings import Settings
from famulus.core.settings.safety import TerminalSettings
from famulus.hosts.run import run


class MemoryState(dict):
    async def get(self, key):
        return super().get(key)

    async def put(self, key, value):
        self[key] = value

    async def delete(self, key):
        self.pop(key, None)


def on(*sites):
    return pytest.mark.parametrize("site", [pytest.param(s, marks=pytest.mark.slow) for s in sites], indirect=True)


def make_config(folder: Path, *, env=None, private=(), **terminal) -> Config:
    """A user whose home, and Famulus's inside it, are in the folder."""
    (folder / "user/.famulus").mkdir(parents=True, exist_ok=True)
    (folder / "temp").mkdir(exist_ok=True)
    base = {"HOME": str(folder / "user"), "TMPDIR": str(folder / "temp"), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
    settings = Settings(terminal=TerminalSettings(**terminal))
    return Config(Home(folder / "user/.famulus"), settings, base | (env or {}), frozenset(private))


def program(folder: Path, name: str, script: str) -> str:
    """Install a program, and return a PATH on which it comes first."""
    (path := folder / "programs" / name).parent.mkdir(exist_ok=True)
    path.write_text(script)
    path.chmod(0o755)
    return f"{path.parent}:{os.environ['PATH']}"


def without_bubblewrap(folder: Path) -> dict[str, str]:
    """As on Ubuntu 24.04, where it is installed but may not make namespaces."""
    return {"PATH": program(folder, "bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'; exit 1")}


async def sh(host, command, **options):
    return await run(host, command, timeout=options.pop("timeout", 60), **options)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


def nap() -> str:
    """A long sleep that `is_running` can tell from any other."""
    return f"sleep 600.{int.from_bytes(os.urandom(4))}"


def is_running(command: str) -> bool:
    import subprocess

    return command in subprocess.run(["ps", "-Ao", "args="], capture_output=True, text=True).stdout.splitlines()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
