import asyncio
import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import asynccontextmanager, closing

import pytest

from famulus.core.config import Config
from famulus.core.entries import Input, Question
from famulus.core.home import Home
from famulus.core.messages import ToolResult
from famulus.core.settings import Settings
from famulus.core.settings.safety import CheckpointSettings, TerminalSettings
from famulus.hosts.local import LocalHost
from famulus.safety.checkpoints import Action, checkpoints_of, timeline
from famulus.support.posix import nofollow
from tests.fakes.chat import Call
from tests.helpers import bodies, slash
from tests.hosts.helpers import without_bubblewrap

both = pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])


def picture(root):
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (root / folder / name for name in folders + files):
            content = os.readlink(path) if path.is_symlink() else None if path.is_dir() else path.read_bytes()  # noqa: PTH115
            found[str(path.relative_to(root))] = (stat.filemode(path.lstat().st_mode), content)
    return found


def tag(path, *, attribute=True):
    if os.geteuid() == 0:
        os.chown(path, 0, 1234)
    if attribute and sys.platform == "linux":
        os.setxattr(path, "user.tag", b"red")


def traits(root):
    return {name: nofollow.traits(str(root / name), (root / name).lstat()) for name in picture(root)}


def git(folder, *commands):
    start = ["git", "-c", "user.name=Ida", "-c", "user.email=ida@example.org"]
    return "".join(subprocess.check_output([*start, *command.split()], cwd=folder, text=True) for command in commands)


WRITER = """
import select, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript("pragma journal_mode = wal; pragma synchronous = off; pragma wal_autocheckpoint = 20")
db.execute("create table t (n)")
count = 0
while count < 3 or not select.select([0], [], [], 0.01)[0]:
    db.execute("insert into t values (?)", [count := count + 1])
    if count == 3:
        print(flush=True)
db.close()
print(count)
"""


class LiveDatabase:
    """Another program, which keeps inserting rows."""

    def __init__(self, path):
        self.path = path

    def __enter__(self):
        self.process = subprocess.Popen(
            [sys.executable, "-IS", "-c", WRITER, self.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.process.stdout.readline()
        return self

    def __exit__(self, *error):
        self.rows = int(self.process.communicate(timeout=30)[0])

    def is_whole(self):
        with closing(sqlite3.connect(self.path)) as db:
            found = db.execute("select count(*), (select * from pragma_integrity_check) from t").fetchone()
        return found == (self.rows, "ok")


class Place:
    """A workspace with snapshots. A `shell` one is reached as a remote host would be: only by commands."""

    def __init__(self, base, backend):
        self.root, self.home, self.backend = base / "work", base / "home", backend
        self.root.mkdir()
        self.hosts = []
        self.configure()

    def configure(self, volumes=(), **limits):
        terminal = TerminalSettings(sandbox="off", docker_volumes=volumes)
        settings = Settings(checkpoints=CheckpointSettings(**limits), terminal=terminal)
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

    async def rollback(self, number, **options):
        chosen = timeline.choose(await self.checkpoints.timeline(), str(number))
        return await self.checkpoints.rollback([each.number for each in chosen], **options)

    def picture(self):
        return picture(self.root)


@pytest.fixture(params=["local", "shell"])
async def place(request, tmp_path):
    if request.param == "shell" and os.uname().sysname != "Linux":
        pytest.skip("needs GNU find and tar")
    place = Place(tmp_path, request.param)
    yield place
    for host in place.hosts:
        await host.aclose()


class Desk:
    """A conversation with default settings, in a real sandbox."""

    def __init__(self, setup, engine, session, model):
        self.setup, self.engine, self.session, self.model = setup, engine, session, model
        self.root, self.questions = setup.workspace, []

    def __truediv__(self, name):
        return self.root / name

    async def limit(self, **limits):
        await self.setup.apply(self.engine, checkpoints=limits)

    async def run(self, command, answer="no"):
        return await self.call("terminal", answer=answer, command=command)

    async def call(self, tool, *, answer="no", **arguments):
        """`answer` is for questions in mid-call. One before the call, about the command's text, gets a yes."""

        async def reply(feed):
            async for event in feed:
                if isinstance(question := getattr(event, "body", None), Question):
                    is_about_text = question.risk.subject == arguments.get("command")
                    self.questions += [] if is_about_text else [question]
                    await self.session.answer(question.id, "once" if is_about_text else answer)

        self.model.script(Call(tool, arguments), "Done.")
        with self.session.events() as feed:
            async with asyncio.TaskGroup() as tasks:
                replying = tasks.create_task(reply(feed))
                end = await self.session.run(Input("Do it.", attended=True))
                replying.cancel()
        assert end.status == "done", end
        return (await bodies(self.session, ToolResult))[-1]

    async def slash(self, line):
        return (await slash(self.session, line)).text

    async def timeline(self):
        return await checkpoints_of(await self.session.host(), self.engine.config).timeline()

    async def changed(self):
        """The names in each checkpoint, oldest first."""
        return [sorted({change.name for change in each.changes}) for each in reversed(await self.timeline())]


@pytest.fixture
def mechanism():
    return "bubblewrap"


@pytest.fixture
def sandboxed(setup, tmp_path, mechanism):
    (tmp_path / "temp").mkdir()
    setup.env |= {"TMPDIR": str(tmp_path / "temp"), **(without_bubblewrap(tmp_path) if mechanism == "landlock" else {})}
    setup.configure(agent={"disabled_toolsets": ["web", "browser"]})


@pytest.fixture
async def desk(sandboxed, setup, engine, model, mechanism):
    protection = (await engine.host()).protection
    if protection.name != mechanism or not protection.watched:
        pytest.skip(f"{mechanism} with seccomp notification does not work here")
    return Desk(setup, engine, await engine.new_session(), model)
