from contextlib import AsyncExitStack

import pytest

from famulus.ui.dashboard.login_sessions import LoginSessions
from famulus.ui.dashboard.serving import serving
from tests.dashboard.visiting import Visitor
from tests.gateway.running import shred


@pytest.fixture
async def origin(setup, engine):
    """A dashboard in this process, whose agent has the `shred` tool."""
    await setup.apply(engine, terminal={"cwd": str(setup.workspace)})
    engine.registry.add(shred)
    async with serving(engine, "127.0.0.1", 0) as served:
        yield served


@pytest.fixture
async def visitor(origin, engine):
    """Makes HTTP clients, signed in as the person who is named."""
    async with AsyncExitStack() as stack:

        async def make(person=""):
            client = await stack.enter_async_context(Visitor(origin))
            if person:
                await client.sign_in(await LoginSessions(engine).link(origin, person))
            return client

        yield make


@pytest.fixture
async def owner(visitor):
    return await visitor("owner")
