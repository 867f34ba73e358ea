"""From an empty home to a reply in Telegram, with nothing typed at a terminal but `famulus dashboard`."""

import asyncio
import re
import sys

import pytest
from playwright.async_api import expect

from famulus.core.home import Home
from famulus.gateway import control
from tests.dashboard.browser.using import GAPS, IN_CHROMIUM, agreeing, button, double_click, posts_of, press
from tests.fakes import managers
from tests.fakes.chat import FakeModel
from tests.fakes.telegram import TOKEN, FakeTelegram
from tests.helpers import eventually

pytestmark = IN_CHROMIUM
KEY = "sk-the-right-one-0123456789"


class ModelWithAKey(FakeModel):
    def handle(self, exchange):
        if exchange.headers.get("Authorization") != f"Bearer {KEY}":
            return exchange.answer(self.error(401, "Incorrect API key provided."), 401)
        return super().handle(exchange)


@pytest.fixture
def model():
    with ModelWithAKey() as fake:
        yield fake


async def test_the_guided_start(tab, setup, model, tmp_path):
    sent = posts_of(tab)
    setup.env["PATH"] = f"{managers.install(tmp_path / 'managers')}:{setup.env['PATH']}"
    (setup.home / "config.yaml").unlink()
    command = (sys.executable, "-m", "famulus", "dashboard", "--port", "0", "--no-open")
    dashboard = await asyncio.create_subprocess_exec(*command, env=setup.env, cwd=setup.workspace, stdout=-1)
    try:
        await tab.goto(re.search(r"http://\S+", (await dashboard.stdout.readuntil(b"Ctrl+C")).decode())[0])
        await choose_a_model(tab, setup, model)
        await press(tab, "Use America/New_York")
        with FakeTelegram() as telegram:
            await connect(tab, setup, telegram)
            await double_click(button(tab, "Start the gateway"), GAPS[0])
            await become_the_owner(tab, telegram)
            model.script("Hello, Ada.")
            telegram.say("Who am I?", name="Ada")
            await eventually(lambda: "Hello, Ada." in telegram.texts())

            agreeing(tab)
            await double_click(button(tab, "Stop"), GAPS[-1])
            await expect(button(tab, "Start the gateway")).to_be_visible()
            await double_click(button(tab, "Keep it running"), GAPS[1])
            await expect(tab.locator("#step-gateway")).to_contain_text("now starts by itself")
            await expect(tab.locator("#step-gateway summary")).to_contain_text("Running")
    finally:
        dashboard.terminate()
        await dashboard.wait()
        await asyncio.to_thread(control.stop, Home(setup.home))
    assert [path.rpartition("/")[2] for path in sent if "/gateway/" in path] == ["start", "stop", "install"]
    written = (setup.home / "config.yaml").read_text()
    assert "America/New_York" in written and KEY not in written and TOKEN not in written


async def choose_a_model(tab, setup, model):
    await expect(tab.get_by_role("heading", name="Getting started")).to_be_visible()
    await tab.get_by_label("server's address").fill(model.url)
    await tab.get_by_label("API key").fill("sk-a-wrong-one")
    await press(tab, "Continue")
    await expect(tab.locator("#toast")).to_contain_text("did not accept that key")
    await tab.get_by_label("API key").fill(KEY)
    await press(tab, "Continue")
    await expect(tab.locator("select[name=model]")).to_have_value("fake-model")
    assert not (setup.home / "config.yaml").exists() and not (setup.home / ".env").exists()
    model.script("OK, here I am.")
    await press(tab, "Continue")
    await expect(tab.locator("#step-model")).to_contain_text("answered: “OK, here I am.”")


async def connect(tab, setup, telegram):
    step = tab.locator("#step-platform")
    await expect(step.get_by_text("send /newbot to @BotFather")).to_be_visible()
    await step.get_by_text("More options").click()
    await step.get_by_label("Another address").fill(telegram.origin)
    await step.get_by_label("The token").fill("4242:a-wrong-token-that-opens-nothing-01234")
    await press(tab, "Connect Telegram")
    await expect(step.locator(".banner.bad")).to_contain_text("Not saved")
    assert "TELEGRAM" not in (setup.home / ".env").read_text()
    await step.get_by_label("The token").fill(TOKEN)
    await press(tab, "Connect Telegram")
    await expect(step).to_contain_text("Telegram works, as @famulus_bot")


async def become_the_owner(tab, telegram):
    await expect(tab.get_by_text("Write anything to your bot")).to_be_visible()
    telegram.say("Hello?", name="Ada")
    (offer,) = await eventually(telegram.texts)
    await tab.get_by_label("Their code").fill(re.search(r"\b[A-Z0-9]{8}\b", offer)[0])
    await expect(tab.get_by_label("This is me")).to_be_checked()
    await press(tab, "Let in")
    await expect(tab.locator("#step-owner summary")).to_contain_text("Ada (Telegram)")
