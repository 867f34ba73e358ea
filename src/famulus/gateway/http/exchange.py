"""One request's turn, and the response that follows it for as long as the client stays."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from famulus.core.entries import TurnEnd
from famulus.core.errors import FamulusError
from famulus.core.model import Retrying, TextDelta, Usage
from famulus.engine.engine import Session
from famulus.engine.feed import Feed
from famulus.engine.view import Ended, View
from famulus.gateway.http.server import error_body, json_response
from famulus.journal.database import to_json
from famulus.journal.ledger import Scope as Spending

MODEL = "famulus"
_KEEP_ALIVE_SECONDS = 15
_STARTING_OVER = "\n\n[The connection to the model broke. Starting this reply again.]\n\n"


@dataclass
class Exchange:
    session: Session
    input_id: int
    feed: Feed
    """Opened before the turn began."""
    began: float
    end: TurnEnd = field(init=False)
    """Set once `pieces` has run out, or `finished` has returned."""

    async def finished(self) -> TurnEnd:
        try:
            self.end = await self.session.result(self.input_id)
        except FamulusError as error:
            self.end = TurnEnd("failed", str(error), "error")
        return self.end

    async def pieces(self) -> AsyncIterator[str]:
        """The text as it is written, that between tool calls included, and "" now and then while there is none."""
        finishing = asyncio.create_task(self.finished())
        reading = asyncio.ensure_future(anext(self.feed))
        view, gap = View(self.session.engine.redactor.redact), ""
        try:
            while True:
                await asyncio.wait((reading, finishing), timeout=_KEEP_ALIVE_SECONDS, return_when="FIRST_COMPLETED")
                if not reading.done():
                    if finishing.done():
                        break
                    yield ""
                    continue
                shown = view.written
                match view.take(reading.result()):
                    case [TextDelta(text)]:
                        yield gap + text
                        gap = ""
                    case [*_, Ended()]:
                        break
                    case [Retrying()] if shown:
                        gap = _STARTING_OVER
                    case _ if shown and not view.written:
                        gap = "\n\n"
                reading = asyncio.ensure_future(anext(self.feed))
            if answered(end := await finishing) and (rest := _not_yet_shown(end.text, view.written)):
                yield gap + rest
        finally:
            reading.cancel()
            finishing.cancel()

    async def usage(self) -> Usage:
        """Of all the turn's requests, its subagents' included."""
        return (await self.session.engine.journal.ledger.total(Spending(self.began, root=self.session.id))).usage


def answered(end: TurnEnd) -> bool:
    """A turn that hit a limit answers with where things stand."""
    return end.status in ("done", "limit")


def failure(end: TurnEnd) -> Response:
    """The client must not try again by itself, since the turn may have had effects."""
    return json_response(error_body(502, end.text, end.fault or end.status), 502, {"x-should-retry": "false"})


def event(data: object, name: str = "") -> str:
    return (f"event: {name}\n" if name else "") + f"data: {to_json(data)}\n\n"


KEEP_ALIVE = ": working\n\n"


class TurnResponse(Response):
    """Sends what `answer` gives, whole or as events. If the client leaves first, the turn is stopped."""

    def __init__(
        self,
        exchange: Exchange,
        answer: Callable[[], Awaitable[Response] | AsyncIterator[str]],
        done: Callable[[], None],
    ) -> None:
        super().__init__()
        self._exchange, self._answer, self._done = exchange, answer, done

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending = asyncio.create_task(self._send(scope, receive, send))
        leaving = asyncio.create_task(_departure(receive))
        try:
            await asyncio.wait((sending, leaving), return_when=asyncio.FIRST_COMPLETED)
            if sending.done():
                sending.result()
            elif await self._exchange.session.engine.journal.inbox.outcome(self._exchange.input_id) is None:
                sending.cancel()
                await self._exchange.session.cancel()
        finally:
            sending.cancel()
            leaving.cancel()
            self._exchange.feed.close()
            self._done()

    async def _send(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not isinstance(answer := self._answer(), AsyncIterator):
            return await (await answer)(scope, receive, send)
        headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]
        await send({"type": "http.response.start", "status": 200, "headers": [*headers, (b"x-accel-buffering", b"no")]})
        async for text in answer:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})
        await send({"type": "http.response.body"})
        return None


async def _departure(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _not_yet_shown(text: str, shown: str) -> str:
    text, begun = text.strip(), shown.strip()
    if not text.startswith(begun):
        return f"\n\n{text}"
    trailing_space = shown[len(shown.rstrip()) :]
    return text.removeprefix(begun).removeprefix(trailing_space)
