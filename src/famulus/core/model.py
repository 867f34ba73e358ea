"""What the engine needs from a language model."""

from collections.abc import AsyncGenerator, Sequence
from typing import Annotated, Any, Literal, Protocol, get_args

from msgspec import Meta, Struct

from famulus.core.errors import ModelError
from famulus.core.messages import AssistantMessage, Message

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[str, ...] = get_args(Effort)
_Rate = Annotated[float, Meta(ge=0)]


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class Request(Struct, frozen=True):
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    tool_choice: Literal["auto", "none", "required"] = "auto"
    max_tokens: int | None = None
    reasoning_effort: str = ""
    cache_key: str = ""
    """The same for all requests that share a prefix."""
    cache_for_an_hour: bool = False
    """Where the provider offers that, at a higher price, besides a few minutes."""


class Usage(Struct, frozen=True, omit_defaults=True):
    input: int = 0
    """All input tokens, those read from or written to the cache included."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_for_an_hour: int = 0
    """The part of `cache_write` that costs twice the price of input."""


class Price(Struct, frozen=True):
    """Dollars per million tokens."""

    input: _Rate
    """Dollars per million tokens sent to the model."""
    output: _Rate
    """Dollars per million tokens that it writes."""
    cached_input: _Rate | None = None
    """Dollars per million tokens read from the provider's cache. By default the same as `input`."""
    cache_write: _Rate | None = None
    """Dollars per million tokens written to that cache. By default the same as `input`."""

    def cost(self, usage: Usage) -> float:
        fresh = usage.input - usage.cache_read - usage.cache_write
        read = self.input if self.cached_input is None else self.cached_input
        write = self.input if self.cache_write is None else self.cache_write
        lasting = usage.cache_write_for_an_hour
        written = (usage.cache_write - lasting) * write + lasting * 2 * self.input
        total = fresh * self.input + usage.cache_read * read + written + usage.output * self.output
        return total / 1e6


class TextDelta(Struct, frozen=True, tag="text"):
    text: str


class ReasoningDelta(Struct, frozen=True, tag="reasoning"):
    text: str


class Retrying(Struct, frozen=True, tag="retrying"):
    """The attempt failed and another follows. Drop the deltas shown so far."""

    reason: str
    delay: float = 0


class Preparing(Struct, frozen=True, tag="preparing"):
    """How far a model on this machine is from starting its reply. It is still loading while there is no `total`."""

    done: int = 0
    total: int = 0
    """The tokens that it has to read."""

    @property
    def status(self) -> str:
        """Empty once all is read."""
        if not self.total:
            return "Loading the model"
        return f"Reading the prompt: {self.done:,} of {self.total:,} tokens" if self.done < self.total else ""


class Completed(Struct, frozen=True):
    message: AssistantMessage
    """Its `model` is the id of the model that really answered, which may be a fallback."""
    usage: Usage
    cut_short: bool = False
    """The text stopped at the output limit."""
    cost: float | None = None
    """In dollars, if the provider said."""
    rationed: bool = False
    """A spending limit had lowered the output limit."""


class Wasted(Struct, frozen=True):
    """An attempt gave nothing, and is billed all the same. The meter books this and does not pass it on."""

    model: str
    usage: Usage
    cost: float | None = None


class Truncated(ModelError):
    """The output limit cut a tool call short. Nothing is delivered, but `model` bills its `usage` all the same."""

    def __init__(self, model: str, usage: Usage) -> None:
        message = f"{model} reached its output limit inside a tool call. Use smaller pieces."
        super().__init__("truncated", message)
        self.model, self.usage, self.passing = model, usage, False


Delta = TextDelta | ReasoningDelta | Retrying | Preparing | Wasted | Completed


class Fit(Struct, frozen=True):
    """The facts about a model that its prompt is fitted to."""

    small: bool = False
    """It gets a short prompt, a few plain tools, and the facts that it would not think to look up."""
    local: bool = False
    """The user's own hardware reads its prompt, which is slow, so the start of the prompt should never change."""


class Model(Protocol):
    @property
    def id(self) -> str:
        """`provider:model`."""

    def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        """Ends with one `Completed`, or raises `ModelError`. Half a call is never delivered."""


class Models(Protocol):
    """The configured models, with retries, key pools and fallbacks already applied."""

    def get(self, choice: str = "", *, task: str = "") -> Model:
        """`choice` is `model` or `provider:model`; else the model for an auxiliary `task`; else the main one."""

    async def window(self, model_id: str) -> int:
        """The context window in tokens: configured, learnt from an overflow, asked of the provider, or assumed."""

    async def price(self, model_id: str) -> Price | None:
        """None when unknown."""

    async def fit(self, model_id: str) -> Fit: ...

    async def aclose(self) -> None: ...


RETRACTION = Retrying("That was the model's reasoning, and its answer follows.")
"""The deltas so far are dropped as for any `Retrying`, but the same request goes on, so it is billed once."""


class CutShort(ModelError):
    def __init__(self, model: str, text: str) -> None:
        super().__init__("truncated", f"The answer of {model} was cut short by its output limit.")
        self.text = text
        """As far as it came, which is nowhere if thinking used up the limit."""
