"""The main paths and the three rules, in real Firefox."""

import asyncio
import os
import shutil
from contextlib import suppress

import pytest

from famulus.core.entries import Answer
from famulus.ui.dashboard.login_sessions import LoginSessions
from tests.dashboard.browser.using import IN_CHROMIUM, NOTE_CLICKS, STORED_FILES, WAS_TAKEN
from tests.dashboard.furnishing import asking
from tests.fakes.chat import Call, Loopback
from tests.helpers import bodies, said

pytestmark = IN_CHROMIUM
webdriver = pytest.importorskip("selenium.webdriver", reason="needs selenium")
# Whatever Firefox would ask of Mozilla goes to a proxy that refuses it. Loopback is never proxied.
OFFLINE = {
    "network.proxy.type": 1,
    "network.dns.disablePrefetch": True,
    "network.captive-portal-service.enabled": False,
}
OFFLINE |= {"network.proxy.http": "127.0.0.1", "network.proxy.ssl": "127.0.0.1", "network.proxy.failover_direct": False}
OFFLINE |= {"network.connectivity-service.enabled": False, "network.proxy.allow_bypass": False}


class Refusing(Loopback):
    def handle(self, exchange):
        exchange.answer({}, 403)


class Person:
    def __init__(self, driver):
        self.driver = driver

    def find(self, xpath):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, 60, 0.1).until(lambda driver: driver.find_element("xpath", xpath))

    def press(self, label, click=lambda button: button.click()):
        """Again if it was refused, as `until_taken` does."""
        from selenium.common import JavascriptException

        while True:
            button = self.button(label)
            self.driver.execute_script(f"{NOTE_CLICKS}; window.clicks = []")
            click(button)
            with suppress(JavascriptException):  # the page is being left
                if not self.driver.execute_script(f"return {WAS_TAKEN}"):
                    continue
            return

    def sees(self, words):
        self.find(f"//*[contains(text(), '{words}')]")

    def button(self, label):
        return self.find(f"//button[normalize-space()='{label}' and not(@aria-disabled)]")

    def field(self, name):
        return self.find(f"//*[@name='{name}']")


@pytest.fixture(scope="module")
def firefox():
    program, driver = shutil.which("firefox-esr") or shutil.which("firefox"), os.environ.get("FAMULUS_TEST_GECKODRIVER")
    if not (program and driver):
        pytest.skip("needs Firefox and geckodriver, which .ci/setup.d/dashboard.sh installs")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    with Refusing() as nowhere:
        ports = dict.fromkeys(("network.proxy.http_port", "network.proxy.ssl_port"), nowhere.server_port)
        for name, value in (OFFLINE | ports).items():
            options.set_preference(name, value)
        with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
            yield Person(browser)


def chat(person, origin, model, file):
    person.driver.get(f"{origin}/chat")
    person.field("text").send_keys("Tidy up")
    person.field("files").send_keys(str(file))
    person.sees(file.name)
    assert person.driver.execute_script(f"return {STORED_FILES}") == 1
    person.driver.refresh()
    person.sees(file.name)
    model.script(Call("shred", {"what": "drafts"}), "All gone.")
    person.field("text").send_keys(webdriver.Keys.ENTER)
    person.press("Allow once")
    person.sees("All gone.")
    assert "Tidy up" in said(model.requests[0]) and file.name in said(model.requests[0])


def make_a_job_and_change_a_setting(person, origin):
    person.driver.get(f"{origin}/jobs")
    person.field("schedule").send_keys("every 2h")
    person.field("prompt").send_keys("Report the weather")
    person.driver.refresh()
    person.press("Create job")
    person.press("Pause")
    person.button("Resume")
    person.driver.get(f"{origin}/settings?q=timezone")
    person.field("value").send_keys("Europe/Oslo", webdriver.Keys.ENTER)
    person.button("Reset")


def double_click_in_the_inbox(person, origin):
    person.driver.get(f"{origin}/inbox")
    # Without a pause, since a busy machine could stretch that until these are two clicks.
    person.press("Allow once", lambda it: webdriver.ActionChains(person.driver, duration=0).double_click(it).perform())
    person.find("//main[count(.//*[@class='question']) = 1]")


@pytest.mark.timeout(400)
async def test_the_main_paths(firefox, engine, origin, model, tmp_path):
    (file := tmp_path / "list.txt").write_text("Milk")
    await asyncio.to_thread(firefox.driver.get, await LoginSessions(engine).link(origin))
    await asyncio.to_thread(firefox.sees, "Spent today")
    await asyncio.to_thread(chat, firefox, origin, model, file)
    await asyncio.to_thread(make_a_job_and_change_a_setting, firefox, origin)
    assert engine.config.settings.timezone == "Europe/Oslo"

    sessions = [await asking(engine, model, what) for what in ("letters", "photos")]
    model.always("Done.")
    await asyncio.to_thread(double_click_in_the_inbox, firefox, origin)
    assert [len(await bodies(session, Answer)) for session in sessions] == [1, 0]
