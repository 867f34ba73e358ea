"""The operation that CONTRIBUTING.md shows, and the forms that the dashboard makes of all of them."""

import asyncio
import json

import pytest

from famulus.engine.operation import Operation
from tests.helpers import slash
from tests.test_docs import install


@pytest.fixture
def setup(setup):
    install(setup, "An operation")
    return setup


async def test_one_function_works_from_all_three_front_ends(famulus, session, owner):
    assert (await slash(session, "/shopping add rye bread --count 2")).text == "To buy: 2 rye bread."
    assert 'data-post="/api/operations/shopping/add"' in (await owner.get("/commands")).text
    assert (await owner.do("operations/shopping/add", item="rye bread"))["message"] == "To buy: 3 rye bread."
    done = await asyncio.to_thread(famulus, "shopping", "add", "rye bread", "--count", 2, "--json")
    assert json.loads(done.stdout) == {"rye bread": 5}


async def test_whatever_only_reads_answers_the_dashboard(engine, owner):
    for each in engine.registry.all(Operation).values():
        if each.effect == "read" and not each.shell_only and all(not p.positional for p in each.parameters):
            assert (await owner.do(f"operations/{each.name.replace(' ', '/')}"))["message"], each.name
    await owner.do("operations/cron/tick", 403)
    await owner.do("operations/cron/runs", 400, limit="many")
    await owner.do("operations/no/such", 404)
