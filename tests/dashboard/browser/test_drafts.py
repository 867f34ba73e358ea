"""What was typed, ticked or attached survives a refresh, another action and a lost connection."""

from playwright.async_api import expect

from famulus.engine.operation import Caller
from famulus.features.memory import operations as memory
from famulus.features.skills import operations as skills
from tests.dashboard.browser.using import IN_CHROMIUM, STORED_FILES, button, press, say
from tests.dashboard.furnishing import SKILL, knocking
from tests.helpers import said, use

pytestmark = IN_CHROMIUM


def text_file(name):
    return {"name": name, "mimeType": "text/plain", "buffer": name.encode()}


async def test_a_memory_draft_stays_through_other_actions_and_when_its_entry_goes(page, origin, engine, setup):
    for entry in ("Likes tea.", "Has a cat.", "Cycles."):
        await memory.edit(Caller(engine), "user", entry)
    await page.goto(f"{origin}/memory")
    tea, cat = (page.locator("#user li", has_text=words) for words in ("Likes tea.", "Has a cat."))
    for entry, text in ((tea, "Likes green tea."), (cat, "Has a cat. It is grey.")):
        await entry.locator("summary").click()
        await entry.get_by_role("textbox").fill(text)
    await press(cat, "Save")
    await expect(button(page, "Revert")).to_have_count(4)
    await press(page, "Revert", 1)
    await page.locator("#new-user").fill("Swims.")
    await press(page.locator("#user"), "Add")
    await expect(page.locator("#user")).to_contain_text("Swims.")
    await expect(page.locator("#new-user")).to_have_value("")
    await expect(tea.get_by_role("textbox")).to_have_value("Likes green tea.")

    await memory.edit(Caller(engine), "user", "Likes coffee.", old="Likes tea.")
    await expect(page.locator("#unsent textarea")).to_have_value("Likes green tea.")
    await press(page.locator("#unsent"), "Discard")
    await page.reload()
    await expect(page.locator("#unsent")).to_have_count(0)


async def test_a_skills_draft_stays_and_overwrites_nothing_unseen(page, origin, engine, session, model, setup):
    await use(session, model, "skill_manage", action="create", name="rye-bread", content=SKILL)
    await skills.save(Caller(engine), "rye-bread", SKILL + "Rest.\n")
    await page.goto(f"{origin}/skills/rye-bread")
    await (editor := page.get_by_label("SKILL.md")).fill(SKILL + "Mine.\n")
    await press(page, "Pin")
    await expect(button(page, "Unpin")).to_be_visible()
    await press(page, "Revert to this")
    await expect(button(page, "Revert to this")).to_have_count(2)
    await expect(editor).to_have_value(SKILL + "Mine.\n")
    await press(page, "Save")
    await expect(page.locator("#toast")).to_contain_text("changed in the meantime")
    await press(page, "Save")
    await expect(page.locator("#toast")).to_have_text("Saved.")
    assert next(setup.home.glob("skills/**/rye-bread/SKILL.md")).read_text().endswith("Mine.\n")

    await editor.fill("A slip")
    await press(page, "Discard")
    await expect(editor).to_have_value(SKILL + "Mine.\n")


async def test_an_unticked_box_stays_so_when_others_knock(page, origin, engine):
    code = await knocking(engine)
    await page.goto(f"{origin}/inbox")
    rui = page.locator("form", has_text="Rui")
    await rui.get_by_label("This is me").uncheck()
    await rui.get_by_label("Their code").fill(code)
    await knocking(engine, "9002", "Ola")
    await expect(page.locator("#menu .count")).to_have_text("2")
    await expect(rui.get_by_label("Their code")).to_be_focused()
    await page.reload()
    await press(rui, "Let in")
    await expect(page.locator("#toast")).to_have_text("Rui is in.")
    await page.goto(f"{origin}/pairing")
    await expect(page.locator("li", has_text="Rui")).not_to_contain_text("owner")


async def test_a_field_keeps_its_focus_and_caret_when_its_card_changes_places(page, origin, engine):
    await knocking(engine)
    await knocking(engine, "9002", "Ola")
    await page.goto(f"{origin}/inbox")
    await page.locator("#main form").first.evaluate("(form) => form.nextElementSibling.after(form)")
    await (fields := page.get_by_label("Their code")).last.fill("AC")
    await page.keyboard.press("ArrowLeft")
    await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    await expect(fields.first).to_have_value("AC")
    await page.keyboard.type("B")
    assert await fields.first.input_value() == "ABC"


async def test_attachments_add_up_and_outlast_a_command_a_reload_and_an_outage(page, origin, model):
    chips = page.locator("#chosen button")
    await page.goto(f"{origin}/chat")
    for name in ("first.txt", "second.txt"):
        await page.get_by_label("Attach files").set_input_files(text_file(name))
    await say(page, "/help")
    await expect(page.locator("#thread")).to_contain_text("/undo")
    await expect(chips).to_have_text(["first.txt", "second.txt"])

    await page.context.set_offline(True)
    await say(page, "Read these")
    await expect(page.locator("#toast")).to_contain_text("cannot be reached")
    await page.context.set_offline(False)
    await page.reload()
    await expect(page.locator("#thread")).to_contain_text("/undo")
    await expect(chips).to_have_count(2)
    model.script("Read.")
    await press(page, "Send")
    await expect(page.locator("#thread")).to_contain_text("Read.")
    assert all(words in said(model.requests[0]) for words in ("Read these", "first.txt", "second.txt"))
    await expect(chips).to_have_count(0)
    assert await page.evaluate(STORED_FILES) == 0
    await page.reload()
    await expect(page.get_by_label("Message")).to_have_value("")
    await expect(chips).to_have_count(0)
