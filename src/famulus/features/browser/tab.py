"""One conversation's page, and what has happened in it since the model last looked."""

import asyncio
import os
import re
import time
from collections import deque
from contextlib import suppress
from typing import Any, Self

from playwright.async_api import Dialog, Download, Error, Locator, Page

from famulus.core.errors import BadInput, FamulusError, NotFound, Refused
from famulus.core.reach import Request
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine
from famulus.engine.tool import Output
from famulus.features.browser import risk, snapshots
from famulus.features.browser.loading import Loading
from famulus.features.browser.window import Window, intercept
from famulus.support.text import one_line
from famulus.tools.web import guard

_MAX_DOWNLOAD = 200 * 2**20
_DOWNLOAD_SECONDS = 300


class Tab:
    def __init__(self, engine: Engine, window: Window, remark: str) -> None:
        self.in_use = asyncio.Lock()
        self.console: deque[str] = deque(maxlen=200)
        self.assessed: Risk | None = None
        """What the gate was told about the next click or key."""
        self.declined = ""
        """The page's last question, if it was answered with no."""
        self.screen = window.screen
        self.has_words = False
        """The model has typed into it, or run a script."""
        self.used_at = 0.0
        self.loading = Loading(window.context, lambda: self.page)
        self._engine, self._window = engine, window
        self._pages: list[Page] = []
        self._news: deque[str] = deque(filter(None, [window.remark, remark]), maxlen=20)
        self._chores: set[asyncio.Task[None]] = set()

    @classmethod
    async def open(cls, engine: Engine, window: Window, remark: str = "") -> Self:
        page = await window.context.new_page()
        tab = cls(engine, window, remark)
        await tab._adopt(page)
        return tab

    @property
    def is_open(self) -> bool:
        return any(not page.is_closed() for page in self._pages)

    @property
    def page(self) -> Page:
        """The newest one that is open, so that links which open a window are followed."""
        for page in reversed(self._pages):
            if not page.is_closed():
                return page
        raise NotFound("The page has closed. Open one with browser_navigate.")

    def begin(self, ctx: ToolContext, seconds: float) -> None:
        self._ctx, self._approved, self.used_at = ctx, False, time.monotonic()
        self._seconds = seconds
        self.page.set_default_timeout(seconds * 1000)
        self.loading.begin_step()
        self.failures()

    async def hold(self, *, typed: str | None) -> None:
        self.has_words = True
        await self.screen.hold(typed=typed)

    def commit_to(self, risk: Risk) -> None:
        """A step that passed the gate as consequential needs no second approval for the page's own question."""
        if risk.kind == "destructive" and risk != self.assessed:
            raise Refused("The page changed before the step was taken. Take a new browser_snapshot.")
        self._approved, self.declined = risk.kind == "destructive", ""

    def failures(self) -> list[str]:
        """Why connections were not made since this was last asked."""
        found = list(dict.fromkeys(self.screen.failures))[-3:]
        self.screen.failures.clear()
        return found

    async def element(self, ref: str) -> Locator:
        if not (match := re.fullmatch(r"[\[@]?(?:ref=)?((?:f\d+)?e\d+)\]?", ref.strip())):
            raise BadInput(f"'{one_line(ref)}' is not a ref. Use one from the snapshot, such as e5.")
        element = self.page.locator(f"aria-ref={match[1]}")
        with suppress(Error):
            if await element.count():
                return element
        raise NotFound(f"{match[1]} is not on the page now. Take a new browser_snapshot and use its refs.")

    async def settle(self) -> None:
        """Wait for what a step has set off, and say so if it takes too long."""
        if not await self.loading.wait(self._seconds):
            self._news.append("Something is still loading. If it matters, take a new browser_snapshot.")
        if self._chores:
            await asyncio.wait(self._chores, timeout=8)
        if self._chores:
            self._news.append("A download is still running. A later browser_snapshot says where it was saved.")

    async def report(self, *, full: bool = False) -> Output:
        page = self.readable()
        outline = await snapshots.outline(page, full=full)
        news = [*self._news, *(f"Not loaded: {failure}" for failure in self.failures())]
        self._news.clear()
        heading = f"{one_line(await page.title(), 150)} ({one_line(page.url, 300)})"
        return Output("\n".join([*news, heading, outline]), untrusted=True)

    def readable(self) -> Page:
        if not self.page.url.startswith(("http:", "https:", "blob:http", "about:blank", "chrome-error:")):
            raise Refused("The browser is not on a web page. Open one with browser_navigate.")
        return self.page

    async def back(self) -> None:
        page = self.page
        before = page.url
        if not await page.go_back(wait_until="commit") and page.url == before and page is not self._pages[0]:
            await page.close()

    async def close(self) -> None:
        self.loading.close()
        for chore in self._chores:
            chore.cancel()
        for page in self._pages:
            with suppress(Error):
                await page.close()

    async def _adopt(self, page: Page) -> None:
        self._pages.append(page)
        page.on("popup", self._adopt)
        page.on("dialog", self._answer)
        page.on("download", self._download)
        page.on("crash", lambda crashed: crashed.close())
        page.on("console", lambda message: self.console.append(f"{message.type}: {message.text[:1000]}"))
        page.on("pageerror", lambda error: self.console.append(f"uncaught: {error.message[:1000]}"))
        self.loading.follow(page)
        with suppress(Error):  # a window may close as soon as it has opened
            session = await page.context.new_cdp_session(page)
            if not self._window.is_proxied:
                await intercept(session, self.screen, self._check)
            await self.loading.follow_windows(page, session)

    async def _check(self, request: dict[str, Any]) -> None:
        """A browser of the user's cannot be given our proxy."""
        url = guard.web_url(self._engine.config, request["url"])
        await self.screen.route(Request(*guard.place_of(url), str(url) if request["method"] == "GET" else ""))
        await self._window.check_form(request)

    async def _answer(self, dialog: Dialog) -> None:
        message = one_line(dialog.message, 300)
        agree = dialog.type != "confirm" or self._approved or not risk.is_consequential(message)
        self.declined = "" if agree else message
        outcome = "Accepted." if agree else "Declined. To accept it, repeat the step, and the user will be asked."
        self._news.append(f"The page showed a dialog: {message!r}. {outcome}")
        with suppress(Error):
            await (dialog.accept(dialog.default_value) if agree else dialog.dismiss())

    def _download(self, download: Download) -> None:
        self._chores.add(chore := self._engine.spawn(self._save(download), "save a download"))
        chore.add_done_callback(self._chores.discard)

    async def _save(self, download: Download) -> None:
        name = re.sub(r"[^\w.-]+", "_", download.suggested_filename)[-60:]
        try:
            async with asyncio.timeout(_DOWNLOAD_SECONDS):
                file = await download.path()
            if file.stat().st_size > _MAX_DOWNLOAD:
                raise Refused(f"it is larger than {_MAX_DOWNLOAD // 2**20} MB")
            data = await asyncio.to_thread(file.read_bytes)
            path = await (await self._ctx.host()).keep(f"download-{os.urandom(4).hex()}-{name}", data)
            self._news.append(f"Downloaded {len(data):,} bytes to {path}")
        except (Error, FamulusError, OSError) as error:
            self._news.append(f"The download of {name} failed: {one_line(str(error), 200) or 'it took too long'}.")
        with suppress(Error):
            await download.cancel()
            await download.delete()
