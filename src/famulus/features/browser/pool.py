"""The open browsers: one for each person, with a tab for each conversation, closed when idle."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field

from playwright.async_api import Error

from famulus.core.errors import FamulusError, NotFound
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine
from famulus.features.browser.tab import Tab
from famulus.features.browser.window import Window, open_window
from famulus.support.text import one_line

_MAX_TABS = 8


@dataclass
class _Seat:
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
        self._seats: dict[str, _Seat] = {}

    @asynccontextmanager
    async def tab(self, ctx: ToolContext, *, opening: bool = False) -> AsyncIterator[Tab]:
        """The conversation's tab, for one step. Playwright's failures become `FamulusError`s."""
        profile = await _profile(ctx)
        session_key = self._seats.setdefault(profile or ctx.session.id, _Seat())
        seconds = ctx.config.settings.browser.command_timeout
        session_key.calls += 1
        tab = None
        try:
            async with session_key.changing:
                if session_key.idle:
                    session_key.idle.cancel()
                if not ((tab := session_key.tabs.pop(ctx.session.id, None)) and tab.is_open):
                    if not opening:
                        raise NotFound("No page is open: the browser closes when idle. Start with browser_navigate.")
                    tab = await self._new_tab(session_key, profile, ctx.session.info.person)
                session_key.tabs[ctx.session.id] = tab  # the one used last goes last
            async with tab.in_use, asyncio.timeout(2 * seconds + 10):
                tab.begin(ctx, seconds)
                yield tab
        except TimeoutError:
            if tab:
                await tab.close()
            raise FamulusError("The page stopped responding and was closed. Check what was done by then.") from None
        except Error as error:
            causes = tab.failures() if tab and "net::" in error.message else []
            raise FamulusError(" ".join(causes) or one_line(error.message, 400)) from error
        finally:
            session_key.calls -= 1
            if session_key.window and not session_key.calls:
                session_key.idle = self._engine.spawn(self._close_when_idle(session_key), "close the idle browser")

    async def aclose(self) -> None:
        for session_key in self._seats.values():
            async with session_key.changing:
                await session_key.close()

    async def _new_tab(self, session_key: _Seat, profile: str, person: str) -> Tab:
        for id in list(session_key.tabs)[: 1 - _MAX_TABS]:  # frequent jobs may never leave the browser idle
            if not session_key.tabs[id].in_use.locked():
                await session_key.tabs.pop(id).close()
        if session_key.window:
            with suppress(Error):  # it has crashed, or the user has closed it
                return await Tab.open(self._engine, session_key.window)
            await session_key.close()
        session_key.window = await session_key.resources.enter_async_context(
            open_window(lambda: self._engine.config.for_person(person), profile)
        )
        return await Tab.open(self._engine, session_key.window)

    async def _close_when_idle(self, session_key: _Seat) -> None:
        await asyncio.sleep(self._engine.config.settings.browser.inactivity_timeout)
        async with session_key.changing:
            await session_key.close()


async def _profile(ctx: ToolContext) -> str:
    """Logins belong to one person, and stay out of conversations that others can read or a webhook's text drives."""
    root = await ctx.session.root()
    if root.shared or root.person != ctx.principal.id or (ctx.input.untrusted and not ctx.input.attended):
        return ""
    return root.person
