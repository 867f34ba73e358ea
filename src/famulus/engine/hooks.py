"""Moments that features and plugins can join, with `Registry.on`. A handler may change the fields that say so."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import Struct

from famulus.core.entries import Entry, Input, TurnEnd
from famulus.core.messages import Attachment, ToolResult
from famulus.core.model import Completed, Request
from famulus.core.risk import Risk

if TYPE_CHECKING:
    from famulus.engine.context import ToolContext
    from famulus.engine.engine import Engine
    from famulus.engine.session import Session
    from famulus.engine.tool import Tool
    from famulus.engine.transcript import Transcript


class Action(Struct):
    """A call whose arguments have been checked."""

    context: ToolContext
    tool: Tool
    arguments: dict[str, Any]
    risk: Risk
    touches: list[str] | None
    """The host's files that it may change; None for any."""
    changed_files: bool | None = None
    """Whether it changed the workspace, once it has run under a checkpoint."""


class SessionStarted(Struct):
    """Its first turn is about to run."""

    session: Session


class HandedOver(Struct):
    """An input has been left to a worker. The hooks of its turn run there."""

    session: Session
    input: Input


class InputTaken(Struct):
    session: Session
    input: Input
    transcript: Transcript
    notes: list[str] = []
    """Append to this to tell the model something with the message."""


class LookingAhead(Struct):
    """Like `InputTaken`, for handlers that look things up with tools, through the gate."""

    context: ToolContext
    notes: list[str] = []
    """Append to this to tell the model something with the message."""
    needs_call: bool = False
    """Set this to have the model's reply be a call, where its server can see to that."""


class BeforeModel(Struct):
    session: Session
    request: Request


class AfterModel(Struct):
    session: Session
    reply: Completed


class BeforeTool(Struct):
    """Before the policy is asked. Raise `Refused` to block the call, or replace `action.risk`."""

    action: Action


class AfterTool(Struct):
    action: Action
    result: ToolResult
    notes: list[str] = []
    """Append to this to tell the model something below the result."""


class FileHandedOver(Struct):
    """A tool has a file for the person, in a turn that answers no chat."""

    session: Session
    call_id: str
    file: Attachment
    taken: bool = False
    """Set this if it will reach them some other way."""


class Compacted(Struct):
    """Old messages are being replaced by a summary, so the model no longer sees what they held."""

    session: Session
    notes: list[str] = []
    """Append to this what must survive word for word."""


class Answering(Struct):
    """The model has given an answer that would end the turn."""

    context: ToolContext
    text: str
    objections: list[str] = []
    """Append to this to send the model back to work."""
    postscripts: list[str] = []
    """Append to this to tell the person something below the answer."""
    needs_call: bool = False
    """With an objection, as in `LookingAhead`."""


class TurnEnded(Struct):
    """The reply has been committed. Leave slow work to `Engine.spawn`: the next turn waits for handlers."""

    session: Session
    input: Input
    entries: list[Entry]
    end: TurnEnd


class SessionEnded(Struct):
    """The person has left the conversation or begun a new one. They may still come back to it."""

    session: Session


class Stopped(Struct):
    """The person has asked for the session's work to stop, and its turn has ended."""

    session: Session


class SubagentEnded(Struct):
    session: Session
    end: TurnEnd


class CommandRan(Struct):
    session: Session
    name: str
    argument: str


class RolledBack(Struct):
    """The person undid the file changes that these calls of a session made."""

    session: Session
    call_ids: tuple[str, ...]


class Reconfigured(Struct):
    engine: Engine
