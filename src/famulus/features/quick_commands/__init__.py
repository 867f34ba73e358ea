"""Quick commands: the user's own slash commands, from `quick_commands`."""

import shlex
from functools import partial

from msgspec.structs import replace

from famulus.core.errors import BadInput, FamulusError
from famulus.core.host import Command
from famulus.core.settings.agent import QuickCommand
from famulus.engine.clipping import head_and_tail
from famulus.engine.commands import Invocation, Outcome, SlashCommand
from famulus.engine.dispatch import dispatch, is_command
from famulus.engine.engine import Session
from famulus.engine.registry import CommandSource, Registry
from famulus.hosts.run import run
from famulus.support.text import fenced, one_line

OUTPUT_BYTES = 8000


async def quick_commands(session: Session) -> list[SlashCommand]:
    config = session.engine.config
    return [
        SlashCommand(
            name.lstrip("/"),
            quick.description or one_line(quick.target if _is_alias(quick) else quick.command, 60),
            partial(_alias if _is_alias(quick) else _execute, quick),
            owner_only=not _is_alias(quick),
            private=not _is_alias(quick),
        )
        for name, quick in config.settings.quick_commands.items()
        if not config.safe_mode
    ]


def _is_alias(quick: QuickCommand) -> bool:
    return quick.type == "alias" if quick.type else bool(quick.target)


async def _alias(quick: QuickCommand, call: Invocation) -> Outcome:
    """The target checks for itself who may use it."""
    if not quick.target.strip():
        raise BadInput("This quick command has no target. Give it one under quick_commands in config.yaml.")
    if is_command(quick.target):
        wanted, others = _spelling(quick.target.split()[0]), call.engine.config.settings.quick_commands.items()
        if any(_spelling(name) == wanted and _is_alias(other) for name, other in others):
            raise BadInput(f"An alias cannot lead to another, as this one does to {quick.target}. Name the final one.")
    input = replace(call.input, text=f"{quick.target} {call.argument}".strip())
    return await dispatch(call.session, input, call.surface) or Outcome(submit=input)


def _spelling(name: str) -> str:
    return name.lstrip("/").lower().replace("_", "-")


async def _execute(quick: QuickCommand, call: Invocation) -> str:
    """It is the user's own command, so it runs on this machine and outside the sandbox, as a hook does."""
    if not quick.command.strip():
        raise BadInput("This quick command has no command. Give it one under quick_commands in config.yaml.")
    try:
        words = shlex.split(call.argument)
    except ValueError:  # an apostrophe
        words = call.argument.split()
    engine = call.engine
    local = engine.config.settings.terminal.backend == "local"
    host = await engine.host("local", engine.workspace if local else str(engine.config.home.workspace))
    command = Command(f"set -- {shlex.join(words)}\n{quick.command}", unconfined=True)
    done = await run(host, command, timeout=quick.timeout)
    if done.timed_out:
        raise FamulusError(f"It was stopped after {quick.timeout:g} seconds. Raise its timeout to give it longer.")
    output = engine.redactor.redact(done.text)
    if len(output) > OUTPUT_BYTES:
        output = "\n[…]\n".join(head_and_tail(output, OUTPUT_BYTES))
    status = f"It failed with exit code {done.exit_code}." if done.exit_code else ""
    return "\n".join(filter(None, (output.strip() and fenced(output), status))) or "Done, with no output."


def register(registry: Registry) -> None:
    registry.add(CommandSource("quick commands", quick_commands))
