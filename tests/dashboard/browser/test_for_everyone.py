"""On a phone, by keyboard alone, and as axe sees it."""

import os
from pathlib import Path

import pytest
from playwright.async_api import expect

from famulus.features.jobs.jobs import Jobs
from tests.dashboard.browser.using import IN_CHROMIUM, button, press, say
from tests.dashboard.furnishing import furnish
from tests.fakes.chat import Call
from tests.helpers import said

pytestmark = IN_CHROMIUM
PHONE = {"width": 360, "height": 740}
UNFOLD = "document.querySelectorAll('details:not([hx-get], .tool)').forEach((fold) => (fold.open = true))"
TOO_SMALL = """(targets) => targets
    .filter((each) => each.checkVisibility() && each.getBoundingClientRect().height < 43.5)
    .map((each) => each.outerHTML.slice(0, 90))"""
SERIOUS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)"""


@pytest.mark.timeout(400)
async def test_axe_finds_no_serious_fault(page, origin, engine, model, setup):
    if not (axe := os.environ.get("FAMULUS_TEST_AXE")):
        pytest.skip("needs axe-core, which .ci/setup.d/dashboard.sh installs")
    found, source = {}, Path(axe).read_text()
    for path in await furnish(engine, model, setup):
        await page.goto(origin + path)
        await page.evaluate(source)
        if path != "/commands":  # its hundred forms are all alike
            await page.evaluate(UNFOLD)
        for scheme in ("light", "dark"):
            await page.emulate_media(color_scheme=scheme)
            found[path, scheme] = await page.evaluate(SERIOUS)
    assert not (faults := {where: faults for where, faults in found.items() if faults}), str(faults)


async def test_on_a_phone_all_fits_and_can_be_hit(page, origin, engine, model, setup):
    paths, small = await furnish(engine, model, setup), {}
    await page.set_viewport_size(PHONE)
    for path in paths:
        await page.goto(origin + path)
        await page.evaluate(UNFOLD)
        assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
        targets = page.locator("#main :is(a, button, summary, select, input:not(.unseen, [type=checkbox])), .tabs > *")
        small[path] = await targets.evaluate_all(TOO_SMALL)
    assert {path: targets for path, targets in small.items() if targets} == {}

    await page.goto(origin + next(path for path in paths if path.startswith("/chat/")))
    command = page.locator(".tool code", has_text="the-very-end")
    assert await command.evaluate(
        "(code) => code.scrollHeight <= code.clientHeight && code.scrollWidth <= code.clientWidth"
    )
    await say(page, "Thanks")
    await expect(page.locator("#thread .user").last).to_have_text("Thanks")
    await page.get_by_role("link", name="Inbox").click()
    await press(page, "Allow once")
    await expect(page.locator(".question")).to_have_count(0)
    await press(page, "More")
    await page.get_by_role("link", name="Settings").click()
    await expect(page.get_by_role("heading", name="Settings")).to_be_visible()


async def reach(page, target):
    await expect(target).to_be_enabled()
    await page.wait_for_load_state()
    for _ in range(80):
        if await target.evaluate("(element) => element === document.activeElement"):
            return
        await page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {target}")


async def test_the_main_paths_by_keyboard_alone(page, engine, model):
    async def use(target, text=""):
        await reach(page, target)
        await (page.keyboard.type(text) if text else page.keyboard.press("Enter"))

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
