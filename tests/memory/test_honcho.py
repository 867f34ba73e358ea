import json

import pytest

from famulus.core.entries import Input
from famulus.core.people import Principal
from tests.helpers import said

pytest.importorskip("honcho", reason="needs the honcho extra")
from tests.fakes.honcho import FakeHoncho


@pytest.fixture
def honcho(setup):
    with FakeHoncho() as server:
        setup.env |= {"HONCHO_BASE_URL": server.origin, "HONCHO_API_KEY": server.KEY}
        yield server


async def test_private_turns_are_recorded_and_recalled_for_their_person_only(honcho, setup, engine, session, model):
    model.always("ok")
    await setup.apply(engine, memory={"provider": "honcho"})
    await session.run(f"I keep bees. {honcho.KEY}")
    await (await engine.new_session(shared=True)).run("GROUP")
    await (await engine.new_session()).run(Input("STRANGER", untrusted=True))
    await engine.settle()
    assert [message["peer_id"] for message in honcho.messages] == ["owner", "famulus"]
    assert honcho.KEY not in json.dumps(honcho.messages)

    later = await engine.new_session()
    await later.run("Hello")
    await later.run("Again")
    assert said(model.requests[-1]).count("I keep bees.") == 1
    await (await engine.new_session(person="mail:sam@x.org")).run(Input("Hi", principal=Principal("mail:sam@x.org")))
    await engine.settle()
    assert "bees" not in said(model.requests[-1]) and honcho.messages[-2]["content"] == "Hi"


async def test_a_failing_provider_costs_no_reply(honcho, model, setup, engine, session, caplog):
    model.script("ok")
    setup.env["HONCHO_API_KEY"] = "wrong-key"
    await setup.apply(engine, memory={"provider": "honcho"})
    assert (await session.run("Hello")).status == "done"
    assert "Check HONCHO_API_KEY" in caplog.text


@pytest.mark.slow
def test_setup_proves_the_key_before_saving(honcho, setup, famulus):
    setup.env["HONCHO_API_KEY"] = "wrong-key"
    assert famulus("memory", "setup", "honcho", check=False).returncode == 1
    assert not setup.config().settings.memory.provider
    setup.env["HONCHO_API_KEY"] = honcho.KEY
    famulus("memory", "setup", "honcho")
    assert setup.config().settings.memory.provider == "honcho"
    famulus("memory", "off")
    assert not setup.config().settings.memory.provider
