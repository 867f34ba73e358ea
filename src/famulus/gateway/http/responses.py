"""OpenAI's responses protocol. A response's id names its session and input, so nothing more is stored for it."""

import itertools
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from starlette.responses import Response

from famulus.core.entries import Entry, TurnEnd
from famulus.core.errors import BadInput, NotFound
from famulus.core.model import Usage
from famulus.engine.engine import Session
from famulus.gateway.http.conversations import Conversations
from famulus.gateway.http.exchange import KEEP_ALIVE, MODEL, Exchange, answered, event, failure
from famulus.gateway.http.messages import Ask, Message, decoded, split, wanted_format
from famulus.gateway.http.server import json_response

_STATUS = {"done": "completed", "limit": "incomplete", "failed": "failed", "cancelled": "cancelled"}


class _Named(Struct):
    id: str


class _Text(Struct):
    format: dict[str, Any] | None = None


class _Request(Ask):
    input: str | list[Message]
    instructions: str | None = None
    previous_response_id: str | None = None
    conversation: str | _Named | None = None
    text: _Text | None = None
    background: bool | None = None


@dataclass
class Responding:
    conversations: Conversations
    body: bytes

    def __post_init__(self) -> None:
        self.request = request = decoded(self.body, _Request)
        if request.background:
            raise BadInput("Background responses are not supported. Stream this one, or schedule a job.")
        if request.conversation and request.previous_response_id:
            raise BadInput("Give either conversation or previous_response_id, not both.")
        given = [Message("user", request.input)] if isinstance(request.input, str) else request.input
        instructions, self._history, self.asked = split(given)
        self.instructions = [*filter(None, [request.instructions]), *instructions]
        self.instructions += wanted_format(request.text.format if request.text else None)

    async def session(self) -> Session:
        if previous := self.request.previous_response_id:
            session = await self.conversations.after(await _end(self.conversations, previous))
        elif name := self.request.conversation:
            session = await self.conversations.named(name if isinstance(name, str) else name.id)
        else:
            return await self.conversations.with_history(self._history)
        return await self.conversations.told(session, self._history)

    async def whole(self, exchange: Exchange) -> Response:
        if not answered(end := await exchange.finished()):
            return failure(end)
        return json_response(await self._ended(exchange, end.text))

    async def events(self, exchange: Exchange) -> AsyncIterator[str]:
        numbers, id, text = itertools.count(), _id(exchange), ""
        place = {"item_id": _item(id, None)["id"], "output_index": 0, "content_index": 0}

        def say(kind: str, **fields: object) -> str:
            return event({"type": f"response.{kind}", "sequence_number": next(numbers), **fields}, f"response.{kind}")

        begun = _response(id, exchange.began, None, "") | self._echo()
        yield say("created", response=begun) + say("in_progress", response=begun)
        yield say("output_item.added", output_index=0, item=_item(id, None))
        yield say("content_part.added", **place, part=_part(""))
        async for piece in exchange.pieces():
            text += piece
            yield say("output_text.delta", **place, delta=piece, logprobs=[]) if piece else KEEP_ALIVE
        response = await self._ended(exchange, text)
        if answered(exchange.end):
            yield say("output_text.done", **place, text=text, logprobs=[])
            yield say("content_part.done", **place, part=_part(text))
            yield say("output_item.done", output_index=0, item=_item(id, text))
        yield say(_STATUS[exchange.end.status] if answered(exchange.end) else "failed", response=response)

    async def _ended(self, exchange: Exchange, text: str) -> dict[str, object]:
        if answered(exchange.end) and not (self.request.previous_response_id or self.request.conversation):
            said = [*self._history, self.asked, Message("assistant", text)]
            await self.conversations.remember(said, exchange.input_id)
        usage = {"usage": _usage(await exchange.usage())}
        return _response(_id(exchange), exchange.began, exchange.end, text) | self._echo() | usage

    def _echo(self) -> dict[str, object]:
        return {"instructions": self.request.instructions, "previous_response_id": self.request.previous_response_id}


async def stored(conversations: Conversations, id: str) -> dict[str, object]:
    entry = await _end(conversations, id)
    assert isinstance(entry.body, TurnEnd)
    return _response(id, entry.at, entry.body, entry.body.text)


async def _end(conversations: Conversations, id: str) -> Entry:
    match = re.fullmatch(r"resp_(.+)-(\d{1,15})", id, re.ASCII)
    if match and (entry := await conversations.end_of(int(match[2]))) and entry.session == match[1]:
        return entry
    raise NotFound("There is no such response, or it has not ended yet.")


def _id(exchange: Exchange) -> str:
    return f"resp_{exchange.session.id}-{exchange.input_id}"


def _response(id: str, at: float, end: TurnEnd | None, text: str) -> dict[str, object]:
    return {
        "id": id,
        "object": "response",
        "created_at": int(at),
        "model": MODEL,
        "status": _STATUS[end.status] if end else "in_progress",
        "output": [_item(id, text)] if end and answered(end) else [],
        "error": {"code": "server_error", "message": end.text} if end and not answered(end) else None,
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "metadata": {},
        **dict.fromkeys(("incomplete_details", "instructions", "temperature", "top_p")),
    }


def _item(response_id: str, text: str | None) -> dict[str, object]:
    status = "in_progress" if text is None else "completed"
    id, content = f"msg_{response_id.removeprefix('resp_')}", [] if text is None else [_part(text)]
    return {"id": id, "type": "message", "role": "assistant", "status": status, "content": content}


def _part(text: str) -> dict[str, object]:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _usage(used: Usage) -> dict[str, object]:
    return {
        "input_tokens": used.input,
        "input_tokens_details": {"cached_tokens": used.cache_read, "cache_write_tokens": used.cache_write},
        "output_tokens": used.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": used.input + used.output,
    }
