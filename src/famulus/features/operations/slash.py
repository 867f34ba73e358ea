"""Operations as slash commands. A line is read as people type in a chat, where an apostrophe opens no quotation."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from famulus.core.entries import Outgoing
from famulus.engine.commands import Invocation, Outcome, SlashCommand
from famulus.engine.operation import AnyOperation, Caller, Group, Operation, Parameter, Result, WrongUsage
from famulus.engine.parts import Parts
from famulus.support.text import did_you_mean, fenced, one_line, with_plain_words

# Phones curl quotes, and make one dash of two.
_QUOTED = re.compile(r"""(?:["“„«](.*?)["“”»]|['‘](.*?)['’])(?:\s+|$)""", re.DOTALL)
_WORD = re.compile(r"(\S*)\s*")
_FLAG = re.compile(r"(?<!\S)(?:--|—)([a-z][a-z-]*)(?:=|\s+|$)")


class Family:
    """The operations whose names begin with the same word, which make one slash command."""

    def __init__(self, group: Group, operations: list[AnyOperation]) -> None:
        self.group, self.operations, self.name = group, operations, group.slash or group.name
        self._verbs = {verb: each for each in operations for verb in (each.verb, *each.aliases) if verb}

    def has_verb(self, line: str) -> bool:
        return first_word(line)[0].lower() in self._verbs

    def read(self, line: str) -> tuple[AnyOperation, dict[str, Any]] | None:
        """The operation that a line asks for, with its arguments as typed. None if it asks for help."""
        line = self.group.expand(line) if self.group.expand else line
        default = next((each for each in self.operations if each.default), None)
        verb, rest = first_word(line)
        if chosen := self._verbs.get(verb.lower()):
            line = rest
        elif default and (not line or not default.verb or _FLAG.match(line)):
            chosen = default
        elif verb.lower() in ("", "help"):
            return None
        else:
            hint = did_you_mean(verb, self._verbs)
            raise WrongUsage(f"/{self.name} has no '{one_line(verb, 40)}'.{hint} Use:\n{self.forms()}")
        with self.advising(chosen):
            return chosen, _parse(chosen, line)

    def forms(self) -> str:
        offered = (each for each in self.operations if not each.shell_only)
        return "\n".join(f"- `{_form(self.name, each)}` {each.help}" for each in offered)

    @contextmanager
    def advising(self, operation: AnyOperation) -> Iterator[None]:
        try:
            yield
        except WrongUsage as error:
            raise WrongUsage(f"{error} Use {_form(self.name, operation)}") from None


def families(registry: Parts) -> dict[str, Family]:
    grouped: dict[str, list[AnyOperation]] = defaultdict(list)
    for each in registry.all(Operation).values():
        grouped[each.group].append(each)
    found = (
        Family(registry.all(Group).get(name) or Group(name, offered[0].help), operations)
        for name, operations in grouped.items()
        if (offered := [each for each in operations if not each.shell_only])
    )
    return {family.name: family for family in found}


def slash_commands(registry: Parts) -> Iterator[SlashCommand]:
    for name, family in families(registry).items():
        offered = [each for each in family.operations if not each.shell_only]
        needs = {each.needs for each in offered} - {"owner"}
        verbs = " | ".join(each.verb for each in offered if each.verb)
        yield SlashCommand(
            name,
            family.group.help.partition("\n")[0],
            partial(_run, family),
            usage=family.group.usage or (f"[{verbs}]" if verbs else _usage(offered[0])),
            owner_only=not needs,
            toolset=needs.pop() if len(needs) == 1 else "",
        )


async def _run(family: Family, call: Invocation) -> Outcome | str:
    if not (found := family.read(call.argument)):
        return family.forms()
    operation, typed = found
    with family.advising(operation):
        result = await operation.run(Caller.in_conversation(call.session, call.input, "slash"), typed)
    if not (result.offers and (chat := call.input.reply_to)):
        return Outcome(as_markdown(result), offers=tuple(result.offers))
    text = with_plain_words(as_markdown(result))
    await call.engine.journal.outbox.send(Outgoing(chat, text, actions=tuple(result.offers)))
    return ""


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
    return " ".join(filter(None, (f"/{command}", operation.verb, _usage(operation))))


def _usage(operation: AnyOperation) -> str:
    shown = [each for each in operation.parameters if not each.hidden]
    words = [each.metavar if each.required else f"[{each.metavar}]" for each in shown if each.positional]
    options = [
        f"[{each.flags[-1]}]" if each.kind is bool else f"[{each.flags[-1]} {each.metavar}]"
        for each in shown
        if not each.positional
    ]
    return " ".join(words + (options if len(options) <= 3 else ["[OPTIONS]"]))
