"""`/goal`: work that does not end until a check passes."""

from famulus.engine.hooks import Answering, Stopped
from famulus.engine.registry import Registry
from famulus.features.goals.goal import GOAL
from famulus.features.status.hooks import AimsWanted


async def _hold_to_goal(answering: Answering) -> None:
    goal = await GOAL.of(answering.context.session).get()
    if goal and not goal.paused and goal.person == answering.context.principal.id:
        from famulus.features.goals.checking import hold_to

        await hold_to(goal, answering)


async def _clear(stopped: Stopped) -> None:
    store = GOAL.of(stopped.session)
    if (goal := await store.get()) and not goal.paused:
        await store.delete()


async def _tell(wanted: AimsWanted) -> None:
    if goal := await GOAL.of(wanted.session).get():
        wanted.lines += goal.lines(width=100)


def register(registry: Registry) -> None:
    registry.on(Answering, _hold_to_goal, order="last")  # its verdict closes the message
    registry.on(Stopped, _clear)
    registry.on(AimsWanted, _tell)
