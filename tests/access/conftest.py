"""`world`: a home, a real sandbox, and servers on loopback whose `.test` names pass for public."""

import asyncio
import socket
import ssl
from ipaddress import ip_address
from pathlib import Path

import pytest

from famulus.core.entries import Input, Question
from famulus.core.messages import ToolResult
from famulus.safety.network import addresses
from famulus.safety.network.authority import issue
from tests.fakes.chat import Call
from tests.fakes.web import Site
from tests.helpers import bodies
from tests.hosts.helpers import without_bubblewrap

PUBLIC = "::ffff:127.0.0.1"
"""The spelling of loopback that passes for public here, so that 127.0.0.1 stays private."""


class World:
    def __init__(self, setup, model, folder):
        self.setup, self.model, self.folder = setup, model, folder
        self.user = Path(setup.env["HOME"])
        self.looked_up, self.questions, self.sites = [], [], []
        self.authority = issue()
        (folder / "trusted.pem").write_bytes(self.authority[self.authority.index(b"-----BEGIN CERT") :])
        setup.env["SSL_CERT_FILE"] = str(folder / "trusted.pem")

    def site(self, name, *, tls=False, kind=Site):
        site = kind()
        if tls:
            (self.folder / "site.pem").write_bytes(issue(name, self.authority))
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.folder / "site.pem")
            site.socket = context.wrap_socket(site.socket, server_side=True)
        site.place = f"{name}:{site.server_port}"
        site.url = f"{'https' if tls else 'http'}://{site.place}"
        self.sites.append(site.__enter__())
        return site

    async def turn(self, session, text, *calls, answer=None, **fields):
        """The model makes these calls; a string is a command. Without `answer`, nobody is there."""
        before = len(await bodies(session, ToolResult))
        self.model.script(*(Call("terminal", {"command": c}) if isinstance(c, str) else c for c in calls), "Done.")
        answering = asyncio.create_task(self._answer(session, session.events(), answer))
        try:
            end = await session.run(Input(text, attended=answer is not None, **fields))
        finally:
            answering.cancel()
        assert end.status == "done", end
        return [result.text for result in (await bodies(session, ToolResult))[before:]]

    async def _answer(self, session, feed, answer):
        async for event in feed:
            if isinstance(question := getattr(event, "body", None), Question):
                self.questions.append(question.risk.subject)
                await session.answer(question.id, answer)


@pytest.fixture
def mechanism():
    return "bubblewrap"


both = pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])


@pytest.fixture
def world(setup, model, tmp_path, monkeypatch, mechanism):
    """Name it before `engine`."""
    world = World(setup, model, tmp_path)
    (tmp_path / "temp").mkdir()
    setup.env |= {"TMPDIR": str(tmp_path / "temp"), **(without_bubblewrap(tmp_path) if mechanism == "landlock" else {})}
    setup.configure(approvals={"mode": "off"}, agent={"disabled_toolsets": ["browser"]})

    async def resolve(host):
        world.looked_up.append(host)
        if host in ("127.0.0.1", "localhost", "inside.test"):
            return ["127.0.0.1"]
        if not host.endswith(".test"):
            raise socket.gaierror("Name or service not known")
        return [PUBLIC]

    monkeypatch.setattr(addresses, "resolve", resolve)
    monkeypatch.setattr(addresses, "is_public", lambda address: address == ip_address(PUBLIC))
    yield world
    for site in world.sites:
        site.__exit__(None, None, None)


@pytest.fixture
async def session(world, engine, mechanism):
    if (await engine.host()).protection.name != mechanism:
        pytest.skip(f"{mechanism} does not work here")
    return await engine.new_session()


@pytest.fixture
def no_registries(monkeypatch):
    """Asking the package managers takes a second."""
    monkeypatch.setattr("famulus.safety.network.registries.Registries._settings", lambda *_: [])
