"""Driving Chromium, for pages that need JavaScript, a login or a form."""

import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Literal, cast

from famulus.core import reach
from famulus.core.errors import BadInput, Refused
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.registry import Registry
from famulus.engine.tool import Arguments, Output, tool
from famulus.features.browser import finding

if TYPE_CHECKING:
    from famulus.features.access.visit import Visit
    from famulus.features.browser.tab import Tab
    from famulus.safety.network.addresses import Place

_acting = partial(tool, "browser", deferred=True, missing=finding.missing)
_looking = partial(_acting, effect="idempotent", harmless=True)  # not `read`, since their order matters

_ACTION_MILLISECONDS = 8000
_KEYS = {"ctrl": "Control", "cmd": "Meta", "esc": "Escape", "del": "Delete"} | {
    spelling.lower(): key
    for key in (
        *("Control", "Shift", "Alt", "Meta", "Enter", "Tab", "Escape", "Space", "Backspace", "Delete"),
        *("Home", "End", "PageUp", "PageDown", "ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"),
    )
    for spelling in (key, key.removeprefix("Arrow"))
}
"""No spelling of Enter or Space may be added that `risk.of_key` does not know."""
_TYPES = re.compile(r"(^|\+).$|Key[A-Z]|Digit|Numpad\d", re.DOTALL)
_FORMATS = {"date": "2030-12-31", "time": "23:59", "datetime-local": "2030-12-31T23:59", "month": "2030-12"}
_DOWNLOADS = "element => element.closest('a[download][href]') !== null"
_IMAGES = """() => [...document.images].filter(image => image.currentSrc.startsWith('http'))
  .map(image => `${image.currentSrc} ${image.naturalWidth}x${image.naturalHeight} ${image.alt}`.trim())"""


def register(registry: Registry) -> None:
    registry.add(browser_navigate, browser_snapshot, browser_click, browser_type, browser_press)
    registry.add(browser_scroll, browser_back, browser_get_images, browser_vision, browser_console)


def _tab(ctx: ToolContext, *, opening: "Place | None" = None) -> AbstractAsyncContextManager["Tab"]:
    from famulus.features.browser.pool import Browsers

    return ctx.engine.shared(Browsers).tab(ctx, opening=opening)


@_looking()
async def browser_navigate(ctx: ToolContext, url: str) -> Output:
    """Open a web page in the browser and get its snapshot. Use it for forms, logins and pages that need JavaScript;
    web_extract is quicker for reading."""
    return await _open(ctx, url)


def _visit() -> "Visit":
    return cast("Visit", reach.current.get())


async def _open(ctx: ToolContext, url: str) -> Output:
    from playwright.async_api import Error

    from famulus.tools.web import guard

    target = guard.web_url(ctx.config, url)
    route = await _visit().route(reach.Request(*guard.place_of(target), str(target)))
    async with _tab(ctx, opening=guard.place_of(target)) as tab:
        tab.declined = ""
        tab.screen.admit(target, route, composed=await _visit().is_composed(str(target)))
        try:
            await tab.page.goto(str(target), wait_until="domcontentloaded")
        except Error as error:
            if "Download is starting" not in error.message:
                raise
        await tab.settle()
        return await tab.report()


@_looking()
async def browser_snapshot(ctx: ToolContext, full: bool = False) -> Output:
    """The browser's page as it is now, with refs such as e5 to click or type in. With full, all of its text too."""
    async with _tab(ctx) as tab:
        return await tab.report(full=full)


async def _allow_sending(ctx: ToolContext, urls: list[str]) -> None:
    """The question is asked outside a step, which has a time limit."""
    from famulus.tools.web import guard

    for url in (each.removeprefix("blob:") for each in urls):
        if not url.startswith(("http:", "https:")):
            raise Refused("That is not a web site's page, so nothing is put into it. Open one with browser_navigate.")
        await _visit().route(reach.Request(*guard.place_of(guard.web_url(ctx.config, "/".join(url.split("/")[:3])))))


@asynccontextmanager
async def _putting_in(ctx: ToolContext, typed: str | None, ref: str = "") -> AsyncIterator["Tab"]:
    """What is typed into a page, or with None run in it, is the site's at once."""
    from famulus.features.browser.risk import sites_typed_into

    async def sites(tab: "Tab") -> list[str]:
        page = tab.readable()
        return [page.url] if typed is None else await sites_typed_into(page, await tab.element(ref) if ref else None)

    async with _tab(ctx) as tab:
        allowed = await sites(tab)
    await _allow_sending(ctx, allowed)
    async with _tab(ctx) as tab:
        await tab.hold(typed=typed)
        if [url.split("/")[:3] for url in await sites(tab)] != [url.split("/")[:3] for url in allowed]:
            raise Refused("The page changed before the step was taken. Take a new browser_snapshot.")
        yield tab


async def _stakes(tab: "Tab", arguments: Arguments) -> Risk:
    from famulus.features.browser import risk

    if "key" in arguments:
        return await risk.of_key(tab.readable(), arguments["key"], tab.declined)
    return await risk.of_click(tab.readable(), await tab.element(arguments["ref"]), tab.declined)


async def _assess(ctx: ToolContext, arguments: Arguments) -> Risk:
    async with _tab(ctx) as tab:
        tab.assessed = await _stakes(tab, arguments)
        return tab.assessed


async def _allow_acting(ctx: ToolContext, arguments: Arguments) -> None:
    """A control's words may say nothing, or say it in any language, so acting with a site's cookies needs the site."""
    from famulus.features.browser import risk

    async with _tab(ctx) as tab:
        if tab.assessed and tab.assessed.kind == "destructive":  # this very step was approved
            return
        element = await tab.element(arguments["ref"]) if "ref" in arguments else None
        sites = await risk.signed_in_sites(tab.readable(), element, arguments.get("key", ""))
    await _allow_sending(ctx, sites)


async def _act(ctx: ToolContext, arguments: Arguments, step: Callable[["Tab"], Awaitable[None]]) -> Output:
    await _allow_acting(ctx, arguments)
    async with _tab(ctx) as tab:
        tab.commit_to(await _stakes(tab, arguments))
        await step(tab)
        await tab.settle()
        return await tab.report()


@_acting(assess=_assess)
async def browser_click(ctx: ToolContext, ref: str) -> Output:
    """Click an element of the browser's page, by its ref. Downloads are saved."""
    from famulus.features.browser.risk import plain_link

    async with _tab(ctx) as tab:
        link = await plain_link(await tab.element(ref)) if tab.screen.held == "typing" else ""
        leaves_site = link and link.split("/")[:3] != tab.page.url.split("/")[:3]
    if leaves_site:  # as a search's result does, which a held window could not load
        return await _open(ctx, link)

    async def click(tab: "Tab") -> None:
        element = await tab.element(ref)
        if await element.evaluate(_DOWNLOADS):
            tab.loading.expect_download()
        await element.click(timeout=_ACTION_MILLISECONDS, no_wait_after=True)

    return await _act(ctx, {"ref": ref}, click)


@_acting(assess=_assess)
async def browser_press(ctx: ToolContext, key: str) -> Output:
    """Press a key in the browser: Enter, Tab, Escape, ArrowDown, Control+a."""
    from famulus.features.browser.risk import pastes

    spelt = re.sub(r"[A-Za-z]{2,}", lambda word: _KEYS.get(word[0].lower(), word[0]), key)
    if not ctx.principal.has_owner_rights and pastes(spelt):  # a browser on the desktop has the desktop's clipboard
        raise Refused("The clipboard is the owner's. Use browser_type.")
    if pastes(spelt) or _TYPES.search(spelt):
        async with _putting_in(ctx, spelt[-1]):
            pass
    return await _act(ctx, {"key": key}, lambda tab: tab.page.keyboard.press(spelt))


@_acting()
async def browser_type(ctx: ToolContext, ref: str, text: str) -> Output:
    """Replace the text of a form field in the browser, or choose the option with this text in a list."""
    from playwright.async_api import Error

    async with _putting_in(ctx, text, ref) as tab:
        field = await tab.element(ref)
        if await field.evaluate("field => field.tagName") == "SELECT":
            await field.select_option(text, timeout=_ACTION_MILLISECONDS)
        else:
            await field.fill(text, timeout=_ACTION_MILLISECONDS)
            with suppress(Error):  # the page may have moved on
                kind, value = await field.evaluate("field => [field.type, field.value]", timeout=1000)
                if kind in _FORMATS and text and not value:
                    raise BadInput(f"{ref} stayed empty. It takes a {kind} such as {_FORMATS[kind]}.")
                if kind and value != text:
                    return Output(f"Filled in {ref}, but the page cut or changed the text. Check a browser_snapshot.")
    return Output(f"Filled in {ref}.")


@_looking()
async def browser_scroll(ctx: ToolContext, direction: Literal["up", "down"]) -> Output:
    """Scroll the browser's page by a screen, to load more of it or before a screenshot."""
    async with _tab(ctx) as tab:
        width, height = await tab.page.evaluate("[innerWidth, innerHeight]")
        await tab.page.mouse.move(width / 2, height / 2)
        await tab.page.mouse.wheel(0, height * (0.8 if direction == "down" else -0.8))
        await tab.settle()
        return await tab.report()


@_looking()
async def browser_back(ctx: ToolContext) -> Output:
    """Go back in the browser, or close a window that a link opened."""
    async with _tab(ctx) as tab:
        await tab.back()
        await tab.settle()
        return await tab.report()


@_looking()
async def browser_get_images(ctx: ToolContext) -> Output:
    """List the images on the browser's page: URL, size and description."""
    async with _tab(ctx) as tab:
        found = await tab.readable().evaluate(_IMAGES)
    return Output("\n".join(dict.fromkeys(found)) or "The page has no images.", untrusted=True)


@_looking()
async def browser_vision(ctx: ToolContext, question: str = "", annotate: bool = False) -> Output:
    """Take a screenshot of the browser's page, when the snapshot does not show what matters. With annotate, controls
    are labelled with their refs."""
    from famulus.features.browser.snapshots import screenshot
    from famulus.tools import pictures

    async with _tab(ctx) as tab:
        data = await screenshot(tab.readable(), annotate=annotate)
    picture = await pictures.attach(ctx, "screenshot.png", data)
    text = f"The screenshot is at {await (await ctx.host()).expose(picture.path)}"
    if "vision" in ctx.config.settings.auxiliary:  # which is set when the main model cannot see
        return Output(f"{await pictures.describe(ctx, picture, question)}\n{text}", untrusted=True)
    return Output(text, attachments=(picture,), untrusted=True)


async def _assess_script(ctx: ToolContext, arguments: Arguments) -> Risk:
    if not arguments["expression"]:
        return Risk("read")
    async with _tab(ctx) as tab:
        subject = f"run JavaScript on {tab.page.url[:200]}: {arguments['expression']}"
    return Risk("unknown", subject, "a script can do anything that this site lets the user do", local=False)


@_acting(assess=_assess_script)
async def browser_console(ctx: ToolContext, clear: bool = False, expression: str = "") -> Output:
    """Read the browser's console messages and errors, or evaluate a JavaScript expression in the page."""
    from famulus.tools.web.guard import refuse_secrets

    refuse_secrets(ctx.config, expression)
    async with _putting_in(ctx, None) if expression else _tab(ctx) as tab:
        if expression:
            text = json.dumps(await tab.readable().evaluate(expression), ensure_ascii=False, default=str)
        else:
            text = "\n".join(tab.console) or "The console is empty."
        if clear:
            tab.console.clear()
    return Output(text, untrusted=True)
