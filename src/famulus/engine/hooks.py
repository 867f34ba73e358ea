"""Moments that features and plugins can join, with `Registry.on`. A handler may change the fields that say so.

Those that `Engine`, `Session` and `ToolContext` emit themselves are defined beside them, and gathered here.
"""

from typing import Any

from msgspec import Struct

from famulus.core.entries import Entry, Input, TurnEnd, Waiting
from famulus.core.messages import AssistantMessage, ToolResult
from famulus.core.model import Completed, Request
from famulus.core.risk import Risk
from famulus.engine.context import FileHandedOver as FileHandedOver
from famulus.engine.context import ToolContext
from famulus.engine.engine import HandedOver as HandedOver
from famulus.engine.engine import Reconfigured as Reconfigured
from famulus.engine.engine import Session
from famulus.engine.engine import SessionEnded as SessionEnded
from famulus.engine.engine import Stopped as Stopped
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


class WaitBegun(Struct):
    """A turn has begun to wait for an outage or a spending limit to pass. After a crash this may be said again."""

    session: Session
    wait: Waiting


class SessionStarted(Struct):
    """Its first turn is about to run."""

    session: Session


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


class Replying(Struct):
    """The model is about to be asked for the turn's next step."""

    context: ToolContext
    reply: AssistantMessage | None = None
    """Set this to take the step in its place, at no cost."""
    notes: list[str] = []
    """Append to this to tell the model something first."""


class BeforeModel(Struct):
    session: Session
    request: Request


class AfterModel(Struct):
    session: Session
    reply: Completed


class BeforeTool(Struct):
    """Before the policy is asked. A handler may replace `action.risk`. If it raises or hangs, the call is blocked."""

    action: Action


class AfterTool(Struct):
    action: Action
    result: ToolResult
    """Replace this to hide more of it, or to mark it as outside text."""
    notes: list[str] = []
    """Append to this to tell the model something below the result."""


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
