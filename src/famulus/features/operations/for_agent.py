"""Which of a person's commands the agent may run for them, and what they are asked first."""

from dataclasses import dataclass, field
from typing import Any, Self

from msgspec.structs import replace

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.risk import Risk
from famulus.engine import toolsets
from famulus.engine.commands import Surface
from famulus.engine.context import ToolContext
from famulus.engine.dispatch import available, dispatch
from famulus.engine.operation import ANYONE, AnyOperation, Caller, Effect
from famulus.engine.tool import Output
from famulus.features.operations.slash import Family, as_markdown, families, first_word
from famulus.support.text import did_you_mean, one_line

_LONGEST = 4000
_HAND_WRITTEN: dict[str, Effect | None] = {
    **dict.fromkeys(("help", "status", "usage", "whoami", "platforms", "version", "profile", "debug"), "read"),
    **dict.fromkeys(("tools", "plugins", "agents"), "read"),
    **dict.fromkeys(("title", "model", "reasoning", "personality"), "change"),
    **dict.fromkeys(("goal", "subgoal", "blueprint"), None),
}
"""Without an argument these only show something. With one they have this effect, or with None are the person's.

All other commands that are not operations answer questions or steer the conversation, so they are the person's too.
"""
_MAY_WIDEN = ("allow", "config", "mcp", "cron", "resume")
"""Their words say all that they let through. Those of `/memory approve 3` and the like would not show the person."""
_HAVE_A_TOOL = {"cron create": "cronjob", "cron edit": "cronjob"}
"""The tool has rules of its own for the agent."""
_NO_OUTSIDE_TEXT = (
    *("status", "insights", "config", "approvals", "allow", "secrets", "quiet", "blueprint", "pause", "resume"),
    *(f"cron {verb}" for verb in ("list", "status", "pause", "resume", "run", "stop", "snooze", "done")),
    *(f"mcp {verb}" for verb in ("add", "install", "remove", "catalog")),
)
"""Any other answer may quote a stranger, as a mail, a job's output or a log does."""


@dataclass
class Request:
    ctx: ToolContext
    line: str
    effect: Effect
    family: Family | None = None
    """None for a command that was written by hand."""
    operation: AnyOperation | None = None
    """None if only the family's forms are wanted."""
    typed: dict[str, Any] = field(default_factory=dict)

    @classmethod
    async def read(cls, ctx: ToolContext, command: str) -> Self:
        """Raises for what would be refused, so that nobody is asked about that."""
        words = command.strip().removeprefix("famulus ").lstrip("/ ") or "help"
        if len(words) > _LONGEST:
            raise BadInput(f"A command is at most {_LONGEST:,} characters long.")
        name, argument = first_word(words)
        name = await _proper_name(ctx, name.lower().replace("_", "-"))
        line, family = f"/{name} {argument}".strip(), families(ctx.engine.registry).get(name)
        if name in _HAND_WRITTEN and not (family and (family.has_verb(argument) or argument == "help")):
            if not (effect := _HAND_WRITTEN[name] if argument else "read"):
                raise _theirs(line)
            return cls(ctx, line, effect)
        if not family:
            raise _theirs(line)
        if not (found := family.read(argument)):
            return cls(ctx, line, "read", family)
        operation, typed = found
        with family.advising(operation):
            arguments = operation.read(typed)
        await _check(ctx, operation, arguments, line)
        return cls(ctx, line, operation.effect_of(arguments), family, operation, typed)

    def risk(self) -> Risk:
        """What widens access is asked about in `run`, where no mode and no earlier answer can stand in for a person."""
        if self.operation and self.operation.name == "blueprint add" and "deliver" not in self.typed:
            return Risk("write", self.line)  # as when the cronjob tool makes the same job
        if self.effect == "change":
            return Risk("destructive", self.line, "it makes a change in your name", local=False)
        return Risk("read", self.line)

    async def run(self) -> Output:
        if self.effect == "widen":
            await self._ask("widen", "Run this? It may give the agent, or someone else, more access.")
        if not self.family:
            # With nobody attending and nowhere to reply, no command can take it for the person's own message.
            input = replace(self.ctx.input, text=self.line, attended=False, reply_to=None, attachments=(), context="")
            outcome = await dispatch(self.ctx.session, input, _surface(self.ctx))
            return Output(outcome.text if outcome else "")
        if not (operation := self.operation):
            return Output(self.family.forms())
        with self.family.advising(operation):
            result = await operation.run(_caller(self.ctx), self.typed)
        if result.question:
            await self._ask("confirm", "\n".join(filter(None, (result.quoted, result.text, result.question))))
            result = await operation.run(_caller(self.ctx), self.typed | {"yes": True})
        is_ours = not {operation.group, operation.name}.isdisjoint(_NO_OUTSIDE_TEXT)
        return Output(as_markdown(result), is_error=bool(result.failure), untrusted=not is_ours)

    async def _ask(self, key: str, question: str) -> None:
        await self.ctx.insist(key, "famulus", question, Risk("destructive", self.line, local=False))


async def _proper_name(ctx: ToolContext, typed: str) -> str:
    commands = await available(ctx.session, ctx.principal, _surface(ctx))
    if found := next((each for each in commands if typed in (each.name, *each.aliases)), None):
        return found.name
    if typed in families(ctx.engine.registry):  # its operation says why it cannot be used here
        return typed
    hint = did_you_mean(f"/{typed}", (f"/{each.name}" for each in commands))
    raise NotFound(f"This user has no command /{one_line(typed, 40)} here.{hint} /help lists theirs.")


async def _check(ctx: ToolContext, operation: AnyOperation, arguments: dict[str, Any], line: str) -> None:
    if refusal := operation.refusal(_caller(ctx), arguments):
        raise Refused(refusal)
    if "yes" in arguments:
        raise BadInput("Leave out --yes. The user is asked when that is needed.")
    if operation.effect == "widen" and operation.group not in _MAY_WIDEN:
        raise _theirs(line)
    if tool := _HAVE_A_TOOL.get(operation.name):
        raise Refused(f"Use the {tool} tool for that, if you have it.")
    tools = (await ctx.session.tools()).values()
    if operation.needs not in ("owner", ANYONE) and not any(toolsets.is_named(t, [operation.needs]) for t in tools):
        raise Refused(f"That takes the {operation.needs} toolset, which is switched off in this conversation.")
    if operation.check:
        operation.check(_caller(ctx), **arguments)


def _theirs(line: str) -> Refused:
    return Refused(f"Only the user can send {one_line(line, 200)}. Tell them if it would help.")


def _caller(ctx: ToolContext) -> Caller:
    return Caller.in_conversation(ctx.session, ctx.input, "tool")


def _surface(ctx: ToolContext) -> Surface:
    return "chat" if ctx.input.reply_to or not ctx.principal.has_owner_rights else "terminal"
