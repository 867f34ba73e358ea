"""Putting a change that waits before the person who decides on it."""

from msgspec import Struct

from famulus.core.entries import Action, Outgoing, Taken
from famulus.core.events import Notice
from famulus.core.people import OWNER_HOME, is_the_owner
from famulus.engine.engine import Session
from famulus.support.ansi import strip_ansi
from famulus.support.text import fenced

_SHOWN = 2500
"""Characters of a diff. With the rest, that fits in one message on most platforms."""


class Held(Struct, frozen=True):
    subject: str
    reason: str
    diff: str
    decider: str
    keep: str
    drop: str
    show: str
    """These three are slash commands that name the change."""


async def ask(session: Session, held: Held, *, in_turn: bool = True) -> None:
    """Where the change was made if that is the decider's own conversation, or else in the owner's home chat.

    Asking again sends no second message.
    """
    diff = session.engine.redactor.redact(strip_ansi(held.diff))
    text = f"Keep this change to {held.subject}? It waits because {held.reason}.\n{fenced(diff[:_SHOWN], 'diff')}"
    actions: tuple[Action, ...] = (Action("Keep", held.keep), Action("Drop", held.drop))
    if len(diff) > _SHOWN:  # nobody should keep what they have not seen
        text += f"\n{len(diff) - _SHOWN:,} more characters are not shown."
        actions = (Action("Show all", held.show), actions[1])

    info, chat = session.info, None
    if info.is_private_conversation and not info.parent and info.person == held.decider:
        inputs = [taken.input for taken in (await session.transcript()).every(Taken)]
        chat = inputs[-1].reply_to if inputs else None
        if not chat:
            session.publish(Notice("\n".join([text, *(f"{action.label}: {action.command}" for action in actions)])))
            if in_turn and inputs and inputs[-1].attended:
                return
    if chat or is_the_owner(held.decider):
        message = Outgoing(chat or OWNER_HOME, text, session=session.id, actions=actions)
        await session.engine.journal.outbox.send(message, f"held:{held.decider}:{held.keep}")
