import asyncio
import time

import pytest
from msgspec.structs import replace

from famulus.app.compose import open_engine
from famulus.core.entries import Input
from famulus.core.errors import FamulusError
from famulus.core.people import OWNER_HOME, Address
from famulus.core.platforms import Manifest
from famulus.features.health import pinging
from famulus.features.health.gaps import Gaps
from famulus.features.snapshots import damage
from tests.fakes.chat import Call
from tests.gateway.running import gateway_here
from tests.helpers import eventually, said, use

NOON = 1_798_718_400  # 2026-12-31, in UTC


async def test_a_gap_is_told_once_with_its_length_and_the_platforms_that_missed_it(setup, telegram):
    async with open_engine(setup.config()) as engine:
        known = engine.registry.all(Manifest)["telegram"]
        engine.registry.add(replace(known, id="pager", title="Pager", abilities=()))
        await Gaps(engine).beat(NOON)
        await Gaps(engine).beat(NOON + 60)  # a restart
        after = Gaps(engine)
        await after.beat(NOON + 60 + 7500)
        await after.beat(NOON + 75 + 7500)
        (notice,) = await engine.journal.outbox.undelivered(0)
    assert notice.message.to == OWNER_HOME
    assert notice.message.text == (
        "Famulus was not running for 2 hours 5 minutes, from 2026-12-31 12:01 to 2026-12-31 14:06 UTC. "
        "Messages sent meanwhile may have been missed on: Pager. What was sent on Telegram is answered now."
    )


async def test_the_monitor_is_pinged_only_while_all_is_well(setup, engine, monkeypatch):
    monkeypatch.setattr(pinging, "_FIRST_SECONDS", 0)
    requests, status = [], [b"200 OK"]

    async def monitor(reader, writer):
        requests.append((await reader.readuntil(b"\r\n\r\n")).split()[1])
        writer.write(b"HTTP/1.1 %b\r\nContent-Length: 0\r\n\r\n" % status[0])
        writer.close()

    async with await asyncio.start_server(monitor, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/secret-id"
        await setup.apply(engine, health={"ping_url": url, "ping_seconds": 0.01})
        damage.report(engine.config.home, damage.Damage("a bad page", time.time()))
        assert await pinging.trouble(engine) == "the journal is damaged"
        serving = asyncio.create_task(pinging.serve(engine))
        await asyncio.sleep(0.05)
        assert not requests
        damage.report(engine.config.home, None)
        await eventually(lambda: len(requests) > 1)
        status[0] = b"404 Not Found"
        with pytest.raises(FamulusError, match="status 404") as failure:
            await serving
    assert set(requests) == {b"/secret-id"} and "secret-id" not in str(failure.value)


async def test_a_restart_tells_the_chat_and_the_model_of_background_commands(setup, telegram, model):
    async with open_engine(setup.config(), workspace=setup.workspace) as engine:
        session = await engine.new_session(source="telegram")
        model.script(Call("terminal", {"command": "sleep 600", "background": True}), "Started.")
        await session.run(Input("Wait.", reply_to=Address("telegram", "1")))
    async with gateway_here(setup) as gateway:
        await eventually(lambda: any("cut off" in text and "sleep 600" in text for text in telegram.texts(1)))
        session = await gateway.engine.session(session.id)
        model.script("It was cut off.", "Yes.")
        await session.run("Is it done?")
        await session.run("Really?")
    assert said(model.requests[-1]).count("cut off this background command") == 1


async def test_output_that_was_not_kept_is_owned_up_to(session, model):
    result = await use(session, model, "terminal", command="yes 0123456789 | head -c 9000000")
    assert "9,000,000 bytes" in result.text and "All of it" not in result.text


async def test_an_address_whose_variable_is_not_set_only_fails_the_pings(setup, engine, monkeypatch):
    monkeypatch.setattr(pinging, "_FIRST_SECONDS", 0)
    await setup.apply(engine, health={"ping_url": "${PING_URL}"})
    assert "PING_URL" in engine.config.warnings[0]
    with pytest.raises(FamulusError, match="cannot be reached"):
        await pinging.serve(engine)
