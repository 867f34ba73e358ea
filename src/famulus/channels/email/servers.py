"""Connections to the IMAP and SMTP servers. A password leaves this machine only over TLS."""

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import aiosmtplib
from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError, LoginError

from famulus.core.channel import ChannelError, ChannelSpec, Fault
from famulus.core.version import __version__
from famulus.support.http import tls_context

THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_TIMEOUT = 60
_HEAD_BYTES = 2**17
_IDLE_SECONDS, _POLL_SECONDS = 240, 30
_DAILY_LIMIT = "5.4.5 "  # Gmail's, which it reports as a permanent failure


@dataclass(frozen=True)
class Login:
    host: str
    port: int
    tls: bool
    """From the first byte, rather than by STARTTLS."""
    user: str
    secret: str = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    when_refused: str
    """What the user should do about it."""
    is_token: bool = False
    """The secret is an OAuth token."""

    @property
    def starts_tls(self) -> bool:
        return not self.tls and self.host not in THIS_MACHINE


class Mailbox:
    """One folder, read-only. The library blocks, so each call is made in a thread."""

    def __init__(self, client: IMAPClient, status: dict[bytes, Any]) -> None:
        self._client = client
        self.validity: int = status[b"UIDVALIDITY"]

    async def search(self, *criteria: object) -> list[int]:
        return sorted(await asyncio.to_thread(self._client.search, list(criteria)))

    async def newest(self) -> int:
        return max(await self.search("UID", "*"), default=0)

    async def head(self, uid: int) -> tuple[bytes, int]:
        """With the size of the whole. Empty if the mail has been deleted, or its head is absurdly long."""
        found = await self._fetch(uid, f"BODY.PEEK[HEADER]<0.{_HEAD_BYTES}>", "RFC822.SIZE")
        head = found.get(b"BODY[HEADER]<0>") or b""
        return head if len(head) < _HEAD_BYTES else b"", found.get(b"RFC822.SIZE", 0)

    async def whole(self, uid: int) -> bytes:
        return (await self._fetch(uid, "BODY.PEEK[]")).get(b"BODY[]") or b""

    async def _fetch(self, uid: int, *items: str) -> dict[bytes, Any]:
        return dict((await asyncio.to_thread(self._client.fetch, [uid], items)).get(uid, {}))

    @asynccontextmanager
    async def until_news(self) -> AsyncIterator[None]:
        """After the block, wait until the server has something to say. What it says during the block counts."""
        if not await asyncio.to_thread(self._client.has_capability, "IDLE"):
            yield
            await asyncio.sleep(_POLL_SECONDS)
            await asyncio.to_thread(self._client.noop)
            return
        await asyncio.to_thread(self._client.idle)
        yield
        loop, readable, descriptor = asyncio.get_running_loop(), asyncio.Event(), self._client.socket().fileno()
        loop.add_reader(descriptor, readable.set)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(readable.wait(), _IDLE_SECONDS)
        finally:
            loop.remove_reader(descriptor)
        await asyncio.to_thread(self._client.idle_done)


@asynccontextmanager
async def imap(login: Login) -> AsyncIterator[IMAPClient]:
    host, port, context = login.host, login.port, tls_context(login.env)
    try:
        client = await asyncio.to_thread(IMAPClient, host, port, ssl=login.tls, ssl_context=context, timeout=_TIMEOUT)
        try:
            if login.starts_tls:
                await asyncio.to_thread(client.starttls, context)
            by_password = client.login if (login.user + login.secret).isascii() else client.plain_login
            await asyncio.to_thread(client.oauth2_login if login.is_token else by_password, login.user, login.secret)
            await asyncio.to_thread(_introduce, client)
            yield client
        finally:
            with suppress(OSError):
                await asyncio.to_thread(_hang_up, client)
    except LoginError as error:
        fault: Fault = "outage" if "UNAVAILABLE" in str(error) else "auth"
        raise ChannelError(fault, f"{host} refuses the login. {login.when_refused}") from None
    except (IMAPClientError, OSError, UnicodeError) as error:
        raise ChannelError("outage", f"IMAP at {host}:{port} failed: {error}") from None


@asynccontextmanager
async def mailbox(spec: ChannelSpec) -> AsyncIterator[Mailbox]:
    async with imap(_login(spec, "IMAP", usual_port=993, tls_port=993)) as client:
        yield Mailbox(client, await asyncio.to_thread(client.select_folder, "INBOX", readonly=True))


def _introduce(client: IMAPClient) -> None:
    """NetEase opens no folder for a client that has not named itself. Elsewhere a refusal does no harm."""
    if client.has_capability("ID"):
        with suppress(IMAPClientError):
            client.id_({"name": "Famulus", "version": __version__})


def _hang_up(client: IMAPClient) -> None:
    """The socket first, which frees a thread that is still reading from it."""
    with suppress(OSError):
        client.socket().shutdown(socket.SHUT_RDWR)
    client.shutdown()


@asynccontextmanager
async def smtp(login: Login, sender: str) -> AsyncIterator[aiosmtplib.SMTP]:
    host, port = login.host, login.port
    client = aiosmtplib.SMTP(
        hostname=host,
        port=port,
        local_hostname=sender.partition("@")[2],
        use_tls=login.tls,
        start_tls=login.starts_tls,
        tls_context=tls_context(login.env),
        timeout=_TIMEOUT,
    )
    ready = False
    try:
        await client.connect()
        await (client.auth_xoauth2 if login.is_token else client.login)(login.user, login.secret)
        ready = True
        yield client
    except (aiosmtplib.SMTPException, OSError) as error:
        cause = error.recipients[0] if isinstance(error, aiosmtplib.SMTPRecipientsRefused) else error
        code = getattr(cause, "code", 0)
        if isinstance(cause, aiosmtplib.SMTPAuthenticationError) and code >= 500:
            raise ChannelError("auth", f"{host} refuses the login for sending. {login.when_refused}") from None
        fault: Fault = "outage" if not ready or 400 <= code < 500 else "rejected" if code >= 500 else "unsure"
        if getattr(cause, "message", "").startswith(_DAILY_LIMIT):
            fault = "quota"
        raise ChannelError(fault, f"SMTP at {host}:{port} failed: {cause}") from None
    else:
        with suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=5)
    finally:
        client.close()


def submission(spec: ChannelSpec) -> AbstractAsyncContextManager[aiosmtplib.SMTP]:
    return smtp(_login(spec, "SMTP", usual_port=587, tls_port=465), spec.variable("EMAIL_ADDRESS"))


def _login(spec: ChannelSpec, protocol: str, *, usual_port: int, tls_port: int) -> Login:
    host, port = spec.variable(f"EMAIL_{protocol}_HOST"), spec.port(f"EMAIL_{protocol}_PORT", usual_port)
    user, password = spec.variable("EMAIL_USERNAME") or spec.variable("EMAIL_ADDRESS"), spec.variable("EMAIL_PASSWORD")
    advice = "EMAIL_PASSWORD may have to be an app password."
    return Login(host, port, port == tls_port, user, password, spec.config.env, advice)
