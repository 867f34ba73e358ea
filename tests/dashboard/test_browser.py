"""In real Chromium."""

import threading

import pytest
from playwright.async_api import async_playwright, expect

from famulus.app.compose import open_engine
from famulus.core.entries import Input
from famulus.features.browser.finding import executable
from famulus.features.browser.window import _FLAGS
from famulus.features.jobs.jobs import Jobs
from famulus.ui.dashboard.login_sessions import LoginSessions
from famulus.ui.dashboard.web import MAX_BODY
from tests.dashboard.visiting import PAGES
from tests.fakes.chat import Call, Reply
from tests.fakes.oidc import CLIENT, SECRET, FakeProvider
from tests.gateway.running import shred
from tests.helpers import said, use

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)


@pytest.fixture
async def page(engine, origin, tmp_path):
    """Signed in. A script error, a breach of the CSP or a request to another host fails the test."""
    if not (program := executable(engine.config)):
        pytest.skip("needs Chromium")
    problems = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch_persistent_context(
            tmp_path / "profile", executable_path=program, args=_FLAGS, locale="en-GB"
        )
        browser.set_default_timeout(60_000)
        page = browser.pages[0]
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1") or problems.append(request.url))
        await page.goto(await LoginSessions(engine).link(origin))
        await expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        yield page
        await browser.close()
    assert problems == []


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def test_chatting_streaming_approving_and_stopping(page, origin, model, setup):
    thread, hold = page.locator("#thread"), threading.Event()
    await page.goto(f"{origin}/chat")
    model.script(Reply("First half, then **the rest**.", hold=hold))
    await page.get_by_label("Attach files").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"x"})
    await say(page, "Hello")
    await expect(page.locator(".draft")).to_contain_text("First half")
    hold.set()
    await expect(thread.locator("strong")).to_have_text("the rest")
    await expect(thread.get_by_role("link", name="a.txt")).to_be_visible()
    assert "a.txt" in said(model.requests[0])

    model.script(Call("write_file", {"path": "n.txt", "content": "one\n"}), Call("shred", {"what": "drafts"}), "Gone.")
    await say(page, "Tidy up")
    await expect(thread.locator(".diff .added")).to_have_text("+one")
    await expect(thread.locator(".question pre")).to_have_text("shred drafts")
    await press(page, "Allow once")
    await expect(thread).to_contain_text("Gone.")
    assert "shredded drafts" in said(model.requests[-1], "tool")

    markup = "<img src=x onerror=\"document.title='hit'\"><script>document.title='hit'</script><b hx-post=/api/pause>"
    model.script(Call("terminal", {"command": "echo '<i>tool</i>'"}), f"{markup} ![pic](https://example.org/p.png)")
    await say(page, markup)
    for _ in ("as it arrives", "as it is stored"):
        await expect(thread.get_by_text(markup)).to_have_count(2)
        await expect(thread.get_by_role("link", name="pic")).to_be_visible()
        assert await thread.locator("img, script, i, .message b").count() == 0 and await page.title() != "hit"
        await page.reload()

    model.script(Reply("Never ends", hold=(forever := threading.Event())))
    await say(page, "Go on")
    await press(page, "Stop")
    await expect(thread).to_contain_text("Stopped.")
    forever.set()
    await say(page, "/undo")
    await expect(thread).not_to_contain_text("Stopped.")
    await expect(thread).to_contain_text('Took back "Go on"')
    await expect(page.get_by_label("Message")).to_have_value("")
    for line, warnings in (("/yolo on", 1), ("/yolo off", 0)):
        await say(page, line)
        await expect(page.locator("#status .banner")).to_have_count(warnings)
        await expect(page.get_by_label("Message")).to_have_value("")


async def test_a_refused_message_stays_in_the_box(page, origin, tmp_path):
    (file := tmp_path / "large.bin").write_bytes(bytes(MAX_BODY))
    await page.goto(f"{origin}/chat")
    await page.get_by_label("Attach files").set_input_files(file)
    await say(page, "Read this")
    await expect(page.locator("#toast")).to_contain_text("larger than")
    await press(page, "large.bin ✕")
    await press(page, "Send")
    await expect(page.locator("#thread .user")).to_have_text("Read this")


async def test_a_conversation_of_another_engine_is_joined_live(page, origin, model, setup):
    async with open_engine(setup.config(), workspace=setup.workspace) as other:
        other.registry.add(shred)
        session = await other.new_session()
        model.script(Call("shred", {"what": "letters"}), "Left alone.", "Welcome back.")
        turn = await session.submit(Input("Shred them", attended=True))
        await page.get_by_role("link", name="Open the conversation").click()
        await press(page, "Deny")
        assert (await session.result(turn)).text == "Left alone."
        await session.run("I am back")
        await expect(page.locator("#thread")).to_contain_text("Welcome back.")


async def test_editing_memory_creating_a_job_and_rolling_back(page, origin, engine, session, model, setup):
    await use(session, model, "memory", action="add", target="user", content="Likes tea.")
    await page.goto(f"{origin}/memory")
    await page.locator("#user summary").click()
    await page.get_by_label("Entry", exact=True).fill("Likes <green> tea.")
    await press(page, "Save")
    await expect(page.locator("#user summary")).to_contain_text("Likes <green> tea.")
    assert (setup.home / "memories" / "USER.md").read_text() == "Likes <green> tea."

    await page.goto(f"{origin}/jobs")
    await page.get_by_label("What to do").fill("Report the weather")
    await page.get_by_label("When").fill("whenever")
    await press(page, "Create job")
    await expect(page.locator("#toast.bad")).to_contain_text("whenever")
    await page.get_by_label("When").fill("every 2h")
    await press(page, "Create job")
    await page.wait_for_url("**/jobs/*")
    model.script("Sunny.")
    await press(page, "Run now")
    await expect(page.locator(".message")).to_have_text("Sunny.")
    await press(page, "Pause")
    await expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert [(job.prompt, job.state) for job in await Jobs(engine).all()] == [("Report the weather", "paused")]

    (file := setup.workspace / "plan.txt").write_text("old\n")
    await use(session, model, "patch", path="plan.txt", old_string="old", new_string="new")
    await engine.settle()
    await page.goto(f"{origin}/activity")
    await page.get_by_text("changed plan.txt").click()
    await expect(page.locator(".diff .removed")).to_have_text("-old")
    await press(page, "Roll back")
    await expect(page.get_by_text("rolled back", exact=True)).to_be_visible()
    assert file.read_text() == "old\n"


async def test_oidc_installing_a_phone_and_an_idle_tab(page, origin, setup):
    with FakeProvider() as provider:
        provider.redirect = f"{origin}/oidc/callback"
        oidc = {"issuer": provider.origin, "client_id": CLIENT, "client_secret": SECRET, "owners": ["sub:17"]}
        setup.configure(dashboard={"oidc": oidc})
        await press(page, "Sign out")
        await page.get_by_role("link", name="Sign in with your account").click()
        await press(page, "Pause new work")
        await press(page, "Resume")
    devtools = await page.context.new_cdp_session(page)
    assert (await devtools.send("Page.getInstallabilityErrors"))["installabilityErrors"] == []

    await page.get_by_label("Language").select_option("zh")
    await expect(page.get_by_role("heading", name="概览")).to_be_visible()
    await page.set_viewport_size({"width": 360, "height": 700})
    for path in PAGES:
        await page.goto(origin + path)
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, path
    await press(page, "更多")
    await expect(page.get_by_role("link", name="设置")).to_be_visible()

    await page.clock.install()
    async with page.expect_response(lambda response: response.request.resource_type == "fetch"):
        await page.goto(origin)
    asked = []
    page.on("request", lambda request: "/static/" in request.url or asked.append(request.url))
    await page.clock.run_for("01:00:00")
    assert asked == []
