"""What a person does in the browser."""

import asyncio
import time

import pytest
from playwright.async_api import expect

IN_CHROMIUM = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def press(scope, name):
    await button(scope, name).click()


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


async def double_click(target, gap):
    """Two clicks at one place, whatever is there by the second."""
    await target.scroll_into_view_if_needed()
    await expect(target).to_be_enabled()
    box = await target.bounding_box()
    place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    await target.page.mouse.move(*place)
    # The clicks carry their own times, so that a busy machine does not stretch the gap.
    devtools, start = await target.page.context.new_cdp_session(target.page), time.time()
    for at in (start, start + gap):
        await asyncio.sleep(at - time.time())
        for kind in ("mousePressed", "mouseReleased"):
            click = {"type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": 1, "timestamp": at}
            await devtools.send("Input.dispatchMouseEvent", click)


def posts_of(page):
    """A list that grows by the address of each action."""
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    return sent


def agreeing(page):
    """Says yes whenever the page asks. Gives a list that grows by the questions."""
    asked = []

    async def agree(dialog):
        asked.append(dialog.message)
        await dialog.accept()

    page.on("dialog", agree)
    return asked
