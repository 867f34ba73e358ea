"""Asking a provider which models it has, and how large they and their windows are."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from msgspec import Struct

from famulus.core.errors import ModelError
from famulus.models.provider import Endpoint

_WINDOW_FIELDS = (
    "max_model_len",
    "context_length",
    "context_window",
    "max_context_length",
    "max_input_tokens",
    "inputTokenLimit",
    "max_prompt_tokens",
    "context_size",
    "n_ctx",
)
_SERVERS = {
    "llamacpp": "llamacpp",
    "library": "ollama",
    "organization_owner": "lmstudio",
    "vllm": "vllm",
    "sglang": "sglang",
}
_LOADING_SECONDS = 180
HOW_TO_WIDEN = {
    "ollama": "Restart Ollama with OLLAMA_CONTEXT_LENGTH=32768, or raise the context length in its settings.",
    "lmstudio": "Load the model again in LM Studio with a context length of 32768.",
    "llamacpp": "Restart llama-server with -c 32768.",
    "vllm": "Restart vLLM with --max-model-len 32768.",
}
SMALL_BELOW = 8.5e9
"""Parameters. It lies above the 8B class, whose true counts run a little over their names."""
CRAMPED_WINDOW = 8_192
"""The full prompt would take a third of this."""
HOME_WINDOW = 100_000
"""Hosted models have at least this, so a free one nearby with less runs on modest hardware."""

# 3B, 350m, 1.5b, 8x7b and Gemma's E4B, but not the A3B that counts a mixture's active part, nor the 1M of a window.
_COUNT = re.compile(r"(?<![a-z\d.])e?(?:(\d+)x)?(?:(\d+(?:\.\d+)?)b|(\d{2,3}(?:\.\d+)?)m)(?![a-z\d])", re.IGNORECASE)


class ModelInfo(Struct, frozen=True):
    id: str
    window: int | None = None
    owner: str = ""
    """Local servers name themselves here."""
    parameters: int | None = None


async def list_models(endpoint: Endpoint) -> list[ModelInfo]:
    route = endpoint.route
    if route.provider.auth in ("aws", "google"):
        from famulus.models.clouds import list_cloud_models

        return [ModelInfo(name) for name in await list_cloud_models(endpoint)]
    if route.protocol == "anthropic_messages":
        url = f"{route.base_url.removesuffix('/v1')}/v1/models?limit=1000"
    else:
        url = f"{route.base_url}/models{'?pageSize=1000' if route.protocol == 'gemini' else ''}"
    page = await _fetch(endpoint, url)
    entries = page.get("data") or page.get("models")
    return [_info(entry) for entry in (entries if isinstance(entries, list) else ()) if _converses(entry)]


def _converses(entry: Any) -> bool:
    if not isinstance(entry, dict) or not isinstance(entry.get("id") or entry.get("slug") or entry.get("name"), str):
        return False
    if "slug" in entry and entry.get("visibility", "list") != "list":  # ChatGPT's models for internal use
        return False
    return "generateContent" in entry.get("supportedGenerationMethods", ["generateContent"])


def _info(entry: dict[str, Any]) -> ModelInfo:
    name = entry.get("id") or entry.get("slug") or entry["name"].removeprefix("models/")
    count = meta.get("n_params") if isinstance(meta := entry.get("meta"), dict) else None
    return ModelInfo(name, _window(entry), str(entry.get("owned_by") or ""), count if isinstance(count, int) else None)


def _window(entry: Any) -> int | None:
    if not isinstance(entry, dict):
        return None
    own = (entry[field] for field in _WINDOW_FIELDS if isinstance(entry.get(field), int))
    nested = (_window(entry.get(field)) for field in ("meta", "metadata", "capabilities", "limits"))
    return next((size for size in (*own, *nested) if size and size > 0), None)


def parameters_in(name: str) -> int | None:
    """The count that a model's name, its file's name or a label such as `8.0B` gives."""
    if not (match := _COUNT.search(name.rpartition("/")[2])):
        return None
    experts, billions, millions = match.groups()
    return int(int(experts or 1) * (float(billions) * 1e9 if billions else float(millions) * 1e6))


def is_small(parameters: int | None, window: int, *, at_home: bool) -> bool:
    """`at_home` is for a model on the user's own machines, as opposed to a proxy there for a hosted one."""
    if window <= CRAMPED_WINDOW:
        return True
    if parameters:
        return parameters < SMALL_BELOW
    return at_home and window < HOME_WINDOW


class Probed(Struct, frozen=True):
    window: int | None = None
    server: str = ""
    """The kind of local server, if it is one."""
    parameters: int | None = None


async def probe(endpoint: Endpoint, deadline: asyncio.Timeout) -> Probed:
    """The size and the window that the model really has. A local server loads far less than it was trained for."""
    route = endpoint.route
    models = await list_models(endpoint)
    names = (route.model, f"{route.model}:latest")
    info = next((model for model in models if model.id in names), models[0] if len(models) == 1 else ModelInfo(""))
    server = _SERVERS.get(info.owner, route.provider_id if route.provider.local else "")
    if not route.is_nearby:
        return Probed(info.window)
    window, parameters = info.window, info.parameters
    with suppress(ModelError, AttributeError, LookupError, TypeError):
        window = await _loaded_window(endpoint, server, names, deadline) or window
        if server == "ollama":
            parameters = parameters_in((await _ollama_model(endpoint, names))["details"]["parameter_size"])
    return Probed(window, server, parameters)


async def _loaded_window(endpoint: Endpoint, server: str, names: tuple[str, str], deadline: asyncio.Timeout) -> Any:
    root = endpoint.route.base_url.removesuffix("/v1")
    match server:
        case "llamacpp":
            return (await _fetch(endpoint, f"{root}/props"))["default_generation_settings"]["n_ctx"]
        case "lmstudio":
            models = (await _fetch(endpoint, f"{root}/api/v0/models"))["data"]
            return next((model.get("loaded_context_length") for model in models if model["id"] in names), None)
        case "ollama":
            if window := await _ollama_window(endpoint, names):
                return window
            # Only loading the model tells, and the request that follows would have to wait for that anyway.
            deadline.reschedule(asyncio.get_running_loop().time() + _LOADING_SECONDS)
            await _fetch(
                endpoint, f"{root}/api/generate", {"model": names[0], "stream": False}, timeout=_LOADING_SECONDS
            )
            return await _ollama_window(endpoint, names)
    return None


async def _ollama_window(endpoint: Endpoint, names: tuple[str, str]) -> Any:
    return (model := await _ollama_model(endpoint, names)) and model.get("context_length", 4096)


async def _ollama_model(endpoint: Endpoint, names: tuple[str, str]) -> Any:
    """None unless it is loaded."""
    models = (await _fetch(endpoint, f"{endpoint.route.base_url.removesuffix('/v1')}/api/ps"))["models"]
    return next((model for model in models if model["name"] in names), None)


async def _fetch(endpoint: Endpoint, url: str, body: dict[str, Any] | None = None, **options: Any) -> dict[str, Any]:
    from famulus.models.wire.transport import fetch  # most commands ask no model, and HTTP is slow to import

    return await fetch(endpoint, url, body, **options)
