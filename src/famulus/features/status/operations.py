"""How things stand, and holding all new work."""

from famulus.chat.gateway_status import set_paused
from famulus.engine.operation import Caller, Group, Result, operation

RESUME = Group("resume", "Let work go on after a pause.", slash="unpause")  # /resume goes back to a conversation


@operation("status", effect="read", private=True)
async def status(caller: Caller) -> Result:
    """Show how things stand: model, sandbox, jobs and spending. /status is about one conversation instead."""
    from famulus.features.status.facts import gather

    facts = await gather(caller.engine)
    lines = (f"- {name}: {', '.join(value) if isinstance(value, list) else value}" for name, value in facts.items())
    return Result("\n".join(lines), facts)


@operation("pause", effect="change")
async def pause(caller: Caller) -> str:
    """Hold new chat turns, jobs and webhooks. What is running goes on."""
    await set_paused(caller.engine.journal, True)
    until = "/unpause" if caller.session else "famulus resume"
    return f"Paused. Chat messages are saved, and are answered after `{until}`."


@operation("resume", effect="widen")
async def resume(caller: Caller) -> str:
    """Let work go on after `famulus pause`. To go back to a conversation, use `famulus -r ID`."""
    await set_paused(caller.engine.journal, False)
    return "Resumed."
