"""Grants at work: each call runs with what its person or job was given, and may ask for more."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from famulus.core import reach
from famulus.engine.hooks import Action, AfterTool, TurnEnded
from famulus.engine.registry import Registry
from famulus.features.access.tools import request_access
from famulus.features.access.visit import Visit, Visits


@asynccontextmanager
async def _with_grants(action: Action) -> AsyncIterator[None]:
    visit = await Visit.of_call(action.context)
    try:
        with reach.within(visit):
            yield
        await visit.settle()
    finally:
        visit.leave()
        shared, session = action.context.engine.shared(Visits), action.context.session
        if session in shared.have_read:
            shared.have_read.discard(session)
            action.risk = replace(action.risk, fetches=True)
        if visit.notes:
            shared.notes[action.context] = visit.notes


async def _tell_model(hook: AfterTool) -> None:
    notes = hook.action.context.engine.shared(Visits).notes.pop(hook.action.context, ())
    hook.notes += [f"[{note}]" for note in notes if note not in hook.result.text]


async def _forget_once(hook: TurnEnded) -> None:
    hook.session.engine.shared(Visits).for_this_turn.pop(hook.session.id, None)


def register(registry: Registry) -> None:
    registry.add(request_access)
    registry.around_tool(_with_grants)
    registry.on(AfterTool, _tell_model)
    registry.on(TurnEnded, _forget_once)
