"""A reply while it streams in, and the rules for when it counts as whole."""

import json
import os
from collections.abc import Iterator
from typing import Any

import msgspec

from famulus.core.errors import ModelError
from famulus.core.messages import AssistantMessage, Opaque, ToolCall
from famulus.core.model import RETRACTION, Completed, Delta, Truncated, Usage
from famulus.models.history import issuer
from famulus.models.provider import Route
from famulus.models.wire.markup import Splitter
from famulus.support.text import well_formed


class DraftCall(msgspec.Struct):
    id: str = ""
    name: str = ""
    arguments: str = ""


class Draft:
    def __init__(self, route: Route, *, presume_reasoning: bool = False) -> None:
        self._route = route
        self._written = Splitter(presume_reasoning=presume_reasoning)
        self.calls: list[DraftCall] = []
        self.open_calls = 0
        """Calls that have begun but are not in `calls` yet."""
        self.usage = Usage()
        self.cost: float | None = None
        self.ended = False
        self.hit_limit = False
        self.refusal = ""
        """The provider's reason, if a filter stopped the reply."""
        self.kept: list[list[Any]] = []
        self.signed = False
        """The reasoning is sealed by its provider, which shows a summary of it. That is never the answer."""

    @property
    def reasoning(self) -> str:
        return self._written.reasoning

    def keep(self, block: dict[str, Any]) -> None:
        """Saves an opaque block with its place among the text and the calls, for `in_order`."""
        self.kept.append([len(self._written.text), len(self.calls), block])
        self.signed = True

    def think(self, text: str | None) -> Iterator[Delta]:
        return self._written.think(text or "")

    def say(self, text: str | None) -> Iterator[Delta]:
        for piece in self._written.feed(text or ""):
            if piece is RETRACTION:
                self.kept = [[0, *rest] for _, *rest in self.kept]
            yield piece

    def finish(self, opaque: Any = None) -> Iterator[Delta]:
        model, usage = self._route.id, Usage(*map(_count, msgspec.structs.astuple(self.usage)))
        if not self.ended or (self.open_calls > 0 and not self.hit_limit and not self.refusal):
            raise ModelError("outage", f"The connection to {model} broke before the reply ended. Try again.")
        if self.hit_limit and (self.calls or self.open_calls > 0):
            raise Truncated(model, usage)
        yield from self._written.finish(
            cut=self.hit_limit, needs_answer=not (self.hit_limit or self.calls or self.refusal), signed=self.signed
        )
        text = self._written.text
        if self.refusal and (self.calls or not text):
            fix = "Rephrase the request or use another model."
            raise ModelError("request", f"{model} declined to answer ({self.refusal}). {fix}")
        calls: dict[str, ToolCall] = {}
        for call in self.calls:
            call_id = call.id if call.id and call.id not in calls else new_call_id()
            calls[call_id] = ToolCall(call_id, call.name, call.arguments if call.arguments.strip() else "{}")
        kept = Opaque(issuer(self._route), opaque or self.kept) if opaque or self.kept else None
        message = AssistantMessage(text, tuple(calls.values()), self.reasoning, kept, model)
        yield Completed(_storable(message), usage, self.hit_limit, self.cost)


def _storable(message: AssistantMessage) -> AssistantMessage:
    """A field of the wrong type raises `ValueError` now, not whenever the conversation is opened."""
    written = json.dumps(msgspec.to_builtins(message), ensure_ascii=False)
    return msgspec.json.decode(well_formed(written), type=AssistantMessage)  # an emoji may have come in two events


def _count(reported: object) -> int:
    """Nonsense counts as not reported, which is then estimated."""
    return int(reported) if isinstance(reported, int | float) and 0 <= reported < 2**40 else 0


def in_order(message: AssistantMessage) -> Iterator[str | ToolCall | dict[str, Any]]:
    """The message's text, calls and kept blocks, as the model wrote them."""
    text_done = calls_done = 0
    end: list[Any] = [len(message.text), len(message.calls), None]
    for text_before, calls_before, block in [*(message.opaque.data if message.opaque else ()), end]:
        if (text := message.text[text_done:text_before]).strip():
            yield text
        yield from message.calls[calls_done:calls_before]
        text_done, calls_done = text_before, calls_before
        if block:
            yield block


def new_call_id() -> str:
    return f"call_{os.urandom(12).hex()}"


def argument_text(arguments: Any) -> str:
    """Some servers send an object where the protocol has text."""
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
