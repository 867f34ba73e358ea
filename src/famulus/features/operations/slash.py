"""Operations as slash commands. A line is read as people type in a chat, where an apostrophe opens no quotation."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from famulus.engine.commands import Invocation, SlashCommand
from famulus.engine.operation import AnyOperation, Caller, Group, Operation, Parameter, Result, WrongUsage
from famulus.engine.registry import Registry
from famulus.support.text import did_you_mean, fenced, one_line

# Phones curl quotes, and make one dash of two.
_QUOTED = re.compile(r"""(?:["“„«](.*?)["“”»]|['‘](.*?)['’])(?:\s+|$)""", re.DOTALL)
_WORD = re.compile(r"(\S*)\s*")
_FLAG = re.compile(r"(?<!\S)(?:--|—)([a-z][a-z-]*)(?:=|\s+|$)")


def slash_commands(registry: Registry) -> Iterator[SlashCommand]:
    """One for each first word of the operations' names."""
    grouped: dict[str, list[AnyOperation]] = defaultdict(list)
    for each in registry.all(Operation).values():
        grouped[each.group].append(each)
    for name, operations in grouped.items():
        if not (offered := [each for each in operations if not each.shell_only]):
            continue
        group = registry.all(Group).get(name) or Group(name, offered[0].help)
        needs = {each.needs for each in offered} - {"owner"}
        verbs = " | ".join(each.verb for each in offered if each.verb)
        yield SlashCommand(
            group.slash or name,
            group.help.partition("\n")[0],
            partial(_run, group, operations),
            usage=group.usage or (f"[{verbs}]" if verbs else _usage(offered[0])),
            owner_only=not needs,
            toolset=needs.pop() if len(needs) == 1 else "",
        )


async def _run(group: Group, operations: list[AnyOperation], call: Invocation) -> str:
    command, line = f"/{group.slash or group.name}", group.expand(call.argument) if group.expand else call.argument
    verbs = {verb: each for each in operations for verb in (each.verb, *each.aliases) if verb}
    default = next((each for each in operations if each.default), None)
    verb, rest = first_word(line)
    if chosen := verbs.get(verb.lower()):
        line = rest
    elif default and (not line or not default.verb or _FLAG.match(line)):
        chosen = default
    else:
        forms = "\n".join(f"- `{_form(command, each)}` {each.help}" for each in operations if not each.shell_only)
        if verb.lower() in ("", "help"):
            return forms
        raise WrongUsage(f"{command} has no '{one_line(verb, 40)}'.{did_you_mean(verb, verbs)} Use:\n{forms}")
    try:
        caller = Caller.in_conversation(call.session, call.input, "slash")
        return as_markdown(await chosen.run(caller, _parse(chosen, line)))
    except WrongUsage as error:
        raise WrongUsage(f"{error} Use {_form(command, chosen)}") from None


def as_markdown(result: Result) -> str:
    quoted = result.quoted and fenced(result.quoted, result.syntax)
    warnings = [warning for warning in result.warnings if warning not in result.text]
    question = result.question and f"{result.question} To go ahead, send the same with --yes at the end."
    return "\n".join(filter(None, (quoted, result.text, *warnings, result.failure, question))) or "Done."


def first_word(text: str) -> tuple[str, str]:
    """A word or a quoted phrase, and the rest."""
    match = _QUOTED.match(text) or _WORD.match(text)
    assert match
    return match[match.lastindex or 0], text[match.end() :]


def _parse(operation: AnyOperation, line: str) -> dict[str, Any]:
    typed: dict[str, Any] = {}
    arguments = [each for each in operation.parameters if each.positional]
    options = {
        flag: (each, not negated)
        for each in operation.parameters
        if not each.positional
        for pair in each.flags
        for negated, flag in enumerate(pair.split("/"))
    }
    while line:
        flag = _FLAG.match(line)
        if flag and f"--{flag[1]}" in options:
            (parameter, on), line = options[f"--{flag[1]}"], line[flag.end() :]
            if parameter.kind is bool and not flag[0].endswith("="):
                typed[parameter.name] = on
                continue
            if not line:
                raise WrongUsage(f"--{flag[1]} needs a value.")
            value, line = first_word(line)
        elif not arguments or (flag and not arguments[0].prose):
            raise WrongUsage(f"'{one_line(first_word(line)[0], 40)}' was not expected.")
        else:
            parameter = arguments[0] if arguments[0].many else arguments.pop(0)
            value, line = first_word(line) if arguments else _last_argument(parameter, line)
        typed[parameter.name] = [*typed.get(parameter.name, ()), value] if parameter.many else value
    return typed


def _last_argument(parameter: Parameter, line: str) -> tuple[str, str]:
    """It needs no quotes to be several words long."""
    word, rest = first_word(line)
    if _QUOTED.match(line) and (not rest or _FLAG.match(rest)):
        return word, rest
    if not parameter.prose and (flag := _FLAG.search(line)):
        return line[: flag.start()].strip(), line[flag.start() :]
    return line, ""


def _form(command: str, operation: AnyOperation) -> str:
    return " ".join(filter(None, (command, operation.verb, _usage(operation))))


def _usage(operation: AnyOperation) -> str:
    shown = [each for each in operation.parameters if not each.hidden]
    words = [each.metavar if each.required else f"[{each.metavar}]" for each in shown if each.positional]
    options = [
        f"[{each.flags[-1]}]" if each.kind is bool else f"[{each.flags[-1]} {each.metavar}]"
        for each in shown
        if not each.positional
    ]
    return " ".join(words + (options if len(options) <= 3 else ["[OPTIONS]"]))
