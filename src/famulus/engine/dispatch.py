"""Slash commands: finding and running them."""

import re

from msgspec.structs import replace

from famulus.core.entries import Input
from famulus.core.errors import NotFound, Refused
from famulus.core.people import FORGEABLE, Principal
from famulus.engine.commands import Invocation, Outcome, SlashCommand, Surface
from famulus.engine.engine import Session
from famulus.engine.hooks import CommandRan
from famulus.engine.registry import CommandSource
from famulus.engine.toolsets import is_among
from famulus.support.text import did_you_mean, with_plain_words

# A path such as /etc/hosts is not a command.
_COMMAND = re.compile(r"/(\w[\w.-]*)(?:\s+(.*))?", re.DOTALL)


def is_command(text: str) -> bool:
    return _COMMAND.fullmatch(text.strip()) is not None


async def dispatch(session: Session, input: Input, surface: Surface) -> Outcome | None:
    """Run the input as a slash command, or return None if it is not one. Failures are `FamulusError`s."""
    if not (match := _COMMAND.fullmatch(input.text.strip())):
        return None
    name = _plain(match[1])
    command = _find(name, list(session.engine.registry.all(SlashCommand).values()))
    if not command and not (command := _find(name, everything := await _all(session))):
        hint = did_you_mean(f"/{name}", (f"/{command.name}" for command in everything))
        raise NotFound(f"There is no command /{match[1]}.{hint} /help lists them.")
    if command.only_on not in (None, surface):
        raise Refused(f"/{command.name} only works in a {command.only_on}.")
    if not _may_use(session, input.principal, command):
        why = f" {FORGEABLE}" if input.principal.forgeable else ""
        raise Refused(f"Only the owner can use /{command.name}.{why}")
    if command.private and session.info.shared:
        raise Refused(f"What /{command.name} shows is private, so it only works in a direct chat.")
    argument = (match[2] or "").strip()
    result = await command.run(Invocation(session, argument, input, surface))
    await session.engine.emit(CommandRan(session, command.name, argument))
    outcome = Outcome(result) if isinstance(result, str) else result
    if input.reply_to and _is_built_in(command):  # a plugin's answer may use all of Markdown
        return replace(outcome, text=with_plain_words(outcome.text))
    return outcome


async def available(session: Session, principal: Principal, surface: Surface) -> list[SlashCommand]:
    """For help, completion and menus."""
    return [
        command
        for command in await _all(session)
        if command.only_on in (None, surface) and _may_use(session, principal, command)
    ]


def _is_built_in(command: SlashCommand) -> bool:
    return getattr(command.run, "func", command.run).__module__.startswith("famulus.")


def _may_use(session: Session, who: Principal, command: SlashCommand) -> bool:
    if who.has_owner_rights:
        return True
    role = session.config.settings.roles.of(who.role)
    if command.owner_only:
        return command.name in role.may_change and session.info.person == who.id
    return not command.toolset or is_among(role.toolsets, command.toolset)


async def _all(session: Session) -> list[SlashCommand]:
    registry = session.engine.registry
    commands = list(registry.all(SlashCommand).values())
    taken = {name for command in commands for name in (command.name, *command.aliases)}
    for source in registry.all(CommandSource).values():
        commands += [command for command in await source.commands(session) if command.name not in taken]
    return commands


def _find(name: str, commands: list[SlashCommand]) -> SlashCommand | None:
    return next((command for command in commands if name in map(_plain, (command.name, *command.aliases))), None)


def _plain(name: str) -> str:
    """Some chat apps allow no hyphen in a command."""
    return name.lower().replace("_", "-")
