"""What holds on every page. Loading them is what takes the time, so one visit of each serves all the checks."""

import os
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.dashboard.browser.using import IN_CHROMIUM, press, say
from tests.dashboard.furnishing import furnish

pytestmark = IN_CHROMIUM
FIELDS = "#main :is(input, select, textarea)[name]:not([type=hidden], [type=file], [readonly])"
EDIT = """(fields) => fields.forEach((field, number) => {
    if (field.type === "checkbox") field.checked = !field.checked;
    else if (field.options) field.selectedIndex = (field.selectedIndex + 1) % field.length;
    else field.value = `typed${number}`;
    field.dispatchEvent(new Event("input", { bubbles: true }));
})"""
READ = """(fields, secret) => fields.filter((field) => secret || !field.matches("[type=password], [data-secret]"))
    .map((field) => [field.name, field.type === "checkbox" ? field.checked : field.value])"""
PHONE = {"width": 360, "height": 740}
# The hundred forms of the Commands page are all alike, so the first of each group stands for them.
UNFOLD = """document.querySelectorAll("details:not([data-load], .tool, [id^=command-] + *)")
    .forEach((fold) => (fold.open = true))"""
TOO_SMALL = """(targets) => targets
    .filter((each) => each.checkVisibility() && each.getBoundingClientRect().height < 43.5)
    .map((each) => each.outerHTML.slice(0, 90))"""
SERIOUS = """async (options) => (await axe.run({ resultTypes: ["violations"], ...options })).violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)"""


@pytest.mark.timeout(400)
async def test_every_page_passes_axe_fits_a_phone_and_keeps_what_was_typed(page, origin, engine, model, setup):
    axe, desktop = os.environ.get("FAMULUS_TEST_AXE"), page.viewport_size
    paths, faults, forms = await furnish(engine, model, setup), {}, 0
    for path in paths:
        await page.goto(origin + path)
        forms += await page.locator("#main form").count()
        await page.evaluate(UNFOLD)
        await page.set_viewport_size(PHONE)
        faults[path] = await misfits(page)
        await page.set_viewport_size(desktop)
        if axe:
            faults[path] += await serious_faults(page, Path(axe).read_text())
        await check_drafts(page, path)
    assert not (found := {path: each for path, each in faults.items() if each}), str(found)
    assert forms > 60

    await page.set_viewport_size(PHONE)
    await take_the_main_paths_on_a_phone(page, origin + next(path for path in paths if path.startswith("/chat/")))
    if not axe:
        pytest.skip("all passed but axe, which needs the axe-core that .ci/setup.d/dashboard.sh installs")


async def misfits(page):
    targets = page.locator("#main :is(a, button, summary, select, input:not(.unseen, [type=checkbox])), .tabs > *")
    is_too_wide = await page.evaluate("document.documentElement.scrollWidth") > PHONE["width"]
    return ["it scrolls sideways"] if is_too_wide else await targets.evaluate_all(TOO_SMALL)


async def serious_faults(page, axe):
    """Only the colours differ in the dark."""
    await page.evaluate(axe)
    found = await page.evaluate(SERIOUS, {})
    await page.emulate_media(color_scheme="dark")
    found += await page.evaluate(SERIOUS, {"runOnly": ["color-contrast", "link-in-text-block"]})
    await page.emulate_media(color_scheme="light")
    return found


async def check_drafts(page, path):
    if not await (fields := page.locator(FIELDS)).count():
        return
    await fields.evaluate_all(EDIT)
    typed, stored = await fields.evaluate_all(READ, True), await fields.evaluate_all(READ, False)
    if not path.startswith("/chat/"):
        await page.locator("#main").evaluate("(main) => main.append(`stale`)")
        await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        await page.wait_for_function("() => document.querySelector('#main').lastChild.data !== 'stale'")
        assert await fields.evaluate_all(READ, True) == typed, path
    await page.reload()
    assert await fields.evaluate_all(READ, False) == stored, path
    passwords = {value for name, value in typed if [name, value] not in stored}
    kept = await page.evaluate("sessionStorage.drafts")
    assert not any(f'"{password}"' in kept for password in passwords), path
    await page.evaluate("sessionStorage.clear()")


async def take_the_main_paths_on_a_phone(page, chat):
    await page.goto(chat)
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
