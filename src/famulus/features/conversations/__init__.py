"""What follows a turn: the conversation is named after its first request, and a chat is shrunk once it is quiet."""

from famulus.core.messages import UserMessage
from famulus.engine.hooks import SessionEnded, TurnEnded
from famulus.engine.registry import Registry
from famulus.features.conversations import resting
from famulus.support.text import one_line


async def name_session(turn: TurnEnded) -> None:
    said = (entry.body.text for entry in turn.entries if isinstance(entry.body, UserMessage) and not entry.body.notice)
    if not turn.session.info.title and (title := one_line(turn.session.engine.redactor.redact(next(said, "")), 60)):
        await turn.session.update(title=title)


def register(registry: Registry) -> None:
    registry.on(TurnEnded, name_session)
    registry.on(TurnEnded, resting.after_turn)
    registry.on(SessionEnded, resting.after_end)
