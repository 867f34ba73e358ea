import asyncio
import time

import pytest
from msgspec.structs import replace

from famulus.app.compose import open_engine
from famulus.core.errors import FamulusError
from famulus.core.people import OWNER_HOME
from famulus.core.platforms import Manifest
from famulus.features.health import pinging
from famulus.features.health.gaps import Gaps
from famulus.features.snapshots import damage
from tests.helpers import eventually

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
