"""Anthropic's Messages protocol, also as Vertex AI and other vendors serve it."""

import json
import re
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from functools import partial
from itertools import takewhile

from famulus.core.messages import AssistantMessage, Attachment, Message, ToolCall, UserMessage
from famulus.core.model import Delta, Request, Usage
from famulus.models.provider import Endpoint
from famulus.models.wire import USUAL_OUTPUT
from famulus.models.wire.draft import Draft, DraftCall, argument_text, in_order
from famulus.models.wire.parts import THINKING_TOKENS, images, turns
from famulus.models.wire.schemas import object_schema
from famulus.models.wire.transport import Json, post_for_events

_BEFORE_ADAPTIVE_THINKING = r"claude-(3|\w+-4(-[015])?(\D|$)(?![6-9]\b))"


async def stream(endpoint: Endpoint, request: Request) -> AsyncGenerator[Delta]:
    route, payload = endpoint.route, body(endpoint, request)
    url = f"{route.base_url.removesuffix('/v1')}/v1/messages"
    if route.provider.auth == "google":
        url = f"{route.base_url}/publishers/anthropic/models/{payload.pop('model')}:streamRawPredict"
        payload["anthropic_version"] = "vertex-2023-10-16"
    reader = _Reader(Draft(route))
    async with aclosing(post_for_events(endpoint, url, payload)) as events:
        async for event in events:
            for delta in reader.read(event):
                yield delta
    for delta in reader.draft.finish():
        yield delta


def body(endpoint: Endpoint, request: Request) -> Json:
    limit = endpoint.output_limit(request, USUAL_OUTPUT)
    body: Json = {"model": endpoint.route.model, "stream": True, "max_tokens": limit, **thinking(endpoint, request)}
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": object_schema(tool.parameters)}
            for tool in request.tools
        ]
        body["tool_choice"] = {"type": endpoint.tool_choice(request).replace("required", "any")}
    system = [{"type": "text", "text": request.system}] if request.system.strip() else []
    sides = turns(request.messages, partial(_blocks, endpoint))
    if endpoint.caches(request):
        # The end of the previous request is marked too, as the cache is only searched 20 blocks back.
        for blocks in filter(None, [system, *[blocks for role, blocks in sides if role == "user"][-2:]]):
            blocks[-1]["cache_control"] = endpoint.cache_marker(request)
    if system:
        body["system"] = system
    return {**body, "messages": [{"role": role, "content": blocks} for role, blocks in sides]}


def thinking(endpoint: Endpoint, request: Request) -> Json:
    effort, model = request.reasoning_effort, endpoint.route.model
    if not effort or endpoint.tool_choice(request) == "required":  # a model that must call a tool may not think
        return {}
    if effort == "none":
        return {"thinking": {"type": "between_tools" if "thinking_between_tools" in endpoint.quirks else "disabled"}}
    if (
        "claude" in model
        and not re.search(_BEFORE_ADAPTIVE_THINKING, model)
        and "thinking_budget" not in endpoint.quirks
    ):
        shown = {"type": "adaptive", "display": "summarized"}  # by default, newer models send only a signature
        return {"thinking": shown, "output_config": {"effort": effort.replace("minimal", "low")}}
    budget = min(THINKING_TOKENS.get(effort, 8192), (endpoint.output_limit(request, USUAL_OUTPUT) or 0) * 3 // 4)
    # Thinking cannot start in the middle of a turn, as when another model began it.
    turn = list(takewhile(lambda message: not isinstance(message, UserMessage), reversed(request.messages)))
    begun_without = turn and isinstance(turn[-1], AssistantMessage) and not turn[-1].opaque
    return {} if budget < 1024 or begun_without else {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _blocks(endpoint: Endpoint, message: Message) -> Iterator[Json]:
    if isinstance(message, UserMessage):
        yield from _content(endpoint, message.content, message.attachments)
    elif isinstance(message, AssistantMessage):
        for part in in_order(message):
            if isinstance(part, ToolCall):
                yield {"type": "tool_use", "id": part.id, "name": part.name, "input": json.loads(part.arguments)}
            else:
                yield {"type": "text", "text": part} if isinstance(part, str) else part
    else:
        content = list(_content(endpoint, message.text, () if message.is_error else message.attachments))
        yield {"type": "tool_result", "tool_use_id": message.call_id, "content": content, "is_error": message.is_error}


def _content(endpoint: Endpoint, text: str, attachments: Sequence[Attachment]) -> Iterator[Json]:
    for part in (text, *images(endpoint, attachments)):
        if isinstance(part, str):
            yield {"type": "text", "text": part}
        else:
            yield {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": part.base64}}


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._blocks: dict[int, Json] = {}
        self._counts: Json = {}

    def read(self, event: Json) -> Iterator[Delta]:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage") or {})
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                self.draft.open_calls += block["type"] == "tool_use"
                yield from self.draft.say(block.get("text"))
            case "content_block_delta":
                block, delta = self._blocks[event["index"]], event["delta"]
                for field in delta.keys() & {"thinking", "signature", "partial_json"}:
                    block[field] = (block.get(field) or "") + delta[field]
                yield from self.draft.think(delta.get("thinking"))
                yield from self.draft.say(delta.get("text"))
            case "content_block_stop":
                self._close(self._blocks.pop(event["index"]))
            case "message_delta":
                self._count(event.get("usage") or {})
                if reason := event["delta"].get("stop_reason"):
                    self.draft.ended = True
                    self.draft.hit_limit = reason in ("max_tokens", "model_context_window_exceeded")
                    self.draft.refusal = reason if reason == "refusal" else ""

    def _close(self, block: Json) -> None:
        if block["type"] == "tool_use":
            self.draft.open_calls -= 1
            arguments = block.get("partial_json") or argument_text(block.get("input"))
            self.draft.calls.append(DraftCall(block.get("id") or "", block["name"], arguments))
        elif block["type"] == "redacted_thinking" or block.get("signature"):
            self.draft.keep(block)

    def _count(self, usage: Json) -> None:
        self._counts |= {name: count for name, count in usage.items() if count}
        names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        fresh, output, read, written = (self._counts.get(name, 0) for name in names)
        lasting = (self._counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
        self.draft.usage = Usage(fresh + read + written, output, read, written, lasting)
