"""However many people write, only so many hosts stay open."""

import asyncio
import gc
import weakref

import pytest

from famulus.core.errors import Refused
from famulus.core.host import Command
from famulus.engine import hosts
from tests.hosts.helpers import sh


@pytest.mark.slow
async def test_idle_hosts_are_let_go_but_not_a_busy_one_or_the_owners(mechanism, engine, monkeypatch):
    monkeypatch.setattr(hosts, "KEPT", 3)
    monkeypatch.setattr(hosts, "GRACE_SECONDS", 0.2)
    owners, busy = await engine.host(), await engine.host(person="busy", role="member")
    process = await busy.spawn(Command("cat"))
    early = await engine.host(person="early", role="member")
    await early.write(f"{early.workspace}/note", b"kept")
    opened = [weakref.ref(early)]
    del early

    opened += [weakref.ref(await engine.host(person=f"p{number}", role="member")) for number in range(10)]
    async with asyncio.timeout(30):
        while any(host() for host in opened[:-3]):
            await asyncio.sleep(0.1)
            await engine.host()
            gc.collect()

    assert all(host() for host in opened[-3:])
    assert (await engine.host(), await engine.host(person="busy", role="member")) == (owners, busy)
    await process.write(b"still here")
    assert await process.read() == b"still here"
    assert (await sh(await engine.host(person="early", role="member"), "cat note")).text == "kept"


async def test_asking_after_a_missing_file_tells_nothing_of_hidden_ones(mechanism, engine, tmp_path):
    host = await engine.host(person="ada", role="member")
    (tmp_path / "user/present").write_text("private")
    await sh(host, f"ln -s {tmp_path}/user link")

    assert await host.stat(f"{host.workspace}/absent/deeper") is None
    for folder in ("link", "/link", "./link", "absent/../link"):
        for name in ("present", "absent"):
            with pytest.raises(Refused):
                await host.stat(f"{host.workspace}/{folder}/{name}")
