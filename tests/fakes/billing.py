"""Anthropic's Messages protocol with its prompt cache and its prices, on a clock that the caller keeps.

The rules are those of Anthropic's page on prompt caching. A token is four bytes.
"""

import hashlib
import json
from dataclasses import astuple, dataclass

from tests.fakes.chat import Rejected, require
from tests.fakes.protocols import FakeMessages

LIFETIMES = {"5m": 300, "1h": 3600}
LOOK_BACK, MOST_BREAKPOINTS, LEAST_TOKENS = 20, 4, 1024


@dataclass(frozen=True)
class Tokens:
    plain: int = 0
    read: int = 0
    written: int = 0
    written_for_an_hour: int = 0
    output: int = 0

    @property
    def input(self):
        return self.plain + self.read + self.written + self.written_for_an_hour

    def __add__(self, other):
        return Tokens(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def dollars(self):
        """At the list prices of Claude Sonnet 4.5."""
        weighted = self.plain + 0.1 * self.read + 1.25 * self.written + 2 * self.written_for_an_hour
        return (3 * weighted + 15 * self.output) / 1e6


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(block):
    if block.get("type") == "tool_result":
        return block["tool_use_id"] + "".join(map(_text, blocks(block.get("content"))))
    if block.get("type") == "text":
        return block["text"]
    return json.dumps({name: value for name, value in block.items() if name != "cache_control"}, ensure_ascii=False)


def _prefixes(body):
    """For each block: a hash of the request up to its end, the tokens so far, and the lifetime of its marker."""
    # These settings are part of the prompt, between the system's blocks and the messages.
    settings = json.dumps([body.get("tool_choice", {"type": "auto"}), body.get("thinking")])
    parts = [("tool", tool) for tool in body.get("tools", ())]
    parts += [("system", block) for block in blocks(body.get("system"))]
    parts += [(settings + each["role"], block) for each in body["messages"] for block in blocks(each["content"])]
    digest, size = hashlib.sha1(body["model"].encode()), 0
    for place, block in parts:
        digest.update(place.encode() + (text := _text(block).encode()))
        size += len(text)
        marker = block.get("cache_control")
        yield digest.digest(), size // 4, LIFETIMES[marker.get("ttl", "5m")] if marker else 0


class PromptCache:
    def __init__(self):
        self._entries = {}
        """By hash: when it was last used, and its lifetime."""

    def charge(self, body, now):
        """Entries are written only at breakpoints, and looked for at each and in the blocks just before it."""
        hashes, sizes, lifetimes = zip(*_prefixes(body), strict=True)
        asked = [lifetime for lifetime in lifetimes if lifetime]
        require(len(asked) <= MOST_BREAKPOINTS, "at most 4 blocks may have a marker")
        require(asked == sorted(asked, reverse=True), "a marker for an hour must not follow one for five minutes")
        self._entries = {key: (used, life) for key, (used, life) in self._entries.items() if now < used + life}

        breakpoints = [index for index, life in enumerate(lifetimes) if life and sizes[index] >= LEAST_TOKENS]
        read = 0
        for breakpoint in breakpoints:
            searched = range(breakpoint, max(breakpoint - LOOK_BACK, -1), -1)
            if (hit := next((index for index in searched if hashes[index] in self._entries), None)) is not None:
                self._entries[hashes[hit]] = now, self._entries[hashes[hit]][1]
                read = max(read, sizes[hit])
        missed = [index for index in breakpoints if sizes[index] > read]
        self._entries |= {hashes[index]: (now, lifetimes[index]) for index in missed}
        for_an_hour = max((sizes[index] for index in missed if lifetimes[index] == LIFETIMES["1h"]), default=read)
        cached = max((sizes[index] for index in missed), default=read)
        return Tokens(sizes[-1] - cached, read, cached - for_an_hour, for_an_hour - read)


class BillingMessages(FakeMessages):
    """`answer(body)` gives a heading for the bill, and a `Reply`. Unlike its parent, it takes any client's requests."""

    MODEL = "claude-sonnet-4-5"

    def __init__(self, answer, clock):
        super().__init__()
        self._answer, self._clock, self._cache = answer, clock, PromptCache()
        self.bill = []
        """The time, heading and tokens of each request."""

    def handle(self, exchange):
        path = exchange.path.partition("?")[0]
        if not path.endswith("/v1/messages"):
            page = self.pages.get(path.removeprefix("/anthropic"))
            return exchange.answer(page) if page else exchange.answer(self.error(404, "Not found"), 404)
        body = json.loads(exchange.raw)
        with self._lock:
            try:
                used = self._cache.charge(body, self._clock())
            except Rejected as complaint:
                self.rejected.append(str(complaint))
                return exchange.answer(self.error(400, str(complaint)), 400)
            if used.input > self.window:
                return exchange.answer(self.overflow(used.input), 400)
            heading, reply = self._answer(body)
            used += Tokens(output=len(reply.text + "".join(call.name + call.text for call in reply.calls)) // 4 + 1)
            self.bill.append((self._clock(), heading, used))
        if body.get("stream"):
            return self._stream(exchange, reply, [used])
        return exchange.answer(self._whole(reply, used))

    def events(self, reply, used):
        content, ending = super().events(reply, used.input, used.output, used.read)
        content[0]["message"]["usage"] = _usage(used)
        return content, ending

    def _whole(self, reply, used):
        content = [{"type": "text", "text": reply.text}] if reply.text else []
        for call in reply.calls:
            content.append({"type": "tool_use", "id": self.new_id("toolu"), "name": call.name, "input": call.arguments})
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": self.MODEL, "content": content}
        return {**message, "stop_reason": "tool_use" if reply.calls else "end_turn", "usage": _usage(used)}


def _usage(used):
    written = {"ephemeral_5m_input_tokens": used.written, "ephemeral_1h_input_tokens": used.written_for_an_hour}
    return {
        "input_tokens": used.plain,
        "cache_read_input_tokens": used.read,
        "cache_creation_input_tokens": sum(written.values()),
        "cache_creation": written,
        "output_tokens": used.output,
    }
