"""The agent's way to Famulus itself."""

from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.engine import Session
from famulus.engine.registry import Registry
from famulus.engine.tool import Arguments, Output, tool


async def _assess(ctx: ToolContext, arguments: Arguments) -> Risk:
    from famulus.features.operations.for_agent import Request

    return (await Request.read(ctx, arguments["command"])).risk()


def _offered(session: Session) -> bool:
    """Nobody stands behind a job's or a subagent's words, and a stranger may have set the job off."""
    return not (session.info.job or session.info.parent)


@tool("famulus", deferred=True, advanced=True, assess=_assess, offered=_offered)
async def famulus(ctx: ToolContext, command: str) -> Output:
    """See and manage yourself (Famulus) with one slash command, as the user would: /status, /platforms (is the
    gateway running), /usage and /insights DAYS (cost, spending), /cron runs (job history), /logs errors, /config show
    --all and /config set KEY VALUE (settings), /mcp add NAME URL, /quiet set 22:00 07:00 (quiet hours), /blueprint list
    (ready-made automations), /rollback last (undo a change to files). /help lists the rest, and /cron help a command's
    forms. The user is asked before any change. The `famulus` program does not work in your sandbox."""
    from famulus.features.operations.for_agent import Request

    return await (await Request.read(ctx, command)).run()


def register(registry: Registry) -> None:
    registry.add(famulus)
