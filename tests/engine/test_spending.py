import asyncio
import itertools

import pytest

from famulus import Input
from famulus.app.compose import open_engine
from famulus.core.entries import Question
from famulus.core.events import Notice
from famulus.core.model import Usage
from famulus.core.sessions import SessionOptions
from famulus.engine.budget import OverBudget
from famulus.journal.ledger import Scope
from tests.fakes.chat import Call, Reply
from tests.helpers import next_event, slash

DEAR = {"price": {"input": 100, "output": 100}}  # about 30 cents a request


def endless(model):
    numbers = itertools.count()
    model.respond = lambda body: Call("look", {"at": str(next(numbers))})


async def spent(engine, **scope):
    return await engine.journal.ledger.total(Scope(**scope))


async def test_tokens_cache_hits_and_cost_are_recorded(setup, engine, session, model):
    await setup.apply(engine, model={"price": {"input": 10, "output": 30, "cached_input": 1}})
    model.script(Reply("Hi", usage=(1000, 100, 800)), Reply("Aside", usage=(50, 10, 0)), Reply("Bye", usage=(1, 0, 0)))
    await session.run("Hello")
    await engine.consult("vision", "Be brief.", "What is this?", session=session)
    await session.run("Bye")
    total = await spent(engine, root=session.id)
    assert (total.requests, total.usage) == (3, Usage(1051, 110, 800))
    assert total.cost == pytest.approx((251 * 10 + 800 * 1 + 110 * 30) / 1e6)
    shown = (await slash(session, "/usage")).text
    assert "$0.0066" in shown and "76% cached" in shown and "vision" in shown
    assert "custom:fake-model" in (await slash(session, "/insights --days 7")).text


@pytest.mark.parametrize("limit", ["session", "day", "month"])
async def test_a_limit_warns_then_stops_even_with_approvals_off(setup, engine, model, probe, limit):
    await setup.apply(engine, model=DEAR, spend_limit={limit: 2}, approvals={"mode": "off"})
    endless(model)
    session = await engine.new_session(SessionOptions(yolo=True))
    with session.events() as feed:
        end = await session.run("Go")
        assert "80%" in (await next_event(feed, Notice)).text
    assert (end.status, end.fault) == ("limit", "budget") and f"spend_limit.{limit}" in end.text
    assert 1.2 < (await spent(engine)).cost <= 2
    sent = len(model.requests)
    assert (await session.run("Once more")).fault == "budget" and len(model.requests) == sent


async def test_the_reply_is_capped_to_what_is_left(setup, engine, session, model):
    model.script("ok")
    await setup.apply(engine, model={"price": {"input": 0, "output": 1000}}, spend_limit={"session": 1})
    await session.run("Hello")
    assert (model.requests[0].get("max_tokens") or model.requests[0]["max_completion_tokens"]) in (999, 1000)


async def test_a_limit_holds_across_sessions_and_processes_at_once(setup, engine, model):
    await setup.apply(engine, model=DEAR, spend_limit={"day": 1.5})
    model.respond = lambda body: Reply("ok", delay=0.02)

    async def ask(engine):
        return (await (await engine.new_session()).run("Hello " * 1000)).status

    async with open_engine(setup.config(), workspace=setup.workspace) as other:
        statuses = await asyncio.gather(*(ask(each) for each in (engine, other) * 8))
    assert set(statuses) == {"done", "limit"}
    assert statuses.count("done") == len(model.requests) and (await spent(engine)).cost <= 1.5


async def test_the_owner_is_asked_and_a_yes_buys_one_more_limit(setup, engine, session, model, probe):
    await setup.apply(engine, model=DEAR, spend_limit={"session": 1})
    endless(model)
    with session.events() as feed:
        sent = await session.submit(Input("Go", attended=True))
        for answer in ("yes", "no"):
            question = await next_event(feed, Question)
            assert question.kind == "budget"
            await session.answer(question.id, answer)
    assert (await session.result(sent)).fault == "budget"
    assert 1 < (await spent(engine)).cost <= 2


async def test_a_job_has_a_cap_by_default_which_its_subagents_share(setup, engine, model, probe):
    await setup.apply(engine, model=DEAR)
    endless(model)
    job = await engine.new_session(source="cron", job="nightly")
    child = await engine.new_session(source="subagent", parent=job.id)
    assert (await child.run("Go")).fault == (await job.run("Go")).fault == "budget"
    assert (await spent(engine, root=job.id)).cost <= 2
    assert list(await engine.journal.ledger.totals_by("job", Scope())) == ["nightly"]


async def test_upkeep_without_a_session_counts_as_unattended(setup, engine, model):
    await setup.apply(engine, spend_limit={"unattended_day": 0})
    with pytest.raises(OverBudget):
        await engine.consult("curator", "Be brief.", "Merge these.")
    assert not model.requests


async def test_an_unknown_price_is_shown_as_unknown_and_capped_in_tokens(setup, engine, session, model, probe):
    await setup.apply(engine, model={"price": None}, spend_limit={"session": 1, "unpriced_tokens_per_dollar": 20_000})
    endless(model)
    end = await session.run("Go")
    assert end.fault == "budget" and "unknown" in end.text
    total = await spent(engine)
    assert total.cost == 0 and 10_000 < total.unpriced_tokens <= 20_000
    assert "This conversation: cost unknown" in (await slash(session, "/usage")).text


async def test_a_dropped_stream_is_counted_too(engine, session, model):
    model.script(Reply("First half, second half", cut=True), "Whole.")
    await session.run("Hello")
    assert (await spent(engine)).requests == 2


@pytest.mark.parametrize(("usage", "limit"), [((50_000, 1, 0), 1), ((1, 1, 0), 0.01)], ids=["overspent", "tiny"])
async def test_one_yes_is_enough_under_a_limit_that_was_set_too_low(setup, engine, session, model, usage, limit):
    await setup.apply(engine, model=DEAR)
    model.script(Reply("Before the limit.", usage=usage), "After it.")
    await session.run("One")
    await setup.apply(engine, spend_limit={"day": limit}, approvals={"timeout": 60})
    with session.events() as feed:
        sent = await session.submit(Input("Two", attended=True))
        await session.answer((await next_event(feed, Question)).id, "yes")
    assert (await session.result(sent)).text == "After it."
