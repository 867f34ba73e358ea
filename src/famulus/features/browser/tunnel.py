"""The SOCKS5 proxy through which Chromium makes every connection, so that each passes the address check.

Intercepting requests in the browser would miss WebSockets and workers, and would leave it to look names up again.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from ipaddress import ip_address

import httpx2

from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.core.reach import Reach, Request
from famulus.safety.network.addresses import Place
from famulus.safety.network.upstream import Upstream
from famulus.support.relay import copy
from famulus.tools.web import guard

_NO_AUTHENTICATION = b"\5\0"
_CONNECTED = b"\5\0\0\1" + bytes(6)
_NOT_ALLOWED = b"\5\2\0\1" + bytes(6)


class Screen:
    """Pages may load from public addresses, and from the private ones that a call was allowed to open.

    The model may have written the pages of this machine, so their window reaches only what is granted.
    """

    def __init__(self, config: Callable[[], Config]) -> None:
        self.config = config
        self.held_to: Reach | None = None
        """For that window, the grants of the latest call."""
        self._admitted: dict[Place, tuple[str, ...]] = {}

    def admit(self, url: httpx2.URL, checked: list[httpx2.URL]) -> None:
        self._admitted[guard.place_of(url)] = tuple(each.host for each in checked)

    async def addresses(self, url: httpx2.URL) -> tuple[str, ...]:
        if admitted := self._admitted.get(place := guard.place_of(url)):
            return admitted
        if self.held_to:
            return (await self.held_to.route(Request(*place))).addresses
        return await guard.public_addresses(self.config(), url)


class Tunnel:
    def __init__(self, screen: Screen) -> None:
        self.failures: deque[str] = deque(maxlen=20)
        """Why the latest connections were not made. Chromium only reports that the proxy failed."""
        self._screen = screen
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
                upstream = Upstream(self._screen.config().env, guard.place_of(target))
                server = await upstream.connect(await self._screen.addresses(target))
            except FamulusError as error:
                self.failures.append(str(error))
                writer.write(_NOT_ALLOWED)
                return
            writer.write(_CONNECTED)
            far_reader, far_writer = await asyncio.open_connection(sock=server)
            with closing(far_writer):
                await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def _target(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> httpx2.URL:
    await reader.readexactly((await reader.readexactly(2))[1])
    writer.write(_NO_AUTHENTICATION)
    kind = (await reader.readexactly(4))[3]
    if kind == 3:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode()
    else:
        host = str(ip_address(await reader.readexactly(4 if kind == 1 else 16)))
    return httpx2.URL(scheme="https", host=host, port=int.from_bytes(await reader.readexactly(2)))
