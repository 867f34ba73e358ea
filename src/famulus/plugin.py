"""What plugins and front ends build on, beyond `famulus` itself. Every other module is internal and may change."""

from famulus.core.channel import (
    CallbackReply,
    Channel,
    ChannelError,
    Incoming,
    Media,
    Post,
)
from famulus.core.entries import Answer, Entry, Question
from famulus.core.errors import Refused
from famulus.core.events import Notice, ToolProgress, ToolStarted
from famulus.core.host import Command, FileInfo, Host, HostSpec, Protection
from famulus.core.messages import AssistantMessage, Attachment, ToolCall, ToolResult, UserMessage
from famulus.core.model import Completed, Request, TextDelta, Usage
from famulus.core.platforms import Dialect, Limits, Manifest, Variable
from famulus.engine.commands import Invocation, command
from famulus.engine.engine import Engine
from famulus.engine.hooks import (
    AfterModel,
    AfterTool,
    BeforeModel,
    BeforeTool,
    InputTaken,
    SessionEnded,
    SessionStarted,
    TurnEnded,
)
from famulus.engine.operation import Caller, Result, operation
from famulus.engine.registry import Backend, Section, Service, ToolSource
from famulus.features.memory.provider import MemoryProvider
from famulus.hosts.remote.prefixed import through
from famulus.journal.records import Records
from famulus.models.provider import Endpoint, Provider

__all__ = [
    "AfterModel",
    "AfterTool",
    "Answer",
    "AssistantMessage",
    "Attachment",
    "Backend",
    "BeforeModel",
    "BeforeTool",
    "CallbackReply",
    "Caller",
    "Channel",
    "ChannelError",
    "Command",
    "Completed",
    "Dialect",
    "Endpoint",
    "Engine",
    "Entry",
    "FileInfo",
    "Host",
    "HostSpec",
    "Incoming",
    "InputTaken",
    "Invocation",
    "Limits",
    "Manifest",
    "Media",
    "MemoryProvider",
    "Notice",
    "Post",
    "Protection",
    "Provider",
    "Question",
    "Records",
    "Refused",
    "Request",
    "Result",
    "Section",
    "Service",
    "SessionEnded",
    "SessionStarted",
    "TextDelta",
    "ToolCall",
    "ToolProgress",
    "ToolResult",
    "ToolSource",
    "ToolStarted",
    "TurnEnded",
    "Usage",
    "UserMessage",
    "Variable",
    "command",
    "operation",
    "through",
]
