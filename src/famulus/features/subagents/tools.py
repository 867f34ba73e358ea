"""Handing a task to subagents."""

from typing import Annotated, Literal

from msgspec import Struct

from famulus.core.errors import BadInput
from famulus.engine.context import ToolContext
from famulus.engine.registry import Registry
from famulus.engine.tool import HIDDEN, Output, tool
from famulus.features.subagents import Subagents, Task

MOST_TASKS = 20
Role = Literal["leaf", "orchestrator"]


class Brief(Struct, frozen=True):
    goal: str
    context: str = ""
    toolsets: list[str] | None = None


@tool("delegation", effect="idempotent", harmless=True, deferred=True, advanced=True, paged=True)
async def delegate_task(
    ctx: ToolContext,
    goal: str = "",
    context: Annotated[str, "All it needs to know: paths, constraints, the language and form of its report"] = "",
    tasks: Annotated[list[Brief] | None, "Independent tasks to run side by side, in place of goal"] = None,
    toolsets: Annotated[list[str] | None, "Only these of your toolsets or tools"] = None,
    background: Annotated[bool, "Return at once. Each report arrives later as a message"] = False,
    role: Annotated[Role, HIDDEN] = "orchestrator",
) -> Output:
    """Hand work to subagents, when it splits into independent parts or would fill your context with reading.

    A subagent has your tools and workspace but sees nothing of this conversation, cannot ask the user or change
    memory, and returns only a final report. Its claims are its own: check the ones that matter.
    """
    briefs = tasks or [Brief(goal)]
    if len(briefs) > MOST_TASKS or not all(brief.goal.strip() for brief in briefs):
        raise BadInput(f"Give a goal, or from 1 to {MOST_TASKS} tasks that each have one.")
    subagents = ctx.engine.shared(Subagents)
    prepared: list[Task] = [
        await subagents.prepare(
            ctx,
            number,
            brief.goal,
            "\n\n".join(filter(None, (context, brief.context))),
            brief.toolsets or toolsets,
            may_delegate=role == "orchestrator",
        )
        for number, brief in enumerate(briefs, 1)
    ]
    # A job or a subagent ends with its turn, so nobody would be left to read a later report.
    if background and not (ctx.session.info.job or ctx.session.info.parent or ctx.session.info.source == "api_server"):
        for task in prepared:
            await subagents.start(task)
        return Output("Started in the background. Each report will arrive as a message; do not wait or poll for it.")
    reports = await subagents.run_all(prepared, ctx.progress)
    return Output(
        "\n\n".join(report.text for report in reports),
        is_error=not any(report.succeeded for report in reports),
        untrusted=any(report.untrusted for report in reports),
    )


def register(registry: Registry) -> None:
    registry.add(delegate_task)
