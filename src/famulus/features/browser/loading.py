"""Waiting for what a step has set off: a new window, another page, a download, or data for the page."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from playwright.async_api import BrowserContext, CDPSession, Error, Frame, Page, Request, Response

_DATA_SECONDS = 5
"""Some pages keep a request open for ever, so data gets less time than a page does."""
_TIMER_SECONDS = 0.3
"""Nothing announces a script's timers and animations."""
_SHAPES_THE_PAGE = ("document", "script", "fetch", "xhr")

_Awaited = Request | Literal["window", "download"]


class Loading:
    def __init__(self, context: BrowserContext, current: Callable[[], Page]) -> None:
        self._context, self._current = context, current
        self._pages: set[Page] = set()
        self._awaited: dict[_Awaited, Page] = {}
        self._changed = asyncio.Event()
        # On the context, since a new window makes requests before there is a `Page` to listen to.
        self._listeners: dict[Any, Any] = {
            "request": self._requested,
            "response": self._answered,
            "requestfinished": self._arrived,
            "requestfailed": self._arrived,
        }
        for event, listener in self._listeners.items():
            context.on(event, listener)

    def close(self) -> None:
        while self._listeners:
            self._context.remove_listener(*self._listeners.popitem())

    def follow(self, page: Page) -> None:
        self._pages.add(page)
        page.on("framenavigated", self._navigated)
        page.on("download", lambda _: self._arrived("download"))
        page.on("close", self._left)
        self._arrived("window")

    async def follow_windows(self, page: Page, session: CDPSession) -> None:
        """Playwright tells of a new window only once its server has answered."""

        def opening(event: dict[str, Any]) -> None:
            if event["url"].startswith(("http", "about:", "blob:")):
                self._awaited["window"] = page

        session.on("Page.windowOpen", opening)
        await session.send("Page.enable")

    def begin_step(self) -> None:
        self._awaited.clear()

    def expect_download(self) -> None:
        """Nothing announces the request of a link that has the `download` attribute."""
        self._awaited["download"] = self._current()

    async def wait(self, seconds: float) -> bool:
        """False if something has still not come."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds) as limit:
                await self._catch_up()
                await self._until(lambda: not any(map(_is_page, self._awaited)))
                limit.reschedule(asyncio.get_running_loop().time() + _DATA_SECONDS)
                while True:
                    await self._until(lambda: not self._awaited)
                    with suppress(Error):
                        await self._current().wait_for_load_state()
                    await asyncio.sleep(_TIMER_SECONDS)
                    await self._catch_up()
                    if not self._awaited:
                        return True
        return False

    async def _catch_up(self) -> None:
        """The page answers only after it has told of all that it did before."""
        with suppress(Error):
            await self._current().evaluate("0")

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            self._changed.clear()
            await self._changed.wait()

    def _requested(self, request: Request) -> None:
        frame = _frame_of(request)
        page = frame.page if frame and frame.page in self._pages else self._awaited.get("window")
        if page and request.resource_type in _SHAPES_THE_PAGE:
            self._awaited[request] = page

    def _answered(self, response: Response) -> None:
        """Until it is shown as a page it may be a download, which is announced only after its request has ended."""
        request = response.request
        if response.status == 200 and request in self._awaited and _is_page(request):
            self._left(page := self._awaited[request])
            self._awaited["download"] = page

    def _navigated(self, frame: Frame) -> None:
        if not frame.parent_frame:
            self._arrived("download")

    def _left(self, page: Page) -> None:
        """The requests of a page that has gone may never be said to have ended."""
        for awaited, its_page in list(self._awaited.items()):
            if its_page is page and awaited != "window":
                self._arrived(awaited)

    def _arrived(self, awaited: _Awaited) -> None:
        self._awaited.pop(awaited, None)
        self._changed.set()


def _frame_of(request: Request) -> Frame | None:
    """None while its window has not been announced."""
    with suppress(Error):
        return request.frame
    return None


def _is_page(awaited: _Awaited) -> bool:
    if isinstance(awaited, str):
        return awaited == "window"
    frame = _frame_of(awaited)
    return awaited.is_navigation_request() and frame is not None and not frame.parent_frame
