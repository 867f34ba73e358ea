"""The HTTP proxy that commands and the browser go through.

A host that may be sent anything is tunnelled. For any other, or to fill in a secret, TLS ends here and each request is
judged by itself. A connection carries one request, so nothing can follow one that was allowed.
"""

import asyncio
import mmap
import re
import socket
import ssl
from collections.abc import Callable
from contextlib import ExitStack, suppress
from http import HTTPStatus
from typing import Protocol, runtime_checkable
from urllib.parse import urljoin, urlsplit

import h11

from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError, Refused
from famulus.core.reach import Request, Route, Sandbox
from famulus.core.version import __version__
from famulus.safety.network import stand_ins
from famulus.safety.network.addresses import PORTS, Place
from famulus.safety.network.stand_ins import Exchange, Headers
from famulus.safety.network.upstream import Upstream, peek, read_head
from famulus.support import relay
from famulus.support.http import tls_context

MOST_HEADERS = 4096
"""Bytes. A read with more counts as sending."""
_PIECE = 2**16
_HEAD_SECONDS = 30
_GREETING_SECONDS = 2
"""In some protocols the server speaks first."""
_PAUSE_SECONDS = 0.05
_TLS_HANDSHAKE = b"\x16"
_HTTP = re.compile(rb"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) /")
_NOT_PASSED_ON = (b"host", b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"expect")
_BARE = [(b"User-Agent", f"famulus/{__version__}".encode()), (b"Accept", b"*/*")]


@runtime_checkable
class Visitor(Protocol):
    """A call's commands, or a browser's window."""

    @property
    def config(self) -> Config: ...

    async def may_tunnel(self, place: Place) -> bool: ...

    async def route(self, request: Request) -> Route: ...

    def was_sent_to(self, url: str, source: str) -> None: ...

    async def secrets_for(self, place: Place, wanted: set[str], *, encrypted: bool) -> dict[str, str]:
        """The values of all that this host may be sent. Raises `Refused` if one of the `wanted` is not among them."""

    def note(self, trouble: str) -> None:
        """For the model, since many programs do not show what a proxy answers."""


async def serve(client: socket.socket, sandbox: Sandbox, context_for: Callable[[str], ssl.SSLContext]) -> None:
    with ExitStack() as held, suppress(OSError, h11.ProtocolError):
        held.enter_context(client)
        head = await asyncio.wait_for(read_head(client), _HEAD_SECONDS)
        (parser := h11.Connection(h11.SERVER, 2**17)).receive_data(head)
        if not isinstance(request := parser.next_event(), h11.Request):
            return
        login = stand_ins.login_in(dict(request.headers).get(b"proxy-authorization", b""))
        visitor = sandbox.visitors.get(login.partition(b":")[2].decode(errors="replace"))
        call = _Call(client, sandbox, held)
        if not isinstance(visitor, Visitor):
            await call.refuse(407, "Use the proxy with the password that is in $HTTPS_PROXY.")
            return
        try:
            if request.method == b"CONNECT":
                await call.tunnel(visitor, Place.parse(request.target.decode()), context_for)
            else:
                await call.plain(visitor, parser, request)
        except FamulusError as error:
            visitor.note(str(error))
            await call.refuse(_status_for(error), str(error))


def _status_for(error: FamulusError) -> int:
    if isinstance(error, Refused):
        return 403
    return 400 if isinstance(error, BadInput) else 502


class _Receiver(asyncio.StreamReaderProtocol, asyncio.BufferedProtocol):
    """Without a buffer of ours, asyncio allocates 256 kB for each TLS record, which costs as much as decrypting it."""

    def __init__(self) -> None:
        self._reader = asyncio.StreamReader(_PIECE)
        # When a connection ends, asyncio reads once more and drops the rest, so all that it holds back has to fit.
        # A mapping takes memory only where it is written.
        self._buffer = memoryview(mmap.mmap(-1, relay.CHUNK))
        super().__init__(self._reader)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._reader.feed_data(self._buffer[:nbytes])

    def streams(self, transport: asyncio.Transport) -> relay.Streams:
        return self._reader, asyncio.StreamWriter(transport, self, self._reader, asyncio.get_running_loop())


class _Call:
    """One connection from a command."""

    def __init__(self, client: socket.socket, sandbox: Sandbox, held: ExitStack) -> None:
        self._client, self._sandbox, self._held = client, sandbox, held
        self._streams: relay.Streams | None = None
        self._sending: asyncio.Task[None] | None = None
        self._can_answer = True
        """The client is waiting for an HTTP response."""

    async def refuse(self, status: int, why: str) -> None:
        if not self._can_answer:
            return
        if self._sending:  # It is reading from the client.
            self._sending.cancel()
            await asyncio.wait([self._sending])
        reader, writer = self._streams or await self._open()
        body = f"Famulus: {why}\n".encode()
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", f"Content-Length: {len(body)}", "Connection: close"]
        if status == 407:
            lines.append('Proxy-Authenticate: Basic realm="famulus"')
        writer.write("\r\n".join([*lines, "Content-Type: text/plain; charset=utf-8", "", ""]).encode() + body)
        async with asyncio.timeout(5):  # Closing with a body unread would lose the answer.
            while await reader.read(relay.CHUNK):
                pass

    async def tunnel(self, visitor: Visitor, place: Place, context_for: Callable[[str], ssl.SSLContext]) -> None:
        if not place.port or place.host.startswith("*"):
            raise BadInput("CONNECT takes a host and a port.")
        server = await self._own_server(place)
        if not server and await visitor.may_tunnel(place):
            server = await self._dial(visitor, place)
        await asyncio.get_running_loop().sock_sendall(self._client, b"HTTP/1.1 200 Connected\r\n\r\n")
        self._can_answer, first = False, b""
        if not server:
            with suppress(TimeoutError):
                first = await asyncio.wait_for(peek(self._client, 16), _GREETING_SECONDS)
                if not first:
                    return
        if not (first.startswith(_TLS_HANDSHAKE) or _HTTP.match(first)):
            await relay.join_sockets(self._client, server or await self._dial(visitor, place))
            return
        encrypted = first.startswith(_TLS_HANDSHAKE)
        try:
            await self._open(context_for(place.host) if encrypted else None)
        except (ssl.SSLError, ConnectionError):
            visitor.note(
                f"The program gave up on {place.host}, perhaps because it does not trust the proxy's certificate "
                "($SSL_CERT_FILE). A host that was granted with request_access needs none."
            )
            raise
        parser = h11.Connection(h11.SERVER, 2**16)
        if isinstance(request := await self._next(parser), h11.Request):
            self._can_answer = True
            await self._exchange(visitor, parser, request, "https" if encrypted else "http", place, request.target)

    async def plain(self, visitor: Visitor, parser: h11.Connection, request: h11.Request) -> None:
        if not (url := re.fullmatch(rb"(https?)://([^/?#]+)/?(.*)", request.target)):
            raise BadInput("The proxy takes CONNECT, and http and https URLs.")
        scheme, place = url[1].decode(), Place.parse(url[2].decode())
        if place.host.startswith("*"):
            raise BadInput(f"{place.host} is not a host.")
        await self._open()
        await self._exchange(
            visitor, parser, request, scheme, Place(place.host, place.port or PORTS[scheme]), b"/" + url[3]
        )

    async def _exchange(
        self, visitor: Visitor, parser: h11.Connection, request: h11.Request, scheme: str, place: Place, target: bytes
    ) -> None:
        if not target.startswith(b"/"):
            raise BadInput("A request in a tunnel names only a path.")
        authority = str(Place(place.host) if place.port == PORTS[scheme] else place)
        url, given = f"{scheme}://{authority}{target.decode()}", dict(request.headers)
        headers = [(name, value) for name, value in request.headers.raw_items() if name.lower() not in _NOT_PASSED_ON]
        exchange = None
        if not (server := await self._own_server(place)):
            wanted = stand_ins.names_in(target, headers)
            secrets = await visitor.secrets_for(place, wanted, encrypted=scheme == "https")
            route = await visitor.route(_request(place, url, request.method, headers))
            headers = list(_BARE) if route.bare else headers
            if secrets:
                exchange = Exchange(secrets)
                target, headers = exchange.target(target), exchange.headers(_readable_whole(headers))
            upstream = Upstream(visitor.config.env, place, scheme)
            server = self._held.enter_context(await upstream.connect(route.addresses, tunnel=scheme == "https"))
            if upstream.is_proxied and scheme == "http":
                target, headers = f"http://{authority}".encode() + target, headers + upstream.login
        far = await self._secure(server, place, visitor.config) if scheme == "https" else await self._wrap(server)
        ending = b"upgrade" if b"upgrade" in given else b"close"
        headers = [(b"Host", authority.encode()), *headers, (b"Connection", ending)]
        sender = h11.Connection(h11.CLIENT, 2**17)
        try:
            far[1].write(sender.send(h11.Request(method=request.method, target=target, headers=headers)) or b"")
        except h11.LocalProtocolError:
            raise BadInput("The secret has characters that a header cannot hold.") from None
        assert self._streams
        if parser.they_are_waiting_for_100_continue:
            self._streams[1].write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._sending = sending = asyncio.create_task(self._send_body(parser, sender, far[1], b"upgrade" in given))
        self._held.callback(sending.cancel)
        response = await _response(sender, far[0], place)
        if 300 <= response.status_code < 400 and (location := dict(response.headers).get(b"location")):
            with suppress(ValueError):
                visitor.was_sent_to(urljoin(url, location.decode(errors="replace")), url)
        await self._answer(response, sender, far, exchange, parser, sending)

    async def _send_body(
        self, parser: h11.Connection, sender: h11.Connection, server: asyncio.StreamWriter, upgrading: bool
    ) -> None:
        try:
            while isinstance(event := await self._next(parser), h11.Data):
                server.write(sender.send(event) or b"")
                await server.drain()
            server.write(sender.send(h11.EndOfMessage()) or b"")
            if self._streams and not upgrading:
                while await self._streams[0].read(relay.CHUNK):
                    pass
                server.transport.abort()  # The client has left, and a silent server would hold this for ever.
        except h11.ProtocolError:
            server.transport.abort()
        except OSError:
            pass  # The server may have answered without reading it all.

    async def _answer(
        self,
        response: h11.Response | h11.InformationalResponse,
        sender: h11.Connection,
        far: relay.Streams,
        exchange: Exchange | None,
        parser: h11.Connection,
        sending: asyncio.Task[None],
    ) -> None:
        assert self._streams
        writer, given, switching = self._streams[1], dict(response.headers), response.status_code == 101
        if exchange and given.get(b"content-encoding", b"identity") != b"identity":
            raise FamulusError(
                "The answer is compressed although that was declined, so secrets cannot be masked in it."
            )
        headers = [(name, value) for name, value in response.headers.raw_items() if name.lower() not in _NOT_PASSED_ON]
        headers.append((b"Connection", b"upgrade" if switching else b"close"))
        lines = [b"HTTP/1.1 %d %b" % (response.status_code, response.reason), *map(b": ".join, headers), b"", b""]
        head = b"\r\n".join(lines)
        writer.write(exchange.masked(head) if exchange else head)
        self._can_answer = False
        if switching:
            await sending
            far[1].write(parser.trailing_data[0])
            sending = asyncio.create_task(_copy_quietly(self._streams[0], far[1]))
            self._held.callback(sending.cancel)
        if not exchange:
            writer.write(sender.trailing_data[0])
            await relay.copy(far[0], writer)
        elif switching:
            await _masked_stream(sender.trailing_data[0], far[0], writer, exchange)
        else:
            await _masked_body(sender, far[0], writer, exchange, chunked=b"transfer-encoding" in given)
        if not writer.is_closing():
            writer.close()
        await writer.wait_closed()

    async def _own_server(self, place: Place) -> socket.socket | None:
        server = await self._sandbox.connect(place.port) if place.is_this_machine else None
        return server and self._held.enter_context(server)

    async def _dial(self, visitor: Visitor, place: Place) -> socket.socket:
        route = await visitor.route(Request(place.host, place.port))
        return self._held.enter_context(await Upstream(visitor.config.env, place).connect(route.addresses))

    async def _open(self, context: ssl.SSLContext | None = None) -> relay.Streams:
        loop = asyncio.get_running_loop()
        transport, receiver = await loop.connect_accepted_socket(_Receiver, self._client.dup(), ssl=context)
        self._held.callback(transport.abort)
        self._client.close()
        self._streams = receiver.streams(transport)
        return self._streams

    async def _secure(self, server: socket.socket, place: Place, config: Config) -> relay.Streams:
        try:
            return await self._wrap(server, tls_context(config.env), place.host)
        except OSError as error:
            raise FamulusError(f"No secure connection to {place.host} could be made: {error}") from error

    async def _wrap(
        self, server: socket.socket, context: ssl.SSLContext | None = None, name: str | None = None
    ) -> relay.Streams:
        connect = asyncio.get_running_loop().create_connection
        transport, receiver = await connect(_Receiver, sock=server.dup(), ssl=context, server_hostname=name)
        self._held.callback(transport.abort)
        return receiver.streams(transport)

    async def _next(self, parser: h11.Connection) -> object:
        assert self._streams
        return await _next_event(parser, self._streams[0])


def _request(place: Place, url: str, method: bytes, headers: Headers) -> Request:
    given = {name.lower(): value for name, value in headers}
    is_small = sum(len(name) + len(value) for name, value in headers) <= MOST_HEADERS
    has_body = b"transfer-encoding" in given or given.get(b"content-length", b"0") != b"0"
    if not is_small or b"upgrade" in given:
        return Request(place.host, place.port)
    if method in (b"GET", b"HEAD") and not has_body:
        return Request(place.host, place.port, url)
    is_fetch = method == b"POST" and given.get(b"content-type") == b"application/x-git-upload-pack-request"
    if is_fetch and urlsplit(url).path.endswith("/git-upload-pack"):
        return Request(place.host, place.port, url, cloning=True)
    return Request(place.host, place.port)


def _readable_whole(headers: Headers) -> Headers:
    """A secret would not be found in an answer that is compressed."""
    kept = [(name, value) for name, value in headers if name.lower() not in (b"accept-encoding", b"te")]
    return [*kept, (b"Accept-Encoding", b"identity")]


async def _next_event(parser: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await reader.read(relay.CHUNK))
    return event


async def _response(
    parser: h11.Connection, reader: asyncio.StreamReader, place: Place
) -> h11.Response | h11.InformationalResponse:
    with suppress(h11.ProtocolError, OSError):
        while isinstance(event := await _next_event(parser, reader), h11.Response | h11.InformationalResponse):
            if event.status_code == 101 or event.status_code >= 200:
                return event
    raise FamulusError(f"{place.host} gave no valid answer.")


async def _masked_body(
    parser: h11.Connection,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    exchange: Exchange,
    *,
    chunked: bool,
) -> None:
    def write(data: bytes) -> None:
        if data:
            writer.write(b"%x\r\n%b\r\n" % (len(data), data) if chunked else data)

    while isinstance(event := await _next_event(parser, reader), h11.Data):
        write(exchange.feed(bytes(event.data)))
        await writer.drain()
    write(exchange.feed(b""))
    if chunked:
        writer.write(b"0\r\n\r\n")


async def _masked_stream(
    first: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, exchange: Exchange
) -> None:
    """A WebSocket's message may well end as a secret begins, so that end is held back only briefly."""
    data: bytes | None = first or None
    while data != b"":
        writer.write(exchange.feed(data or b""))
        await writer.drain()
        try:
            data = await asyncio.wait_for(reader.read(relay.CHUNK), _PAUSE_SECONDS if exchange.holds_back else None)
        except TimeoutError:
            if not exchange.holds_back:
                raise
            data = None
    writer.write(exchange.feed(b""))


async def _copy_quietly(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        await relay.copy(reader, writer)
