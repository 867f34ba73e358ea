"""OpenAI's chat completions protocol."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct
from starlette.responses import Response

from famulus.engine.engine import Session
from famulus.gateway.http.conversations import Conversations
from famulus.gateway.http.exchange import KEEP_ALIVE, MODEL, Exchange, answered, event, failure
from famulus.gateway.http.messages import Ask, Message, decoded, split, wanted_format
from famulus.gateway.http.server import error_body, json_response


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _Request(Ask):
    messages: list[Message]
    n: Literal[1] | None = None
    response_format: dict[str, Any] | None = None
    stream_options: _StreamOptions | None = None


@dataclass
class Completion:
    conversations: Conversations
    body: bytes

    def __post_init__(self) -> None:
        self.request = decoded(self.body, _Request)
        instructions, self._history, self.asked = split(self.request.messages)
        self.instructions = instructions + wanted_format(self.request.response_format)

    async def session(self) -> Session:
        return await self.conversations.with_history(self._history)

    async def whole(self, exchange: Exchange) -> Response:
        if not answered(end := await exchange.finished()):
            return failure(end)
        await self._remember(exchange, end.text)
        message = {"role": "assistant", "content": end.text, "refusal": None}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(exchange)}
        return json_response(
            {**_head(exchange, "chat.completion"), "choices": [choice], "usage": await _usage(exchange)}
        )

    async def events(self, exchange: Exchange) -> AsyncIterator[str]:
        head, text = _head(exchange, "chat.completion.chunk"), ""

        def chunk(delta: dict[str, str], finish_reason: str | None = None) -> str:
            return event({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

        yield chunk({"role": "assistant", "content": ""})
        async for piece in exchange.pieces():
            text += piece
            yield chunk({"content": piece}) if piece else KEEP_ALIVE
        if not answered(end := exchange.end):
            yield event(error_body(502, end.text, end.fault or end.status))
            return
        await self._remember(exchange, text)
        yield chunk({}, _finish_reason(exchange))
        if self.request.stream_options and self.request.stream_options.include_usage:
            yield event({**head, "choices": [], "usage": await _usage(exchange)})
        yield "data: [DONE]\n\n"

    async def _remember(self, exchange: Exchange, text: str) -> None:
        await self.conversations.remember([*self._history, self.asked, Message("assistant", text)], exchange.input_id)


def _head(exchange: Exchange, kind: str) -> dict[str, object]:
    id = f"chatcmpl-{exchange.session.id}-{exchange.input_id}"
    return {"id": id, "object": kind, "created": int(exchange.began), "model": MODEL}


def _finish_reason(exchange: Exchange) -> str:
    return "stop" if exchange.end.status == "done" else "length"


async def _usage(exchange: Exchange) -> dict[str, object]:
    used = await exchange.usage()
    return {
        "prompt_tokens": used.input,
        "completion_tokens": used.output,
        "total_tokens": used.input + used.output,
        "prompt_tokens_details": {"cached_tokens": used.cache_read},
    }
