"""What every back end promises."""

import asyncio
import os
from shlex import quote

import pytest

from famulus.core.errors import NotFound
from famulus.core.host import Command
from famulus.hosts.run import finish
from famulus.tools.terminal import state
from tests.hosts.helpers import nap, sh

HEAVY = ["landlock", "unconfined", "ssh", "apptainer", "docker", "docker-engine", "modal", "daytona", "vercel"]
SITES = ["local", *(pytest.param(name, marks=pytest.mark.slow) for name in HEAVY)]
AWKWARD = "a b 'c' \"d\" $e `f` \\g *\n-h é 日本 🙂"

pytestmark = pytest.mark.parametrize("site", SITES, indirect=True)


async def is_running_on(host, sleeper):
    pattern = f"^sleep.{sleeper.split()[1]}"
    return bool((await sh(host, f"grep -las {pattern} /proc/[0-9]*/cmdline")).output)


async def eventually_on(host, sleeper, running):
    async with asyncio.timeout(30):
        while await is_running_on(host, sleeper) != running:
            await asyncio.sleep(0.05)


async def test_commands(site):
    host = await site.open(env={"MY_TOKEN": "hidden", "NAMED": AWKWARD}, env_passthrough=("NAMED",))
    done = await sh(host, Command(f'printf %s {quote(AWKWARD)} "$A$MY_TOKEN" "$NAMED"', env={"A": AWKWARD}))
    assert (done.text, done.exit_code) == (AWKWARD * 3, 0)
    done = await sh(host, Command("pwd; echo bad >&2; exit 255", merge_stderr=False))
    assert (done.text, done.errors, done.exit_code) == (f"{host.workspace}\n", b"bad\n", 255)
    data = bytes(range(256)) * 4000
    assert (await sh(host, "cat", stdin=data)).output == data
    done = await sh(host, "seq 1000000", limit=1000)
    assert (done.output[:2], done.output[-8:], done.dropped) == (b"1\n", b"1000000\n", 6_888_896 - 1000)
    with pytest.raises(NotFound):
        await sh(host, Command("true", cwd=f"{host.workspace}/absent"))

    process = await host.spawn(Command("[ -t 0 ] && read -r word </dev/tty && echo got-$word", pty=True))
    await process.write(b"it\n")
    output = b""
    while piece := await process.read():
        output += piece
    assert (b"got-it" in output, await process.wait()) == (True, 0)

    command, fence = state.reporting(f"mkdir é; cd é; export A={quote(AWKWARD)}", "", {}, unconfined=False)
    after = state.read_report((await sh(host, command)).errors, fence)
    assert (after.cwd, after.exports["A"]) == (f"{host.workspace}/é", AWKWARD)


@pytest.mark.slow
async def test_a_host_is_idle_only_once_all_that_it_started_has_ended(site):
    host = await site.open()
    assert await host.is_idle()
    await sh(host, "(until [ -e enough ]; do sleep 0.1; done) >/dev/null 2>&1 &")
    assert not await host.is_idle()
    await host.write(f"{host.workspace}/enough", b"")
    async with asyncio.timeout(30):
        while not await host.is_idle():
            await asyncio.sleep(0.05)


@pytest.mark.slow
async def test_endings(site):
    host, lingering, stray, cancelled = await site.open(), nap(), nap(), nap()
    assert (await sh(host, f"{lingering} & echo back")).text == "back\n"
    process = await host.spawn(Command(f"echo begun; trap '' TERM; (setsid {stray} &); sleep 600"))
    await eventually_on(host, stray, True)
    done = await finish(process, timeout=0.2)
    assert (done.text, done.timed_out) == ("begun\n", True)
    await eventually_on(host, stray, False)
    task = asyncio.create_task(sh(host, f"{cancelled} | cat"))
    await eventually_on(host, cancelled, True)
    task.cancel()
    await asyncio.wait([task])
    await eventually_on(host, cancelled, False)
    assert await is_running_on(host, lingering)


async def test_files(site):
    host, data = await site.open(), os.urandom(300_000)
    path = f"{host.workspace}/new folder/{AWKWARD}"
    assert await host.stat(path) is None
    await host.write(path, data)
    assert await host.read(path) == data
    assert await host.read(path, start=10, limit=5) == data[10:15]
    assert ((info := await host.stat(path)).size, info.is_dir) == (len(data), False)
    assert info.modified_ns > 10**18
    assert (await host.stat(host.workspace)).is_dir

    await sh(host, "echo old > tool; chmod 750 tool; ln -s tool link")
    await host.write(f"{host.workspace}/link", b"")
    await host.remove(f"{host.workspace}/link")
    assert (await sh(host, "stat -c '%a %s' tool; ls -A")).text == "750 0\nnew folder\ntool\n"
    for call in (host.read, host.remove):
        with pytest.raises(FileNotFoundError):
            await call(f"{host.workspace}/link")
    with pytest.raises(IsADirectoryError):
        await host.read(host.workspace)
    with pytest.raises(IsADirectoryError):
        await host.write(f"{host.workspace}/new folder", b"x")

    (skill := site.folder / "user/.famulus/skills/my skill").mkdir(parents=True)
    for version in ("one", "three"):
        (skill / "run.sh").write_text(f"echo {version}")
        assert (await sh(host, f"bash {quote(await host.expose(str(skill)))}/run.sh")).text == f"{version}\n"
    assert (await sh(host, f"cat {quote(await host.keep('s/out.txt', b'kept'))}")).text == "kept"

    await host.aclose()
    assert await (await site.open()).read(path) == data
