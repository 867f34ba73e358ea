"""What a person does in the browser."""

import asyncio
import time
from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect

GAPS = (0.15, 0.3, 0.45, 0.6)
IN_CHROMIUM = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="package")]
CENTRE = """(target) => {
    target.scrollIntoView({ block: "center" });
    const { x, y, width, height } = target.getBoundingClientRect();
    return { x: x + width / 2, y: y + height / 2 };
}"""


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def press(scope, name):
    await button(scope, name).click()


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


async def double_click(target, gap):
    await expect(target).to_be_enabled()
    await double_click_at(target.page, await target.evaluate(CENTRE), gap)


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
