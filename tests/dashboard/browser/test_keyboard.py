"""The main paths, by keyboard alone."""

import pytest
from playwright.async_api import expect

from famulus.features.jobs.jobs import Jobs
from tests.dashboard.browser.using import IN_CHROMIUM, button, ready, until_taken
from tests.fakes.chat import Call
from tests.helpers import said

pytestmark = IN_CHROMIUM


async def reach(page, target):
    await ready(target)
    for _ in range(80):
        if await target.evaluate("(element) => element === document.activeElement"):
            return
        await page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {target}")


async def test_the_main_paths_by_keyboard_alone(page, engine, model):
    async def use(target, text=""):
        await reach(page, target)
        if text:
            await page.keyboard.type(text)
        else:
            await until_taken(target, lambda: page.keyboard.press("Enter"))

    await use(page.get_by_role("link", name="New chat"))
    model.script(Call("shred", {"what": "drafts"}), "Gone.")
    await use(page.get_by_label("Message"), "Tidy up\n")
    await use(button(page, "Allow once"))
    await expect(page.locator("#thread")).to_contain_text("Gone.")
    await expect(page.get_by_label("Message")).to_be_focused()
    assert "shredded drafts" in said(model.requests[-1], "tool")

    await use(page.get_by_role("link", name="Jobs"))
    await use(page.get_by_label("When"), "every 2h")
    await use(page.get_by_label("What to do"), "Report the weather")
    await use(button(page, "Create job"))
    await use(button(page, "Pause"))
    await expect(button(page, "Resume")).to_be_visible()
    assert [job.state for job in await Jobs(engine).all()] == ["paused"]

    await use(page.get_by_role("link", name="Settings"))
    await use(page.get_by_label("Find a setting"), "timezone\n")
    await use(page.get_by_label("Timezone"), "Europe/Oslo\n")
    await expect(page.locator("#toast")).to_have_text("Saved.")
    assert engine.config.settings.timezone == "Europe/Oslo"
