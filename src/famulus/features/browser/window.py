"""Starting Chromium, or joining one, for one person."""

import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
from playwright.async_api import BrowserContext, BrowserType, CDPSession, Error, async_playwright

from famulus.core.config import Config
from famulus.core.errors import FamulusError, Refused
from famulus.core.people import OWNER
from famulus.features.browser import finding
from famulus.features.browser.screen import Door, Screen
from famulus.hosts.environment import child_environment
from famulus.support.files import write_atomically
from famulus.support.posix.locks import FileLock
from famulus.support.text import one_line
from famulus.tools.web import guard

Check = Callable[[dict[str, Any]], Awaitable[None]]
"""Takes a request as Chromium describes it, and raises if it may not be made."""

_LONGEST_TEMP = 60
_NOWHERE = "https://nowhere.invalid:1/"  # Chromium refuses this port before it connects
_FLAGS = (
    # Playwright turns off background networking, but these services call Google all the same.
    f"--gaia-url={_NOWHERE}",
    f"--autofill-server-url={_NOWHERE}",
    f"--component-updater=url-source={_NOWHERE}",
    f"--gcm-checkin-url={_NOWHERE}",
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-domain-reliability",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # Only the proxy looks names up, as they carry data.
    "--test-third-party-cookie-phaseout",  # One site's page cannot use the login of another.
)


@dataclass(frozen=True)
class Window:
    context: BrowserContext
    screen: Screen
    is_proxied: bool
    """Not a browser that Famulus did not start."""
    keeps_logins: bool
    remark: str = ""

    async def check_form(self, request: dict[str, Any]) -> None:
        """A form that is posted to another site takes that site's cookies along, so it needs a grant."""
        url = httpx2.URL(request["url"])
        is_foreign = request["headers"].get("Origin") != f"{url.scheme}://{url.netloc.decode()}"
        if request["method"] == "GET" or not is_foreign or not await self.context.cookies(request["url"]):
            return
        if not await self.screen.is_granted(place := guard.place_of(url)):
            self.screen.loads[place, False] = None
            raise Refused(f"{place.host} is not granted, so another site's form was not sent to it with its cookies.")


@asynccontextmanager
async def open_window(config: Callable[[], Config], profile: str, *, local: bool) -> AsyncIterator[Window]:
    """`profile` is a person; without one, nothing is kept. Chromium is on a pipe, so it ends when Famulus does."""
    async with AsyncExitStack() as stack:
        chromium = (await stack.enter_async_context(async_playwright())).chromium
        url, screen = finding.cdp_url(config()), Screen(config, local=local)
        name = "local-profile" if local else "profile"
        try:
            window = await (
                _join(stack, chromium, screen, url, profile) if url else _start(stack, chromium, screen, profile, name)
            )
            if window.is_proxied and window.context.browser:
                everywhere = await window.context.browser.new_browser_cdp_session()
                await intercept(everywhere, screen, window.check_form, {"resourceType": "Document"})
        except Error as error:
            advice = (
                "Check browser.cdp_url." if url else "In a container, the user may have to set browser.sandbox off."
            )
            raise FamulusError(f"The browser did not open: {one_line(error.message, 200)} {advice}") from error
        yield window


async def _join(stack: AsyncExitStack, chromium: BrowserType, screen: Screen, url: str, profile: str) -> Window:
    browser = await chromium.connect_over_cdp(url)
    if profile == OWNER.id and browser.contexts:
        return Window(browser.contexts[0], screen, is_proxied=False, keeps_logins=True)
    context = await browser.new_context()
    stack.push_async_callback(_close, context)
    return Window(context, screen, is_proxied=False, keeps_logins=False)


async def _start(stack: AsyncExitStack, chromium: BrowserType, screen: Screen, profile: str, name: str) -> Window:
    config, door = screen.config, Door(screen)
    stack.push_async_callback(door.aclose)
    settings = config.settings.browser
    folder = config.home.of(profile or OWNER.id).root / "browser"  # which the sandbox hides
    options: dict[str, Any] = {
        "executable_path": finding.executable(config),
        "headless": not settings.headed,
        "chromium_sandbox": settings.sandbox and not (hasattr(os, "geteuid") and os.geteuid() == 0),
        "args": [*_FLAGS, f"--ignore-certificate-errors-spki-list={door.fingerprint}"],
        "env": _environment(config),
        "proxy": {"server": door.url, "bypass": "<-loopback>"},
        "downloads_path": folder / "downloads",
        "handle_sigint": False,
    }
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(folder / f"{name}.lock")
    if not (profile and lock.acquire()):
        context = await (await chromium.launch(**options)).new_context()
        remark = "Another Famulus process has the browser profile open, so its logins are not available here."
        return Window(context, screen, is_proxied=True, keeps_logins=False, remark=remark if profile else "")
    stack.callback(lock.release)
    context = await chromium.launch_persistent_context(folder / name, **options)
    stack.push_async_callback(_close, context)
    # Chromium drops cookies without an expiry when it closes, and an idle shutdown should not sign anyone out.
    jar = folder / name / "session-cookies.json"
    with suppress(FileNotFoundError, ValueError, Error):
        cookies = json.loads(jar.read_bytes())
        jar.unlink()
        await context.add_cookies(cookies)
    stack.push_async_callback(_keep_session_cookies, context, jar)
    return Window(context, screen, is_proxied=True, keeps_logins=True)


def _environment(config: Config) -> dict[str, str]:
    """Chromium puts a socket below TMPDIR, and dies if its path passes the system's limit of about 100 bytes."""
    env = child_environment(config)
    if len(os.fsencode(env.get("TMPDIR", ""))) > _LONGEST_TEMP:
        del env["TMPDIR"]
    return env


async def intercept(session: CDPSession, screen: Screen, check: Check, *patterns: dict[str, str]) -> None:
    """Unlike Playwright's `route`, this sees redirects too."""

    async def decide(event: dict[str, Any]) -> None:
        request = {"requestId": event["requestId"]}
        with suppress(Error):
            try:
                await check(event["request"])
            except (FamulusError, httpx2.InvalidURL) as error:
                screen.note(str(error))
                await session.send("Fetch.failRequest", {**request, "errorReason": "AccessDenied"})
            else:
                await session.send("Fetch.continueRequest", request)

    session.on("Fetch.requestPaused", decide)
    await session.send("Fetch.enable", {"patterns": patterns or [{}]})


async def _keep_session_cookies(context: BrowserContext, jar: Path) -> None:
    with suppress(Error):
        cookies = [cookie for cookie in await context.cookies() if cookie.get("expires", -1) < 0]
        write_atomically(jar, json.dumps(cookies), mode=0o600)


async def _close(context: BrowserContext) -> None:
    with suppress(Error):
        await context.close()
