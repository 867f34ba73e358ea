"""A conversation as models see it, independent of any wire protocol."""

from typing import Any

from msgspec import Struct

UNKNOWN_OUTCOME = "It may have happened in full, in part or not at all. Check before you repeat it."
"""In the result of a call that was cut off."""


class Attachment(Struct, frozen=True, omit_defaults=True):
    """A file on the machine that Famulus runs on."""

    path: str
    media_type: str = "application/octet-stream"
    name: str = ""


class ToolCall(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: str
    """JSON text. In a stored message it is always a valid object."""
    error: str = ""
    """Why the arguments that the model wrote could not be read. Such a call is answered, never run."""


class Opaque(Struct, frozen=True):
    """Reasoning blocks and signatures, returned intact but only to the model family that issued them."""

    issuer: str
    data: Any


class UserMessage(Struct, frozen=True, omit_defaults=True, tag="user"):
    text: str
    attachments: tuple[Attachment, ...] = ()
    context: str = ""
    """What Famulus adds for the model: the clock, changed memory. Not shown to people and not searched."""
    notice: bool = False
    """Written by Famulus (a background command ended), not by a person."""

    @property
    def content(self) -> str:
        return f"<context>\n{self.context}\n</context>\n{self.text}" if self.context else self.text


class AssistantMessage(Struct, frozen=True, omit_defaults=True, tag="assistant"):
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    opaque: Opaque | None = None
    model: str = ""


class ToolResult(Struct, frozen=True, omit_defaults=True, tag="tool"):
    call_id: str
    name: str
    text: str
    is_error: bool = False
    attachments: tuple[Attachment, ...] = ()
    """Images for the model to look at."""
    diff: str = ""
    """A unified diff for people. The model never sees it."""
    exit_code: int | None = None
    untrusted: bool = False
    """The text came from a stranger: a web page, a mail."""
    changed_files: bool | None = None
    """Whether the workspace changed, where a checkpoint can tell."""


Message = UserMessage | AssistantMessage | ToolResult
