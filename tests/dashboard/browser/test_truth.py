"""What is shown is true. How soon it becomes so is measured by benchmarks/dashboard.py."""

import signal
import threading

from playwright.async_api import expect

from famulus.features.jobs.jobs import Jobs
from tests.dashboard.browser.using import IN_CHROMIUM, press, say
from tests.fakes.chat import Reply
from tests.fakes.telegram import TOKEN, FakeTelegram
from tests.gateway.running import gateway_process
from tests.helpers import eventually

pytestmark = IN_CHROMIUM


async def test_a_frozen_or_dead_gateway_shows_with_its_platforms_and_its_turns(page, origin, engine, setup, model):
    state, platform = page.locator(".state").first, page.locator("li", has_text="Telegram").locator(".badge").last
    with FakeTelegram() as telegram:
        (setup.home / ".env").write_text(f"TELEGRAM_BOT_TOKEN={TOKEN}\nTELEGRAM_OWNER=1\n")
        setup.configure(platforms={"telegram": {"base_url": telegram.origin}})
        async with gateway_process(setup) as gateway:
            await expect(state).to_have_text("Running")
            await expect(platform).to_have_text("running")
            gateway.send_signal(signal.SIGSTOP)
            await expect(state).to_have_text("Not responding")
            await expect(platform).to_have_text("not connected")
            gateway.send_signal(signal.SIGCONT)
            await expect(state).to_have_text("Running")

            model.script(Reply("Never ends", hold=(forever := threading.Event())))
            telegram.say("Think hard")
            await eventually(lambda: model.requests)
            other = await page.context.new_page()
            await other.goto(f"{origin}/chat/{(await engine.journal.inbox.sessions_with_work())[0]}")
            await expect(other.locator("#status")).to_contain_text("Working…")
        forever.set()
        await expect(other.locator("#status")).to_contain_text("waits for the gateway")
        await expect(state).to_have_text("Stopped")
        await expect(platform).to_have_text("not connected")


async def test_a_page_follows_files_and_says_when_it_hears_nothing(page, origin, setup):
    await page.goto(f"{origin}/memory")
    (setup.home / "memories").mkdir(exist_ok=True)
    (setup.home / "memories/USER.md").write_text("Edited by hand.")
    await expect(page.locator("#user")).to_contain_text("Edited by hand.")

    await page.route("**/memory?ticket=*", lambda route: route.abort())
    await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    await expect(page.locator("#offline")).to_be_visible()
    await page.unroute_all()
    await expect(page.locator("#offline")).to_be_hidden()


async def test_a_job_is_made_and_shown_in_the_browsers_zone(page, origin, engine):
    await page.goto(f"{origin}/jobs")
    await expect(page.get_by_label("Time zone")).to_have_value("America/New_York")
    await page.get_by_label("What to do").fill("Report the weather")
    await page.get_by_label("When").fill("weekdays at 9")
    await press(page, "Create job")
    await expect(page.locator("header .facts")).to_contain_text("(America/New_York)")
    await expect(page.locator("header .facts")).to_contain_text("09:00")
    assert [job.schedule.zone for job in await Jobs(engine).all()] == ["America/New_York"]


async def test_work_on_the_side_outlasts_a_reload_and_a_deleted_conversation_goes(page, origin, engine, model, caplog):
    await page.goto(f"{origin}/chat")
    model.script("Hello.", "Forty-two ferries.")
    await say(page, "Hi")
    await expect(page.locator("#thread")).to_contain_text("Hello.")
    await say(page, "/background Count the ferries")
    for _ in ("as it arrives", "after a reload"):
        await expect(page.get_by_role("heading", name="On the side: Count the ferries")).to_be_visible()
        await expect(page.get_by_text("Forty-two ferries.")).to_have_count(1)
        await page.reload()

    await engine.journal.sessions.delete(page.url.rpartition("/")[2])
    await expect(page.get_by_text("There is no such conversation.")).to_be_visible()
    assert not [record for record in caplog.records if record.exc_info]
