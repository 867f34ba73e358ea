"""What plugins and front ends build on, beyond `famulus` itself. Every other module is internal and may change."""

from famulus.core.channel import (
    Button,
    Callback,
    CallbackReply,
    Channel,
    ChannelError,
    ChannelSpec,
    Inbox,
    Incoming,
    Media,
    Post,
)
from famulus.core.config import Config
from famulus.core.entries import Answer, Entry, Question
from famulus.core.errors import Refused
from famulus.core.events import Notice, ToolProgress, ToolStarted
from famulus.core.host import Command, FileInfo, Host, HostSpec, Process, Protection
from famulus.core.messages import AssistantMessage, Attachment, ToolCall, ToolResult, UserMessage
from famulus.core.model import Completed, Request, TextDelta, Usage
from famulus.core.people import Address
from famulus.core.platforms import Dialect, Limits, Manifest, Variable
from famulus.core.risk import Risk
from famulus.engine.commands import Invocation, Outcome, command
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
from famulus.engine.registry import Backend, Section, Service, ToolSource
from famulus.features.memory.provider import ExternalMemory, MemoryProvider
from famulus.hosts.remote.prefixed import through
from famulus.journal.records import Records
from famulus.models.provider import Endpoint, Provider

__all__ = [
    "Address",
    "AfterModel",
    "AfterTool",
    "Answer",
    "AssistantMessage",
    "Attachment",
    "Backend",
    "BeforeModel",
    "BeforeTool",
    "Button",
    "Callback",
    "CallbackReply",
    "Channel",
    "ChannelError",
    "ChannelSpec",
    "Command",
    "Completed",
    "Config",
    "Dialect",
    "Endpoint",
    "Engine",
    "Entry",
    "ExternalMemory",
    "FileInfo",
    "Host",
    "HostSpec",
    "Inbox",
    "Incoming",
    "InputTaken",
    "Invocation",
    "Limits",
    "Manifest",
    "Media",
    "MemoryProvider",
    "Notice",
    "Outcome",
    "Post",
    "Process",
    "Protection",
    "Provider",
    "Question",
    "Records",
    "Refused",
    "Request",
    "Risk",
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
    "through",
]
