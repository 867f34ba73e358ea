"""Telling the owner what was learned or undone without them."""

import logging

from famulus.core.entries import Outgoing
from famulus.core.events import Notice
from famulus.core.people import OWNER_HOME
from famulus.engine.engine import Engine
from famulus.engine.session import Session

logger = logging.getLogger(__name__)


async def tell_owner(engine: Engine, text: str, session: Session | None = None) -> None:
    """In the terminal that `session` runs in, or else in the owner's home chat. `/learned` shows it either way."""
    logger.info(text)
    if session and session.info.source in ("cli", "library"):
        session.publish(Notice(text))
    else:
        await engine.journal.outbox.send(Outgoing(OWNER_HOME, text, verbatim=True))
