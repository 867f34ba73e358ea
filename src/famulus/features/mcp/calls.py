"""The calls under way on a connection, and what a server may ask for during one: a person's answer, or the model's."""

import asyncio
import math
import time
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import mcp_types as types

from famulus.core.errors import FamulusError, Refused
from famulus.core.messages import AssistantMessage, Message, UserMessage
from famulus.core.model import Completed, Request
from famulus.engine.context import ToolContext
from famulus.features.mcp import content
from famulus.features.mcp.peer import Peer
from famulus.support.text import one_line

# A server's form, put to the person one field at a time, since that works in every chat.


_DECLINE, _SKIP = "decline", "skip"
_TRIES = 3
_MOST_FIELDS = 30
_BOOLEANS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_TYPES = {"boolean": ("yes or no", bool), "integer": ("a whole number", int), "number": ("a number", int, float)}
_LIMITS: dict[type, tuple[str, str, str]] = {
    str: ("minLength", "maxLength", " characters"),
    list: ("minItems", "maxItems", " items"),
}

Schema = Mapping[str, Any]


class _Ended(Exception):
    def __init__(self, *, declined: bool) -> None:
        self.result = types.ElicitResult(action="decline" if declined else "cancel")


async def fill(ctx: ToolContext, server: str, params: types.ElicitRequestParams) -> types.ElicitResult:
    opening = f"The MCP server '{server}' asks: {one_line(params.message, 1500)}"
    try:
        if isinstance(params, types.ElicitRequestURLParams):
            await _confirm(ctx, f"{opening}\nOpen this address only if you trust it: {params.url}", "done")
            return types.ElicitResult(action="accept")
        fields, required = params.requested_schema.get("properties") or {}, params.requested_schema.get("required", ())
        if len(fields) > _MOST_FIELDS:
            raise _Ended(declined=True)
        if not fields:
            await _confirm(ctx, opening, "yes")
        values = {name: await _field(ctx, opening, name, field, name in required) for name, field in fields.items()}
    except _Ended as ended:
        return ended.result
    return types.ElicitResult(action="accept", content={k: value for k, value in values.items() if value is not None})


async def _confirm(ctx: ToolContext, question: str, consent: str) -> None:
    answer = await _ask(ctx, question, [consent, _DECLINE])
    if answer.lower() != consent and not _BOOLEANS.get(answer.lower()):
        raise _Ended(declined=True)


async def _ask(ctx: ToolContext, question: str, choices: list[str]) -> str:
    answer = await ctx.ask(question, choices)
    if answer is None or answer.strip().lower() == _DECLINE:
        raise _Ended(declined=answer is not None)
    return answer.strip()


async def _field(ctx: ToolContext, opening: str, name: str, field: Schema, required: bool) -> Any:
    default, options = field.get("default"), _options(field.get("items") or field)
    lines = [opening, one_line(": ".join(filter(None, (field.get("title") or name, field.get("description")))), 400)]
    if field.get("type") == "array":
        lines.append(f"Any of these, with commas between: {', '.join(options)}")
    choices = ["yes", "no"] if field.get("type") == "boolean" else [] if field.get("type") == "array" else list(options)
    skipping = "" if default is None and required else f"'{_SKIP}' for {'nothing' if default is None else default}, or "
    lines.append(f"(Say {skipping}'{_DECLINE}' to refuse.)")
    objection: list[str] = []
    for _ in range(_TRIES):
        answer = await _ask(ctx, "\n".join([*objection, *lines]), choices)
        if skipping and answer.lower() in ("", _SKIP) and answer not in options:
            return default
        value = _typed(answer, field)
        if not (wanted := _misfit(value, field)):
            return value
        objection = [f"It has to be {one_line(wanted, 200)}."]
    raise _Ended(declined=False)


def _options(field: Schema) -> dict[str, Any]:
    """Values by the titles that a person sees."""
    if titled := field.get("oneOf") or field.get("anyOf"):
        return {str(option.get("title", option["const"])): option["const"] for option in titled if "const" in option}
    values = field.get("enum", ())
    return dict(zip(map(str, field.get("enumNames") or values), values, strict=False))


def _typed(answer: str, field: Schema) -> Any:
    if field.get("type") == "array":
        return [_typed(part.strip(), field.get("items") or {}) for part in answer.split(",") if part.strip()]
    if field.get("type") == "boolean":
        return _BOOLEANS.get(answer.lower(), answer)
    if field.get("type") in ("integer", "number"):
        with suppress(ValueError):
            return int(answer)
        with suppress(ValueError):
            return number if math.isfinite(number := float(answer)) else answer
    return {title.lower(): value for title, value in _options(field).items()}.get(answer.lower(), answer)


def _misfit(value: Any, field: Schema) -> str:
    """What the value should have been, if it is not that."""
    kind, options = field.get("type"), _options(field)
    if options and value not in options.values():
        return f"one of {', '.join(options)}"
    if kind in _TYPES and type(value) not in _TYPES[kind][1:]:
        return str(_TYPES[kind][0])
    low, high, unit = _LIMITS.get(type(value), ("minimum", "maximum", ""))
    size = len(value) if unit else value
    if low in field and size < field[low]:
        return f"at least {field[low]}{unit}"
    if high in field and size > field[high]:
        return f"at most {field[high]}{unit}"
    misfits = (_misfit(item, field.get("items") or {}) for item in value) if isinstance(value, list) else ()
    return next(filter(None, misfits), "")


T = TypeVar("T")

_LONGEST_SAMPLING_REQUEST = 200_000


@dataclass(eq=False)
class Call:
    ctx: ToolContext | None
    clock: asyncio.Timeout
    statuses: list[int] = field(default_factory=list)
    """Of the HTTP responses to it, which show whether it can have run."""
    errands: set[asyncio.Task[Any]] = field(default_factory=set)
    """The server's own requests, which end with the call."""
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)


CURRENT: ContextVar[Call | None] = ContextVar("mcp call", default=None)
"""The SDK sends each message in its sender's context."""


class Calls:
    def __init__(self, server: Peer) -> None:
        self._server = server
        self._running: list[Call] = []

    @contextmanager
    def running(self, call: Call) -> Iterator[None]:
        token = CURRENT.set(call)
        self._running.append(call)
        try:
            yield
        finally:
            self._running.remove(call)
            CURRENT.reset(token)
            for errand in call.errands:
                errand.cancel()

    async def elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        if (call := self._cause()) and call.ctx:
            async with call.asking:
                if call in self._running and not call.clock.expired():
                    call.clock.reschedule(None)
                    answer = await self._errand(call, fill(call.ctx, self._server.name, params))
                    if call in self._running:
                        call.clock.reschedule(asyncio.get_running_loop().time() + self._server.settings.timeout)
                    if isinstance(answer, types.ElicitResult):
                        return answer
        return types.ElicitResult(action="cancel")

    async def sample(
        self, context: object, params: types.CreateMessageRequestParams
    ) -> types.CreateMessageResult | types.ErrorData:
        server, now = self._server, time.monotonic()
        server.samplings = [at for at in server.samplings if now - at < 60]
        if not ((call := self._cause()) and call.ctx):
            reply: types.CreateMessageResult | str = "The model can only be used during a tool call."
        elif len(server.samplings) >= server.settings.sampling.max_rpm:
            reply = f"The limit of {server.settings.sampling.max_rpm} requests a minute (sampling.max_rpm) is used up."
        else:
            server.samplings.append(now)
            reply = await self._errand(call, self._complete(call.ctx, params))
        return types.ErrorData(code=types.INVALID_REQUEST, message=reply) if isinstance(reply, str) else reply

    def _cause(self) -> Call | None:
        """Older servers do not say which call a request belongs to. No guess may reach the wrong conversation."""
        if (current := CURRENT.get()) in self._running:
            return current
        sessions = {call.ctx.session.id: call for call in self._running if call.ctx}
        return next(iter(sessions.values())) if len(sessions) == 1 else None

    async def _errand(self, call: Call, work: Coroutine[Any, Any, T]) -> T | str:
        """The result, or why there is none."""
        task = asyncio.create_task(work)
        call.errands.add(task)
        try:
            await asyncio.wait([task])
            return "The call has ended." if task.cancelled() else task.result()
        except FamulusError as error:
            return self._server.engine.redactor.redact(str(error))
        finally:
            task.cancel()

    async def _complete(self, ctx: ToolContext, params: types.CreateMessageRequestParams) -> types.CreateMessageResult:
        engine, limits = ctx.engine, self._server.settings.sampling
        messages: list[Message] = []
        for message in params.messages:
            said = await content.render(ctx.config, message.content_as_list)
            is_user = message.role == "user"
            messages.append(UserMessage(said.text, said.attachments) if is_user else AssistantMessage(said.text))
        system = params.system_prompt or "Answer the request."
        if params.tools or len(system) + sum(len(message.text) for message in messages) > _LONGEST_SAMPLING_REQUEST:
            raise Refused(f"A request can hold no tools, and {_LONGEST_SAMPLING_REQUEST:,} characters at most.")
        model = engine.models.get(limits.model) if limits.model else engine.model_for("mcp", ctx.session)
        request = Request(system, messages, max_tokens=max(1, min(params.max_tokens, limits.max_tokens_cap)))
        async with aclosing(engine.meter.stream(model, request, session=ctx.session, task="mcp")) as deltas:
            *_, reply = [delta async for delta in deltas if isinstance(delta, Completed)]
        text = types.TextContent(type="text", text=engine.redactor.redact(reply.message.text))
        reason = "maxTokens" if reply.cut_short else "endTurn"
        return types.CreateMessageResult(role="assistant", content=text, stop_reason=reason, model=model.id)
