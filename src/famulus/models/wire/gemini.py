"""Google's generateContent protocol, at the Gemini API and at Vertex AI."""

import json
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from functools import partial
from urllib.parse import quote

from famulus.core.errors import ModelError
from famulus.core.messages import AssistantMessage, Message, ToolCall, UserMessage
from famulus.core.model import Delta, Request, Usage
from famulus.models.provider import Endpoint
from famulus.models.wire.draft import Draft, DraftCall, argument_text, in_order
from famulus.models.wire.parts import THINKING_TOKENS, UNSIGNED, images, turns
from famulus.models.wire.schemas import object_schema
from famulus.models.wire.transport import Json, post_for_events

_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_LEVELS = {"none": "minimal", "xhigh": "high", "max": "high"}


async def stream(endpoint: Endpoint, request: Request) -> AsyncGenerator[Delta]:
    route = endpoint.route
    publisher = "/publishers/google" if route.provider.auth == "google" else ""
    name = quote(route.model.removeprefix("models/").removeprefix("google/"), safe="@")
    url = f"{route.base_url}{publisher}/models/{name}:streamGenerateContent?alt=sse"
    draft = Draft(route)
    async with aclosing(post_for_events(endpoint, url, body(endpoint, request))) as events:
        async for event in events:
            for delta in _read(endpoint, draft, event):
                yield delta
    for delta in draft.finish():
        yield delta


def body(endpoint: Endpoint, request: Request) -> Json:
    generation: Json = {}
    if limit := endpoint.output_limit(request):
        generation["maxOutputTokens"] = limit
    if effort := request.reasoning_effort:
        amount: Json = {"thinkingLevel": _LEVELS.get(effort, effort).upper()}
        if "thinking_budget" in endpoint.quirks or re.search(r"gemini-[12]\.", endpoint.route.model):
            amount = {"thinkingBudget": THINKING_TOKENS.get(effort, -1)}
        generation["thinkingConfig"] = {**amount, "includeThoughts": effort != "none"}
    body: Json = {"generationConfig": generation}
    if request.tools:
        declarations = [
            {"name": tool.name, "description": tool.description, "parametersJsonSchema": object_schema(tool.parameters)}
            for tool in request.tools
        ]
        body["tools"] = [{"functionDeclarations": declarations}]
        body["toolConfig"] = {"functionCallingConfig": {"mode": _MODES[endpoint.tool_choice(request)]}}
    if request.system:
        body["systemInstruction"] = {"parts": [{"text": request.system}]}
    contents = []
    for role, parts in turns(request.messages, partial(_parts, endpoint)):
        # Responses to calls must have a turn to themselves.
        responses = [part for part in parts if "functionResponse" in part]
        others = [part for part in parts if "functionResponse" not in part]
        contents += [
            {"role": role.replace("assistant", "model"), "parts": some} for some in (responses, others) if some
        ]
    return {**body, "contents": contents}


def _parts(endpoint: Endpoint, message: Message) -> Iterator[Json]:
    if isinstance(message, AssistantMessage):
        yield from _model_parts(endpoint, message)
        return
    if isinstance(message, UserMessage):
        yield {"text": message.content}
    else:
        response = {"error" if message.is_error else "output": message.text}
        yield {"functionResponse": {**_id(endpoint, message.call_id), "name": message.name, "response": response}}
    for image in images(endpoint, message.attachments):
        if isinstance(image, str):
            yield {"text": image}
        else:
            yield {"inlineData": {"mimeType": image.media_type, "data": image.base64}}


def _model_parts(endpoint: Endpoint, message: AssistantMessage) -> Iterator[Json]:
    signature: Json = {}
    for part in in_order(message):
        if isinstance(part, dict):
            if signature:
                yield {"text": "", **signature}
            signature = part
            continue
        if isinstance(part, ToolCall):
            if not signature and part is message.calls[0] and "gemini" in endpoint.route.model:
                signature = {"thoughtSignature": UNSIGNED}
            call = {**_id(endpoint, part.id), "name": part.name, "args": json.loads(part.arguments)}
            yield {"functionCall": call, **signature}
        else:
            yield {"text": part, **signature}
        signature = {}
    if signature:
        yield {"text": "", **signature}


def _id(endpoint: Endpoint, call_id: str) -> Json:
    """Vertex pairs calls and responses by their order."""
    return {} if endpoint.route.provider.auth == "google" else {"id": call_id}


def _read(endpoint: Endpoint, draft: Draft, event: Json) -> Iterator[Delta]:
    if (usage := event.get("usageMetadata")) and "promptTokenCount" in usage:
        output = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
        draft.usage = Usage(usage["promptTokenCount"], output, usage.get("cachedContentTokenCount", 0))
    if blocked := event.get("promptFeedback", {}).get("blockReason"):
        draft.ended, draft.refusal = True, blocked
    for candidate in event.get("candidates", ()):
        for part in candidate.get("content", {}).get("parts", ()):
            if signature := part.get("thoughtSignature"):
                draft.keep({"thoughtSignature": signature})
            if call := part.get("functionCall"):
                draft.calls.append(DraftCall(call.get("id", ""), call["name"], argument_text(call.get("args"))))
            yield from (draft.think if part.get("thought") else draft.say)(part.get("text"))
        if reason := candidate.get("finishReason"):
            if reason.startswith(("MALFORMED", "UNEXPECTED")):
                raise ModelError("outage", f"{endpoint.route.id} garbled its reply ({reason}). Try again.").lasting()
            draft.ended, draft.hit_limit = True, reason == "MAX_TOKENS"
            draft.refusal = "" if reason in ("STOP", "MAX_TOKENS") else reason
