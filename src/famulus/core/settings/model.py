"""Which models to use, and how to reach them."""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from famulus.core.errors import BadInput
from famulus.core.model import Price
from famulus.core.settings.numbers import Count, Positive

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]*", re.ASCII)
_FRAMING = ("content-length", "transfer-encoding")


def check_headers(headers: Mapping[str, str]) -> None:
    """No error quotes a value, or what follows the fault in a name: either may be a secret."""
    for name, value in headers.items():
        if not name or not _NAME.fullmatch(name):
            shown = name[: len(_NAME.findall(name)[0]) + 1]
            raise BadInput(f"a header's name starts with {shown!r}. Use letters, digits and hyphens, as in X-Team.")
        if name.lower() in _FRAMING:
            raise BadInput(f"the header {name} is worked out for each request. Remove it.")
        if not re.fullmatch(r"[ -~\t]*", value.strip()):
            raise BadInput(f"the header {name} has a line break or a character outside plain ASCII. Enter it again.")


class ModelSettings(Struct, frozen=True):
    default: str = ""
    """The model's name."""
    provider: str = "auto"
    """An id from `famulus providers list`."""
    base_url: str = ""
    """The address of the model's server, when it is not the provider's usual one."""
    api_key: str = ""
    """A key for this model, tried before the provider's own. Write it as `${NAME}` and keep the value in `.env`."""
    api_mode: str = ""
    """The wire protocol, when it is not the provider's usual one."""
    context_length: Positive | None = None
    """The context window in tokens, when the provider does not tell."""
    max_tokens: Positive | None = None
    """The most tokens that one reply may have, thinking included."""
    size: Literal["auto", "small", "large"] = "auto"
    """A small model gets a short prompt and a few plain tools. `auto` goes by its size, window and where it runs."""
    price: Price | None = None
    """Dollars per million tokens, for a model that the price table lacks."""
    keep_loaded: Count = 60
    """Seconds that the model of `famulus model local` stays in memory after Famulus has exited."""
    headers: dict[str, str] = {}
    """More HTTP headers for this model's server. They are treated as secrets."""

    def __post_init__(self) -> None:
        check_headers(self.headers)


class ProviderSettings(Struct, frozen=True):
    name: str = ""
    """The name that is shown. In `custom_providers` it is also the id to choose it by."""
    base_url: str = ""
    """The address of the provider's API, such as `http://127.0.0.1:8080/v1`."""
    api_key: str = ""
    """The provider's key. Write it as `${NAME}` and keep the value in `.env`."""
    key_env: str = ""
    """The variable that holds the key."""
    api_mode: str = ""
    """The wire protocol. A provider of your own speaks `chat_completions` by default."""
    models: tuple[str, ...] | dict[str, object] = ()
    """The provider's models. The first is used when none is named."""
    headers: dict[str, str] = {}
    """More HTTP headers, sent wherever this provider's keys are."""

    def __post_init__(self) -> None:
        check_headers(self.headers)


class ModelChoice(Struct, frozen=True):
    provider: str = "auto"
    """An id from `famulus providers list`. `auto` and `main` mean the main model's provider."""
    model: str = ""
    """The model's name. By default it is the main model, or the usual one of the provider that is named."""
    base_url: str = ""
    """The address of this model's server, when it is not the provider's usual one."""
    api_key: str = ""
    """A key for this model. Write it as `${NAME}` and keep the value in `.env`."""
    key_env: str = ""
    """The variable that holds the key, instead of `api_key`."""
    headers: dict[str, str] = {}
    """More HTTP headers for this model's server. They are treated as secrets."""

    def __post_init__(self) -> None:
        check_headers(self.headers)
