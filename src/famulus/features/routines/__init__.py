"""Routines: work that keeps going the same way is done by a skill's script, and by the model only when that fails."""

from functools import partial

from famulus.core.messages import ToolResult
from famulus.engine.hooks import AfterTool, BeforeTool, Replying, TurnEnded
from famulus.engine.registry import Registry
from famulus.features.memory.hooks import SeekingTraces, Trace
from famulus.features.routines import store
from famulus.features.skills.hooks import Curating, Reporting, Reviewing


async def _reply(hook: Replying) -> None:
    if routine := await store.in_charge(hook.context):
        from famulus.features.routines.running import Run

        await Run(hook, routine).go_on()


async def _keep_output(hook: AfterTool) -> None:
    if store.step_of(hook.result.call_id) == "run":
        from famulus.features.routines.running import keep_output

        await keep_output(hook.action.context.session, hook.result)


async def _refuse_repeats(hook: BeforeTool) -> None:
    if store.results_in(hook.action.context.transcript):
        from famulus.features.routines.running import refuse_repeats

        refuse_repeats(hook.action)


async def _ended(turn: TurnEnded) -> None:
    if turn.session.info.private_to_owner and any(isinstance(entry.body, ToolResult) for entry in turn.entries):
        from famulus.features.routines.following import follow

        await follow(turn)


async def _brief(hook: Reviewing) -> None:
    from famulus.features.routines.drafting import brief_for

    hook.brief = await brief_for(hook) or hook.brief


async def _report(hook: Reporting) -> None:
    from famulus.features.routines.operations import rows

    hook.routines += map(str, await rows(hook.engine))


async def _spare_skills(hook: Curating) -> None:
    routines = await hook.engine.journal.space(store.ROUTINES).all()
    hook.needed.update(routine.skill for routine in routines.values() if routine.state == "on")


async def _seek_traces(hook: SeekingTraces) -> None:
    routines = hook.engine.journal.space(store.ROUTINES)
    hook.spaces.add(store.ROUTINES.name)
    for id, routine in (await routines.all()).items():
        texts = (routine.name, routine.skill, *routine.arguments, routine.wording, routine.prompt)
        if routine.person == hook.config.person and any(map(hook.words.are_in, texts)):
            hook.traces.append(Trace(f"Remove the routine {id} ({routine.name})", partial(routines.delete, id)))


def register(registry: Registry) -> None:
    registry.on(Replying, _reply)
    registry.on(AfterTool, _keep_output)
    registry.on(BeforeTool, _refuse_repeats)
    registry.on(TurnEnded, _ended)
    registry.on(Reviewing, _brief)
    registry.on(Reporting, _report)
    registry.on(Curating, _spare_skills)
    registry.on(SeekingTraces, _seek_traces)
