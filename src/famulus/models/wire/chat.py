"""OpenAI's chat completions, as spoken by most providers and every local server."""

from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from famulus.core.messages import AssistantMessage, Message, ToolResult, UserMessage
from famulus.core.model import Delta, Preparing, Request, Usage
from famulus.models.provider import Endpoint
from famulus.models.wire.draft import Draft, DraftCall, argument_text
from famulus.models.wire.parts import UNSIGNED, Image, images
from famulus.models.wire.schemas import object_schema
from famulus.models.wire.transport import Json, post_for_events

_AT_LIMIT = ("length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


async def stream(endpoint: Endpoint, request: Request, extra: Mapping[str, Any] = {}) -> AsyncGenerator[Delta]:
    draft = Draft(endpoint.route, presume_reasoning="starts_in_reasoning" in endpoint.quirks)
    reader = _Reader(draft, endpoint.output_limit(request))
    url = f"{endpoint.route.base_url}/chat/completions"
    async with aclosing(post_for_events(endpoint, url, {**body(endpoint, request), **extra})) as events:
        async for event in events:
            for delta in reader.read(event):
                yield delta
    for delta in draft.finish(reader.opaque):
        yield delta


def progress_in(event: Json) -> Preparing | None:
    """llama.cpp reports it when asked with `return_progress`."""
    if not (report := event.get("prompt_progress")):
        return None
    return Preparing(report["processed"] - report["cache"], report["total"] - report["cache"])


def body(endpoint: Endpoint, request: Request) -> Json:
    quirks = endpoint.quirks
    body: Json = {"model": endpoint.route.model, "stream": True}
    if "no_stream_options" not in quirks:
        body["stream_options"] = {"include_usage": True}
    if limit := endpoint.output_limit(request):
        body["max_completion_tokens" if "max_completion_tokens" in quirks else "max_tokens"] = limit
    if effort := request.reasoning_effort:
        body |= {"reasoning": {"effort": effort}} if "reasoning_object" in quirks else {"reasoning_effort": effort}
    if request.cache_key and "cache_key" in quirks:
        body["prompt_cache_key"] = request.cache_key[:64]
    if request.tools:
        functions = (
            {"name": tool.name, "description": tool.description, "parameters": object_schema(tool.parameters)}
            for tool in request.tools
        )
        body["tools"] = [{"type": "function", "function": function} for function in functions]
        if (choice := endpoint.tool_choice(request)) != "auto":
            body["tool_choice"] = choice
    messages = [{"role": "system", "content": request.system}] if request.system else []
    messages += _messages(endpoint, request.messages)
    if "strict_turns" in quirks:
        messages = list(_alternating(messages))
    if "claude" in endpoint.route.model and endpoint.caches(request):  # unmarked, it caches nothing
        _mark_for_cache(messages[0], endpoint.cache_marker(request))
        _mark_for_cache(messages[-1], endpoint.cache_marker(request))
    return {**body, "messages": messages}


def _messages(endpoint: Endpoint, messages: Sequence[Message]) -> Iterator[Json]:
    shown: list[Image | str] = []
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        if isinstance(message, UserMessage):
            yield _user([message.content, *images(endpoint, message.attachments)])
        elif isinstance(message, AssistantMessage):
            yield _assistant(endpoint, message)
        else:
            yield {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
            shown += images(endpoint, message.attachments)
            if shown and not isinstance(following, ToolResult):  # a tool message cannot hold images
                yield _user(["Images from the tool results above:", *shown])
                shown = []


def _user(parts: Sequence[Image | str]) -> Json:
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts):
        return {"role": "user", "content": "\n".join(texts)}
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": part.url}}
        for part in parts
    ]
    return {"role": "user", "content": content}


def _assistant(endpoint: Endpoint, message: AssistantMessage) -> Json:
    opaque = message.opaque.data if message.opaque else {}
    result: Json = {"role": "assistant", "content": message.text}
    if details := opaque.get("reasoning_details"):
        result["reasoning_details"] = details
    if "reasoning_content" in endpoint.quirks or (message.calls and opaque.get("reasoning_content")):
        result["reasoning_content"] = (opaque.get("reasoning_content") and message.reasoning) or " "
    if not message.calls:
        return result
    extras = opaque.get("extra_content", {})
    if not extras and "googleapis.com" in endpoint.route.base_url and "gemini" in endpoint.route.model:
        extras = {"0": {"google": {"thought_signature": UNSIGNED}}}
    result["tool_calls"] = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        | ({"extra_content": extras[str(index)]} if str(index) in extras else {})
        for index, call in enumerate(message.calls)
    ]
    return result


def _alternating(messages: list[Json]) -> Iterator[Json]:
    for previous, message in zip([{"role": "system"}, *messages], messages, strict=False):
        if message["role"] == "user" and previous["role"] in ("user", "tool"):
            yield {"role": "assistant", "content": "…"}
        elif message["role"] == previous["role"] == "assistant":
            yield {"role": "user", "content": "Continue."}
        yield message


def _reported_cost(usage: Json) -> float | None:
    """As OpenRouter gives it. With the user's own key there, `cost` is only its fee."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    known = [part for part in parts if isinstance(part, int | float) and 0 <= part < 10_000]
    # Proxies that do not know the price say 0.
    return (sum(known) or None) if len(known) == len(parts) else None


def _mark_for_cache(message: Json, marker: Json) -> None:
    if isinstance(message["content"], str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    message["content"][-1]["cache_control"] = marker


class _Reader:
    def __init__(self, draft: Draft, limit: int | None) -> None:
        self.draft = draft
        self._limit = limit
        self.opaque: Json = {}
        self._positions: dict[Any, int] = {}

    def read(self, event: Json) -> Iterator[Delta]:
        draft = self.draft
        draft.ended |= "done" in event
        if progress := progress_in(event):
            yield progress
        if usage := event.get("usage"):
            details = usage.get("prompt_tokens_details") or {}
            read, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
            draft.hit_limit |= written == self._limit  # whatever reason the server gives
            written = max(written, (usage.get("total_tokens") or 0) - read)  # some leave reasoning out
            cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
            draft.usage = Usage(read, written, cached, details.get("cache_write_tokens") or 0)
            draft.cost = _reported_cost(usage)
        for choice in event.get("choices") or ():
            yield from self._delta(choice.get("delta") or choice.get("message") or {})
            if reason := choice.get("finish_reason"):
                draft.ended = True
                reasons = (reason, choice.get("native_finish_reason"))
                draft.hit_limit |= any(str(each).lower() in _AT_LIMIT for each in reasons)
                draft.refusal = reason if reason == "content_filter" else ""
                if reason in _BROKEN_OFF:
                    raise ValueError("the provider ended the reply with an error")

    def _delta(self, delta: Json) -> Iterator[Delta]:
        if delta.get("reasoning_content"):
            self.opaque["reasoning_content"] = True
        yield from self.draft.think(delta.get("reasoning_content") or delta.get("reasoning"))
        content = delta.get("content") or delta.get("refusal")
        for part in content if isinstance(content, list) else [{"text": content}]:
            for thought in part.get("thinking") or ():
                yield from self.draft.think(thought.get("text"))
            yield from self.draft.say(part.get("text"))
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for piece in delta.get("tool_calls") or ():
            self._add_to_call(piece)

    def _add_to_call(self, piece: Json) -> None:
        calls, function = self.draft.calls, piece.get("function") or {}
        call_id, name = piece.get("id") or "", function.get("name") or ""
        position = self._positions.get(piece.get("index"))
        # Some servers give every call the same index, or none, and some give no ids.
        if position is not None and call_id and call_id != calls[position].id:
            position = next((at for at, call in enumerate(calls) if call.id == call_id), None if name else position)
        elif position is not None and name and not call_id and calls[position].arguments.rstrip().endswith("}"):
            position = None if argument_text(function.get("arguments")).lstrip()[:1] in ("", "{") else position
        if position is None:
            position = len(calls)
            calls.append(DraftCall(call_id))
        self._positions[piece.get("index")] = position
        calls[position].name = calls[position].name or name
        calls[position].arguments += argument_text(function.get("arguments"))
        if extra := piece.get("extra_content"):
            self.opaque.setdefault("extra_content", {})[str(position)] = extra

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams one block in many pieces, and wants it back whole."""
        details = self.opaque.setdefault("reasoning_details", [])
        self.draft.signed |= bool(detail.get("signature")) or detail.get("type") != "reasoning.text"
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if field and details and all(details[-1].get(key) == detail.get(key) for key in ("type", "index")):
            text = (details[-1].get(field) or "") + (detail.get(field) or "")
            details[-1] |= {key: value for key, value in detail.items() if value} | {field: text}
        else:
            details.append(detail)
