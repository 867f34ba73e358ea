"""Undo for files: a checkpoint around every action that may change the workspace."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from famulus.engine.hooks import Action, BeforeTool, InputTaken
from famulus.engine.registry import Registry
from famulus.features.undo.rollback import pass_on_news


def register(registry: Registry) -> None:
    registry.around_tool(_checkpointed)
    registry.on(BeforeTool, _name_losses, order="last")
    registry.on(InputTaken, pass_on_news)


@asynccontextmanager
async def _checkpointed(action: Action) -> AsyncIterator[None]:
    ctx = action.context
    if not _may_change_files(action) or not ctx.config.settings.checkpoints.enabled:
        yield
        return
    from famulus.safety import checkpoints
    from famulus.safety.checkpoints import report

    label = ctx.engine.redactor.redact(action.risk.subject)[:500]
    turn = "".join(str(entry.seq) for entry in ctx.transcript.turn[:1])
    cause = checkpoints.Action(label, ctx.session.id, turn, ctx.call_id)
    async with checkpoints.checkpoints_of(await ctx.host(), ctx.config).record(cause, action.touches) as recording:
        if gaps := report.gaps(recording.before):
            ctx.session.warn(f"Undo does not cover {gaps}.")
        yield
    action.changed_files = True if recording.checkpoint else None if gaps else False
    if recording.checkpoint and (lost := report.losses(recording.checkpoint)):
        ctx.session.warn(f"Undo has no copy of what was just changed or deleted in: {lost}")


async def _name_losses(hook: BeforeTool) -> None:
    """Complete the "cannot be undone" line of a question. Only a call that may be put to a person pays for this."""
    action, ctx, risk = hook.action, hook.action.context, hook.action.risk
    if not _may_change_files(action) or risk.kind == "forbidden":
        return
    host, settings = await ctx.host(), ctx.config.settings
    routine = risk.kind == "write" or (risk.kind == "unknown" and host.protection.confined)
    if routine and not risk.unconfined and settings.approvals.mode != "manual":
        return
    if not settings.checkpoints.enabled:
        loss = "any change to files, since checkpoints are off"
    elif action.touches is None:
        from famulus.safety.checkpoints import checkpoints_of, report

        loss = report.gaps(await checkpoints_of(host, ctx.config).snapshot())
    else:
        return
    if loss:
        action.risk = replace(risk, loss="; ".join(filter(None, (risk.loss, loss))))


def _may_change_files(action: Action) -> bool:
    return action.risk.kind != "read" and action.touches != []
