"""`/goal`: a turn that does not end until a check passes, and `/agents`."""

import re

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import BadInput
from famulus.core.events import Notice
from famulus.core.messages import ToolResult
from famulus.core.model import CutShort
from famulus.engine.clipping import head_and_tail
from famulus.engine.commands import Invocation, Outcome, command
from famulus.engine.context import ToolContext
from famulus.engine.hooks import Answering, Stopped
from famulus.engine.registry import Registry
from famulus.engine.state import StateKey

ATTEMPTS = 10
_JUDGE = (
    "Decide whether an assistant has reached a goal. Trust the tool results, not its claims. Reply with the single "
    "word MET if they show that all of it is done. Otherwise reply with one or two sentences on what is missing."
)


class Goal(Struct, frozen=True):
    text: str
    check: str
    """A command that exits 0 once the goal is reached. Without one, the auxiliary model judges."""
    folder: str
    person: str
    """Only their turns are held to it, since the check runs with the rights of the turn."""
    attempts_left: int = ATTEMPTS


_GOAL = StateKey("goal", Goal)


@command("goal", usage="GOAL [--check COMMAND] | clear")
async def goal(call: Invocation) -> Outcome | str:
    """Keep working until a check passes or a budget ends."""
    store = _GOAL.of(call.session)
    if call.argument in ("", "status"):
        current = await store.get()
        return f"Goal: {current.text} ({current.attempts_left} attempts left)" if current else "There is no goal."
    if call.argument == "clear":
        await store.delete()
        return "The goal is cleared."
    text, *checks = re.split(r"(?:^|\s)(?:--|—)check(?:[\s=]+|$)", call.argument, maxsplit=1)
    check = re.sub(r"""^(["'`])((?:(?!\1).)*)\1$""", r"\2", "".join(checks).strip(), flags=re.DOTALL)
    if not text.strip() or (checks and not check):
        raise BadInput("Use it like this: /goal Make the tests pass --check pytest -q")
    folder = call.session.cwd or (await call.session.host()).workspace
    await store.put(Goal(text.strip(), check, folder, call.principal.id))
    test = f"`{check}` exits 0. Make it pass honestly: do not weaken it" if check else "tool results show it"
    context = f"This is a goal. When you answer, it is checked, and it is reached only when {test}."
    return Outcome(submit=replace(call.input, text=text.strip(), context=context))


async def hold_to_goal(answering: Answering) -> None:
    session = answering.context.session
    store = _GOAL.of(session)
    if not (current := await store.get()) or current.person != answering.context.principal.id:
        return
    session.publish(Notice("Checking the goal…"))
    missing = await (_run_check if current.check else _judge)(answering.context, current, answering.text)
    if missing and current.attempts_left > 1:
        await store.put(replace(current, attempts_left=current.attempts_left - 1))
        answering.objections.append(f"The goal is not reached yet: {current.text}\n{missing}\nKeep working on it.")
        return
    await store.delete()
    how = f"`{current.check}` passes" if current.check else "judged by a model, since it had no --check"
    answering.postscripts.append(
        f"The goal was not reached in {ATTEMPTS} attempts. {missing}" if missing else f"Goal reached: {how}."
    )


async def _run_check(ctx: ToolContext, current: Goal, answer: str) -> str:
    result = await ctx.call("terminal", {"command": current.check, "workdir": current.folder})
    if result.exit_code == 0 and not result.is_error:
        return ""
    output = result.text if len(result.text) < 3000 else "\n[…]\n".join(head_and_tail(result.text, 3000))
    return f"`{current.check}` failed:\n{output}"


async def _judge(ctx: ToolContext, current: Goal, answer: str) -> str:
    evidence = "\n".join(f"{r.name}: {r.text[-600:]}" for r in ctx.transcript.in_turn(ToolResult)[-12:])
    question = f"Goal: {current.text}\n\nLatest tool results:\n{evidence or 'None.'}\n\nIts answer:\n{answer[-3000:]}"
    try:
        verdict = await ctx.engine.consult("goal_judge", _JUDGE, question, session=ctx.session)
    except CutShort:
        verdict = ""
    return "" if verdict.strip(" .*\n").upper() == "MET" else verdict or "The judge gave no verdict."


async def clear_goal(stopped: Stopped) -> None:
    store = _GOAL.of(stopped.session)
    if await store.get():
        await store.delete()


@command("agents", aliases=("tasks",))
async def agents(call: Invocation) -> str:
    """List this conversation's subagents."""
    journal = call.engine.journal
    lines = [
        f"- {child.title} ({'running' if await journal.inbox.has_work(child.id) else 'idle'}, `{child.id}`)"
        for child in (await journal.sessions.children(call.session.id))[-20:]
    ]
    return "\n".join(lines) or "This conversation has no subagents."


def register(registry: Registry) -> None:
    registry.add(goal, agents)
    registry.on(Answering, hold_to_goal, order="last")  # its verdict closes the message
    registry.on(Stopped, clear_goal)
