import asyncio
import dataclasses
import json
import threading
from itertools import pairwise

from famulus import Input, ToolContext, tool
from famulus.app.compose import open_engine
from famulus.core.entries import Entry, TurnEnd
from famulus.core.events import ToolStarted
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage
from famulus.core.model import TextDelta
from famulus.core.people import Principal
from tests.fakes.chat import Call, Reply
from tests.helpers import bodies, next_event, said, use


async def test_a_call_runs_and_its_result_reaches_the_model(session, model, probe):
    model.script(Call("look", {"at": "sky"}), "Blue.")
    assert await session.run("What colour?") == TurnEnd("done", "Blue.")
    assert said(model.requests[-1], "tool") == "sky"
    assert session.id and not await session.is_busy()


async def test_events_come_in_order_and_once(session, model, probe):
    model.script(Call("look", {"at": "sky"}), "Blue.")
    seen = []
    with session.events() as feed:
        await session.submit("What colour?")
        async for event in feed:
            seen.append(event.body if isinstance(event, Entry) else event)
            if isinstance(seen[-1], TurnEnd):
                break
    kinds = [type(event) for event in seen]
    assert kinds.index(ToolStarted) < kinds.index(ToolResult) < kinds.index(TextDelta)
    assert "".join(event.text for event in seen if isinstance(event, TextDelta)) == "Blue."
    assert [e for e in seen if not isinstance(e, TextDelta | ToolStarted)] == [e.body for e in await session.history()]


async def test_a_token_costs_a_reader_no_query(session, monkeypatch):
    queries, after = [], session.engine.journal.entries.after
    monkeypatch.setattr(session.engine.journal.entries, "after", lambda *key: queries.append(key) or after(*key))
    with session.events() as feed:
        for number in range(100):
            asyncio.get_running_loop().call_soon(session.publish, TextDelta(str(number)))
            assert await anext(feed) == TextDelta(str(number))
    assert len(queries) < 10


async def test_a_tool_appears_once_what_it_needs_is_there(session, monkeypatch):
    lacking, looks = ["Install a telescope."], []

    @tool("sky", missing=lambda config: looks.append(config) or "".join(lacking))
    async def stars(ctx: ToolContext) -> str:
        """Counts them."""
        return "many"

    session.engine.registry.add(stars)
    monkeypatch.setattr("famulus.engine.toolsets.RECHECK_SECONDS", 600)
    assert "stars" not in {*await session.tools(), *await session.tools()}
    assert len(looks) == 1
    lacking.clear()
    monkeypatch.setattr("famulus.engine.toolsets.RECHECK_SECONDS", 0)
    await session.engine.reconfigure(dataclasses.replace(session.engine.config))
    assert "stars" in await session.tools()
    lacking.append("It broke.")
    assert "stars" not in await session.tools()


async def test_each_request_extends_the_one_before(session, model, probe, setup):
    model.script(Call("look", {"at": "a"}), "One.", "Two.")
    await session.run("First")
    (setup.home / "SOUL.md").write_text("You are a pirate.")
    await session.run("Second")
    for earlier, later in pairwise(model.requests):
        assert json.dumps(later["tools"]) == json.dumps(earlier["tools"])
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
    assert "You are a pirate." in model.requests[-1]["messages"][-1]["content"]
    assert "Now:" not in said(model.requests[0], "system") and "Now:" in said(model.requests[0])


async def test_reads_run_together_and_come_back_in_call_order(session, model, probe):
    model.script(Reply(calls=[Call("meet", {"name": "a"}), Call("meet", {"name": "b"})]), "Met.")
    assert (await session.run("Go")).status == "done"
    assert said(model.requests[-1], "tool") == "a\nb"


async def test_a_message_steers_the_turn_and_holds_back_further_effects(session, model, probe):
    model.script(Reply(calls=[Call("act", {"what": "one", "hold": True}), Call("act", {"what": "two"})]), "Changed.")
    first = await session.submit("Do both")
    await probe.started.wait()
    second = await session.submit("No, only the first")
    probe.release.set()
    assert await session.result(first) == await session.result(second) == TurnEnd("done", "Changed.")
    assert probe.ran == [("act", "one")]
    assert model.requests[-1]["messages"][-1]["content"].endswith("No, only the first")


async def test_queued_messages_and_other_people_wait_their_turn(session, model, probe):
    model.script(Call("act", {"hold": True}), "First.", "Second.", "Third.")
    ids = [await session.submit("One")]
    await probe.started.wait()
    ids.append(await session.submit(Input("Two", queued=True)))
    ids.append(await session.submit(Input("Three", principal=Principal("telegram:7"))))
    probe.release.set()
    assert [(await session.result(id)).text for id in ids] == ["First.", "Second.", "Third."]


async def test_a_key_is_accepted_once(session, model):
    model.script("ok")
    assert await session.run("Hello", key="update:1") == await session.run("Hello", key="update:1")
    assert len(model.requests) == 1


async def test_cancelling_a_call_leaves_a_valid_history(session, model, probe):
    model.script(Reply(calls=[Call("act", {"hold": True}), Call("act", {"what": "next"})]), "Fine.")
    sent = await session.submit("Go")
    await probe.started.wait()
    await session.submit(Input("Then this", queued=True))
    assert await session.cancel()
    assert (await session.result(sent)).status == "cancelled"
    assert not await session.cancel()
    assert (await session.run("Still there?")).text == "Fine."
    first, second = await bodies(session, ToolResult)
    assert "Stopped while it ran" in first.text and "Not run" in second.text
    assert [message.text for message in await bodies(session, UserMessage)] == ["Go", "Then this", "Still there?"]


async def test_cancelling_a_reply_keeps_what_was_shown(session, model):
    model.script(Reply("Once upon a time there was", hold=(hold := threading.Event())))
    with session.events() as feed:
        await session.submit("A story")
        await next_event(feed, TextDelta)
    await session.cancel()
    hold.set()
    (partial,) = await bodies(session, AssistantMessage)
    assert partial.text.startswith("Once upon") and "[stopped by the user]" in partial.text


async def test_another_process_can_follow_steer_and_stop_a_turn(setup, session, model, probe):
    model.script(Call("act", {"hold": True}))
    sent = await session.submit("Go")
    await probe.started.wait()
    async with open_engine(setup.config()) as other:
        same = await other.session(session.id)
        with same.events() as feed:
            assert await same.cancel()
            assert (await next_event(feed, TurnEnd)).status == "cancelled"
    assert (await session.result(sent)).status == "cancelled"
    assert probe.ran == [("act", "")]


async def test_the_step_limit_ends_with_a_summary(session, model, probe):
    await session.configure(max_steps=2)
    model.script(Call("look", {"at": "a"}), Call("look", {"at": "b"}), "Looked at a and b; c is left.")
    end = await session.run("Look at everything")
    assert (end.status, end.fault) == ("limit", "steps")
    assert end.text.startswith("Looked at a and b; c is left.") and "limit of 2 steps" in end.text
    assert model.requests[-1]["tool_choice"] == "none"


async def test_polling_for_the_same_output_is_warned_then_stopped(session, model, probe):
    model.respond = lambda body: Call("look", {"at": "log"})
    end = await session.run("Wait for the build")
    assert (end.status, end.fault, len(probe.ran)) == ("limit", "loop", 6)
    assert "blocking" not in said(model.requests[2]) and "blocking" in said(model.requests[3])


async def test_a_repeated_check_between_real_changes_is_not_a_loop(session, model, probe):
    model.always("ok")
    for number in range(8):
        model.script(Call("act", {"what": f"fix {number}"}), Call("look", {"at": "tests"}))
    assert (await session.run("Fix it")).status == "done"
    assert "blocking" not in said(model.requests[-1])


async def test_a_provider_error_is_not_stored_as_speech(session, model):
    model.script(Reply("Incorrect API key", status=401), "ok")
    end = await session.run("Hello")
    assert (end.status, end.fault) == ("failed", "auth")
    assert await bodies(session, AssistantMessage) == []
    assert (await session.run("Again")).text == "ok"


async def test_half_a_call_never_runs(session, model, probe):
    model.script(Reply(calls=[Call("act", {"what": "cut"})], cut=True), Call("act", {"what": "whole"}), "Done.")
    assert (await session.run("Go")).status == "done"
    assert probe.ran == [("act", "whole")]


async def test_a_call_cut_by_the_output_limit_asks_for_smaller_pieces(session, model, probe):
    model.script(Reply(calls=[Call("act", '{"what": "a very lo')], length=True), "Understood.")
    assert (await session.run("Go")).text == "Understood."
    assert probe.ran == [] and "smaller pieces" in said(model.requests[-1])


async def test_long_output_is_cut_and_the_rest_can_be_read(session, model, engine):
    text = "".join(f"line {number}\n" for number in range(1, 9001))

    @tool("probe", effect="read")
    async def flood(ctx: ToolContext) -> str:
        """Flood."""
        return text

    engine.registry.add(flood)
    result = await use(session, model, "flood")
    assert len(result.text) < 5000 and result.text.startswith("line 1\n") and result.text.endswith("line 9000\n")
    path = result.text.partition("They are in ")[2].partition(": use")[0]
    assert (await (await session.host()).read(path)).decode() == text


async def test_a_buggy_tool_and_an_empty_result_are_answered(session, model, engine, probe):
    @tool("probe")
    async def broken(ctx: ToolContext) -> str:
        """Fail."""
        raise KeyError("oops")

    engine.registry.add(broken)
    assert "KeyError('oops')" in (await use(session, model, "broken")).text
    assert (await use(session, model, "look", at="")).text == "(no output)"


async def test_an_undecodable_argument_does_not_lose_the_message(session, model):
    model.script("ok")
    assert (await session.run("caf\udce9 menu")).status == "done"
    assert "caf\ufffd menu" in said(model.requests[-1])


async def test_many_sessions_run_at_once_and_are_dropped_when_idle(engine, model):
    model.respond = lambda body: said(body).split()[-1]

    async def ask(number):
        return (await (await engine.new_session()).run(f"say {number}")).text

    assert await asyncio.gather(*map(ask, range(20))) == [str(number) for number in range(20)]
    await engine.settle()
    assert not engine.running_sessions()


async def test_hermess_preset_for_webhooks_gives_strangers_few_tools(setup, engine):
    await setup.apply(engine, platform_toolsets={"webhook": ["hermes-webhook"], "telegram": ["hermes-telegram"]})
    webhook, telegram = [await engine.draft_session(source).tools() for source in ("webhook", "telegram")]
    assert {tool.toolset for tool in webhook.values()} <= {"web", "vision", "clarify", "discovery"}
    assert "terminal" in telegram
