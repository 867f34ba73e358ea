"""Getting a model to do the work: a head start for a small one, and a check of every answer against the journal."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from famulus.engine.engine import Session
from famulus.engine.hooks import Action, AfterTool, Answering, LookingAhead
from famulus.engine.registry import Registry, Section


async def _folder(session: Session) -> str:
    if not (await session.fit()).small:
        return ""
    from famulus.features.coaching.head_start import folder

    return await folder(session)


async def _look_ahead(ahead: LookingAhead) -> None:
    if ahead.context.fit.small:
        from famulus.features.coaching.head_start import look_ahead

        await look_ahead(ahead)


async def _note_idle_edit(after: AfterTool) -> None:
    if after.action.changed_files is False:
        from famulus.features.coaching.record import is_idle_edit

        if is_idle_edit(after.result, after.action.risk.subject):
            after.notes.append("[No file in the workspace changed.]")


async def _point_ahead(after: AfterTool) -> None:
    if after.action.context.fit.small:
        from famulus.features.coaching.steps import point_ahead

        point_ahead(after)


@asynccontextmanager
async def _stop_slips(action: Action) -> AsyncIterator[None]:
    if action.context.fit.small:
        from famulus.features.coaching.steps import stop_slips

        await stop_slips(action)
    yield


async def _check(answering: Answering) -> None:
    from famulus.features.coaching.follow_through import check

    check(answering)


def register(registry: Registry) -> None:
    registry.add(Section("folder", 60, _folder))
    registry.on(LookingAhead, _look_ahead)
    registry.on(AfterTool, _note_idle_edit)
    registry.on(AfterTool, _point_ahead)
    registry.around_tool(_stop_slips)
    registry.on(Answering, _check)
