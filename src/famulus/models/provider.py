"""A vendor as data, and a model at an address: what a wire protocol is given."""

from collections.abc import AsyncGenerator, Callable, Mapping
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from famulus.core.errors import ModelFault
from famulus.core.model import Delta, Request

if TYPE_CHECKING:
    from httpx2 import AsyncClient

Quirk = Literal[
    "max_completion_tokens",  # the newer name of max_tokens
    "cache_key",  # takes prompt_cache_key
    "reasoning_object",  # takes {"reasoning": {"effort": ...}}
    "reasoning_content",  # wants that field on every assistant turn
    "starts_in_reasoning",  # its chat template opens the reasoning, so a reply shows only where that ends
    "thinking_budget",  # takes a number of thinking tokens, not an effort
    "thinking_between_tools",  # the name of its least thinking, in place of "disabled"
    "short_call_ids",  # nine letters and digits
    "strict_turns",  # a user message may not follow a tool result or another user message
    "plain_schemas",  # takes only a part of JSON Schema
    "no_stream_options",
    "no_reasoning_summary",
    "no_encrypted_reasoning",
    "no_forced_tools",
    "no_images",
    "short_cache",  # takes no lifetime in a cache marker
    "no_cache_markers",
]

Wire = Callable[["Endpoint", Request], AsyncGenerator[Delta]]
"""One attempt at a request, whose history is already well paired. Ends with `Completed` or raises `ModelError`."""


class SignIn(Struct, frozen=True):
    """OAuth: a device code where `client_id_env` is set, else PKCE, which ends in an API key unless it `registers`."""

    start_url: str
    token_url: str
    client_id_env: str = ""
    scope: str = ""
    refresh_header: str = ""
    """A header in which the provider wants the refresh token too."""
    registers: bool = False
    """The first sign-in makes a client for the account, as ChatGPT's does. Such a provider takes no keys."""
    resource: str = ""
    """The API that tokens are asked for."""
    revoke_url: str = ""


class Refusal(Struct, frozen=True):
    """An error of one provider's that has a fix of its own."""

    sign: str
    """A pattern in the status, a space and the body, in lower case."""
    fault: ModelFault
    advice: str
    """It may quote the pattern's groups."""


class Provider(Struct, frozen=True):
    name: str
    base_url: str = ""
    key_env: tuple[str, ...] = ()
    """The variables that may hold a key, the usual one first."""
    protocol: str | Wire = "chat_completions"
    """The name of a built-in protocol, or a plugin's own."""
    protocol_by_model: Mapping[str, str] = {}
    """Exceptions to `protocol`, by a pattern that the model's name starts with."""
    default_model: str = ""
    """Used when a key is found but no model was chosen."""
    auth: Literal["key", "optional", "google", "aws"] = "key"
    sign_in: SignIn | None = None
    quirks: tuple[Quirk, ...] = ()
    headers: Mapping[str, str] = {}
    local: bool = False
    """A server that runs the model on the user's own hardware, so it costs nothing."""
    priced_as: str = ""
    """The provider's id in genai-prices, where its address does not tell."""
    note: str = ""
    unusable: bool = False
    """Famulus cannot connect, and `note` says why."""
    header_env: Mapping[str, str] = {}
    """Headers that are sent when a variable is set, with the variable's name."""
    conversation_header: str = ""
    """A header in which it wants an id that stays the same through a conversation."""
    foreign_keys: tuple[str, ...] = ()
    """How tokens start that were issued to another product. They are never used, and `note` says so."""
    row_by_key: Mapping[str, str] = {}
    """The rows that serve some of its keys instead, by how those keys start."""
    refusals: tuple[Refusal, ...] = ()
    chatgpt_plan: bool = False
    """A ChatGPT plan pays, so tokens have no price, and only a part of Responses is allowed."""

    @property
    def takes_keys(self) -> bool:
        return not (self.sign_in and self.sign_in.registers)


class Route(Struct, frozen=True):
    """A choice of model, resolved against the settings."""

    provider_id: str
    provider: Provider
    model: str
    base_url: str
    protocol: str | Wire
    keys: tuple[str, ...] = ()
    headers: Mapping[str, str] = {}
    """The user's own, by their names in lower case."""

    def __repr__(self) -> str:
        """Without the keys and headers."""
        return f"Route({self.id} at {self.base_url})"

    @property
    def id(self) -> str:
        return f"{self.provider_id}:{self.model}"

    @property
    def is_nearby(self) -> bool:
        """On this machine or the user's own network, going by the lack of TLS."""
        return self.provider.local or self.base_url.startswith("http:")

    @property
    def is_embedded(self) -> bool:
        """Famulus runs the server itself."""
        return self.provider_id == "local" and not self.base_url

    @property
    def is_passed_on(self) -> bool:
        """Ollama hands these models to its paid service."""
        return self.model.endswith((":cloud", "-cloud"))

    @property
    def lacks_key(self) -> bool:
        return self.provider.auth == "key" and not self.keys and self.base_url.startswith("https:")

    @property
    def address(self) -> str:
        """What facts about the model are remembered under."""
        return f"{self.base_url or self.provider_id} {self.model}"


class Endpoint(Struct, frozen=True):
    """All that one attempt needs."""

    route: Route
    client: "AsyncClient"
    key: str = ""
    env: Mapping[str, str] = {}
    quirks: frozenset[Quirk] = frozenset()
    """The provider's own, and those learnt from its errors."""
    max_output: int | None = None
    conversation: str = ""
    """What the provider's `conversation_header` is made from."""
    patience: float = 300
    """Seconds that a stream may go without anything new."""

    def __repr__(self) -> str:
        """Without the key and the environment."""
        return f"Endpoint({self.route!r})"

    def output_limit(self, request: Request, usual: int | None = None) -> int | None:
        return min(filter(None, (request.max_tokens or usual, self.max_output)), default=None)

    def caches(self, request: Request) -> bool:
        """Writing to a cache costs extra, which only a conversation earns back."""
        return bool(request.cache_key) and "no_cache_markers" not in self.quirks

    def cache_marker(self, request: Request) -> dict[str, str]:
        """Others who speak Anthropic's protocol know only its default lifetime."""
        for_an_hour = request.cache_for_an_hour and "claude" in self.route.model and "short_cache" not in self.quirks
        return {"type": "ephemeral", "ttl": "1h"} if for_an_hour else {"type": "ephemeral"}

    def tool_choice(self, request: Request) -> str:
        refused = request.tool_choice == "required" and "no_forced_tools" in self.quirks
        return "auto" if refused else request.tool_choice
