"""The steps of the Connections page that the guided start in the browser does not take."""

import asyncio
import io
import os
import re
import sys
import threading
from urllib.parse import parse_qsl, urlsplit

import httpx2
import msgspec
import pytest
import segno

from famulus.channels.weixin import sign_in
from famulus.chat.health import Health, order_file, write_health
from famulus.core.settings.model import ModelChoice
from famulus.gateway.instance_lock import only_instance
from famulus.gateway.system_service import Systemd
from famulus.models.providers import PROVIDERS
from famulus.safety.people import People, Person
from famulus.ui.dashboard.pages import model_setup
from famulus.ui.dashboard.rendering import drawn
from tests.dashboard.furnishing import Holidays
from tests.fakes import managers, mcp_server
from tests.fakes.bots import SECRET
from tests.fakes.mcp_remote import Remote
from tests.fakes.weixin import FakeWeixin
from tests.helpers import eventually
from tests.models.test_credentials import Authority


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
        assert 'class="qr"' in await owner.shows("The number that your phone shows")
        await owner.do("connections/platform", 403, platform="weixin")
        await owner.do("errands/platform")
        await eventually(lambda: not any("portal" in thread.name for thread in threading.enumerate()))
        assert "WEIXIN_TOKEN" not in setup.config().env

        await owner.do("connections/platform", platform="weixin")
        await owner.shows("The number that your phone shows")
        await owner.do("errands/platform", answer="42")
        await owner.shows("Weixin works")
    assert setup.config().env["WEIXIN_TOKEN"] == SECRET


async def test_a_download_shows_its_progress_and_its_model_is_tried(owner, engine, model, monkeypatch):
    arrived = asyncio.Event()

    async def fetch(config, source, progress):
        progress(250_000_000, 1_000_000_000)
        await arrived.wait()
        return ModelChoice("custom", "downloaded", model.url)

    monkeypatch.setattr(model_setup, "fetch_local", fetch)
    await owner.do("connections/local-model", source="owner/name")
    assert "250.0 MB / 1.0 GB" in await owner.shows("25%")
    model.script("OK")
    arrived.set()
    await owner.shows("downloaded answered: “OK”")
    assert engine.config.settings.model.default == "downloaded"


async def test_a_calendar_is_saved_only_if_it_can_be_read(owner, engine):
    with Holidays() as feeds:
        for file, is_listed in (("none.ics", False), ("holidays.ics", True)):
            form = {"name": "holidays", "calendar": f"{feeds.origin}/{file}", "address": "", "password": ""}
            said = await owner.post("/api/operations/accounts/add", data=form)
            assert ('id="account-holidays"' in (await owner.get("/connections")).text) == is_listed, said.text


async def test_a_gateway_that_serves_the_dashboard_stops_only_once_its_service_is_installed(
    owner, engine, setup, tmp_path
):
    (systemctl := managers.install(tmp_path / "managers") / "systemctl").write_text('#!/bin/sh\n[ "$2" != enable ]\n')
    setup.env["PATH"] = f"{systemctl.parent}:{setup.env['PATH']}"
    await setup.apply(engine)
    home = engine.config.home
    with only_instance(home):
        write_health(home, msgspec.json.encode(Health(os.getpid(), "", 0)))
        assert "This dashboard stops with it" in (await owner.get("/connections")).text
        assert "enable" in (await owner.do("connections/gateway/install", 500))["error"]
        assert not order_file(home, "stop").exists()
        systemctl.write_text("#!/bin/sh\n")
        assert "comes back" in (await owner.do("connections/gateway/install"))["message"]
        assert order_file(home, "stop").exists() and Systemd(home, setup.env).file.exists()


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


async def test_signing_in_to_an_mcp_server(owner, engine, setup):
    with Remote([{"name": "pay"}], protected=True) as remote:
        await setup.apply(engine, mcp_servers={"bank": {"url": remote.url}, "local": {"command": "false"}})
        assert "is a program" in (await owner.do("connections/mcp/sign-in", 400, name="local"))["error"]
        await owner.do("connections/mcp/sign-in", name="bank")
        async with httpx2.AsyncClient(trust_env=False) as browser:
            ended_at = (await browser.get(await owner.link_to(remote.origin))).headers["Location"]
        await owner.do("errands/mcp", 409, answer=ended_at, seen="an earlier try")
        await owner.do("errands/mcp", answer=ended_at)
        await owner.shows("Signed in to bank")
        assert "mcp__bank__pay" in (await owner.do("operations/mcp/test", name="bank"))["message"]


async def test_signing_in_to_a_provider(owner, engine, model, monkeypatch):
    with Authority({"key": "sk-issued-0123456789"}) as authority:
        monkeypatch.setitem(PROVIDERS, "acme", authority.provider(model.url, client_id_env=""))
        await owner.do("connections/model", provider="acme")
        callback = dict(parse_qsl(urlsplit(await owner.link_to(authority.origin)).query))["callback_url"]
        await owner.do("errands/model", answer=f"{callback}?code=granted")
        await owner.shows("Signed in to Acme")
    assert "fake-model" in (await owner.do("connections/model", provider="acme"))["html"]
    model.script("OK")
    await owner.do("connections/model", provider="acme", listed_at="acme ", model="fake-model")
    assert engine.config.settings.model.provider == "acme"
    assert "The file as it was is" in await owner.shows("fake-model answered")


async def test_a_provider_whose_sign_in_needs_a_client_id_asks_for_a_key(owner):
    assert "needs an API key" in (await owner.do("connections/model", 400, provider="nous"))["error"]
