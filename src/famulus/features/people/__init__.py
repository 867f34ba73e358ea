"""What the owner does about people: letting them in and out, sharing with them, and their data."""

from famulus.core.errors import Refused
from famulus.core.people import is_the_owner
from famulus.engine.hooks import BeforeTool
from famulus.engine.registry import Registry
from famulus.safety.people import People


async def _not_once_shut_out(hook: BeforeTool) -> None:
    """Work that they had begun, such as a background command, can still wake a conversation."""
    context = hook.action.context
    if not is_the_owner(who := context.principal.id) and await People(context.engine.journal).is_out(who):
        raise Refused("The person who asked no longer has access.")


def register(registry: Registry) -> None:
    registry.on(BeforeTool, _not_once_shut_out)
