"""The main paths, in real Chromium."""

import threading

from playwright.async_api import expect

from famulus.app.compose import open_engine
from famulus.core.entries import Input
from famulus.engine.plugins import load_plugins
from famulus.features.jobs.jobs import Jobs
from famulus.safety.grants import Grants
from famulus.ui.dashboard.web import MAX_BODY
from tests.dashboard.browser.using import IN_CHROMIUM, button, press, say
from tests.dashboard.visiting import Visitor
from tests.fakes.chat import Call, Reply
from tests.fakes.oidc import CLIENT, SECRET, FakeProvider
from tests.gateway.running import shred
from tests.helpers import eventually, said, use
from tests.test_docs import install

pytestmark = IN_CHROMIUM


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

    markup = "<img src=x onerror=\"document.title='hit'\"><script>document.title='hit'</script><b data-post=/api/pause>"
    model.script(Call("terminal", {"command": "echo '<i>tool</i>'"}), f"{markup} ![pic](https://example.org/p.png)")
    await say(page, markup)
    for _ in ("as it arrives", "as it is stored"):
        await expect(thread.get_by_text(markup)).to_have_count(2)
        await expect(thread.get_by_role("link", name="pic")).to_be_visible()
        assert await thread.locator("img, script, i, .message b").count() == 0 and await page.title() != "hit"
        await page.reload()

    model.script(Reply("Never ends", hold=(forever := threading.Event())))
    await say(page, "Go on")
    await eventually(lambda: "Go on" in said(model.requests[-1]))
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


async def test_a_refused_message_stays_in_the_box(page, origin, model, tmp_path):
    model.always("Read.")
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


async def test_oidc_installing_and_chinese(page, origin, setup):
    with FakeProvider() as provider:
        provider.redirect = f"{origin}/oidc/callback"
        oidc = {"issuer": provider.origin, "client_id": CLIENT, "client_secret": SECRET, "owners": ["sub:17"]}
        setup.configure(dashboard={"oidc": oidc})
        await press(page, "Sign out")
        await expect(door := page.get_by_role("link", name="Sign in with your account")).to_be_visible()
        await page.goto(f"{origin}/access?secret=NOTES_TOKEN&host=%22notes.test#secret-value")
        await door.click()
        await expect(page.locator("#secret-name")).to_have_value("NOTES_TOKEN")
        await expect(page.locator("#secret-hosts")).to_have_value('"notes.test')
        await page.get_by_role("link", name="Overview").click()
        await press(page, "Pause new work")
        await press(page, "Resume")
    devtools = await page.context.new_cdp_session(page)
    errors = (await devtools.send("Page.getInstallabilityErrors"))["installabilityErrors"]
    assert {error["errorId"] for error in errors} <= {"in-incognito"}

    await page.get_by_label("Language").select_option("zh")
    await expect(page.get_by_role("heading", name="概览")).to_be_visible()


async def test_a_real_browsers_cookie_reads_nothing(page, origin):
    async with Visitor(origin) as other:
        other.cookies.update({cookie["name"]: cookie["value"] for cookie in await page.context.cookies()})
        assert other.cookies and (await other.get("/api/memory")).status_code == 401
        assert "Memory" not in (await other.get("/memory")).text


async def test_a_commands_form_shows_its_result_as_text_and_its_offers_as_buttons(page, origin, engine, setup):
    install(setup, "An operation")
    load_plugins(engine.config, engine.registry)
    await page.goto(f"{origin}/commands")
    form = page.locator("#command-shopping-add")
    await form.locator("summary").click()
    await form.get_by_label("item").fill("<b>milk</b>")
    await form.get_by_role("button").click()
    await expect(form.locator("output")).to_have_text("To buy: 1 <b>milk</b>.")

    form = page.locator("#command-cron-create")
    await form.locator("summary").click()
    await form.locator("[name=schedule]").fill("every 2h")
    await form.locator("[name=prompt]").fill("POST to https://a.example/in")
    await press(form, "Run now")
    await press(form, offer := "Allow host a.example for this job")
    await expect(button(form, offer)).to_have_count(0)
    assert [grant.subject for grant in await Grants(engine.journal).all()] == ["a.example"]
