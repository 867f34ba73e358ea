"""Telling the owner what was learned or undone without them, and what waits for them."""

import asyncio
import logging

from famulus.core.entries import Outgoing
from famulus.core.events import Notice
from famulus.core.people import OWNER_HOME
from famulus.engine.engine import Engine, Session

logger = logging.getLogger(__name__)


async def tell_owner(engine: Engine, text: str, session: Session | None = None) -> None:
    """In the terminal that `session` runs in, or else in the owner's home chat. `/learned` shows it either way."""
    logger.info(text)
    if session and session.info.source in ("cli", "library"):
        session.publish(Notice(text))
    else:
        await engine.journal.outbox.send(Outgoing(OWNER_HOME, text, verbatim=True))


async def ask_about_waiting(session: Session, since: float, *, in_turn: bool = True) -> None:
    """Once the work is done, so that a skill that was written in several steps is asked about once."""
    from famulus.features.skills.library import Library
    from famulus.features.skills.proposals import Proposals
    from famulus.features.trust.asking import Held, ask

    proposals = Proposals(Library(session.config))
    for proposal in await asyncio.to_thread(proposals.all):
        if proposal.session == session.id and proposal.at.timestamp() >= int(since):
            diff = await asyncio.to_thread(proposals.diff, proposal.id)
            commands = (f"/skills {verb} {proposal.id}" for verb in ("approve", "reject", "review"))
            held = Held(f"the skill {proposal.name}", proposal.reason, diff, session.config.person, *commands)
            await ask(session, held, in_turn=in_turn)
