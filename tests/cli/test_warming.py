"""A local model reads the start of the prompt while the user types, and shows how far it is."""

import pytest

from famulus.core.model import Preparing
from famulus.features.models.warming import warm
from famulus.journal.ledger import Scope
from tests.cli.test_repl import Terminal
from tests.cli.test_tui import full_screen
from tests.fakes.chat import FakeModel
from tests.gateway.running import gateway_here
from tests.helpers import eventually, next_event


@pytest.fixture
def local(setup, model):
    setup.configure(model={"provider": "llamacpp"})
    model.respond = lambda body: "Hello there."
    return model


def start_of(request):
    return request["messages"][0], request["tools"]


async def test_the_repl_warms_the_start_of_its_first_request(local, setup):
    with Terminal(setup) as terminal:
        await eventually(lambda: local.requests)
        terminal.type("Good morning\r")
        terminal.expect("Hello there.")
    warming, real = local.requests
    assert start_of(warming) == start_of(real)
    assert warming["max_tokens"] == 1


async def test_the_full_screen_warms_without_a_trace_and_shows_progress(local, session):
    async with full_screen(session) as user:
        await eventually(lambda: local.requests)
        # Published again each time, since the end of the warming clears it.
        await eventually(lambda: session.publish(Preparing(64, 1200)) or "the prompt: 64 of 1,200 tokens" in user.text)
        session.publish(Preparing(1200, 1200))
        await eventually(lambda: "Reading" not in user.text)
    assert not await session.history()
    assert await session.engine.journal.ledger.total(Scope()) == await session.engine.journal.ledger.total(Scope("no"))


async def test_the_gateway_warms(local, setup):
    async with gateway_here(setup, connected=False):
        await eventually(lambda: local.requests)
    assert local.requests[0]["tools"]


async def test_a_hosted_model_is_left_alone(session, model):
    await warm(session)
    assert not model.requests


async def test_a_failure_is_silent_and_no_fallback_is_asked(setup, engine, session):
    with FakeModel() as paid, session.events() as feed:
        fallback = {"provider": "custom", "model": paid.MODEL, "base_url": paid.url}
        missing = {"provider": "local", "default": "missing-1b", "base_url": ""}
        await setup.apply(engine, model=missing, fallback_providers=[fallback])
        await warm(session)
        session.publish(marker := Preparing(1, 1))
        assert not paid.requests and await next_event(feed, object) is marker
        paid.script("From afar.")
        assert (await session.run("Hello")).text == "From afar."
