"""The steps of the Connections page that the guided start in the browser does not take."""

import asyncio
import io
import re
import sys
import threading

import pytest
import segno

from famulus.channels.weixin import sign_in
from famulus.core.home import Home
from famulus.core.settings.model import ModelChoice
from famulus.gateway import control
from famulus.safety.people import People, Person
from famulus.ui.dashboard.pages import model_setup
from famulus.ui.dashboard.rendering import drawn
from tests.fakes import managers, mcp_server
from tests.fakes.bots import SECRET
from tests.fakes.chat import Loopback
from tests.fakes.weixin import FakeWeixin
from tests.helpers import eventually


async def shows(client, words):
    async def look():
        return page if words in (page := (await client.get("/connections")).text) else None

    return await eventually(look)


def test_a_qr_code_is_drawn_module_for_module():
    (code := segno.make_qr("https://example.org/link")).terminal(picture := io.StringIO(), compact=True)
    page = drawn(f"{picture.getvalue()}Scan <this>")
    light = {(x, y) for y, row in enumerate(code.matrix_iter()) for x, dark in enumerate(row) if not dark}
    assert {(int(x), int(y)) for x, y in re.findall(r"M(\d+) (\d+)", page)} == light and "Scan &lt;this" in page


async def test_a_chat_app_is_linked_by_qr_code_and_can_be_cancelled(owner, setup, engine, monkeypatch):
    monkeypatch.setattr(sign_in, "POLL_SECONDS", 0)
    with FakeWeixin() as weixin:
        await setup.apply(engine, platforms={"weixin": {"base_url": weixin.origin}})
        weixin.scans = ["need_verifycode", "need_verifycode", "confirmed"]
        assert (await owner.do("connections/platform", platform="weixin"))["unfinished"]
        assert 'class="qr"' in await shows(owner, "The number that your phone shows")
        await owner.do("connections/platform", 403, platform="weixin")
        await owner.do("errands/platform")
        await eventually(lambda: not any("portal" in thread.name for thread in threading.enumerate()))
        assert "WEIXIN_TOKEN" not in setup.config().env

        await owner.do("connections/platform", platform="weixin")
        await shows(owner, "The number that your phone shows")
        await owner.do("errands/platform", answer="42")
        await shows(owner, "Weixin works")
    assert setup.config().env["WEIXIN_TOKEN"] == SECRET


async def test_a_download_shows_its_progress_and_its_model_is_tried(owner, engine, model, monkeypatch):
    arrived = asyncio.Event()

    async def fetch(config, source, progress):
        progress(250_000_000, 1_000_000_000)
        await arrived.wait()
        return ModelChoice("custom", "downloaded", model.url)

    monkeypatch.setattr(model_setup, "fetch_local", fetch)
    await owner.do("connections/local-model", source="owner/name")
    assert "250.0 MB / 1.0 GB" in await shows(owner, "25%")
    model.script("OK")
    arrived.set()
    await shows(owner, "downloaded answered: “OK”")
    assert engine.config.settings.model.default == "downloaded"


async def test_a_calendar_is_saved_only_if_it_can_be_read(owner, engine):
    class Feeds(Loopback):
        def handle(self, exchange):
            if exchange.path != "/holidays.ics":
                return exchange.answer({}, 404)
            return exchange.answer(b"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:test\r\nEND:VCALENDAR\r\n")

    with Feeds() as feeds:
        for file, is_listed in (("none.ics", False), ("holidays.ics", True)):
            form = {"name": "holidays", "calendar": f"{feeds.origin}/{file}", "address": "", "password": ""}
            said = await owner.post("/api/operations/accounts/add", data=form)
            assert ('id="account-holidays"' in (await owner.get("/connections")).text) == is_listed, said.text


async def test_only_the_owner_connects_anything(visitor, engine):
    await People(engine.journal).add(Person("bob"))
    bob = await visitor("bob")
    assert (await bob.get("/connections")).status_code == 403
    for action in ("connections/model", "connections/platform", "connections/gateway/stop", "errands/model"):
        await bob.do(action, 403)


@pytest.mark.slow
async def test_an_mcp_server_is_saved_only_if_it_answers(owner, engine, tmp_path):
    refused = await owner.post("/api/operations/mcp/add", data={"name": "notes", "target": "false", "test": "true"})
    assert refused.status_code >= 400 and not engine.config.settings.mcp_servers
    (spec := tmp_path / "tools.json").write_text('[{"name": "jot"}]')
    command = f"{sys.executable} -IS {mcp_server.__file__}"
    await owner.do("operations/mcp/add", name="notes", target=command, env=f"SPEC={spec}", test="true")
    assert 'id="server-notes"' in (await owner.get("/connections")).text


@pytest.mark.slow
async def test_the_gateway_is_kept_running_as_a_service(owner, setup, engine, tmp_path):
    setup.env["PATH"] = f"{managers.install(tmp_path / 'managers')}:{setup.env['PATH']}"
    await setup.apply(engine)
    try:
        await owner.do("connections/gateway/install")
        assert "It starts by itself" in await shows(owner, ">Running<")
    finally:
        await asyncio.to_thread(control.stop, Home(setup.home))
