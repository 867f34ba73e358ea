"""The one stream that every front end reads: durable entries, and live events that may be missed."""

from msgspec import Struct

from famulus.core.entries import Entry
from famulus.core.model import Preparing, ReasoningDelta, Retrying, TextDelta


class ToolStarted(Struct, frozen=True, tag="tool_started"):
    call_id: str
    name: str
    summary: str
    """One line: the command, the path, the query."""


class ToolProgress(Struct, frozen=True, tag="tool_progress"):
    call_id: str
    text: str


class Notice(Struct, frozen=True, tag="notice"):
    """A line for the person, not the model: a warning, or what is taking time."""

    text: str
    in_answer: bool = False
    """The turn's answer ends with it too, so whoever shows only that answer need not show this."""


Live = TextDelta | ReasoningDelta | Retrying | Preparing | ToolStarted | ToolProgress | Notice
Event = Entry | Live
