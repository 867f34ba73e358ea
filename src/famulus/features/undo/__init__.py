"""Undo for files. What it could not restore is not changed without a question."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from famulus.engine.hooks import Action, AfterTool, BeforeTool, InputTaken, TurnEnded
from famulus.engine.registry import Registry
from famulus.features.undo.note import pass_on_remarks, send_note
from famulus.features.undo.rollback import pass_on_news


def register(registry: Registry) -> None:
    registry.around_tool(_checkpointed)
    registry.on(BeforeTool, _name_losses, order="last")
    registry.on(AfterTool, pass_on_remarks)
    registry.on(InputTaken, pass_on_news)
    registry.on(TurnEnded, send_note)


@asynccontextmanager
async def _checkpointed(action: Action) -> AsyncIterator[None]:
    if action.touches == [] or not action.context.config.settings.checkpoints.enabled:
        yield
        return
    from famulus.features.undo import recording

    async with recording.recorded(action):
        yield


async def _name_losses(hook: BeforeTool) -> None:
    if hook.action.touches != [] and hook.action.risk.kind not in ("read", "forbidden"):
        from famulus.features.undo import recording

        await recording.name_losses(hook.action)
