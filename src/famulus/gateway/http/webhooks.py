"""Receiving webhooks. A 202 means that the run has been committed."""

import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from famulus.core.errors import Refused
from famulus.engine.engine import Engine
from famulus.features.jobs.subscriptions import Subscription, Subscriptions
from famulus.gateway.http import signatures
from famulus.gateway.http.endpoints import Endpoint
from famulus.gateway.http.server import (
    RETRY_LATER,
    RateLimit,
    application,
    json_response,
    read_body,
    refuse_while_paused,
)
from famulus.journal.jobs import Backlog
from famulus.support.text import one_line

BODY_LIMIT = 2**20
_EVENT_HEADERS = ("x-github-event", "x-gitea-event", "x-webhook-event")
_EVENT_FIELDS = ("event_type", "type", "event")


class Receiver:
    def __init__(self, engine: Engine, endpoint: Endpoint) -> None:
        self._engine, self._subscriptions = engine, Subscriptions(engine)
        self._signed = RateLimit(endpoint.per_minute)
        self._unsigned = RateLimit(endpoint.per_minute)

    async def receive(self, request: Request) -> Response:
        if not (subscription := await self._subscriptions.get(request.path_params["name"])):
            raise HTTPException(404, "There is no such webhook.")
        body = await read_body(request, BODY_LIMIT)
        keys = self._verify(subscription, request, body)
        await refuse_while_paused(self._engine)
        text, payload = _read(body)
        event = _event(request, payload)
        if (subscription.events and event not in subscription.events) or (event == "ping" and not subscription.events):
            return json_response({"status": "ignored", "event": event})
        self._signed.spend(subscription.name)
        try:
            run = await self._subscriptions.set_off(subscription, event, text, payload, keys)
        except Refused as error:
            raise HTTPException(429 if isinstance(error, Backlog) else 503, str(error), RETRY_LATER) from None
        if not run:
            return json_response({"status": "duplicate"})
        return json_response({"status": "accepted", "run": run.id}, 202)

    def _verify(self, subscription: Subscription, request: Request, body: bytes) -> dict[str, float]:
        """Bad signatures have an allowance of their own, so that they cannot crowd out good ones."""
        if not (secret := self._subscriptions.secret(subscription)):
            raise HTTPException(503, "This webhook has no secret: WEBHOOK_SECRET is not set.", RETRY_LATER)
        try:
            return signatures.verify(secret, request.headers, body, time.time())
        except Refused as error:
            self._unsigned.spend()
            raise HTTPException(401, str(error)) from None


def _read(body: bytes) -> tuple[str, Any]:
    """The body as text, and its fields if it is JSON or a form. GitHub's forms hold JSON, as `payload`."""
    if "\0" in (text := body.decode("utf-8-sig", "replace")):
        raise HTTPException(415, "The body is not text.")
    form = dict(parse_qsl(text)) if "=" in text and not any(mark in text for mark in ' \n{"') else None
    text = form.get("payload", text) if form else text
    with suppress(msgspec.DecodeError, RecursionError):
        return text, msgspec.json.decode(text)
    return text, form


def _event(request: Request, payload: Any) -> str:
    fields = payload if isinstance(payload, dict) else {}
    names = [*map(request.headers.get, _EVENT_HEADERS), *map(fields.get, _EVENT_FIELDS)]
    return one_line(next((name for name in names if name and isinstance(name, str)), ""))


def make_app(engine: Engine, endpoint: Endpoint) -> Starlette:
    return application([Route("/webhooks/{name}", Receiver(engine, endpoint).receive, methods=["POST"])])
