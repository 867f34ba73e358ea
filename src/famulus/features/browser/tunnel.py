"""The SOCKS5 proxy through which Chromium makes every connection, so that each passes the address check.

Intercepting requests in the browser would miss WebSockets and workers, and would leave it to look names up again.
"""

import asyncio
import base64
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

import httpx2

from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.support.http import proxy_for
from famulus.tools.web import guard

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_NO_AUTHENTICATION = b"\5\0"
_CONNECTED = b"\5\0\0\1" + bytes(6)
_NOT_ALLOWED = b"\5\2\0\1" + bytes(6)
_CONNECT_SECONDS = 8


class Tunnel:
    def __init__(self, config: Callable[[], Config]) -> None:
        self.failures: deque[str] = deque(maxlen=20)
        """Why the latest connections were not made. Chromium only reports that the proxy failed."""
        self._config = config
        self._relays: set[asyncio.Task[None]] = set()

    async def open(self) -> str:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def aclose(self) -> None:
        self._server.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._relays.add(relay := asyncio.create_task(self._relay(reader, writer)))
        relay.add_done_callback(self._relays.discard)

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError, httpx2.InvalidURL):
            target = await _target(reader, writer)
            try:
                far_reader, far_writer = await _connect(self._config(), target)
            except FamulusError as error:
                self.failures.append(str(error))
                writer.write(_NOT_ALLOWED)
                return
            writer.write(_CONNECTED)
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _target(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> httpx2.URL:
    await reader.readexactly((await reader.readexactly(2))[1])
    writer.write(_NO_AUTHENTICATION)
    kind = (await reader.readexactly(4))[3]
    if kind == 3:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode()
    else:
        host = str(ip_address(await reader.readexactly(4 if kind == 1 else 16)))
    return httpx2.URL(scheme="https", host=host, port=int.from_bytes(await reader.readexactly(2)))


async def _connect(config: Config, target: httpx2.URL) -> Streams:
    proxy, reason = proxy_for(str(target), config.env), ""
    for checked in await guard.route(config, target):
        host, port = checked.raw_host.decode(), checked.port or 443
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                return await (_through(proxy, host, port) if proxy else asyncio.open_connection(host, port))
        except (OSError, EOFError) as error:
            reason = str(error) or "no answer"
    raise FamulusError(f"{target.host} cannot be reached: {reason}.")


async def _through(proxy: str, host: str, port: int) -> Streams:
    url, place = urlsplit(proxy), f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    if url.scheme != "http":
        raise FamulusError(f"The browser can only use an http:// proxy, and the one that is set is {url.scheme}://.")
    lines = [f"CONNECT {place} HTTP/1.1", f"Host: {place}"]
    if url.username:
        login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
        lines.append(f"Proxy-Authorization: Basic {login}")
    reader, writer = await asyncio.open_connection(url.hostname, url.port or 80)
    writer.write("\r\n".join([*lines, "", ""]).encode())
    if (status := (await reader.readuntil(b"\r\n\r\n"))[9:12]) != b"200":
        writer.close()
        raise ConnectionError(f"the proxy answered {status.decode(errors='replace')}")
    return reader, writer


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
