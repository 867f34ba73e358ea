import asyncio
from contextlib import asynccontextmanager

import pytest

from famulus import Input, Registry, tool
from famulus.core.entries import Denied
from famulus.plugin import BeforeTool, Notice, Question, TurnEnded
from tests.fakes.chat import Call
from tests.helpers import next_event, use


@pytest.fixture
def rung(engine):
    times = []

    @tool("door")
    async def ring(ctx) -> str:
        """Ring the bell."""
        times.append(ctx.call_id)
        return "rung"

    engine.registry.add(ring)
    return times


async def crash(_):
    raise KeyError("rules")


async def hang(_):
    await asyncio.Event().wait()


async def leave(_):
    raise SystemExit(1)


def as_handler(registry, guard):
    registry.on(BeforeTool, guard, timeout=0.05)


def as_wrapper(registry, guard):
    @asynccontextmanager
    async def wrapper(action):
        await guard(action)
        yield

    wrapper.__name__ = guard.__name__
    registry.around_tool(wrapper, timeout=0.05)


@pytest.mark.parametrize("register", [as_handler, as_wrapper])
@pytest.mark.parametrize(("guard", "why"), [(crash, "KeyError"), (hang, "over 0.05 seconds"), (leave, "SystemExit")])
async def test_a_guard_that_gives_no_verdict_blocks_the_call(engine, session, model, rung, register, guard, why):
    register(plugin := Registry(), guard)
    engine.registry.merge(plugin)
    with session.events() as feed:
        result = await use(session, model, "ring")
        notice = await next_event(feed, Notice)
    assert result.is_error and not rung
    assert all(guard.__name__ in text and why in text for text in (result.text, notice.text))
    if register is as_handler:
        assert [denied.tool for denied in (await session.transcript()).every(Denied)] == ["ring"]


async def test_a_guard_may_wait_for_the_person_beyond_its_timeout(engine, session, model, rung):
    async def confirm(hook):
        assert await hook.action.context.ask("Ring?") == "yes"

    engine.registry.on(BeforeTool, confirm, timeout=0.3)
    model.script(Call("ring", {}), "Done.")
    with session.events() as feed:
        sent = await session.submit(Input("Ring.", attended=True))
        question = await next_event(feed, Question)
    await asyncio.sleep(0.65)
    await session.answer(question.id, "yes")
    await session.result(sent)
    assert rung


async def test_handlers_run_in_their_declared_order_across_plugins(engine, session, model):
    heard = []
    for order in ("last", "usual", "first"):

        async def hear(_, order=order):
            heard.append(order)

        (plugin := Registry()).on(TurnEnded, hear, order=order)
        engine.registry.merge(plugin)
    model.script("Hello.")
    await session.run("Hello.")
    assert heard == ["first", "usual", "last"]
