import asyncio
import gc
import weakref

import pytest

from famulus import tool
from famulus.core.host import Command
from famulus.engine import hosts
from tests.fakes.chat import Call
from tests.helpers import eventually, offered


@pytest.fixture(autouse=True)
def _no_grace(monkeypatch):
    monkeypatch.setattr(hosts, "GRACE_SECONDS", 0.01)


def closings(*resources):
    """A list that each resource joins when it has been closed."""
    closed = []

    def watch(resource, close):
        async def aclose():
            await close()
            closed.append(resource)

        resource.aclose = aclose

    for resource in resources:
        watch(resource, resource.aclose)
    return closed


async def test_reloads_leave_no_catalogue_or_host_behind(setup, engine, session, model):
    replaced = []
    for number in range(5):
        model.script("Hello.")
        await session.run("Hello.")
        replaced += [weakref.ref(engine.models), weakref.ref(await session.host())]
        await setup.apply(engine, terminal={"timeout": 100 + number})

    def all_are_gone():
        gc.collect()
        return not any(ref() for ref in replaced)

    await eventually(all_are_gone)


async def test_a_reload_closes_nothing_under_a_running_turn(setup, engine, session, model):
    began, go_on = asyncio.Event(), asyncio.Event()

    @tool("door")
    async def linger(ctx) -> str:
        """Take a while."""
        began.set()
        await go_on.wait()
        return "done"

    engine.registry.add(linger)
    closed = closings(engine.models, await session.host())
    model.script(Call("linger", {}), "Done.")
    sent = await session.submit("Go.")
    await began.wait()
    await setup.apply(engine, terminal={"timeout": 100})
    await asyncio.sleep(0.1)
    assert not closed
    go_on.set()
    assert (await session.result(sent)).status == "done"
    await eventually(lambda: len(closed) == 2)


async def test_a_replaced_host_stays_until_its_background_command_ends(setup, engine):
    closed = closings(host := await engine.host())
    process = await host.spawn(Command("until [ -e stop ]; do sleep 0.02; done"))
    await setup.apply(engine, terminal={"timeout": 100})
    await asyncio.sleep(0.1)
    assert not closed
    (setup.workspace / "stop").touch()
    assert await process.wait() == 0
    await eventually(lambda: closed)


async def test_a_conversation_gains_a_tool_that_is_set_up_later(setup, engine, session, model):
    @tool("door", missing=lambda config: "" if config.settings.timezone else "a key")
    async def unlock(ctx) -> str:
        """Open the door."""
        return "open"

    engine.registry.add(unlock)
    model.always("Hello.")
    for zone in ("", "Europe/London", ""):
        await setup.apply(engine, timezone=zone)
        await session.run("Hello.")
    before, gained, lost = model.requests
    assert "unlock" not in offered(before) and "unlock" in offered(gained)
    assert lost["tools"] == gained["tools"]  # the provider's cache holds
