"""A conversation is named after its first request, which costs no model call."""

from famulus.core.messages import UserMessage
from famulus.engine.hooks import TurnEnded
from famulus.engine.registry import Registry
from famulus.support.text import one_line


async def name_session(turn: TurnEnded) -> None:
    said = (entry.body.text for entry in turn.entries if isinstance(entry.body, UserMessage) and not entry.body.notice)
    if not turn.session.info.title and (title := one_line(turn.session.engine.redactor.redact(next(said, "")), 60)):
        await turn.session.update(title=title)


def register(registry: Registry) -> None:
    registry.on(TurnEnded, name_session)
