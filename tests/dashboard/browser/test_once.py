"""An action does what the person saw, once."""

import asyncio

import pytest
from playwright.async_api import expect

from famulus.core.entries import Answer
from famulus.engine.operation import Caller
from famulus.features.accounts import operations as accounts
from famulus.features.jobs.jobs import Jobs
from famulus.safety.grants import Grants, grant_of
from tests.accounts.conftest import usual_server  # noqa: F401
from tests.accounts.world import Post
from tests.channels.servers import PASSWORD
from tests.dashboard.browser.using import GAPS, IN_CHROMIUM, agreeing, button, double_click, posts_of, press
from tests.dashboard.furnishing import asking
from tests.fakes.chat import Call
from tests.helpers import bodies, eventually, use

pytestmark = IN_CHROMIUM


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
    await expect(page.locator(".question")).to_have_count(0)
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


async def test_a_double_click_rolls_back_once_and_a_redo_asks(page, origin, session, model, setup):
    (photo := setup.workspace / "photos/one.jpg").parent.mkdir()
    photo.write_text("a photo")
    (setup.workspace / "tidy.sh").write_text("rm photos/one.jpg; rmdir photos")
    await use(session, model, "terminal", command="sh tidy.sh")
    asked, sent = agreeing(page), posts_of(page)
    await page.goto(f"{origin}/activity")
    await double_click(button(page, "Roll back"), GAPS[-1])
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


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
async def test_a_double_click_sends_a_draft_once_and_discards_one(page, origin, engine, session, setup, usual_server):  # noqa: F811
    post = Post(usual_server)
    async with await asyncio.get_running_loop().create_server(post.smtp, "127.0.0.1", 0) as smtp:
        urls = {"imap": f"imap://127.0.0.1:{post.port}", "smtp": f"smtp://127.0.0.1:{smtp.sockets[0].getsockname()[1]}"}
        await accounts.add(Caller(engine), "post", address="ann@example.org", user=post.user, password=PASSWORD, **urls)
        await Grants(engine.journal).add(grant_of("tool", "mail", "owner"))
        draft = {"action": "draft", "to": ["priya@example.net"], "body": "Hi"}
        for subject in ("Lunch", "Rent", "Club"):
            await session.call("mail", draft | {"subject": subject})
        asked = agreeing(page)
        await page.goto(f"{origin}/inbox")
        for label, gap, left in (("Send it", GAPS[-1], 2), ("Move to trash", GAPS[0], 1)):
            await double_click(button(page, label).first, gap)
            await expect(page.locator(".letter")).to_have_count(left)
        await eventually(lambda: post.subjects("Trash") == ["Lunch", "Rent"])
    assert len(asked) == 2 and [mail["Subject"] for _, mail in post.sent] == ["Lunch"]
