"""Running shell commands on the session's host."""

import re
import shlex
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from hashlib import sha256
from itertools import pairwise
from posixpath import basename, dirname, join, normpath, splitext
from typing import Annotated

from msgspec.structs import replace

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.host import HOME_NAMES, Command, Host, Process, with_home
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.registry import Registry
from famulus.engine.tool import HIDDEN, Arguments, Brief, Output, tool
from famulus.hosts.run import DEFAULT_LIMIT, finish
from famulus.tools.cut_off import on_record
from famulus.tools.terminal import state
from famulus.tools.terminal.background import Job, Shells
from famulus.tools.terminal.output import Ticker, other_name, present, sandbox_advice
from famulus.tools.terminal.processes import process

_DENIED_QUIETLY = ("Read-only file system", "could not write config file")
"""A command may go on after these and end well, as `git push -u` does."""
_FROM_OUTSIDE = re.compile(r"(?i)://(?!/|(localhost|127\.0\.0\.1|\[::1\])(?![\w.@-]))|no_?proxy|\b(himalaya|mutt)\b")
"""What the proxy might not report: a registry's page, a way round it, and stored mail."""
_NOT_FOUND = 127
_LARGEST_NAMED = 2**24
_LONGEST = 100_000
"""Bytes. Linux passes no argument or variable over 128 KB to a program."""


async def _assess(ctx: ToolContext, arguments: Arguments) -> Risk:
    from famulus.safety.shell import classify

    host, command = await ctx.host(), arguments["command"]
    if not command.strip() or "\0" in command:
        raise BadInput("command must be a bash command, without NUL characters.")
    if len(command.encode(errors="replace")) > _LONGEST:
        raise BadInput(f"command is over {_LONGEST:,} bytes. Put the text in a file with write_file, and use that.")
    if arguments["workdir"]:
        command = f"cd {shlex.quote(await ctx.resolve(arguments['workdir']))} && {command}"
    risk = classify(command, host.workspace, cwd=ctx.session.cwd or host.workspace)
    if not _leaves_sandbox(host, arguments["outside_sandbox"]):
        if host.protection.network == "ask" and not _FROM_OUTSIDE.search(command):
            return replace(risk, fetches=False)  # The proxy tells if it does fetch anything.
        return risk
    folder = await ctx.resolve(arguments["workdir"] or ".")
    return replace(risk, unconfined=True, contents=await _contents(host, arguments["command"], folder))


async def _contents(host: Host, command: str, folder: str) -> str:
    """A digest of the files that a command names, so that a grant for `sh deploy.sh` is one for that script."""
    words = re.split(r"""[\s;&|<>()=`'"]+""", command)
    with suppress(ValueError):
        words += shlex.split(command)
    paths = [with_home(word, host) for word in dict.fromkeys(words) if word]
    folders = [folder, *(join(folder, path) for before, path in pairwise(command.split()) if before == "cd")]
    digests = []
    for path in dict.fromkeys(normpath(join(each, path)) for each in folders for path in paths):
        with suppress(OSError, Refused):  # What the sandbox hides, a command in it cannot have changed.
            if (found := await host.stat(path)) and not found.is_dir:
                data = await host.read(path) if found.size <= _LARGEST_NAMED else repr(found).encode()
                digests.append(sha256(data).hexdigest())
    return sha256("".join(digests).encode()).hexdigest()[:32] if digests else ""


async def _anything(ctx: ToolContext, arguments: Arguments) -> None:
    return None


def _placing(program: str, source: str, destination: str) -> Arguments:
    """Nothing is overwritten. From photo.jpg, `album` is a folder, and `photo` a new name."""
    several, (stem, ending), name = "*" in source, splitext(basename(source)), basename(destination)
    into = several or not name or (ending and "." not in name and name != stem)
    folder = destination if into else dirname(destination)
    command = f"{program} -- {_word(source, pattern=several)} {_word(destination)}"
    return {"command": f"mkdir -p -- {_word(folder)} && {command}" if folder else command}


def _word(path: str, *, pattern: bool = False) -> str:
    first, _, rest = path.partition("/")
    home, path = ("~/", rest) if first in HOME_NAMES else ("", path)
    return home + "*".join(part and shlex.quote(part) for part in (path.split("*") if pattern else [path]))


_FROM_TO = ("source", "destination")
_BRIEFS = (
    Brief("terminal", "Run a bash command or a script.", ("command",)),
    Brief("move_file", "Rename a file, or move files into a folder.", _FROM_TO, partial(_placing, "mv -nv")),
    Brief("copy_file", "Copy a file.", _FROM_TO, partial(_placing, "cp -Rnv")),
)


@tool("terminal", assess=_assess, touches=_anything, briefs=_BRIEFS)
async def terminal(
    ctx: ToolContext,
    command: str,
    background: bool = False,
    timeout: int = 0,
    pty: bool = False,
    watch_patterns: list[str] | None = None,
    outside_sandbox: bool = False,
    workdir: Annotated[str, HIDDEN] = "",
    notify_on_complete: Annotated[bool, HIDDEN] = True,
) -> Output:
    """Run a bash command; cd and exports persist. It is killed after timeout seconds. Use background for servers
    and long jobs, with pty for programs that prompt: you are told when it ends or prints one of watch_patterns.
    outside_sandbox asks the user to let this one command use their credentials and write anywhere (git push, sudo).
    """
    if timeout < 0:
        raise BadInput("timeout must be a positive number of seconds.")
    host, shells, session = await ctx.host(), ctx.engine.shared(Shells), ctx.session
    unconfined = _leaves_sandbox(host, outside_sandbox)
    # The user approved the command that they saw, not a PATH or the like that was exported in the sandbox.
    exports = {} if unconfined else shells.exports(session.id)
    cwd = await ctx.resolve(workdir or ".")

    if background:
        shells.make_room(session.id)
        async with AsyncExitStack() as held:
            await held.enter_async_context(on_record(ctx, command))
            if unconfined or not host.protection.watched:
                await _keep_undoable(ctx, held, command)
            process = await _spawn(ctx, state.plain(command, cwd, exports, pty=pty, unconfined=unconfined))
            shells.add(job := Job(ctx, command, cwd, process, unconfined=unconfined))
            patterns = list(filter(None, watch_patterns or ()))
            ctx.engine.spawn(job.follow(held.pop_all(), patterns, timeout or None, notify=notify_on_complete), job.id)
        started = f"Started in the background as session_id {job.id}. Use `process` to wait for, read or kill it."
        return Output("\n".join([started, *await host.news()]))

    seconds = timeout or ctx.config.settings.terminal.timeout
    if pty:  # A terminal has no second stream for the report.
        prepared, fence = state.plain(command, cwd, exports, pty=True, unconfined=unconfined), b"\0"
    else:
        prepared, fence = state.reporting(command, cwd, exports, unconfined=unconfined)
    with closing(Ticker(ctx.progress)) as ticker:
        done = await finish(await _spawn(ctx, prepared), timeout=seconds, watch=ticker.add)
    after = state.read_report(done.errors, fence)
    lines = [await present(host, done.output), after.remark.strip(), *await host.news()]
    if done.dropped:
        lines.append(
            f"[It printed {DEFAULT_LIMIT + done.dropped:,} bytes, and only the first and last "
            f"{DEFAULT_LIMIT // 2**21} MB were kept. To have all of it, send the output to a file.]"
        )
    if not unconfined:
        shells.export(session.id, after.exports)
    if after.cwd not in ("", cwd) and not workdir:
        await session.set_cwd(after.cwd)
        lines.append(f"[Now in {after.cwd}]")
    if done.timed_out:
        lines.append(f"[Timed out after {seconds:g} s and killed. Raise timeout, or use background=true.]")
    elif done.exit_code:
        lines.append(f"[Exit code {done.exit_code}]")
    if done.exit_code == _NOT_FOUND:
        lines.append(await other_name(host, lines[0], exports.get("PATH")))
    if not unconfined and (done.exit_code or any(words in lines[0][-500:] for words in _DENIED_QUIETLY)):
        lines.append(sandbox_advice(host, lines[0]))
    return Output("\n".join(filter(None, lines)), is_error=done.timed_out, exit_code=done.exit_code)


async def _spawn(ctx: ToolContext, command: Command) -> Process:
    host = await ctx.host()
    try:
        return await host.spawn(command)
    except NotFound as error:
        if command.cwd != ctx.session.cwd:
            raise
        await ctx.session.set_cwd(host.workspace)
        raise NotFound(f"{error} Nothing was run, and you are now in {host.workspace}.") from error


async def _keep_undoable(ctx: ToolContext, held: AsyncExitStack, command: str) -> None:
    """The call's own snapshots end when the call returns, before a background command has done its work."""
    from famulus.safety.checkpoints import Action, with_writable_folders
    from famulus.safety.shell import classify

    host = await ctx.host()
    if ctx.config.settings.checkpoints.enabled and classify(command).kind != "read":
        label, root = ctx.engine.redactor.redact(command)[:500], await ctx.session.root()
        action = Action(label, ctx.session.id, call=ctx.call_id, background=True, conversation=root.id)
        workspace = await with_writable_folders(host, ctx.config)
        await held.enter_async_context(workspace.record(action))


def _leaves_sandbox(host: Host, asked: bool) -> bool:
    return asked and host.name == "local" and host.protection.confined


def register(registry: Registry) -> None:
    registry.add(terminal, process)
