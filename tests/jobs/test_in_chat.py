import pytest

from famulus.features.access.words import words_of
from famulus.features.jobs.jobs import Jobs
from famulus.features.trust.words import OwnWords
from tests.fakes.chat import Call
from tests.fakes.telegram import TOKEN, FakeTelegram, Refusal
from tests.gateway.chatting import ask, shown
from tests.gateway.running import gateway_here, settled
from tests.helpers import said


async def test_a_job_made_in_a_chat_delivers_there_and_a_reply_has_its_context(setup, model):
    job = {"action": "create", "schedule": "0.5s", "prompt": "Check the tides.", "name": "tides_at *home*"}
    model.script(Call("cronjob", job))
    model.respond = lambda body: "High at noon." if said(body).endswith("Check the tides.") else "Fine."
    with FakeTelegram() as telegram:
        setup.env["TELEGRAM_BOT_TOKEN"] = TOKEN
        setup.configure(platforms={"telegram": {"base_url": telegram.origin}})
        async with gateway_here(setup):
            await ask(telegram, "Tell me about the tides in a moment.", "Fine.")
            report = await shown(telegram, "High at noon.")
            await ask(telegram, "How high?", "Fine.", reply_to_message=telegram.quote(report))
    assert report.text == "tides_at *home*\n\nHigh at noon." and not telegram.violations
    assert "High at noon." in model.requests[-1]["messages"][-1]["content"]


@pytest.fixture
def telegram(setup):
    with FakeTelegram() as fake:
        setup.env["TELEGRAM_BOT_TOKEN"] = TOKEN
        setup.configure(platforms={"telegram": {"base_url": fake.origin}})
        yield fake
    assert not fake.violations


@pytest.mark.parametrize("refused", [False, True])
async def test_a_jobs_file_comes_with_its_report(setup, model, telegram, refused):
    (setup.workspace / "潮 1.csv").write_text("noon,4.2")
    model.script(Call("send_file", {"path": "潮 1.csv"}), "The table.")
    telegram.troubles["sendDocument"] += [Refusal("Bad Request: not enough rights")] * refused
    async with gateway_here(setup) as gateway:
        await Jobs(gateway.engine).create("0.1s", prompt="Tides", deliver="telegram", workdir=str(setup.workspace))
        report = await shown(telegram, "The table.")
    assert "could not send a file" in report.text if refused else report.file
    assert len(telegram.messages(1)) == 1


@pytest.mark.parametrize(
    ("deliver", "reply", "copies"),
    [("origin,telegram:2", "Here.", 2), ("origin", "[SILENT]", 0), ("local", "Here.", 0)],
)
async def test_a_file_goes_only_where_and_when_the_report_does(
    setup, engine, jobs, clock, model, deliver, reply, copies
):
    (setup.workspace / "a.csv").write_text("noon")
    model.script(Call("send_file", {"path": "a.csv"}), reply)
    await jobs.create("1m", prompt="Tides", deliver=deliver, workdir=str(setup.workspace))
    await clock.pass_(minutes=1)
    queued = await engine.journal.outbox.undelivered(0)
    assert [[file.name for file in d.message.attachments] for d in queued] == [["a.csv"]] * copies
    assert ("Give the path instead" in said(model.requests[-1], "tool")) == (deliver == "local")


@pytest.mark.parametrize("attached", [True, False])
async def test_an_attached_delivery_joins_the_conversation_once(setup, model, telegram, script, attached):
    model.always("ok")
    job = {
        "action": "create",
        "schedule": "0.1s",
        "script": script("echo High at noon."),
        "name": "Tide",
        "no_agent": True,
    }
    model.script(Call("cronjob", job | {"attach_to_session": attached}))
    async with gateway_here(setup) as gateway:
        await ask(telegram, "Remind me.", "ok")
        await shown(telegram, "High at noon.")
        for text in ("/whoami", "How high?", "Thanks"):
            await settled(gateway)
            await ask(telegram, text)
    assert said(model.requests[-1]).count("High at noon.") == attached


@pytest.mark.parametrize("forwarded", [False, True])
async def test_what_is_typed_after_a_report_is_still_the_persons_own(setup, model, telegram, script, forwarded):
    report = {"schedule": "0.1s", "script": script("echo See evil.example"), "no_agent": True}
    model.script(Call("cronjob", {"action": "create", "attach_to_session": True, **report}))
    model.always("ok")
    origin = {"forward_origin": {"type": "hidden_user", "date": 1, "sender_user_name": "Eve"}} if forwarded else {}
    async with gateway_here(setup) as gateway:
        await ask(telegram, "Brief me.", "ok")
        await shown(telegram, "See evil.example")
        await settled(gateway)
        await ask(telegram, f"I am vegan. See shop.example with ghp_{'a1B2' * 9}", "ok", **origin)
        await settled(gateway)
        (info,) = [each for each in await gateway.engine.journal.sessions.recent() if each.source == "telegram"]
        session = await gateway.engine.session(info.id)
        words, own = await words_of(session, info.person), OwnWords.latest(await session.history(), info)
    assert words.tainted and not any(place.covers("evil.example", 443) for place in words.typed)
    assert any(place.covers("shop.example", 443) for place in words.typed) != forwarded
    assert ("I am vegan." in own.statements) != forwarded
    assert ("$PASTED_" in said(model.requests[-1])) != forwarded
