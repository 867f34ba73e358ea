"""Looking after background commands."""

import asyncio
import shlex
from typing import Annotated, Literal

from msgspec.structs import replace

from famulus.core.errors import BadInput
from famulus.core.risk import KINDS, Risk
from famulus.engine.context import ToolContext
from famulus.engine.tool import HIDDEN, Arguments, Output, tool
from famulus.support.text import unix_lines
from famulus.tools.terminal.background import Job, Shells
from famulus.tools.terminal.output import present

Action = Literal["list", "poll", "log", "wait", "kill", "write", "submit", "close"]

_INPUT = ("write", "submit", "close")
_INTERRUPTS = ("\x03", "\x04")
_REPLY_SECONDS = 0.3
_WRITE_SECONDS = 10


async def _assess(ctx: ToolContext, arguments: Arguments) -> Risk:
    """Input is judged with the rest of its line, both as a command and as what the job's program would read."""
    from famulus.safety.shell import classify

    if (action := arguments["action"]) not in _INPUT:
        return Risk("write" if action == "kill" else "read")
    job = ctx.engine.shared(Shells).job(ctx.session.id, arguments["session_id"])
    if action == "close" or arguments["data"] in _INTERRUPTS:
        return Risk("write")
    workspace, text = (await ctx.host()).workspace, unix_lines(job.typed + arguments["data"])
    fed = f"{job.command.strip()} <<< {shlex.quote(text)}"
    readings = [Risk("write"), *(classify(line, workspace, cwd=job.cwd) for line in (text, fed))]
    return replace(
        max(readings, key=lambda risk: KINDS.index(risk.kind)),
        subject=fed,
        local=all(risk.local for risk in readings),
        fetches=any(risk.fetches for risk in readings),
        parts=tuple(part for risk in readings for part in risk.parts),
        unconfined=job.unconfined,
    )


async def _touches(ctx: ToolContext, arguments: Arguments) -> list[str] | None:
    return None if arguments["action"] in _INPUT else []


@tool("terminal", assess=_assess, touches=_touches, advanced=True)
async def process(
    ctx: ToolContext,
    action: Action,
    session_id: str = "",
    data: str = "",
    timeout: int = 0,
    offset: Annotated[int | None, HIDDEN] = None,
    limit: Annotated[int, HIDDEN] = 200,
) -> str | Output:
    """Manage terminal's background commands. wait blocks until one ends, so prefer it to poll. log
    shows the output. write types data, submit adds Enter, close ends the input.
    """
    shells = ctx.engine.shared(Shells)
    if action == "list":
        return "\n".join(job.status for job in shells.jobs(ctx.session.id)) or "There are no background processes."
    job, host = shells.job(ctx.session.id, session_id), await ctx.host()
    if action == "log":
        cut = f" [It printed {job.printed:,} bytes, and only the last {len(job.log):,} were kept.]"
        status = job.status + (cut if job.printed > len(job.log) else "")
        return f"{status}\n{_page(await present(host, bytes(job.log)), offset, max(1, limit))}"
    job.watchers += 1
    try:
        if action == "wait":
            await job.wait(timeout if timeout > 0 else ctx.config.settings.terminal.timeout)
        elif action == "kill":
            await job.process.kill()
            await job.wait(5)
        elif action in _INPUT:
            typed = f"{data}\n" if action == "submit" else data
            await _type(job, None if action == "close" else typed)
            await job.wait(_REPLY_SECONDS)
        status, code = job.status, job.exit_code
    finally:
        job.watchers -= 1
    return Output(f"{status}\n{await present(host, job.take_new()) or '(no new output)'}", exit_code=code)


async def _type(job: Job, text: str | None) -> None:
    if job.ended.is_set():
        raise BadInput(f"{job.status}, so it takes no input.")
    if text is None:
        await job.process.close_stdin()
        return
    if text not in _INTERRUPTS:
        job.typed = "" if _is_complete(job.typed + text) else job.typed + text
    try:
        await asyncio.wait_for(job.process.write(text.encode(errors="replace")), _WRITE_SECONDS)
    except TimeoutError:
        raise BadInput(f"{job.id} is not reading its input, so only part of the data was sent.") from None


def _is_complete(typed: str) -> bool:
    """Whether a shell would have acted on all of it, rather than wait for more."""
    try:
        shlex.split(typed)
    except ValueError:
        return False
    return typed.endswith(("\n", "\r")) and not typed.rstrip().endswith(("\\", "|", "&&"))


def _page(log: str, offset: int | None, limit: int) -> str:
    lines = log.splitlines()
    first = max(0, len(lines) - limit if offset is None else offset)
    shown = lines[first : first + limit]
    if len(shown) == len(lines):
        return log
    return "\n".join(
        [f"[{len(shown)} of {len(lines)} lines from offset {first}; set offset and limit for others]", *shown]
    )
