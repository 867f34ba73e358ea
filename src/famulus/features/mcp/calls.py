"""The calls under way on a connection, and what a server may ask for during one: a person's answer, or the model's."""

import asyncio
import time
from collections.abc import Coroutine, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import mcp_types as types

from famulus.core.errors import FamulusError, Refused
from famulus.core.messages import AssistantMessage, Message, UserMessage
from famulus.core.model import Completed, Request
from famulus.engine.context import ToolContext
from famulus.features.mcp import content, forms
from famulus.features.mcp.peer import Peer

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
                    answer = await self._errand(call, forms.fill(call.ctx, self._server.name, params))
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
