"""OpenAI's Responses protocol. Nothing is stored at the provider: reasoning comes back encrypted."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing

from famulus.core.messages import AssistantMessage, Attachment, Message, ToolCall, UserMessage
from famulus.core.model import Delta, Request, Usage
from famulus.models.provider import Endpoint
from famulus.models.wire.draft import Draft, DraftCall, argument_text, in_order
from famulus.models.wire.parts import images
from famulus.models.wire.schemas import object_schema
from famulus.models.wire.transport import Json, post_for_events, rejection

_NAMESPACE = "famulus"
"""A ChatGPT plan takes functions only in a namespace."""


async def stream(endpoint: Endpoint, request: Request) -> AsyncGenerator[Delta]:
    draft = Draft(endpoint.route)
    url = f"{endpoint.route.base_url}/responses"
    async with aclosing(post_for_events(endpoint, url, body(endpoint, request))) as events:
        async for event in events:
            for delta in _read(endpoint, draft, event):
                yield delta
    if limit := _limit(endpoint, request):
        draft.hit_limit |= draft.usage.output >= limit  # llama.cpp calls a reply complete even when it was cut
    for delta in draft.finish():
        yield delta


def body(endpoint: Endpoint, request: Request) -> Json:
    body: Json = {"model": endpoint.route.model, "stream": True, "store": False}
    if "no_encrypted_reasoning" not in endpoint.quirks:
        body["include"] = ["reasoning.encrypted_content"]
    if limit := _limit(endpoint, request):
        body["max_output_tokens"] = max(limit, 16)
    if effort := request.reasoning_effort:
        summarised = effort != "none" and "no_reasoning_summary" not in endpoint.quirks
        body["reasoning"] = {"effort": effort} | ({"summary": "auto"} if summarised else {})
    if request.cache_key and "cache_key" in endpoint.quirks:
        body["prompt_cache_key"] = request.cache_key[:64]
    if request.tools:
        body["tools"] = [
            {"type": "function", "name": tool.name, "description": tool.description}
            | {"parameters": object_schema(tool.parameters), "strict": False}
            for tool in request.tools
        ]
        if endpoint.route.provider.chatgpt_plan:
            group = {"type": "namespace", "name": _NAMESPACE, "description": "The assistant's tools."}
            body["tools"] = [{**group, "tools": body["tools"]}]
        body["tool_choice"] = endpoint.tool_choice(request)
    if request.system:
        body["instructions"] = request.system
    return {**body, "input": [item for message in request.messages for item in _items(endpoint, message)]}


def _limit(endpoint: Endpoint, request: Request) -> int | None:
    return None if endpoint.route.provider.chatgpt_plan else endpoint.output_limit(request)


def _items(endpoint: Endpoint, message: Message) -> Iterator[Json]:
    if isinstance(message, UserMessage):
        yield {"type": "message", "role": "user", "content": _content(endpoint, message.content, message.attachments)}
    elif isinstance(message, AssistantMessage):
        phase: Json = {}
        for part in in_order(message):
            if isinstance(part, str):
                yield {"type": "message", "role": "assistant", "content": part, **phase}
            elif isinstance(part, ToolCall):
                call = {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments}
                yield call | ({"namespace": _NAMESPACE} if endpoint.route.provider.chatgpt_plan else {})
            elif "phase" in part:
                phase = part
            else:
                yield part
    else:
        output = _content(endpoint, message.text, message.attachments)
        yield {"type": "function_call_output", "call_id": message.call_id, "output": output}


def _content(endpoint: Endpoint, text: str, attachments: Sequence[Attachment]) -> str | list[Json]:
    parts = [text, *images(endpoint, attachments)]
    if len(parts) == 1:
        return text
    return [
        {"type": "input_text", "text": part}
        if isinstance(part, str)
        else {"type": "input_image", "image_url": part.url, "detail": "auto"}
        for part in parts
    ]


def _read(endpoint: Endpoint, draft: Draft, event: Json) -> Iterator[Delta]:
    item = event.get("item") or {}
    match event.get("type", "").removeprefix("response."), item.get("type"):
        case "output_text.delta" | "refusal.delta", _:
            yield from draft.say(event["delta"])
        case "reasoning_summary_text.delta" | "reasoning_text.delta", _:
            yield from draft.think(event["delta"])
        case "reasoning_summary_part.added", _ if draft.reasoning:
            yield from draft.think("\n\n")
        case "output_item.added", "message" if item.get("phase"):
            draft.keep({"phase": item["phase"]})
        case "output_item.added", "function_call":
            draft.open_calls += 1
        case "output_item.done", "function_call" if item.get("status") != "incomplete":
            draft.open_calls -= 1
            draft.calls.append(DraftCall(item.get("call_id") or "", item["name"], argument_text(item["arguments"])))
        case "output_item.done", "reasoning" if item.get("encrypted_content"):
            draft.keep({key: item[key] for key in ("type", "id", "summary", "encrypted_content") if key in item})
        case "failed", _:
            raise rejection(endpoint, None, event["response"].get("error") or {})
        case "completed" | "incomplete", _:
            _end(draft, event["response"])


def _end(draft: Draft, response: Json) -> None:
    reason = (response.get("incomplete_details") or {}).get("reason") or ""
    draft.ended = True
    draft.refusal = reason if reason == "content_filter" else ""
    draft.hit_limit = bool(reason) and not draft.refusal
    usage = response.get("usage") or {}
    details = usage.get("input_tokens_details") or {}
    counts = (usage.get("input_tokens"), usage.get("output_tokens"))
    draft.usage = Usage(*(n or 0 for n in (*counts, details.get("cached_tokens"), details.get("cache_write_tokens"))))
