"""Many requests at once, under one spending limit."""

import asyncio

import pytest

from famulus.core.messages import AssistantMessage, UserMessage
from famulus.core.model import Completed, Request, Retrying, TextDelta, Truncated, Usage
from famulus.engine.meter import DEAR, LONGEST_REPLY_TOKENS, USUAL_REPLY_TOKENS, Meter
from famulus.journal.ledger import Scope
from tests.helpers import eventually


class Slow:
    """Answers nobody until `go` is set. A reply takes `needs` tokens."""

    id = "slow"

    def __init__(self, needs=10, in_a_call=False):
        self.go, self.limits = asyncio.Event(), []
        self._needs, self._in_a_call = needs, in_a_call

    async def stream(self, request):
        self.limits.append(limit := request.max_tokens or LONGEST_REPLY_TOKENS)
        await self.go.wait()
        usage, cut = Usage(100, min(limit, self._needs)), limit < self._needs
        yield TextDelta(text := "part" if cut else "whole")
        if cut and self._in_a_call:
            raise Truncated(self.id, usage)
        yield Completed(AssistantMessage(text), usage, cut)


@pytest.fixture
def meter(engine):
    async def price(model):
        return DEAR

    return Meter(engine.journal, lambda: engine.config, price)


@pytest.fixture(autouse=True)
async def limits(setup, engine):
    await setup.apply(engine, spend_limit={"day": 25, "unattended_day": 25})


def ask(meter, model, **options):
    async def deltas():
        return [each async for each in meter.stream(model, Request("", [UserMessage("Hi")], **options), session=None)]

    return asyncio.create_task(deltas())


async def crowd(meter, model, count, running, **options):
    tasks = [ask(meter, model, **options) for _ in range(count)]
    await eventually(lambda: len(model.limits) >= running)
    return tasks


async def test_a_crowd_is_answered_at_once_and_could_not_pass_the_limit(meter):
    tasks = await crowd(meter, model := Slow(), 50, running=50)
    assert model.limits[:3] == [LONGEST_REPLY_TOKENS] * 3 and model.limits[-1] == USUAL_REPLY_TOKENS
    assert DEAR.cost(Usage(output=sum(model.limits))) <= 25
    model.go.set()
    assert not any(deltas[-1].rationed for deltas in await asyncio.gather(*tasks))
    assert len(model.limits) == 50


@pytest.mark.parametrize("in_a_call", [False, True])
async def test_a_long_reply_in_a_crowd_comes_whole_and_both_tries_are_booked(engine, meter, in_a_call):
    others = await crowd(meter, busy := Slow(), 5, running=5)
    model = Slow(needs=5000, in_a_call=in_a_call)
    model.go.set()
    deltas = await ask(meter, model)
    assert [type(each) for each in deltas] == [TextDelta, Retrying, TextDelta, Completed]
    assert deltas[-1].message.text == "whole" and model.limits == [USUAL_REPLY_TOKENS, LONGEST_REPLY_TOKENS]
    busy.go.set()
    await asyncio.gather(*others)
    await engine.journal.db.write(lambda tx: None)
    assert (await engine.journal.ledger.total(Scope())).usage.output == 5 * 10 + 4000 + 5000


async def test_thinking_keeps_its_room_and_those_who_wait_take_turns(meter, monkeypatch):
    tries, reserve = [], meter._reserve
    monkeypatch.setattr(meter, "_reserve", lambda *order: tries.append(order) or reserve(*order))
    tasks = await crowd(meter, model := Slow(), 100, running=10, reasoning_effort="high")
    await eventually(lambda: len(tries) > 100)
    assert len(model.limits) == 10
    for stopped in tasks[10:15]:  # whoever leaves the queue holds nobody up
        stopped.cancel()
    model.go.set()
    await asyncio.gather(*tasks, return_exceptions=True)
    assert model.limits == [LONGEST_REPLY_TOKENS] * 95
    assert len(tries) <= 3 * 100
