"""Moments in a chat that features and plugins can join, with `Registry.on`."""

from dataclasses import dataclass

from famulus.core.entries import Input
from famulus.core.messages import Attachment
from famulus.engine.engine import Session


@dataclass
class ChatMessage:
    """A message's files have been saved, and it is about to be submitted. Only its own chat waits for handlers.

    To answer aloud, send audio as `audio/ogg` through the outbox, from a `TurnEnded` handler.
    """

    session: Session
    input: Input
    """Replace this, for instance to add a transcript."""
    voice_notes: tuple[Attachment, ...]
    """Those of its attachments that the person spoke."""
