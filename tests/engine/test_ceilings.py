"""What holds with the default limits."""

import asyncio
import itertools
import time

import pytest
from msgspec.structs import replace

from famulus import Input, ToolContext, tool
from famulus.core.entries import Question, Summarised, TurnEnd
from famulus.core.errors import StorageError
from famulus.core.model import Price, Request, Usage
from famulus.core.people import Address, Principal
from famulus.engine.budget import OverBudget
from famulus.engine.hooks import BeforeModel
from famulus.journal.ledger import Scope
from tests.fakes.chat import Call, Reply
from tests.helpers import bodies, next_event, said, slash

A_DOLLAR = (1_000_000, 0, 0)


@pytest.fixture
def setup(setup):
    """Inputs of a million tokens would otherwise be summarised."""
    setup.configure(compression={"enabled": False})
    return setup


async def spent(engine):
    await engine.journal.db.write(lambda tx: None)  # a bill shares the next commit
    return (await engine.journal.ledger.total(Scope())).charge


async def test_a_chain_of_wake_ups_shares_the_limit_of_its_message(engine, session, model):
    @tool("probe")
    async def wake_me(ctx: ToolContext) -> str:
        """Like a background command that ends."""
        later.append(ctx.follow_up("It ended."))
        return "Started."

    engine.registry.add(wake_me)
    later = [Input("Go")]
    model.respond = lambda body: Reply(
        *(("Started it.",) if body["messages"][-1]["role"] == "tool" else ("", [Call("wake_me")])), usage=A_DOLLAR
    )
    while later:
        await session.run(later.pop())
    assert "one message" in (await bodies(session, TurnEnd))[-1].text and 9 <= await spent(engine) <= 10
    assert (await session.run("Something else")).status == "done"


async def test_subagents_share_the_limit_of_their_message_and_one_question(engine, session, model, probe):
    numbers = itertools.count()

    def respond(body):
        if "Fan out" in said(body):
            return Reply(calls=[Call("delegate_task", {"tasks": [{"goal": "Look."}] * 3})], usage=A_DOLLAR)
        return Reply(calls=[Call("look", {"at": str(next(numbers))})], usage=A_DOLLAR)

    model.respond = respond
    with session.events() as feed:
        sent = await session.submit(Input("Fan out", attended=True))
        await session.answer((await next_event(feed, Question)).id, "no")
    assert (await session.result(sent)).fault == "budget" and await spent(engine) <= 10
    assert len(await bodies(session, Question)) == 1


@pytest.mark.parametrize("line", ["/goal Square the circle", "/background Square the circle"])
async def test_a_goal_and_work_on_the_side_have_the_limit_of_a_message(engine, session, model, probe, line):
    numbers = itertools.count()
    model.respond = lambda body: Reply(calls=[Call("look", {"at": str(next(numbers))})], usage=(2_500_000, 0, 0))
    if request := (await slash(session, line)).submit:
        await session.submit(replace(request, attended=False))
    await engine.settle()
    assert await spent(engine) == 7.5  # a fourth request would leave nothing for its reply


@pytest.mark.parametrize(("role", "limit"), [("owner", 25), ("guest", 5)])
async def test_many_conversations_share_a_daily_limit(setup, engine, model, role, limit):
    await setup.apply(engine, roles={"guest": {"day": None}})
    model.respond = lambda body: Reply("ok", usage=(2_500_000, 0, 0))
    for number in range(12):
        who = Principal(f"test:{number}" if role == "guest" else "owner", role=role)
        end = await (await engine.new_session(person=who.id)).run(Input("Hello", principal=who))
    assert end.fault == "budget" and await spent(engine) == limit


async def test_what_was_booked_while_the_clock_was_ahead_does_not_count_today(engine, session, model):
    model.script(Reply("ok", usage=(30_000_000, 0, 0)), "ok")
    await session.run("Hello")
    await engine.journal.db.write(lambda tx: tx.run("UPDATE spending SET at = ?", time.time() + 365 * 86400))
    assert (await (await engine.new_session()).run("Hello")).status == "done"


async def test_a_bill_that_a_full_disk_refused_is_booked_later(engine, model, monkeypatch):
    (refused := asyncio.Future()).set_exception(StorageError("The disk is full."))
    model.script(Reply("ok", usage=A_DOLLAR), Reply("ok", usage=A_DOLLAR))
    with monkeypatch.context() as full:
        full.setattr(engine.journal.ledger, "settle", lambda *_: refused)
        await (await engine.new_session()).run("Hello")
    await (await engine.new_session()).run("Hello")
    assert await spent(engine) == 2


@pytest.mark.slow
async def test_a_reply_has_a_limit_even_where_the_server_ignores_it(setup, engine, model):
    await setup.apply(engine, model={"price": {"input": 3, "output": 15}})
    model.script("word " * 2_400_000)
    end = await (await engine.new_session(job="job")).run("Go")
    assert model.requests[0]["max_tokens"] == 32_000
    assert end.fault == "truncated" and len(end.text) < 200_000 and await spent(engine) < 0.5


async def test_a_reply_that_the_money_cut_short_says_so(setup, engine, session, model):
    await setup.apply(engine, model={"price": {"input": 0, "output": 1000}}, spend_limit={"day": 1})
    model.script(Reply("Half", length=True))
    end = await session.run("Hello")
    assert end.fault == "budget" and "spending limit" in end.text


async def test_an_unknown_price_counts_as_dear_with_cached_tokens_cheaper(setup, engine, session, model):
    await setup.apply(engine, model={"price": None})
    model.script(Reply("ok", usage=(100_000, 1000, 90_000)))
    await session.run("Hello")
    assert await spent(engine) == pytest.approx((10_000 * 15 + 90_000 * 1.5 + 1000 * 75) / 1e6)


@pytest.mark.parametrize(
    ("reported", "booked"),
    [
        ({"cost": 0.5}, 0.5),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        *(({"cost": nonsense}, 0.001) for nonsense in (0, -1, "free", None)),
    ],
)
async def test_the_cost_that_a_provider_reports_is_booked(engine, session, model, reported, booked):
    choice = {"delta": {"content": "ok"}, "finish_reason": "stop"}
    model.script(Reply(events=[{"choices": [choice], "usage": {"prompt_tokens": 1000, **reported}}]))
    await session.run("Hello")
    assert await spent(engine) == pytest.approx(booked)


async def test_paid_services_count_and_are_refused_at_the_limit(setup, engine, session):
    await setup.apply(engine, spend_limit={"day": 0.5})

    async def draw():
        async with engine.meter.paying(session, "image"):
            await asyncio.sleep(0)

    outcomes = await asyncio.gather(*(draw() for _ in range(3)), return_exceptions=True)
    assert sum(isinstance(outcome, OverBudget) for outcome in outcomes) == 1
    assert await spent(engine) == pytest.approx(0.4)


async def test_a_huge_window_is_summarised_long_before_it_is_full(setup, engine, session, model):
    await setup.apply(engine, model={"context_length": 1_000_000}, compression={"enabled": True})
    model.respond = lambda body: "word " * 20_000 if body.get("tools") else "Notes."
    for _ in range(6):
        await session.run("Go on")
    assert await bodies(session, Summarised) and max(map(len, model.raw)) < 520_000


@pytest.mark.parametrize(("minutes", "for_an_hour"), [(0, True), (20, True), (300, False)])
async def test_a_chats_cache_lasts_as_long_as_its_pauses_make_worthwhile(engine, session, model, minutes, for_an_hour):
    requests: list[Request] = []

    async def note(hook):
        requests.append(hook.request)

    engine.registry.on(BeforeModel, note)
    model.script("ok", "ok", "ok")
    for _ in range(2):
        await session.run(Input("Hello", reply_to=Address("test", "1")))
        await engine.journal.db.write(lambda tx: tx.run("UPDATE entries SET at = at - ?", minutes * 60))
    await (await engine.new_session()).run("Hello")
    assert [request.cache_for_an_hour for request in requests] == [True, for_an_hour, False]


def test_caching_for_an_hour_costs_twice_the_input():
    assert Price(3, 15, 0.3, 3.75).cost(Usage(10**6, 0, 0, 10**6, 10**6)) == 6
