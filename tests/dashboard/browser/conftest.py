"""One Chromium for all of these tests, so they and their fixtures share an event loop."""

import os

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from famulus.app.compose import open_engine
from famulus.core.config import Config
from famulus.core.home import Home
from famulus.features.browser.finding import executable
from famulus.features.browser.window import _FLAGS
from famulus.ui.dashboard.login_sessions import LoginSessions
from famulus.ui.dashboard.serving import serving
from tests.conftest import KEPT_VARIABLES
from tests.dashboard.browser.using import NOTE_CLICKS
from tests.gateway.running import shred

in_shared_loop = pytest_asyncio.fixture(loop_scope="package")
THRIFTY = ("--disable-gpu", "--disable-software-rasterizer", "--process-per-site")
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest_asyncio.fixture(scope="package", loop_scope="package")
async def chromium(tmp_path_factory):
    env = {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ}
    if not (program := executable(Config(Home(tmp_path_factory.mktemp("browser")), env=env))):
        pytest.skip("needs Chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=[*_FLAGS, *THRIFTY])
        # Each test's dashboard has a port of its own, and so a storage of its own.
        context = await browser.new_context(locale="en-GB", timezone_id="America/New_York", reduced_motion="reduce")
        context.set_default_timeout(PATIENCE_MS)
        await context.add_init_script(NOTE_CLICKS)
        yield context
        await browser.close()


@in_shared_loop
async def engine(setup):
    setup.configure(terminal={"cwd": str(setup.workspace)}, agent={"disabled_toolsets": ["web", "browser"]})
    async with open_engine(setup.config(), workspace=setup.workspace) as opened:
        opened.registry.add(shred)
        yield opened


@in_shared_loop
async def session(engine):
    return await engine.new_session()


@in_shared_loop
async def origin(engine):
    async with serving(engine, "127.0.0.1", 0) as served:
        yield served


@in_shared_loop
async def tab(chromium):
    """In New York. A script error, a breach of the CSP or a request to another host fails the test."""
    problems = []
    page = await chromium.new_page()
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1") or problems.append(request.url))
    yield page
    for each in chromium.pages:
        await each.close()
    await chromium.clear_cookies()
    assert problems == []


@in_shared_loop
async def page(engine, origin, tab):
    """Signed in."""
    await tab.goto(await LoginSessions(engine).link(origin))
    await expect(tab.get_by_role("heading", name="Overview")).to_be_visible()
    await tab.wait_for_load_state()
    return tab
