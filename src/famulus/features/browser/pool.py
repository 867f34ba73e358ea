"""The open browsers: one for each person and one for their local pages, with a tab for each conversation."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field

from playwright.async_api import Error

from famulus.core.errors import FamulusError, NotFound
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine
from famulus.features.access.visit import Visit
from famulus.features.browser.tab import Tab
from famulus.features.browser.window import Window, open_window
from famulus.safety.network.addresses import Place
from famulus.support.text import one_line

_MAX_TABS = 8


@dataclass
class _Seat:
    local: bool
    """It is for the pages of this machine."""
    resources: AsyncExitStack = field(default_factory=AsyncExitStack)
    window: Window | None = None
    tabs: dict[str, Tab] = field(default_factory=dict)
    changing: asyncio.Lock = field(default_factory=asyncio.Lock)
    calls: int = 0
    idle: asyncio.Task[None] | None = None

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
        profile = await _profile(ctx)
        seat = await self._seat(profile or ctx.session.id, ctx.session.id, opening)
        seconds = ctx.config.settings.browser.command_timeout
        seat.calls += 1
        tab = None
        try:
            async with seat.changing:
                if seat.idle:
                    seat.idle.cancel()
                if not ((tab := seat.tabs.pop(ctx.session.id, None)) and tab.is_open):
                    if not opening:
                        raise NotFound("No page is open: the browser closes when idle. Start with browser_navigate.")
                    tab = await self._new_tab(seat, profile, ctx.session.info.person)
                seat.tabs[ctx.session.id] = tab  # the one used last goes last
            async with tab.in_use, asyncio.timeout(2 * seconds + 10):
                tab.begin(ctx, seconds)
                if seat.local:
                    tab.screen.held_to = visit = await Visit.of_call(ctx)
                    visit.leave()  # A page's loads cannot wait for a question.
                yield tab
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

    async def _seat(self, whose: str, session: str, opening: Place | None) -> _Seat:
        """A conversation has its tab in one of the two windows, so opening a page in one closes that in the other."""
        public, local = (self._seats.setdefault((whose, is_local), _Seat(is_local)) for is_local in (False, True))
        is_local = opening.is_this_machine if opening else session in local.tabs
        seat, other = (local, public) if is_local else (public, local)
        if opening and (left := other.tabs.pop(session, None)):
            await left.close()
        return seat

    async def _new_tab(self, seat: _Seat, profile: str, person: str) -> Tab:
        for id in list(seat.tabs)[: 1 - _MAX_TABS]:  # frequent jobs may never leave the browser idle
            if not seat.tabs[id].in_use.locked():
                await seat.tabs.pop(id).close()
        if seat.window:
            with suppress(Error):  # it has crashed, or the user has closed it
                return await Tab.open(self._engine, seat.window)
            await seat.close()
        seat.window = await seat.resources.enter_async_context(
            open_window(lambda: self._engine.config.for_person(person), profile, local=seat.local)
        )
        return await Tab.open(self._engine, seat.window)

    async def _close_when_idle(self, seat: _Seat) -> None:
        await asyncio.sleep(self._engine.config.settings.browser.inactivity_timeout)
        async with seat.changing:
            await seat.close()


async def _profile(ctx: ToolContext) -> str:
    """Logins belong to one person, and stay out of conversations that others can read or a webhook's text drives."""
    root = await ctx.session.root()
    if root.shared or root.person != ctx.principal.id or (ctx.input.untrusted and not ctx.input.attended):
        return ""
    return root.person
