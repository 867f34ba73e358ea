"""Commands that show and change what runs unasked."""

from famulus.core.errors import BadInput
from famulus.engine.commands import Invocation, command
from famulus.engine.registry import Registry


@command("yolo", usage="[on|off]", owner_only=True)
async def yolo(call: Invocation) -> str:
    """Turn approval questions off or on for this conversation."""
    wanted = {"": not call.session.info.options.yolo, "on": True, "off": False}.get(call.argument.lower())
    if wanted is None:
        raise BadInput("Use /yolo, /yolo on or /yolo off.")
    await call.session.configure(yolo=wanted)
    if not wanted:
        return f"Approvals follow your settings again (mode: {call.engine.config.settings.approvals.mode})."
    protection = (await call.session.host()).protection
    contained = protection.confined or protection.disposable
    sandbox = (
        "The sandbox stays on." if contained else "**There is no sandbox here**, so commands have all your rights."
    )
    return (
        f"This conversation now runs destructive commands without asking. {sandbox} "
        "Forbidden commands and `approvals.deny` are still refused. /yolo turns the questions back on."
    )


def register(registry: Registry) -> None:
    registry.add(yolo)
