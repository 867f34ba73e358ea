"""The checks that really use the model, the platforms, the MCP servers and the back ends."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import aclosing
from pathlib import Path
from shlex import quote

from famulus.chat.gateway_status import gateway_running
from famulus.config.workspace import resident_workspace
from famulus.core.errors import FamulusError, ModelError
from famulus.core.host import Host
from famulus.core.messages import UserMessage
from famulus.core.model import Completed, Request, ToolSpec
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.features.jobs.jobs import Jobs
from famulus.gateway.link import open_channel
from famulus.hosts.run import run
from famulus.hosts.trial import try_out
from famulus.upkeep.doctor.findings import Finding

CONNECT_SECONDS = 60
_ECHO = ToolSpec("echo", "Echoes a word.", {"type": "object", "properties": {"word": {"type": "string"}}})
_TRIAL = Request(
    "", [UserMessage("Call the echo tool with the word 'ready'. Say nothing else.")], [_ECHO], max_tokens=2048
)


def describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, FamulusError | OSError) else repr(error)


async def model(engine: Engine) -> AsyncIterator[Finding]:
    try:
        main = engine.models.get()
    except FamulusError:
        return  # the local checks say so
    try:
        async with aclosing(engine.meter.stream(main, _TRIAL, session=None, task="doctor")) as deltas:
            *_, reply = [delta async for delta in deltas if isinstance(delta, Completed)]
    except FamulusError as error:
        refused = isinstance(error, ModelError) and error.fault == "auth"
        yield Finding(
            "model", str(error), f"Run `famulus model` to {'give a new key' if refused else 'choose another'}."
        )
        return
    if reply.cut_short:
        problem = f"{main.id} answers, but reached the output limit of this test before it called a tool."
        yield Finding(
            "model", problem, "Try it with a real request. If it rambles, choose another with `famulus model`."
        )
    elif not any(call.name == _ECHO.name for call in reply.message.calls):
        fix = "Choose one that can use tools, with `famulus model`. A local server may need them switched on."
        yield Finding("model", f"{main.id} answers, but did not call the tool that it was asked to.", fix)


async def platforms(engine: Engine) -> AsyncIterator[Finding]:
    """A running gateway's word is taken instead, as a second connection can break its own."""

    async def connect(manifest: Manifest) -> None:
        async with open_channel(engine, manifest) as channel:
            await channel.check()

    if not gateway_running(engine.config.home):
        enabled = {id: connect(m) for id, m in engine.registry.all(Manifest).items() if m.enabled(engine.config)}
        for id, problem in await _failures(enabled):
            yield Finding(f"platform:{id}", problem, f"Run `famulus gateway setup {id}`.")


async def mcp(engine: Engine) -> AsyncIterator[Finding]:
    if engine.config.settings.mcp_servers:
        from famulus.features.mcp.servers import Servers

        for name, problem in await _failures({s.name: s.connect() for s in engine.shared(Servers).current()}):
            fix = f"Mend mcp_servers.{name} and run `famulus mcp test {name}`, or run `famulus mcp remove {name}`."
            yield Finding(f"mcp:{name}", problem, fix)


async def backends(engine: Engine) -> AsyncIterator[Finding]:
    config, terminal = engine.config, engine.config.settings.terminal
    of_jobs = {job.backend for job in await Jobs(engine).all() if job.backend and job.state == "scheduled"}
    for name in sorted({terminal.backend, *of_jobs}):
        try:
            own = name == "local" and (terminal.backend != "local" or not Path(terminal.cwd).expanduser().is_dir())
            host = await engine.host(name, str(config.home.workspace) if own else resident_workspace(config))
            problems = [
                f"Its {step.check} check failed: {step.problem}" async for step in try_out(host) if step.problem
            ]
        except (FamulusError, OSError) as error:
            problems = [str(error)]
        for problem in problems:
            yield Finding(f"backend:{name}", problem, f"Mend its settings, and run `famulus backend test {name}`.")
        if name == "local" and not problems and (finding := await _sandbox(engine, host)):
            yield finding


async def _sandbox(engine: Engine, host: Host) -> Finding | None:
    """A command tries to read a file that is put in the home for the purpose."""
    protection, install = (
        host.protection,
        "On Linux, install bubblewrap. `famulus backend test` shows what is in force.",
    )
    if engine.config.settings.terminal.sandbox == "off":
        return Finding("sandbox", "The sandbox is off.", "Run `famulus config unset terminal.sandbox`.", "warning")
    if not protection.confined:
        return Finding("sandbox", "No sandbox works on this machine, so commands are not confined.", install, "warning")
    with tempfile.NamedTemporaryFile("w", prefix=".famulus-", dir=engine.config.home.root) as bait:
        print(word := os.urandom(8).hex(), file=bait, flush=True)
        if word in (await run(host, f"cat {quote(bait.name)}", timeout=CONNECT_SECONDS)).text:
            fix = f"Keep terminal.cwd and terminal.writable clear of the home. {install}"
            return Finding("sandbox", f"A command in the sandbox ({protection.name}) can read your keys.", fix)
    return None


async def _failures(attempts: Mapping[str, Awaitable[object]]) -> list[tuple[str, str]]:
    timed = (asyncio.wait_for(attempt, CONNECT_SECONDS) for attempt in attempts.values())
    outcomes = zip(attempts, await asyncio.gather(*timed, return_exceptions=True), strict=True)
    return [
        (name, f"No answer in {CONNECT_SECONDS} seconds." if isinstance(error, TimeoutError) else describe(error))
        for name, error in outcomes
        if isinstance(error, BaseException)
    ]


CHECKS = (model, platforms, mcp, backends)
