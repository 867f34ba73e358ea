"""An action does what the person saw, once."""

import asyncio
import itertools
import re

import pytest
from playwright.async_api import expect

from famulus.core.entries import Answer
from famulus.features.jobs.jobs import Jobs
from tests.dashboard.browser.using import IN_CHROMIUM, agreeing, button, double_click, posts_of, press
from tests.dashboard.furnishing import asking, furnish
from tests.fakes.chat import Call
from tests.helpers import bodies, eventually, use

pytestmark = IN_CHROMIUM
GAPS = (0.15, 0.3, 0.45, 0.6)


async def test_a_double_click_approves_one_of_the_waiting_questions(page, engine, model):
    sessions = [await asking(engine, model, f"folder {number}") for number in range(len(GAPS) + 1)]
    model.always("Done.")
    for answered, gap in enumerate(GAPS):
        await expect(page.locator(".question")).to_have_count(len(sessions) - answered)
        await double_click(button(page, "Allow once").first, gap)
    await expect(page.locator(".question pre")).to_have_text([f"shred folder {len(GAPS)}"])
    assert [len(await bodies(session, Answer)) for session in sessions] == [1, 1, 1, 1, 0]

    await button(page, "Allow once").focus()
    last = await asking(engine, model, "letters")
    await expect(page.locator(".question")).to_have_count(2)
    await expect(button(page, "Allow once").first).to_be_enabled()
    await page.keyboard.press("Enter")
    await expect(page.locator(".question pre")).to_have_text(["shred letters"])
    await page.keyboard.press("Enter")
    await engine.journal.db.write(lambda tx: None)
    assert await last.open_question()


async def test_a_question_that_has_just_appeared_takes_no_click(page, engine, model):
    sent = posts_of(page)
    await page.evaluate("""() => new MutationObserver((_, self) => {
        const allow = document.querySelector(".question .primary");
        if (allow) { self.disconnect(); allow.click(); document.title = "clicked"; }
    }).observe(document.body, { subtree: true, childList: true })""")
    session = await asking(engine, model, "letters")
    await expect(page).to_have_title("clicked")
    model.script("Left alone.")
    await press(page, "Deny")
    await engine.settle()
    assert len(sent) == 1 and [answer.value for answer in await bodies(session, Answer)] == ["no"]


async def test_words_do_not_answer_a_question_that_came_up_while_they_were_typed(page, origin, engine, model):
    session = await asking(engine, model, "drafts")
    await page.goto(f"{origin}/chat/{session.id}")
    await page.get_by_label("Message").fill("/approve")
    model.script(Call("shred", {"what": "letters"}))
    await session.answer((await session.open_question()).id, "no")
    await expect(page.locator(".question pre")).to_have_text("shred letters")
    await page.keyboard.press("Enter")
    await expect(page.locator("#toast")).to_contain_text("Another question")
    model.script("Gone.")
    await page.keyboard.press("Enter")
    await expect(page.locator("#thread")).to_contain_text("Gone.")


@pytest.mark.parametrize("gap", [GAPS[0], GAPS[-1]])
async def test_a_double_click_rolls_back_once_and_a_redo_asks(page, origin, session, model, setup, gap):
    (photo := setup.workspace / "photos/one.jpg").parent.mkdir()
    photo.write_text("a photo")
    (setup.workspace / "tidy.sh").write_text("rm photos/one.jpg; rmdir photos")
    await use(session, model, "terminal", command="sh tidy.sh")
    asked, sent = agreeing(page), posts_of(page)
    await page.goto(f"{origin}/activity")
    await double_click(button(page, "Roll back"), gap)
    await expect(button(page, "Redo")).to_be_enabled()
    assert photo.exists() and len(sent) == 1 and not asked
    await press(page, "Redo")
    await expect(page.locator("#toast")).to_contain_text("Redone")
    assert not photo.exists() and "deleted photos" in asked[0]


async def test_an_action_whose_answer_was_lost_is_not_done_again(page, origin, engine):
    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    await page.goto(f"{origin}/jobs")
    await page.route("**/api/jobs", lose_the_answer, times=1)
    await page.get_by_label("What to do").fill("Report the weather")
    await page.get_by_label("When").fill("every 2h")
    await press(page, "Create job")
    await expect(page.locator("#toast")).to_contain_text("cannot be reached")
    await eventually(Jobs(engine).all)
    await press(page, "Create job")
    await page.wait_for_url("**/jobs/*")
    assert len(await Jobs(engine).all()) == 1


FILL_IN = """(button) => {
    for (let fold = button; (fold = fold.parentElement.closest("details")); ) fold.open = true;
    const blanks = button.form?.querySelectorAll(":required, #composer textarea") ?? [];
    for (const field of blanks) field.value ||= field.name === "schedule" ? "every 2h" : "sample";
}"""
KINDS = """(buttons) => buttons.map((button) => {
    const action = button.getAttribute("hx-post") ?? button.form.getAttribute("hx-post");
    return [action.replace(/^.api.operations.*/, "an operation"), button.textContent.trim() || button.ariaLabel];
})"""


@pytest.mark.timeout(600)
async def test_every_button_that_acts_does_so_once(page, origin, engine, model, setup):
    """Those that would start a program or leave this machine are answered in the server's place."""
    paths, pressed, gaps = await furnish(engine, model, setup), set(), itertools.cycle(GAPS)
    await page.route(re.compile("/api/(connections|operations)/"), lambda route: route.fulfill(json={}))
    sent, buttons = posts_of(page), page.locator("#main :is(button[hx-post], [hx-post] button:not([type=button]))")
    agreeing(page)
    for path in sorted(paths, key=lambda path: path.count("/"), reverse=True):
        await page.goto(origin + path)
        while (
            path.partition("?")[0] == "/" + page.url.partition("?")[0].split("/", 3)[3]
            and await page.locator("#main").count()
        ):
            kinds = [
                (re.sub(r"/[^/]*\d[^/]*", "", action), label) for action, label in await buttons.evaluate_all(KINDS)
            ]
            if not (left := [kind for kind in kinds if kind not in pressed and kind[1] != "Stop"]):
                break
            kind = min(left, key=lambda kind: kind[1] in ("Remove", "Move to archive"))  # these leave the page
            target, before = buttons.nth(kinds.index(kind)), len(sent)
            pressed.add(kind)
            await target.evaluate(FILL_IN)
            await double_click(target, next(gaps))
            await asyncio.sleep(0.8)
            assert len(sent) == before + 1, (path, kind, sent[before:])
    labels = {label for _, label in pressed}
    assert len(pressed) >= 35 and {"Send", "Allow once", "Roll back", "Run now", "Let in", "Approve", "Reset"} <= labels
