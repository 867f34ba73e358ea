"""Tells the user's hooks what happens, and the user about hooks and plugins that are broken."""

from typing import Any

from famulus.core.errors import Refused
from famulus.engine import hooks
from famulus.engine.engine import Engine, Session
from famulus.engine.registry import Registry, Service
from famulus.features.hooks.user_hooks import GUARD, Payload, UserHooks


async def _fire(session: Session, *events: str, **details: Any) -> list[Payload]:
    user_hooks = session.engine.shared(UserHooks)
    return [answer for event in events for answer in await user_hooks.fire(event, session, **details)]


async def before_tool(hook: hooks.BeforeTool) -> None:
    action = hook.action
    details = {"tool_name": action.tool.name, "tool_input": dict(action.arguments)}
    for answer in await _fire(action.context.session, GUARD, **details):
        if "block" in (answer.get("decision"), answer.get("action")):
            raise Refused(str(answer.get("reason") or answer.get("message") or "A hook of the user's forbids it."))


async def after_tool(hook: hooks.AfterTool) -> None:
    action = hook.action
    details = {"tool_name": action.tool.name, "tool_input": dict(action.arguments), "result": hook.result.text}
    answers = await _fire(action.context.session, "post_tool_call", files=action.touches or (), **details)
    hook.notes += _contexts(answers)


async def input_taken(hook: hooks.InputTaken) -> None:
    engine = hook.session.engine
    for problem in (*engine.registry.problems, *engine.shared(UserHooks).problems):
        hook.session.warn(problem)
    hook.notes += _contexts(await _fire(hook.session, "pre_llm_call", "agent:start", message=hook.input.text))


async def after_model(hook: hooks.AfterModel) -> None:
    await _fire(hook.session, "agent:step", tool_names=[call.name for call in hook.reply.message.calls])


async def turn_ended(hook: hooks.TurnEnded) -> None:
    await _fire(hook.session, "post_llm_call", "agent:end", response=hook.end.text, status=hook.end.status)


async def session_started(hook: hooks.SessionStarted) -> None:
    await _fire(hook.session, "on_session_start", "session:start")


async def session_ended(hook: hooks.SessionEnded) -> None:
    await _fire(hook.session, "on_session_end", "session:end")


async def subagent_ended(hook: hooks.SubagentEnded) -> None:
    details = {"parent_session_id": hook.session.info.parent, "response": hook.end.text, "status": hook.end.status}
    await _fire(hook.session, "subagent_stop", **details)


async def command_ran(hook: hooks.CommandRan) -> None:
    reset = ("session:reset",) if hook.name == "new" else ()
    await _fire(hook.session, f"command:{hook.name}", *reset, command=hook.name, args=hook.argument)


async def gateway_started(engine: Engine) -> None:
    await engine.shared(UserHooks).fire("gateway:startup", None)


async def reconfigured(hook: hooks.Reconfigured) -> None:
    hook.engine.shared(UserHooks).reload()


def _contexts(answers: list[Payload]) -> list[str]:
    return [str(answer["context"])[:10_000] for answer in answers if answer.get("context")]


def register(registry: Registry) -> None:
    registry.on(hooks.BeforeTool, before_tool, timeout=None)  # each of the user's hooks has its own
    registry.on(hooks.AfterTool, after_tool)
    registry.on(hooks.InputTaken, input_taken)
    registry.on(hooks.AfterModel, after_model)
    registry.on(hooks.TurnEnded, turn_ended, order="last")  # a slow one must not hold up Famulus's own
    registry.on(hooks.SessionStarted, session_started)
    registry.on(hooks.SessionEnded, session_ended)
    registry.on(hooks.SubagentEnded, subagent_ended)
    registry.on(hooks.CommandRan, command_ran)
    registry.on(hooks.Reconfigured, reconfigured, order="first")  # a new guard counts at once
    registry.add(Service("hooks", gateway_started))
