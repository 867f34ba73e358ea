"""Amazon Bedrock's Converse protocol. AWS's SDK signs and decodes; the connection is ours, so it can be cancelled."""

import json
from collections.abc import AsyncGenerator, Iterator, Sequence
from functools import partial
from urllib.parse import quote

from famulus.core.messages import AssistantMessage, Attachment, Message, ToolCall, ToolResult, UserMessage
from famulus.core.model import Delta, Request, Usage
from famulus.models.clouds import aws_headers
from famulus.models.faults import classify
from famulus.models.provider import Endpoint
from famulus.models.wire import USUAL_OUTPUT
from famulus.models.wire.draft import Draft, DraftCall, in_order
from famulus.models.wire.messages import thinking
from famulus.models.wire.parts import images, turns
from famulus.models.wire.schemas import object_schema
from famulus.models.wire.transport import Json, encode, post
from famulus.support.extras import needs_extra


async def stream(endpoint: Endpoint, request: Request) -> AsyncGenerator[Delta]:
    with needs_extra("bedrock"):
        from botocore.eventstream import EventStreamBuffer, ParserError
    url = f"{endpoint.route.base_url}/model/{quote(endpoint.route.model, safe='')}/converse-stream"
    payload = encode(body(endpoint, request))
    reader, frames = _Reader(Draft(endpoint.route)), EventStreamBuffer()
    async with post(endpoint, url, payload, await aws_headers(endpoint, "POST", url, payload)) as reply:
        async for data in reply.aiter_bytes():
            frames.add_data(data)
            try:
                whole = list(frames)
            except ParserError as error:
                raise ValueError("a damaged frame") from error
            for frame in whole:
                event = json.loads(frame.payload or "{}")
                if frame.headers.get(":message-type") != "event":
                    raise classify(endpoint, None, {"type": frame.headers.get(":exception-type"), **event})
                for delta in reader.read(frame.headers[":event-type"], event):
                    yield delta
    for delta in reader.draft.finish():
        yield delta


def body(endpoint: Endpoint, request: Request) -> Json:
    model = endpoint.route.model
    body: Json = {"inferenceConfig": {"maxTokens": endpoint.output_limit(request, USUAL_OUTPUT)}}
    if "claude" in model and (fields := thinking(endpoint, request)):
        body["additionalModelRequestFields"] = fields
    # Converse cannot forbid calls, and takes no calls in a history without tools. Those are then told as text.
    with_tools = bool(request.tools) and request.tool_choice != "none"
    if with_tools:
        specs = (
            {"name": tool.name, "description": tool.description or tool.name}
            | {"inputSchema": {"json": object_schema(tool.parameters)}}
            for tool in request.tools
        )
        body["toolConfig"] = {"tools": [{"toolSpec": spec} for spec in specs]}
        if endpoint.tool_choice(request) == "required":
            body["toolConfig"]["toolChoice"] = {"any": {}}
    system: list[Json] = [{"text": request.system}] if request.system.strip() else []
    sides = turns(request.messages, partial(_blocks, endpoint, with_tools))
    if "claude" in model and endpoint.caches(request):
        for blocks in filter(None, [system, *[blocks for role, blocks in sides if role == "user"][-2:]]):
            blocks.append({"cachePoint": {"type": "default"}})
    if system:
        body["system"] = system
    return {**body, "messages": [{"role": role, "content": blocks} for role, blocks in sides]}


def _blocks(endpoint: Endpoint, with_tools: bool, message: Message) -> Iterator[Json]:
    match message:
        case UserMessage():
            yield from _content(endpoint, message.content, message.attachments)
        case ToolResult() if with_tools:
            content = list(_content(endpoint, message.text, message.attachments))
            status = {"status": "error"} if message.is_error and "claude" in endpoint.route.model else {}
            yield {"toolResult": {"toolUseId": message.call_id, "content": content, **status}}
        case ToolResult():
            yield from _content(endpoint, f"[Result of {message.name}]\n{message.text}", message.attachments)
        case AssistantMessage():
            for part in in_order(message):
                if isinstance(part, ToolCall) and with_tools:
                    yield {"toolUse": {"toolUseId": part.id, "name": part.name, "input": json.loads(part.arguments)}}
                elif isinstance(part, ToolCall):
                    yield {"text": f"[Called {part.name} with {part.arguments}]"}
                elif isinstance(part, str):
                    yield {"text": part}
                elif with_tools or not message.calls:
                    yield {"reasoningContent": part}


def _content(endpoint: Endpoint, text: str, attachments: Sequence[Attachment]) -> Iterator[Json]:
    for part in (text, *images(endpoint, attachments)):
        if isinstance(part, str):
            yield {"text": part}
        else:
            yield {"image": {"format": part.media_type.removeprefix("image/"), "source": {"bytes": part.base64}}}


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._thought: dict[str, str] = {}

    def read(self, kind: str, event: Json) -> Iterator[Delta]:
        draft = self.draft
        match kind:
            case "contentBlockStart" if call := event["start"].get("toolUse"):
                draft.calls.append(DraftCall(call["toolUseId"], call["name"]))
            case "contentBlockDelta":
                delta, thought = event["delta"], event["delta"].get("reasoningContent", {})
                if "toolUse" in delta:
                    draft.calls[-1].arguments += delta["toolUse"]["input"]
                self._thought |= {field: self._thought.get(field, "") + piece for field, piece in thought.items()}
                yield from draft.think(thought.get("text"))
                yield from draft.say(delta.get("text"))
            case "contentBlockStop":
                thought, self._thought = self._thought, {}
                if "redactedContent" in thought:
                    draft.keep(thought)
                elif thought.get("signature"):
                    draft.keep({"reasoningText": {"text": "", **thought}})
            case "messageStop":
                reason = event["stopReason"]
                draft.ended = not reason.startswith("malformed")
                draft.hit_limit = reason in ("max_tokens", "model_context_window_exceeded")
                draft.refusal = reason if reason in ("guardrail_intervened", "content_filtered") else ""
            case "metadata":
                names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
                fresh, output, read, written = (event["usage"].get(name, 0) for name in names)
                draft.usage = Usage(fresh + read + written, output, read, written)
