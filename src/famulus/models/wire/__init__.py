"""The wire protocols. Each module has a `stream` function, and is imported only when it is used."""

from importlib import import_module

from famulus.core.errors import BadInput
from famulus.models.provider import Wire
from famulus.support.text import did_you_mean

USUAL_OUTPUT = 32_000
"""The output limit, for the protocols that must be given one. Thinking counts against it."""

_MODULES = {
    "chat_completions": "chat",
    "responses": "responses",
    "anthropic_messages": "messages",
    "gemini": "gemini",
    "bedrock_converse": "bedrock",
}


def protocol_name(api_mode: str) -> str:
    name = "responses" if api_mode == "codex_responses" else api_mode
    if name not in _MODULES:
        raise BadInput(f"api_mode '{name}' is not one of {', '.join(_MODULES)}.{did_you_mean(name, _MODULES)}")
    return name


def load(protocol: str | Wire) -> Wire:
    if callable(protocol):
        return protocol
    stream: Wire = import_module(f"{__name__}.{_MODULES[protocol_name(protocol)]}").stream
    return stream
