"""Finds the size and the window that a model really has. A local server loads far less than it was trained for."""

import asyncio
from contextlib import suppress
from typing import Any

from msgspec import Struct

from famulus.core.errors import ModelError
from famulus.models.listing import ModelInfo, list_models
from famulus.models.provider import Endpoint
from famulus.models.size import parameters_in
from famulus.models.wire.transport import fetch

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


class Probed(Struct, frozen=True):
    window: int | None = None
    server: str = ""
    """The kind of local server, if it is one."""
    parameters: int | None = None


async def probe(endpoint: Endpoint, deadline: asyncio.Timeout) -> Probed:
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
            return (await fetch(endpoint, f"{root}/props"))["default_generation_settings"]["n_ctx"]
        case "lmstudio":
            models = (await fetch(endpoint, f"{root}/api/v0/models"))["data"]
            return next((model.get("loaded_context_length") for model in models if model["id"] in names), None)
        case "ollama":
            if window := await _ollama_window(endpoint, names):
                return window
            # Only loading the model tells, and the request that follows would have to wait for that anyway.
            deadline.reschedule(asyncio.get_running_loop().time() + _LOADING_SECONDS)
            await fetch(
                endpoint, f"{root}/api/generate", {"model": names[0], "stream": False}, timeout=_LOADING_SECONDS
            )
            return await _ollama_window(endpoint, names)
    return None


async def _ollama_window(endpoint: Endpoint, names: tuple[str, str]) -> Any:
    return (model := await _ollama_model(endpoint, names)) and model.get("context_length", 4096)


async def _ollama_model(endpoint: Endpoint, names: tuple[str, str]) -> Any:
    """None unless it is loaded."""
    models = (await fetch(endpoint, f"{endpoint.route.base_url.removesuffix('/v1')}/api/ps"))["models"]
    return next((model for model in models if model["name"] in names), None)
