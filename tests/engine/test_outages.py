import asyncio
import time

import pytest

from famulus import Input
from famulus.app.compose import open_engine
from famulus.core.entries import Question, Resumed, Waiting
from famulus.core.people import OWNER, OWNER_HOME, Address, Principal
from famulus.engine import waiting
from famulus.engine.hooks import AfterModel
from famulus.journal.ledger import Scope
from tests.fakes.chat import Call, Loopback, Reply
from tests.helpers import bodies, eventually, next_event, said, slash

CHAT = Address("test", "1")
MEMBER = Principal("test:2", role="member")
DOWN = Reply("Overloaded", status=503)


@pytest.fixture
def setup(setup, monkeypatch):
    monkeypatch.setattr(waiting, "FIRST_PAUSE", 0.01)
    setup.configure(agent={"api_max_retries": 0})
    return setup


async def texts(engine):
    return [delivery.message.text for delivery in await engine.journal.outbox.undelivered(0)]


async def begin_waiting(session, text="Hello"):
    with session.events() as feed:
        sent = await session.submit(Input(text, reply_to=CHAT))
        await next_event(feed, Waiting)
    return sent


@pytest.mark.parametrize("fault", [DOWN, Reply("Slow down", status=429), Reply("Half a reply", cut=True)])
async def test_a_chat_is_told_once_and_answered_when_the_provider_is_back(engine, session, model, fault):
    model.script(fault, fault, fault, "Back again.")
    assert (await session.run(Input("Hello", reply_to=CHAT))).status == "done"
    notice, answer = await texts(engine)
    assert "keep trying until" in notice and answer == "Back again."


async def test_messages_sent_during_an_outage_are_all_read(engine, session, model):
    model.respond = lambda body: DOWN
    sent = await begin_waiting(session, "One")
    await session.submit(Input("Two", reply_to=CHAT))
    last = await session.submit(Input("Three", reply_to=CHAT))
    model.respond = lambda body: "Done."
    assert {(await session.result(each)).status for each in (sent, last)} == {"done"}
    assert all(word in said(model.requests[-1]) for word in ("One", "Two", "Three"))


async def test_a_wait_can_be_stopped(engine, session, model):
    model.respond = lambda body: DOWN
    sent = await begin_waiting(session)
    assert (await engine.journal.outbox.undelivered(0))[0].message.actions[0].command == "/stop"
    await session.cancel()
    assert (await session.result(sent)).status == "cancelled"


async def test_a_wait_outlasts_any_number_of_crashes(setup, model):
    model.respond = lambda body: DOWN
    async with open_engine(setup.config(), workspace=setup.workspace) as engine:
        sent = await begin_waiting(await engine.new_session(id="chat"))
    for last in (False, False, False, True):
        async with open_engine(setup.config(), workspace=setup.workspace) as engine:
            await engine.journal.db.write(lambda tx: tx.run("UPDATE sessions SET holder = '1-dead'"))
            (session := await engine.session("chat")).wake()
            await eventually(lambda: session.is_waiting)
            if last:
                model.respond = lambda body: "Back again."
                assert (await session.result(sent)).text == "Back again."
                assert len(await texts(engine)) == 2 and not await bodies(session, Resumed)


async def test_a_wait_has_a_deadline(setup, engine, session, model):
    await setup.apply(engine, agent={"outage_wait": 0.1})
    model.respond = lambda body: DOWN
    end = await session.run(Input("Hello", reply_to=CHAT))
    assert (end.status, end.fault, end.passing) == ("failed", "outage", True)


async def test_a_program_that_waits_for_the_reply_gets_the_error_at_once(session, model):
    model.script(DOWN)
    assert (await session.run("Hello")).fault == "outage"


@pytest.mark.parametrize("fault", [Reply("Bad key", status=401), Reply("insufficient_quota", status=429), Reply("")])
async def test_what_waiting_would_not_mend_is_reported_at_once(session, model, fault):
    model.script(fault)
    end = await session.run(Input("Hello", reply_to=CHAT))
    assert (end.status, end.passing) == ("failed", False)


@pytest.fixture
async def spent_out(setup, engine, model):
    await setup.apply(engine, spend_limit={"day": 1}, approvals={"timeout": 0.01})
    model.script(Reply("Dear.", usage=(1_000_000, 0, 0)))
    await (await engine.new_session()).run("Spend it all.")


async def notices(engine, to):
    sent = (delivery.message for delivery in await engine.journal.outbox.undelivered(0))
    return [each for each in sent if each.to == to and "would not fit" in each.text and not each.question]


async def test_a_chat_at_the_daily_limit_goes_on_the_next_day(spent_out, engine, session, model, monkeypatch):
    monkeypatch.setattr(waiting, "LONGEST_PAUSE", 0.02)
    model.script("Here are both.")
    for text in ("One", "Two"):
        with session.events() as feed:
            sent = await session.submit(Input(text, attended=True, reply_to=CHAT))
            await next_event(feed, Waiting)
    assert ["need not send it again" in notice.text for notice in await notices(engine, CHAT)] == [True, True]
    await engine.journal.db.write(lambda tx: tx.run("UPDATE spending SET at = at - 86400"))
    assert (await session.result(sent)).text == "Here are both." and len(await bodies(session, Question)) == 1
    assert all(word in said(model.requests[-1]) for word in ("One", "Two"))


@pytest.mark.parametrize(("who", "asked_in"), [(OWNER, CHAT), (MEMBER, OWNER_HOME)])
async def test_the_owners_button_lets_a_held_chat_go_on(spent_out, engine, model, who, asked_in):
    model.script("Here it is.")
    session = await engine.new_session(person=who.id)
    with session.events() as feed:
        sent = await session.submit(Input("Hello", principal=who, reply_to=CHAT))
        await next_event(feed, Waiting)
    (notice,) = await notices(engine, asked_in)
    await slash(await engine.new_session(), notice.actions[-1].command)
    assert (await session.result(sent)).text == "Here it is."


async def test_one_persons_limit_does_not_hold_up_a_group(setup, engine, model):
    await setup.apply(engine, roles={"member": {"day": 1}}, compression={"enabled": False})
    model.script(Reply("Dear.", usage=(1_000_000, 0, 0)))
    group = await engine.new_session(shared=True)
    ends = [await group.run(Input("Hello", principal=MEMBER, reply_to=CHAT)) for _ in range(2)]
    assert [end.fault for end in ends] == ["", "budget"]


async def test_a_reply_that_the_limit_cut_is_given_whole_once_there_is_money(setup, engine, session, model):
    await setup.apply(engine, model={"price": {"input": 0, "output": 1000}}, spend_limit={"day": 1})
    model.script(Reply("Half", length=True, usage=(10, 1000, 0)), "All of it.")
    sent = await begin_waiting(session)
    assert await waiting.allow_more(session) and (await session.result(sent)).text == "All of it."


async def test_an_empty_reply_is_billed(engine, session, model):
    model.script(Reply("", usage=(1000, 7, 0)))
    await session.run("Hello")
    await eventually(lambda: engine.journal.db.read(lambda tx: tx.value("SELECT SUM(output) = 7 FROM spending")))
    assert (await engine.journal.ledger.total(Scope())).usage.input == 1000


async def test_a_subagent_waits_too_and_its_chat_is_told(engine, session, model):
    model.script(Call("delegate_task", {"goal": "Count."}), DOWN, DOWN, "Seven.", "It is seven.")
    assert (await session.run(Input("Hello", reply_to=CHAT))).text == "It is seven."
    assert "Seven." in said(model.requests[-1], "tool") and len(await texts(engine)) == 2


class Stalling(Loopback):
    """The first request gets nothing but `filler`, and the second an answer."""

    def __init__(self, kind, filler):
        super().__init__()
        self.kind, self.filler, self.stalled = kind, filler, False

    def handle(self, exchange):
        if not exchange.path.endswith("/chat/completions"):
            exchange.answer({}, 404)
        elif self.stalled:
            exchange.answer({"choices": [{"message": {"content": "At last."}, "finish_reason": "stop"}]})
        else:
            self.stalled = True
            exchange.begin(200, {"Content-Type": self.kind, "Transfer-Encoding": "chunked"})
            while not self.closing.wait(0.02):
                exchange.send_piece(self.filler())


@pytest.mark.parametrize(
    ("kind", "filler"),
    [
        ("text/event-stream", lambda: b": keep-alive\n\n"),
        ("text/event-stream", lambda: b'data: {"choices": []}\n\n'),
        ("text/event-stream", lambda: b'data: {"created": %d, "choices": []}\n\n' % time.time_ns()),
        ("application/json", lambda: b"\n"),
    ],
)
async def test_a_stream_that_only_keeps_alive_is_ended_and_tried_again(setup, engine, session, kind, filler):
    with Stalling(kind, filler) as server:
        await setup.apply(engine, model={"base_url": f"{server.origin}/v1"}, agent={"gateway_timeout": 0.2})
        async with asyncio.timeout(60):
            assert (await session.run(Input("Hello", reply_to=CHAT))).text == "At last."


async def test_a_call_that_hangs_in_a_chat_is_stopped(setup, engine, session, model, probe):
    async def lose_patience(hook):  # only now, since the setting bounds the model too
        await setup.apply(engine, agent={"gateway_timeout": 0.1})

    model.script(Call("act", {"hold": True}), "Fine.")
    with engine.registry.during(AfterModel, lose_patience):
        end = await session.run(Input("Hello", reply_to=CHAT))
    assert (end.status, end.fault) == ("failed", "stalled") and "act showed no progress" in end.text
    await setup.apply(engine, agent={"gateway_timeout": 60})
    assert (await session.run("continue")).text == "Fine."
