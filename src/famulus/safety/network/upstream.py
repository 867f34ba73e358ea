"""Connections to the outside, directly or through the user's own proxy."""

import asyncio
import base64
import socket
from collections.abc import Mapping, Sequence
from urllib.parse import unquote, urlsplit

from famulus.core.errors import FamulusError
from famulus.safety.network.addresses import Place
from famulus.support.http import proxy_for
from famulus.support.relay import dial

_SECONDS = 8
_LONGEST_HEAD = 2**14


class Upstream:
    def __init__(self, env: Mapping[str, str], place: Place, scheme: str = "https") -> None:
        self._place = place
        self._proxy = urlsplit(proxy) if (proxy := proxy_for(f"{scheme}://{place}", env)) else None

    @property
    def is_proxied(self) -> bool:
        return self._proxy is not None

    @property
    def login(self) -> list[tuple[bytes, bytes]]:
        """The header that the proxy wants, if any."""
        if not (self._proxy and self._proxy.username):
            return []
        login = unquote(f"{self._proxy.username}:{self._proxy.password or ''}")
        return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode()))]

    async def connect(self, addresses: Sequence[str], *, tunnel: bool = True) -> socket.socket:
        """Without `tunnel`, a connection to a proxy is left for the caller to put a plain HTTP request to."""
        if self._proxy and self._proxy.scheme != "http":
            raise FamulusError(f"Only an http:// proxy can be used here, and the one set is {self._proxy.scheme}://.")
        try:
            if not self._proxy:
                return await _first_of(addresses, self._place.port)
            port = self._proxy.port or 80
            found = await asyncio.get_running_loop().getaddrinfo(self._proxy.hostname, port, type=socket.SOCK_STREAM)
            connection = await _first_of([str(each[4][0]) for each in found], port)
            try:
                if tunnel:
                    await asyncio.wait_for(self._open_tunnel(connection), 4 * _SECONDS)
            except BaseException:
                connection.close()
                raise
        except OSError as error:
            raise FamulusError(f"{self._place.host} cannot be reached: {str(error) or 'no answer'}.") from error
        return connection

    async def _open_tunnel(self, connection: socket.socket) -> None:
        lines = [
            f"CONNECT {self._place} HTTP/1.1".encode(),
            f"Host: {self._place}".encode(),
            *map(b": ".join, self.login),
        ]
        await asyncio.get_running_loop().sock_sendall(connection, b"\r\n".join([*lines, b"", b""]))
        if (status := (await read_head(connection))[9:12]) != b"200":
            raise ConnectionError(f"the proxy answered {status.decode(errors='replace')}")


async def peek(connection: socket.socket, size: int) -> bytes:
    """What has arrived, which is left to be read. Waits for at least a byte, or the end."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(connection)
    return connection.recv(size, socket.MSG_PEEK)


async def read_head(connection: socket.socket) -> bytes:
    """Up to the empty line and no further, since what follows may be for a tunnel."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if len(head) > 4 * _LONGEST_HEAD or not (waiting := await peek(connection, _LONGEST_HEAD)):
            raise ConnectionError("the head of the message is cut off or too long")
        before, blank, _ = (head + waiting).partition(b"\r\n\r\n")
        head += connection.recv(len(before + blank) - len(head))
    return head


async def _first_of(addresses: Sequence[str], port: int) -> socket.socket:
    failure = OSError("it has no address")
    for address in addresses:
        try:
            return await asyncio.wait_for(dial(address, port), _SECONDS)
        except OSError as error:
            failure = error
    raise failure
