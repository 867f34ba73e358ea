"""A line in the log for each turn, request and tool call. What was said stays in the journal."""

import logging

from famulus.engine.hooks import AfterModel, AfterTool, TurnEnded
from famulus.engine.registry import Registry
from famulus.support.text import one_line

logger = logging.getLogger("famulus.activity")


async def _request(hook: AfterModel) -> None:
    usage, model = hook.reply.usage, hook.reply.message.model
    logger.info(
        "%s %s: %d tokens in (%d cached), %d out", hook.session.id, model, usage.input, usage.cache_read, usage.output
    )


async def _call(hook: AfterTool) -> None:
    outcome = "failed" if hook.result.is_error else "done"
    logger.info("%s %s: %s", hook.action.context.session.id, hook.action.tool.name, outcome)


async def _turn(hook: TurnEnded) -> None:
    session, end = hook.session, hook.end
    if end.status == "failed":
        logger.error("%s %s turn failed: %s", session.id, session.info.source, one_line(end.text, 500))
    else:
        logger.info("%s %s turn: %s", session.id, session.info.source, f"{end.status} {end.fault}".strip())


def register(registry: Registry) -> None:
    registry.on(AfterModel, _request)
    registry.on(AfterTool, _call)
    registry.on(TurnEnded, _turn)
