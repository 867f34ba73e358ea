"""The real commands."""

import asyncio
import re
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from famulus.core.home import Home
from famulus.ui.dashboard.address import running_at
from famulus.ui.dashboard.launching import _is_open
from tests.dashboard.visiting import Visitor
from tests.gateway.running import gateway_process
from tests.helpers import eventually

pytestmark = pytest.mark.slow

BROWSER = """#!{python}
import sys, urllib.request
if (url := sys.argv[1].removeprefix("--app=")).startswith("http://127.0.0.1"):
    url += " " + str(urllib.request.urlopen(url).status)
with open("{record}.new", "w") as file:
    print(url, *sys.argv[2:], file=file)
__import__("os").replace("{record}.new", "{record}")
"""


@asynccontextmanager
async def visiting(printed):
    link = re.search(r"(http://\S+)/sign-in\S+", printed)
    async with Visitor(link[1]) as client:
        await client.sign_in(link[0])
        yield client


async def test_it_prints_a_link_and_ends_in_good_order(setup, famulus):
    command = (sys.executable, "-m", "famulus", "dashboard", "--port", "0", "--no-open")
    process = await asyncio.create_subprocess_exec(*command, env=setup.env, stdout=-1, stderr=-1)
    try:
        async with visiting((await process.stdout.readuntil(b"Ctrl+C")).decode()) as client:
            assert (await client.data("sessions"))["sessions"] == []
            assert str(client.base_url) in famulus("dashboard", "--no-open").stdout
            async with client.stream("GET", "/", headers={"Accept": "text/event-stream"}) as stream:
                process.terminate()
                await stream.aread()
        assert (await process.wait(), await process.stderr.read()) == (0, b"")
    finally:
        if process.returncode is None:
            process.kill()


async def test_the_gateway_serves_it_while_it_is_enabled(setup, famulus):
    setup.configure(dashboard={"enabled": True, "port": 0})
    async with gateway_process(setup):
        await eventually(lambda: running_at(Home(setup.home)))
        async with visiting(famulus("dashboard", "--no-open").stdout) as client:
            assert (await client.data("overview"))["gateway"]["state"] == "running"
        setup.configure(dashboard={"enabled": False})
        await eventually(lambda: not running_at(Home(setup.home)))


async def test_the_desktop_opens_a_window_on_a_local_or_a_remote_dashboard(setup, famulus, tmp_path):
    browser, record = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(BROWSER.format(python=sys.executable, record=record))
    browser.chmod(0o755)
    setup.configure(browser={"executable": str(browser)}, dashboard={"port": 0})
    setup.env["DISPLAY"] = ":none"
    famulus("desktop")
    assert re.match(rf"http://\S+/sign-in\S+ 200 --user-data-dir={setup.home}/desktop", record.read_text())
    famulus("desktop", "famulus.example.org")
    await eventually(lambda: record.read_text().startswith("https://famulus.example.org "))
    assert "https address" in famulus("desktop", "http://famulus.example.org", check=False).stderr


def test_a_window_that_was_handed_to_a_running_browser_is_open_until_that_quits(setup):
    (window := subprocess.Popen(["true"])).wait()
    (setup.home / "desktop").mkdir()
    (lock := setup.home / "desktop" / "SingletonLock").symlink_to("host-1234")
    assert _is_open(window, setup.config())
    lock.unlink()
    assert not _is_open(window, setup.config())
