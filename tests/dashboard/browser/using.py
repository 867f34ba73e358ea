"""What a person does in the browser."""

import asyncio
import time
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from playwright.async_api import Error, expect

from tests.helpers import eventually

GAPS = (0.15, 0.3, 0.45, 0.6)
IN_CHROMIUM = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="package")]
CENTRE = """(target) => {
    target.scrollIntoView({ block: "center" });
    const { x, y, width, height } = target.getBoundingClientRect();
    return { x: x + width / 2, y: y + height / 2 };
}"""
NOTE_CLICKS = """addEventListener("click", (event) => {
    const isReady = event.target.closest("a, button") && !event.target.closest("[data-sending]");
    window.clicks?.push({ event, isReady });
}, { capture: true })"""
# A page that the click has led to has no `clicks`.
WAS_TAKEN = "window.clicks?.some(({ event, isReady }) => isReady && !event.defaultPrevented) ?? true"
# It is answered after the page's own writes, so a reload can follow.
STORED_FILES = """new Promise((resolve) => (indexedDB.open("attachments").onsuccess = ({ target: { result: db } }) => {
    db.transaction("files").objectStore("files").count().onsuccess = ({ target }) => resolve(target.result);
    db.close();
}))"""


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def ready(target):
    """A page is shown before its scripts have loaded."""
    await expect(target).to_be_enabled()
    await target.page.wait_for_load_state()


async def until_taken(target, click):
    """A button refuses a click if an update has just moved it, and a person would then click again."""

    async def is_taken():
        await ready(target)
        await target.page.evaluate("window.clicks = []")
        await click()
        with suppress(Error):  # the page is being left
            return await target.page.evaluate(WAS_TAKEN)
        return True

    await eventually(is_taken)


async def press(scope, name, number=0):
    target = button(scope, name).nth(number) if number else button(scope, name)
    await until_taken(target, target.click)


async def say(page, text):
    await ready(box := page.locator("#composer:not([data-sending]) textarea"))
    await box.fill(text)
    await page.keyboard.press("Enter")


async def double_click(target, gap):
    async def click():
        await double_click_at(target.page, await target.evaluate(CENTRE), gap)

    await until_taken(target, click)


async def double_click_at(page, place, gap):
    """Two clicks at one place, whatever is there by the second."""
    # The clicks carry their own times, so that a busy machine does not stretch the gap.
    devtools, start = await page.context.new_cdp_session(page), time.time()
    for at in (start, start + gap):
        await asyncio.sleep(at - time.time())
        for kind in ("mousePressed", "mouseReleased"):
            click = {"type": kind, "button": "left", "clickCount": 1, "timestamp": at}
            await devtools.send("Input.dispatchMouseEvent", click | place)
    await devtools.detach()


def posts_of(page):
    """A list that grows by the path of each action. A yes to the server's question is part of the same action."""
    sent = []

    def note(request):
        if request.method == "POST" and b"agreed_to=" not in (request.post_data_buffer or b""):
            sent.append(urlsplit(request.url).path)

    page.on("request", note)
    return sent


def agreeing(page):
    """Says yes whenever the page asks. Gives a list that grows by the questions."""
    asked = []

    async def agree(dialog):
        asked.append(dialog.message)
        await dialog.accept()

    page.on("dialog", agree)
    return asked
