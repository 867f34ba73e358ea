import os
import stat
from contextlib import asynccontextmanager

import pytest

from famulus.core.config import Config
from famulus.core.home import Home
from famulus.core.settings import Settings
from famulus.core.settings.safety import CheckpointSettings, TerminalSettings
from famulus.hosts.local import LocalHost
from famulus.safety.checkpoints import Action, checkpoints_of


class Place:
    """A workspace with checkpoints. A `shell` one is reached as a remote host would be: only by commands."""

    def __init__(self, base, backend):
        self.root, self.home, self.backend = base / "work", base / "home", backend
        self.root.mkdir()
        self.hosts = []
        self.configure()

    def configure(self, **limits):
        settings = Settings(checkpoints=CheckpointSettings(**limits), terminal=TerminalSettings(sandbox="off"))
        self.config = Config(Home(self.home), settings, {"PATH": os.environ["PATH"], "HOME": str(self.root)})
        self.hosts.append(host := LocalHost(self.config, self.root))
        host.name = self.backend
        self.checkpoints = checkpoints_of(host, self.config)

    def __truediv__(self, name):
        return self.root / name

    def write(self, files):
        for name, data in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_bytes(data.encode() if isinstance(data, str) else data)

    @asynccontextmanager
    async def action(self, *paths, turn=""):
        watched = [str(self / path) for path in paths] or None
        async with self.checkpoints.record(Action("test", turn=turn), watched) as recording:
            yield recording

    async def act(self, files, **options):
        async with self.action(**options) as recording:
            self.write(files)
        return recording.checkpoint

    def picture(self):
        picture = {}
        for folder, folders, files in os.walk(self.root):
            for path in (self.root / folder / name for name in folders + files):
                mode = path.lstat().st_mode
                content = os.readlink(path) if path.is_symlink() else None if path.is_dir() else path.read_bytes()  # noqa: PTH115
                picture[str(path.relative_to(self.root))] = (stat.filemode(mode), content)
        return picture


@pytest.fixture(params=["local", "shell"])
async def place(request, tmp_path):
    if request.param == "shell" and os.uname().sysname != "Linux":
        pytest.skip("needs GNU find and tar")
    place = Place(tmp_path, request.param)
    yield place
    for host in place.hosts:
        await host.aclose()
