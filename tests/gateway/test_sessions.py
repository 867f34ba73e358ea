import asyncio
import threading
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from famulus.chat.gateway_status import set_paused
from famulus.chat.session_keys import is_due
from famulus.core.entries import Input
from famulus.core.events import Notice
from famulus.core.settings.gateway import SessionReset
from famulus.engine.commands import SlashCommand
from tests.fakes.chat import Call, Reply
from tests.gateway.chatting import GROUP, ask, shown
from tests.gateway.running import gateway_here, settled
from tests.helpers import eventually, next_event, said, slash


async def sessions(gateway):
    await settled(gateway)
    return sorted((info.person, info.shared) for info in await gateway.engine.journal.sessions.recent())


async def test_one_session_per_dm_per_person_in_a_group_and_per_thread(gateway, telegram, model):
    model.always("ok")
    for user in (1, 2):
        await ask(telegram, "private", user=user)
        await ask(telegram, "@famulus_bot in the group", user=user, chat=GROUP)
        await ask(telegram, "@famulus_bot in the topic", user=user, chat=GROUP, topic=57, name=f"Name{user}")
    assert await sessions(gateway) == [
        ("owner", False),
        ("owner", True),
        (f"telegram:{GROUP}:57", True),
        ("telegram:2", False),
        ("telegram:2", True),
    ]
    assert '"Name1" (owner' in said(model.requests[-1]) and '"Name2" (member' in said(model.requests[-1])
    assert "private" not in said(model.requests[-1])


async def test_who_shares_a_session_can_be_switched(setup, model, gateway, telegram):
    model.always("ok")
    await setup.apply(gateway.engine, group_sessions_per_user=False, thread_sessions_per_user=True)
    for user in (1, 2):
        await ask(telegram, "@famulus_bot hi", user=user, chat=GROUP)
        await ask(telegram, "@famulus_bot hi", user=user, chat=GROUP, topic=57)
    assert await sessions(gateway) == [("owner", True), (f"telegram:{GROUP}", True), ("telegram:2", True)]


async def test_a_conversation_does_not_stay_with_a_former_owner(setup, gateway, telegram, model):
    model.script("ok", "ok")
    await ask(telegram, "my private plans")
    await settled(gateway)
    setup.env["TELEGRAM_OWNER"] = "2"
    await setup.apply(gateway.engine)
    await gateway.apply_config()
    await ask(telegram, "and now?", "ok")
    assert "private plans" not in said(model.requests[-1])


async def test_an_idle_chat_starts_afresh(setup, gateway, telegram, model):
    model.script("ok", "ok")
    await ask(telegram, "before")
    await settled(gateway)
    own = {"base_url": telegram.origin, "session_reset": {"mode": "idle", "idle_minutes": 1e-6}}
    await setup.apply(gateway.engine, platforms={"telegram": own})
    await ask(telegram, "after", "ok")
    assert "before" not in said(model.requests[-1])
    assert "New conversation" in telegram.texts()[1]


@pytest.mark.parametrize(
    ("mode", "last", "now", "due"),
    [
        ("daily", "2027-03-27T23:00", "2027-03-28T03:59", False),  # the clocks go forward in this night
        ("daily", "2027-03-27T23:00", "2027-03-28T04:00", True),
        ("daily", "2027-10-30T04:01", "2027-10-31T03:30", False),  # and back in this one
        ("idle", "2027-10-30T04:01", "2027-10-31T03:30", True),
        ("both", "2027-01-01T03:00", "2027-01-01T05:00", True),
        ("idle", "2027-01-01T03:00", "2027-01-01T05:00", False),
        ("none", "2020-01-01T03:00", "2027-01-01T05:00", False),
    ],
)
def test_reset_policies(mode, last, now, due):
    paris = ZoneInfo("Europe/Paris")
    last, now = (datetime.fromisoformat(text).replace(tzinfo=paris).timestamp() for text in (last, now))
    assert is_due(SessionReset(mode), last, now, paris) is due


async def test_a_message_steers_the_turn_and_a_queued_one_waits(gateway, telegram, model):
    hold = threading.Event()
    model.script(Reply(calls=[Call("todo")], hold=hold), "Both done", "Then this")
    telegram.say("first")
    await eventually(lambda: model.requests)
    telegram.say("also second")
    await ask(telegram, "/queue third", "Queued")
    hold.set()
    await shown(telegram, "Then this")
    assert telegram.texts() == ["Queued.", "Both done", "Then this"]
    assert "also second" in said(model.requests[1]) and "third" not in said(model.requests[1])


async def test_stop_and_background(gateway, telegram, model):
    model.script(Reply("never", delay=60), "Side result")
    telegram.say("slow")
    await eventually(lambda: model.requests)
    await ask(telegram, "/bg look it up", "Side result")
    assert "slow" not in said(model.requests[1])
    assert "working" in (await ask(telegram, "/status", "Model")).text
    await ask(telegram, "/stop", "Stopped")
    model.script(Reply("never", delay=60))
    await ask(telegram, "/bg dawdle", "on the side")
    await ask(telegram, "/bg stop", "Nothing runs", user=2)
    await ask(telegram, "/bg stop", "dawdle")
    await settled(gateway)


async def test_a_slow_command_holds_nobody_up_and_runs_once(setup, model, telegram, monkeypatch):
    model.script("ok", "ok")
    monkeypatch.setattr("famulus.gateway.dispatcher.COMMAND_SECONDS", 0.01)
    release, runs = asyncio.Event(), []

    async def slow(call):
        runs.append(call.argument)
        await release.wait()
        return "Finally"

    async with gateway_here(setup, SlashCommand("slow", "", slow)):
        update = telegram.say("/slow@famulus_bot now")
        telegram.push({**update, "update_id": telegram.new_update_id()})
        await ask(telegram, "hello", "ok", user=2)
        await ask(telegram, "hello", "ok")
    async with gateway_here(setup, SlashCommand("slow", "", slow)):
        await shown(telegram, 'interrupted while handling "/slow now"')
    assert runs == ["now"]


async def test_commands_explain_themselves(gateway, telegram):
    assert "Did you mean" in (await ask(telegram, "/staus")).text
    assert "Only the owner" in (await ask(telegram, "/sethome", user=2)).text
    assert "users link owner telegram:2" in (await ask(telegram, "/whoami", user=2)).text
    await ask(telegram, "/help", "/approve")
    await settled(gateway)  # the list takes more than one message
    assert "Nothing is waiting" in (await ask(telegram, "/approve")).text


async def test_a_conversation_moves_between_terminal_and_chat_but_not_to_another_person(gateway, telegram, model):
    model.script("ok", "ok", "ok")
    session = await gateway.engine.new_session()
    await session.run("begun at the terminal")
    await slash(session, "/handoff telegram")
    await shown(telegram, "Going on here")
    await ask(telegram, "on the phone now")
    assert "begun at the terminal" in said(model.requests[-1])
    assert "send_file" in [tool["function"]["name"] for tool in model.requests[-1]["tools"]]
    assert session.id in (await ask(telegram, "/handoff")).text
    assert "No session" in (await ask(telegram, f"/resume {session.id}", user=2)).text
    assert "only for direct" in (await ask(telegram, f"/resume {session.id}", chat=GROUP)).text
    await ask(telegram, "/new")
    await ask(telegram, f"/resume {session.id}", "Resumed")
    await ask(telegram, "back")
    assert "on the phone now" in said(model.requests[-1])


async def test_only_unattended_work_is_taken_up(setup, telegram, engine, model):
    model.script("ok", "ok", "ok")
    for source in ("cli", "library", "telegram", "cron", "webhook"):
        session = await engine.new_session(source=source)
        await engine.journal.inbox.accept(session.id, Input(f"left by {source}"))
    async with gateway_here(setup):
        await eventually(lambda: len(model.requests) == 2)
        await ask(telegram, "hello")
    assert sorted(said(request).split()[-1] for request in model.requests) == ["cron", "hello", "webhook"]


async def test_a_pause_holds_new_messages_and_stops_nothing(gateway, telegram, model):
    model.always("ok")
    hold = threading.Event()
    model.script(Reply("Running one", hold=hold))
    telegram.say("running", user=2)
    await eventually(lambda: model.requests)
    await set_paused(gateway.engine.journal, True)
    await ask(telegram, "held one", "paused")
    telegram.say("held two")
    hold.set()
    await shown(telegram, "Running one", 2)
    await ask(telegram, "/status", "Model")
    assert (len(model.requests), len(telegram.texts())) == (1, 2)
    await set_paused(gateway.engine.journal, False)
    await eventually(lambda: "held one" in (text := said(model.requests[-1])) and "held two" in text)


async def test_the_owners_memory_stays_in_the_owners_dm(setup, telegram, model):
    model.always("ok")
    (setup.home / "memories").mkdir()
    for name in ("USER.md", "MEMORY.md"):
        (setup.home / "memories" / name).write_text("The bike is green")
    async with gateway_here(setup):
        for origin in ({"user": 1}, {"user": 2}, {"user": 1, "chat": GROUP}, {"user": 1, "chat": GROUP, "topic": 5}):
            await ask(telegram, "@famulus_bot what do you know?", **origin)
    assert [b"bike is green" in request for request in model.raw] == [True, False, False, False]


async def test_background_at_a_terminal_shows_its_result_as_a_notice(session, model):
    model.script("Side result")
    with session.events() as feed:
        await slash(session, "/bg look it up", attended=True)
        assert (await next_event(feed, Notice)).text.endswith("Side result")
    assert not await session.history()
