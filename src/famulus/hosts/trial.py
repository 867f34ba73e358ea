"""An end-to-end check of a back end."""

import os
import statistics
import time
from collections.abc import AsyncIterator
from shlex import quote

from msgspec import Struct

from famulus.core.errors import FamulusError
from famulus.core.host import Command, Host
from famulus.hosts.run import run

_SECONDS = 120


class Step(Struct, frozen=True):
    check: str
    milliseconds: float
    problem: str = ""


async def latency(host: Host, rounds: int) -> float:
    """The median milliseconds of a command that does nothing."""
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        await run(host, ":", timeout=_SECONDS)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


async def try_out(host: Host) -> AsyncIterator[Step]:
    """Raises if nothing can be run at all."""
    started = time.perf_counter()
    await run(host, ":", timeout=_SECONDS)
    yield Step("connect", (time.perf_counter() - started) * 1000)
    checks = {"command": _command, "files": _files, "terminal": _terminal, "stopping": _stopping}
    for name, check in checks.items():
        started = time.perf_counter()
        try:
            problem = await check(host)
        except (FamulusError, OSError) as error:
            problem = str(error)
        yield Step(name, (time.perf_counter() - started) * 1000, problem)
    yield Step("latency", await latency(host, 9))


async def _command(host: Host) -> str:
    text = 'it\'s "quoted" $é'
    done = await run(host, f"printf %s {quote(text)}; cat; exit 7", timeout=_SECONDS, stdin=b"!")
    return "" if (done.text, done.exit_code) == (f"{text}!", 7) else f"exit code {done.exit_code}: {done.text[:200]}"


async def _files(host: Host) -> str:
    path, data = f"{host.workspace}/.famulus-test-{os.urandom(4).hex()}", os.urandom(100_000)
    await host.write(path, data)
    try:
        copies = await host.read(path), (await run(host, f"cat {quote(path)}", timeout=_SECONDS)).output
    finally:
        await host.remove(path)
    return "" if copies == (data, data) else "a file did not come back as it was written"


async def _terminal(host: Host) -> str:
    done = await run(host, Command("[ -t 1 ]", pty=True), timeout=_SECONDS)
    if not done.exit_code:
        return ""
    return done.text.strip() or "commands get no terminal"


async def _stopping(host: Host) -> str:
    process = await host.spawn(Command("sleep 60"))
    await process.kill()
    return "" if await process.wait() else "a command could not be stopped"
