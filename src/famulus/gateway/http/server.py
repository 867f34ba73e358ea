"""Serving HTTP inside the gateway's own loop, and the limits that every route has."""

import asyncio
import logging
import math
import socket
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from famulus.chat.gateway_status import is_paused
from famulus.core.errors import BadInput, FamulusError, NotFound, StorageError
from famulus.engine.engine import Engine
from famulus.gateway.limits import Pace
from famulus.journal.database import to_json

logger = logging.getLogger(__name__)

RETRY_LATER = {"Retry-After": "60"}
_BODY_SECONDS = 30
_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the gateway's


@asynccontextmanager
async def listening(app: ASGIApp, host: str, port: int, *, setting: str) -> AsyncIterator[int]:
    """Gives the port, which for 0 is a free one. `setting` is what the user changes if the port is taken."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise FamulusError(f"Cannot listen on {host}:{port}: {error.strerror}. Change {setting}.") from error
    # asyncio leaves this off for such a socket, and each response's body then waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        interface="asgi3",
        server_header=False,
        limit_concurrency=200,
        timeout_graceful_shutdown=2,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield listener.getsockname()[1]
    finally:
        server.should_exit = True
        await asyncio.wait([serving])
        listener.close()


async def read_body(request: Request, limit: int) -> bytes:
    """Raises `HTTPException` for one that is too large, as soon as that shows, or too slow."""
    too_large = HTTPException(413, f"The body is larger than {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive within {_BODY_SECONDS} seconds.") from None
    return bytes(body)


class RateLimit:
    """For each key, a minute's worth of requests may come at once."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute, self._pace = per_minute, Pace(60 / per_minute, per_minute)

    def spend(self, key: str = "") -> None:
        if not self._pace.admit(key):
            wait = {"Retry-After": str(math.ceil(self._pace.wait(key)))}
            raise HTTPException(429, f"More than {self._per_minute} requests a minute. Slow down.", wait)


async def refuse_while_paused(engine: Engine) -> None:
    if await is_paused(engine.journal):
        raise HTTPException(503, "Famulus is paused. `famulus resume` lets it take on work again.", RETRY_LATER)


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(value), status, headers, "application/json")


def error_body(status: int, message: str, code: str | None = None) -> dict[str, object]:
    """In OpenAI's shape."""
    kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def application(routes: Sequence[Route]) -> Starlette:
    """With `/health`, and every refusal as JSON."""

    async def health(request: Request) -> Response:
        return json_response({"status": "ok"})

    async def refusal(request: Request, error: Exception) -> Response:
        if isinstance(error, StorageError):
            logger.error("A request to %s was not saved: %s", request.url.path, error)
            error = HTTPException(503, "The request could not be saved. Send it again later.", RETRY_LATER)
        if not isinstance(error, HTTPException):
            status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, BadInput) else 500
            error = HTTPException(status, str(error))
        return json_response(error_body(error.status_code, error.detail), error.status_code, error.headers)

    handlers = dict.fromkeys((HTTPException, FamulusError), refusal)
    return Starlette(
        routes=[Route("/health", health), Route("/v1/health", health), *routes], exception_handlers=handlers
    )
