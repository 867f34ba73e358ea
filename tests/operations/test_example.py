"""The operation that CONTRIBUTING.md shows, and the forms that the dashboard makes of all of them."""

import asyncio
import json

import pytest
from playwright.async_api import expect

from famulus.engine.operation import Operation
from tests.dashboard.test_browser import page
from tests.helpers import slash
from tests.test_docs import install

__all__ = ["page"]


@pytest.fixture
def setup(setup):
    install(setup, "An operation")
    return setup


async def test_one_function_works_from_all_three_front_ends(famulus, session, owner):
    assert (await slash(session, "/shopping add rye bread --count 2")).text == "To buy: 2 rye bread."
    assert 'hx-post="/api/operations/shopping/add"' in (await owner.get("/commands")).text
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


@pytest.mark.slow
async def test_its_form_shows_the_result_as_text(page, origin):
    await page.goto(f"{origin}/commands")
    form = page.locator("#command-shopping-add")
    await form.locator("summary").click()
    await form.get_by_label("item").fill("<b>milk</b>")
    await form.get_by_role("button").click()
    await expect(form.locator("output")).to_have_text("To buy: 1 <b>milk</b>.")
