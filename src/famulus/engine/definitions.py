"""A tool as the model and the session know it. `tool.Tool` adds the parts that are handed a session."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from famulus.core.config import Config
from famulus.core.errors import BadInput
from famulus.core.messages import Attachment
from famulus.core.model import ToolSpec
from famulus.engine.arguments import Parameters

Arguments = Mapping[str, Any]
Effect = Literal["read", "idempotent", "unsafe"]


class Output(Struct, frozen=True):
    """For a tool with more to return than text. The fields are those of `ToolResult`."""

    text: str
    is_error: bool = False
    attachments: tuple[Attachment, ...] = ()
    diff: str = ""
    exit_code: int | None = None
    untrusted: bool = False


class Brief(Struct, frozen=True):
    """One use of a tool, which a small model sees as a tool of its own. It would fill in any optional parameter."""

    name: str
    description: str
    parameters: tuple[str, ...]
    translate: Callable[..., Arguments] | None = None
    """From these parameters, which are then all text, to the tool's own. A brief with another name needs it."""

    def arguments(self, given: Arguments) -> Arguments:
        if not self.translate:
            return given
        if lacking := [name for name in self.parameters if not isinstance(given.get(name), str)]:
            raise BadInput(f"Call {self.name} again, with text for: {', '.join(lacking)}.")
        return self.translate(**{name: given[name] for name in self.parameters})


Function = Callable[..., Awaitable[str | Output]]


class ToolDefinition(Struct, frozen=True, dict=True):
    name: str
    description: str
    function: Function
    """Called with a `ToolContext`, then the arguments by name. A `FamulusError` becomes an error result."""
    toolset: str
    effect: Effect = "unsafe"
    """`read` calls run in parallel. After a crash `read` and `idempotent` calls run again, `unsafe` ones never."""
    harmless: bool = False
    """It changes nothing beyond the conversation, so the policy treats it as a read whatever its `effect`."""
    deferred: bool = False
    """Left out of the tool list, and found with `tool_search`."""
    advanced: bool = False
    """A small model is not told of it."""
    briefs: tuple[Brief, ...] = ()
    """What a small model is shown in its place."""
    paged: bool = False
    """It keeps within `ToolContext.page_size` by itself, so it is not cut as early as other output."""
    missing: Callable[[Config], str] | None = None
    """What must be installed or set first, and how. The tool is hidden while this is not empty. The answer is kept
    for a second."""
    schema: dict[str, Any] | None = None
    """For a function that takes `**arguments` and checks them itself."""

    @property
    def acts_on_host(self) -> bool:
        return False

    @cached_property
    def _parameters(self) -> Parameters:
        return Parameters(self.function)

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self._parameters.schema() if self.schema is None else self.schema)

    def spec_of(self, brief: Brief) -> ToolSpec:
        own = self.spec.parameters["properties"]
        properties = {name: {"type": "string"} if brief.translate else own[name] for name in brief.parameters}
        schema = {"type": "object", "properties": properties, "required": list(brief.parameters)}
        return ToolSpec(brief.name, brief.description, schema)

    def check(self, given: Arguments) -> dict[str, Any]:
        return self._parameters.check(given) if self.schema is None else dict(given)
