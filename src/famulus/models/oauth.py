"""The steps that providers' sign-ins have in common."""

import asyncio
import base64
import hashlib
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl

import httpx2
from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.errors import ModelError
from famulus.models.vault import Credential
from famulus.support.http import client_for

Show = Callable[[str, str], None]
"""Gets the address to open, and any code to type there."""
Paste = Callable[[], Awaitable[str]]
"""Asks for the address that a browser on another machine ended up at."""


def pkce() -> tuple[str, dict[str, str]]:
    """A verifier, and the parameters that announce it."""
    verifier = secrets.token_urlsafe(48)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    return verifier, {"code_challenge": challenge, "code_challenge_method": "S256"}


class Redirect:
    """Where the browser comes back to. Only our own tab knows the `secret` that its address must hold."""

    def __init__(self, secret: str) -> None:
        self._secret = secret
        self._arrivals: asyncio.Queue[str] = asyncio.Queue()

    @asynccontextmanager
    async def listen(self) -> AsyncIterator[int]:
        """Gives the port, on 127.0.0.1."""
        server = await asyncio.start_server(self._greet, "127.0.0.1", 0)
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            server.close()

    async def parameters(self, paste: Paste | None) -> dict[str, str]:
        """Those of the address that arrives or is pasted, whichever is first."""
        ways = [asyncio.ensure_future(way()) for way in (self._arrivals.get, paste) if way]
        try:
            address = await next(asyncio.as_completed(ways))
        finally:
            for way in ways:
                way.cancel()
            await asyncio.wait(ways)
        return dict(parse_qsl(address.strip(" \t\r\n'\"<>").partition("?")[2].partition("#")[0]))

    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            _, target, _ = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split(" ", 2)
            if self._secret in target:
                writer.write(b"HTTP/1.0 200 OK\r\n\r\nYou can close this tab and go back to Famulus.")
                self._arrivals.put_nowait(target)
            else:
                writer.write(b"HTTP/1.0 404 Not Found\r\n\r\n")
        writer.close()


def with_tokens(credential: Credential, answer: dict[str, Any]) -> Credential:
    expires = time.time() + float(answer["expires_in"]) if answer.get("expires_in") else 0
    refresh_token = answer.get("refresh_token") or credential.refresh_token
    return replace(credential, key=answer["access_token"], refresh_token=refresh_token, expires=expires)


def reason(answer: dict[str, Any]) -> str:
    if isinstance(error := answer.get("error"), dict):
        error = error.get("code") or error.get("message")
    return str(answer.get("error_description") or error or "no reason given")[:200]


async def post(config: Config, url: str, headers: dict[str, str] | None = None, **body: Any) -> dict[str, Any]:
    try:
        async with client_for(url, config.env, headers={"Accept": "application/json", **(headers or {})}) as client:
            reply = await client.post(url, **body)
        if reply.status_code >= 500 or reply.status_code == 429:
            reply.raise_for_status()
        return {} if reply.is_success and not reply.content else dict(reply.json())
    except (httpx2.HTTPError, TypeError, ValueError) as error:
        raise ModelError("outage", f"The sign-in at {url} does not answer. Try again later.") from error
