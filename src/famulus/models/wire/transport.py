"""JSON over HTTP, with every failure turned into a classed `ModelError`."""

import asyncio
import hashlib
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import httpx2
import msgspec

from famulus.core.errors import ModelError
from famulus.models.faults import Rejection, classify
from famulus.models.provider import Endpoint, Route

Json = dict[str, Any]

# A local server may read a long prompt for many minutes before it sends the first byte.
_REMOTE, _LOCAL = httpx2.Timeout(300, connect=15), httpx2.Timeout(1800, connect=15)
_LARGEST_EVENT = 32 << 20
_SHORTEST_SECRET = 8
_KEY_HEADERS = {"anthropic_messages": "x-api-key", "gemini": "x-goog-api-key"}


async def post_for_events(endpoint: Endpoint, url: str, body: Json) -> AsyncGenerator[Json]:
    """A server that ignores `stream` gives its whole answer as the only event."""
    async with post(endpoint, url, encode(body), headers_for(endpoint)) as reply:
        if endpoint.route.provider.chatgpt_plan:  # its streams come without a type
            reply.headers.setdefault("content-type", "text/event-stream")
        if "event-stream" not in reply.headers.get("content-type", "").lower():
            async with asyncio.timeout(endpoint.patience):
                document = await _document(endpoint, reply)
            yield document
            return
        events, clock = aiter(httpx2.EventSource(reply, _LARGEST_EVENT)), asyncio.get_running_loop().time
        previous, deadline = "", clock() + endpoint.patience
        while True:
            async with asyncio.timeout_at(deadline):
                if (event := await anext(events, None)) is None:
                    return
            if (data := event.data.strip()) == "[DONE]":
                yield {"done": True}
            elif data:
                yield _checked(endpoint, json.loads(data))
            if data not in ("", previous):  # comments and repeated pings keep a connection alive, but are no progress
                previous, deadline = data, clock() + endpoint.patience


@asynccontextmanager
async def post(endpoint: Endpoint, url: str, body: bytes, headers: Mapping[str, str]) -> AsyncIterator[httpx2.Response]:
    """A successful response whose body is yet to be read."""
    headers = {"content-type": "application/json", **headers}
    timeout = _LOCAL if endpoint.route.is_nearby else _REMOTE
    with _classed(endpoint.route):
        async with endpoint.client.stream("POST", url, content=body, headers=headers, timeout=timeout) as reply:
            if not reply.is_success:
                await _document(endpoint, reply)
            yield reply


async def fetch(
    endpoint: Endpoint, url: str, body: Json | None = None, *, headers: Mapping[str, str] = {}, timeout: float = 20
) -> Json:
    with _classed(endpoint.route):
        method, headers = "POST" if body else "GET", headers or headers_for(endpoint)
        reply = await endpoint.client.request(method, url, json=body, headers=headers, timeout=timeout)
        return await _document(endpoint, reply)


def headers_for(endpoint: Endpoint) -> Mapping[str, str]:
    """By their names in lower case. The user's own have the last word."""
    route, key = endpoint.route, endpoint.key
    headers = {name.lower(): value for name, value in route.provider.headers.items()}
    if route.provider.conversation_header:
        headers[route.provider.conversation_header] = hashlib.sha256(endpoint.conversation.encode()).hexdigest()[:32]
    if route.protocol == "anthropic_messages":
        headers["anthropic-version"] = "2023-06-01"
    if key:
        name = None if route.provider.auth == "google" else _KEY_HEADERS.get(str(route.protocol))
        headers |= {name: key} if name else {"authorization": f"Bearer {key}"}
    return {**headers, **route.headers}


def rejection(endpoint: Endpoint, status: int | None, body: Any, headers: Mapping[str, str] = {}) -> Rejection:
    """The classed error, with the provider's own fix if it has one, and without any header that it quotes."""
    error = classify(endpoint, status, body, headers)
    message = str(error)
    for refusal in endpoint.route.provider.refusals:
        if found := re.search(refusal.sign, f"{status} {error.detail}"):
            error.fault, message = refusal.fault, found.expand(refusal.advice)
            error.passing = refusal.fault in ("rate", "outage")
            break
    for value in endpoint.route.headers.values():
        if len(secret := value.rpartition(" ")[2]) >= _SHORTEST_SECRET:
            message = message.replace(secret, "…")
    error.args = (message,)
    return error


def encode(body: Json) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:  # a lone surrogate, as from a file name that is not UTF-8
        return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


async def _document(endpoint: Endpoint, reply: httpx2.Response) -> Json:
    await reply.aread()
    try:
        document = reply.json()
    except ValueError:
        if reply.is_success:
            problem = f"{endpoint.route.base_url} does not answer like a model's API."
            raise ModelError("request", f"{problem} Check base_url, which usually ends in /v1.") from None
        document = reply.text
    if not reply.is_success:
        raise rejection(endpoint, reply.status_code, document, reply.headers)
    return _checked(endpoint, {"data": document} if isinstance(document, list) else document)


def _checked(endpoint: Endpoint, event: Any) -> Json:
    if not isinstance(event, dict):
        raise ValueError("expected a JSON object")
    if event.get("error") or event.get("type") == "error":
        raise rejection(endpoint, None, event)
    return event


@contextmanager
def _classed(route: Route) -> Iterator[None]:
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        fix = "Check that the server is running" if route.is_nearby else "Check the network or proxy"
        cause = str(error).rstrip(".") or "timed out"
        message = f"Cannot reach {route.provider.name} at {route.base_url} ({cause}). {fix}, and the address."
        raise ModelError("outage", message) from error
    except (httpx2.TimeoutException, TimeoutError) as error:
        raise ModelError("outage", f"{route.id} stopped answering. Try again later.") from error
    except httpx2.InvalidURL as error:
        raise ModelError("request", f"The address of {route.id} is not valid ({error}). Check base_url.") from error
    except (httpx2.HTTPError, OSError, ValueError) as error:
        raise ModelError("outage", f"The connection to {route.id} broke before the reply ended. Try again.") from error
