"""`/goal`, `/subgoal` and `/agents`."""

import re

from msgspec.structs import replace

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.engine.commands import Invocation, Outcome, command
from famulus.engine.registry import Registry
from famulus.features.goals.goal import GOAL, Goal

_MOST_SUBGOALS = 20


@command("goal", usage="GOAL [--check COMMAND] | pause | resume | clear")
async def goal(call: Invocation) -> Outcome | str:
    """Keep working until a check passes or a budget ends."""
    store = GOAL.of(call.session)
    match call.argument.lower():
        case "" | "status":
            return _shown(current) if (current := await store.get()) else "There is no goal."
        case "clear":
            if await store.get():
                await _own(call)
                await store.delete()
            return "The goal is cleared."
        case "pause":
            await store.put(replace(await _own(call), paused=True))
            return "The goal is paused, so the model's next answer ends the turn. `/goal resume` goes on."
        case "resume":
            if (current := await _own(call)).person != call.principal.id:  # its check would run with their rights
                raise Refused("Only the person who set the goal can resume it.")
            await store.put(current := replace(current, paused=False))
            if await call.session.is_busy():
                return "The goal goes on."
            return _pursue(call, current, f"Go on with the goal: {current.in_full}")
    text, *checks = re.split(r"(?:^|\s)(?:--|—)check(?:[\s=]+|$)", call.argument, maxsplit=1)
    check = re.sub(r"""^(["'`])((?:(?!\1).)*)\1$""", r"\2", "".join(checks).strip(), flags=re.DOTALL)
    if not text.strip() or (checks and not check):
        raise BadInput("Use it like this: /goal Make the tests pass --check pytest -q")
    if await store.get():
        await _own(call)
    folder = call.session.cwd or (await call.session.host()).workspace
    await store.put(current := Goal(text.strip(), check, folder, call.principal.id))
    return _pursue(call, current, current.text)


@command("subgoal", usage="[TEXT | remove N | clear]")
async def subgoal(call: Invocation) -> str:
    """Add something that must also hold before the goal is reached."""
    current = await _own(call)
    subgoals = list(current.subgoals)
    match call.argument.lower().split():
        case []:
            return _shown(current)
        case ["clear"]:
            subgoals = []
        case ["remove", number] if number.isdecimal():
            if not 1 <= int(number) <= len(subgoals):
                raise NotFound(f"There is no subgoal {number}. /subgoal lists them.")
            del subgoals[int(number) - 1]
        case _ if len(subgoals) >= _MOST_SUBGOALS:
            raise BadInput(f"A goal has at most {_MOST_SUBGOALS} subgoals. Remove one first.")
        case _:
            subgoals.append(call.argument)
    await GOAL.of(call.session).put(current := replace(current, subgoals=tuple(subgoals)))
    return _shown(current)


@command("agents", aliases=("tasks",))
async def agents(call: Invocation) -> str:
    """List this conversation's subagents."""
    journal = call.engine.journal
    lines = [
        f"- {child.title} ({'running' if await journal.inbox.has_work(child.id) else 'idle'}, `{child.id}`)"
        for child in (await journal.sessions.children(call.session.id))[-20:]
    ]
    return "\n".join(lines) or "This conversation has no subagents."


async def _own(call: Invocation) -> Goal:
    if not (current := await GOAL.of(call.session).get()):
        raise NotFound("There is no goal. Set one like this: /goal Make the tests pass --check pytest -q")
    if current.person != call.principal.id and not call.principal.has_owner_rights:
        raise Refused("That goal is someone else's.")
    return current


def _pursue(call: Invocation, goal: Goal, text: str) -> Outcome:
    test = f"`{goal.check}` exits 0. Make it pass honestly: do not weaken it" if goal.check else "tool results show it"
    context = f"This is a goal. When you answer, it is checked, and it is reached only when {test}."
    return Outcome(submit=replace(call.input, text=text, context=context))


def _shown(goal: Goal) -> str:
    first, *subgoals = goal.lines()
    return "\n".join([first, *(f"- {line}" for line in subgoals)])


def register(registry: Registry) -> None:
    registry.add(goal, subgoal, agents)
