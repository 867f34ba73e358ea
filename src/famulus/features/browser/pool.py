"""The open browsers: one for each person and one for their local pages, with a tab for each conversation."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from playwright.async_api import Error

from famulus.core import reach
from famulus.core.errors import FamulusError, NotFound
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine
from famulus.features.access.visit import Visit
from famulus.features.browser.tab import Tab
from famulus.features.browser.window import Window, open_window
from famulus.safety.network.addresses import Place
from famulus.support.text import one_line

_MAX_TABS = 8
_TAKEN = "Another conversation is filling in a page, so the browser's logins are not available here for now."


@dataclass
class _Seat:
    local: bool
    """It is for the pages of this machine."""
    profile: str
    remark: str = ""
    resources: AsyncExitStack = field(default_factory=AsyncExitStack)
    window: Window | None = None
    tabs: dict[str, Tab] = field(default_factory=dict)
    changing: asyncio.Lock = field(default_factory=asyncio.Lock)
    calls: int = 0
    idle: asyncio.Task[None] | None = None

    def is_taken(self, session: str, idle_seconds: float) -> bool:
        """The window is held, and to start it afresh would spoil another conversation's work."""
        if self.local or not (self.window and self.window.screen.held):
            return False
        others = (tab for id, tab in self.tabs.items() if id != session)
        since = time.monotonic() - idle_seconds
        return any(tab.in_use.locked() or (tab.has_words and tab.used_at > since) for tab in others)

    async def close(self) -> None:
        tabs, self.tabs, self.window = self.tabs, {}, None
        for tab in tabs.values():
            await tab.close()
        await self.resources.aclose()


class Browsers:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._seats: dict[tuple[str, bool], _Seat] = {}

    @asynccontextmanager
    async def tab(self, ctx: ToolContext, *, opening: Place | None = None) -> AsyncIterator[Tab]:
        """The conversation's tab, for one step. Playwright's failures become `FamulusError`s."""
        seat = await self._seat(ctx, opening)
        seconds = ctx.config.settings.browser.command_timeout
        seat.calls += 1
        tab = None
        try:
            async with seat.changing:
                if seat.idle:
                    seat.idle.cancel()
                if opening and not seat.local and seat.window and seat.window.screen.held:
                    await self._start_afresh(seat, seat.window, ctx.session.info.person)
                if not ((tab := seat.tabs.pop(ctx.session.id, None)) and tab.is_open):
                    if tab:
                        await tab.close()
                    if not opening:
                        raise NotFound("No page is open: the browser closes when idle. Start with browser_navigate.")
                    tab = await self._new_tab(seat, ctx.session.info.person)
                seat.tabs[ctx.session.id] = tab  # the one used last goes last
            async with tab.in_use, asyncio.timeout(2 * seconds + 10):
                tab.begin(ctx, seconds)
                tab.screen.visit = await Visit.of_call(ctx)
                tab.screen.visit.leave()
                try:
                    yield tab
                finally:
                    await _record_loads(tab)
        except TimeoutError:
            if tab:
                await tab.close()
            raise FamulusError("The page stopped responding and was closed. Check what was done by then.") from None
        except Error as error:
            causes = tab.failures() if tab and "net::" in error.message else []
            raise FamulusError(" ".join(causes) or one_line(error.message, 400)) from error
        finally:
            seat.calls -= 1
            if seat.window and not seat.calls:
                seat.idle = self._engine.spawn(self._close_when_idle(seat), "close the idle browser")

    async def aclose(self) -> None:
        for seat in self._seats.values():
            async with seat.changing:
                await seat.close()

    async def _seat(self, ctx: ToolContext, opening: Place | None) -> _Seat:
        """A conversation has its tab in one window, so opening a page in another closes that tab."""
        session, profile = ctx.session.id, await _profile(ctx)
        public, local = (
            self._seats.setdefault((profile or session, is_local), _Seat(is_local, profile))
            for is_local in (False, True)
        )
        spare = self._seats.get((session, False), public)
        present = next((seat for seat in (local, spare) if session in seat.tabs), public)
        if not opening:
            return present
        seat = local if opening.is_this_machine else public
        if seat.is_taken(session, ctx.config.settings.browser.inactivity_timeout):
            seat = self._seats.setdefault((session, False), _Seat(local=False, profile="", remark=_TAKEN))
        if seat is not present and (left := present.tabs.pop(session, None)):
            await left.close()
        return seat

    async def _start_afresh(self, seat: _Seat, window: Window, person: str) -> None:
        """Only a new Chromium is sure to be rid of what was typed or run, down to a page's parting request."""
        cookies: list[Any] = []
        with suppress(Error):
            cookies = [] if window.keeps_logins else await window.context.cookies()
        await seat.close()
        await (await self._open(seat, person)).context.add_cookies(cookies)

    async def _open(self, seat: _Seat, person: str) -> Window:
        seat.window = await seat.resources.enter_async_context(
            open_window(lambda: self._engine.config.for_person(person), seat.profile, local=seat.local)
        )
        return seat.window

    async def _new_tab(self, seat: _Seat, person: str) -> Tab:
        for id in list(seat.tabs)[: 1 - _MAX_TABS]:  # frequent jobs may never leave the browser idle
            if not seat.tabs[id].in_use.locked():
                await seat.tabs.pop(id).close()
        if seat.window:
            with suppress(Error):  # it has crashed, or the user has closed it
                return await Tab.open(self._engine, seat.window, seat.remark)
            await seat.close()
        return await Tab.open(self._engine, await self._open(seat, person), seat.remark)

    async def _close_when_idle(self, seat: _Seat) -> None:
        await asyncio.sleep(self._engine.config.settings.browser.inactivity_timeout)
        async with seat.changing:
            await seat.close()


async def _record_loads(tab: Tab) -> None:
    """What a page loaded between two calls goes with the later one."""
    if isinstance(visit := reach.current.get(), Visit):
        loads, tab.screen.loads = tab.screen.loads, {}
        for place, allowed in loads:
            await visit.record_load(place, allowed=allowed)


async def _profile(ctx: ToolContext) -> str:
    """Logins belong to one person, and stay out of conversations that others can read or a webhook's text drives."""
    root = await ctx.session.root()
    if root.shared or root.person != ctx.principal.id or (ctx.input.untrusted and not ctx.input.attended):
        return ""
    return root.person
