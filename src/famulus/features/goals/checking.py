"""What happens when the model says that it has finished, while there is a goal."""

import asyncio
import time

from msgspec.structs import replace

from famulus.core.entries import Input
from famulus.core.events import Notice
from famulus.core.messages import ToolResult
from famulus.core.model import CutShort
from famulus.engine.clipping import head_and_tail
from famulus.engine.context import ToolContext
from famulus.engine.hooks import Answering
from famulus.features.goals.goal import ATTEMPTS, GOAL, Goal
from famulus.features.subagents import Subagents
from famulus.tools.terminal.background import Job, Shells

LONGEST_WAIT_SECONDS = 600
_LOOK_SECONDS = 0.5
_JUDGE = (
    "Decide whether an assistant has reached a goal. Trust the tool results, not its claims. Reply with the single "
    "word MET if they show that all of it is done. Otherwise reply with one or two sentences on what is missing."
)


async def hold_to(goal: Goal, answering: Answering) -> None:
    ctx, store = answering.context, GOAL.of(answering.context.session)
    if await _expects_reports(ctx):  # each starts a turn, whose answer comes here again
        answering.postscripts.append("The goal goes on when its subagents have reported.")
        return
    running = [job for job in ctx.engine.shared(Shells).jobs(ctx.session.id) if not job.ended.is_set()]
    ctx.session.publish(Notice("Checking the goal…"))
    missing = await _missing(ctx, goal, answering.text)
    awaited = [job for job in running if job.id not in goal.waited_for] if missing else []
    if awaited:
        await _wait(ctx, awaited)
    if not (now := await store.get()) or now.paused or now.text != goal.text:  # the person has stepped in
        return
    if added := [text for text in now.subgoals if text not in goal.subgoals]:
        missing = "\n".join([missing, *(f"The user has just added: {text}" for text in added)]).strip()
    if awaited:
        await store.put(replace(now, waited_for=tuple(job.id for job in running)))
        statuses = "\n".join(job.status for job in awaited)
        answering.objections.append(
            f"The goal was not reached yet, so I waited for the background commands:\n{statuses}\n"
            f"Go on with the goal: {now.in_full}"
        )
    elif missing and now.attempts_left > 1:
        await store.put(replace(now, attempts_left=now.attempts_left - 1))
        answering.objections.append(f"The goal is not reached yet: {now.in_full}\n{missing}\nKeep working on it.")
    else:
        await store.delete()
        failed = f"The goal was not reached in {ATTEMPTS} attempts. {missing}"
        answering.postscripts.append(failed if missing else f"Goal reached: {_how(now)}.")


def _how(goal: Goal) -> str:
    if not goal.check:
        return "judged by a model, since it had no --check"
    return f"`{goal.check}` passes" + (", and a model judged the subgoals" if goal.subgoals else "")


async def _expects_reports(ctx: ToolContext) -> bool:
    """A report is in the inbox before its task is struck off, so looking in this order misses none."""
    tasks = (await ctx.engine.shared(Subagents).background.all()).values()
    unread = [body for _, body in await ctx.engine.journal.inbox.pending(ctx.session.id) if isinstance(body, Input)]
    if any(input.notice and input.queued for input in unread):
        return True
    own = [task for task in tasks if task.parent == ctx.session.id]
    return any([await _is_at_work(ctx, task.session) for task in own])


async def _is_at_work(ctx: ToolContext, child: str) -> bool:
    """Or has yet to begin. One that has ended may have had its report read already."""
    journal = ctx.engine.journal
    return await journal.inbox.has_work(child) or not await journal.sessions.head(child)


async def _wait(ctx: ToolContext, jobs: list[Job]) -> None:
    """Until they have ended or the person writes. The turn stays open, so it can be stopped and outlasts a restart."""
    ctx.session.publish(Notice("The goal is waiting for background commands…"))
    turn, store, deadline = ctx.session.turn, GOAL.of(ctx.session), time.monotonic() + LONGEST_WAIT_SECONDS
    while not all(job.ended.is_set() for job in jobs) and time.monotonic() < deadline:
        goal = await store.get()
        if not goal or goal.paused or (turn and await turn.mailbox.person_is_waiting(ctx.input)):
            return
        await asyncio.sleep(_LOOK_SECONDS)


async def _missing(ctx: ToolContext, goal: Goal, answer: str) -> str:
    if not goal.check:
        return await _judge(ctx, goal.in_full, answer)
    result = await ctx.call("terminal", {"command": goal.check, "workdir": goal.folder})
    if result.exit_code == 0 and not result.is_error:
        return await _judge(ctx, "\n".join(goal.subgoals), answer) if goal.subgoals else ""
    output = result.text if len(result.text) < 3000 else "\n[…]\n".join(head_and_tail(result.text, 3000))
    return f"`{goal.check}` failed:\n{output}"


async def _judge(ctx: ToolContext, wanted: str, answer: str) -> str:
    """Reports count as evidence, and so do results from before a wait for them."""
    results = ctx.transcript.every(ToolResult) if ctx.input.notice else ctx.transcript.in_turn(ToolResult)
    evidence = [f"{result.name}: {result.text[-600:]}" for result in results[-12:]]
    evidence += [ctx.input.text[-3000:]] if ctx.input.notice else []
    shown = "\n".join(evidence) or "None."
    question = f"Goal: {wanted}\n\nLatest tool results:\n{shown}\n\nIts answer:\n{answer[-3000:]}"
    try:
        verdict = await ctx.engine.consult("goal_judge", _JUDGE, question, session=ctx.session)
    except CutShort:
        verdict = ""
    return "" if verdict.strip(" .*\n").upper() == "MET" else verdict or "The judge gave no verdict."
