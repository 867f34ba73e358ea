"""Asks a provider which models it has, and how large their windows are."""

from typing import Any

from msgspec import Struct

from famulus.models.provider import Endpoint
from famulus.models.wire.transport import Json, fetch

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
    page = await fetch(endpoint, url)
    entries = page.get("data") or page.get("models")
    return [_info(entry) for entry in (entries if isinstance(entries, list) else ()) if _converses(entry)]


def _converses(entry: Any) -> bool:
    if not isinstance(entry, dict) or not isinstance(entry.get("id") or entry.get("slug") or entry.get("name"), str):
        return False
    if "slug" in entry and entry.get("visibility", "list") != "list":  # ChatGPT's models for internal use
        return False
    return "generateContent" in entry.get("supportedGenerationMethods", ["generateContent"])


def _info(entry: Json) -> ModelInfo:
    name = entry.get("id") or entry.get("slug") or entry["name"].removeprefix("models/")
    count = meta.get("n_params") if isinstance(meta := entry.get("meta"), dict) else None
    return ModelInfo(name, _window(entry), str(entry.get("owned_by") or ""), count if isinstance(count, int) else None)


def _window(entry: Any) -> int | None:
    if not isinstance(entry, dict):
        return None
    own = (entry[field] for field in _WINDOW_FIELDS if isinstance(entry.get(field), int))
    nested = (_window(entry.get(field)) for field in ("meta", "metadata", "capabilities", "limits"))
    return next((size for size in (*own, *nested) if size and size > 0), None)
