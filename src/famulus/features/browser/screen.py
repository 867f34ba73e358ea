"""What a window may load. Chromium makes every connection through the proxy, which asks here.

Until the model has put words into a window, its pages have nothing to tell that their sites do not know, so they load
from any public host. From then on it is held, for as long as it is open.
"""

import asyncio
import base64
import hashlib
import re
import socket
import ssl
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Literal
from urllib.parse import unquote, urlsplit

import httpx2

from famulus.core.config import Config
from famulus.core.errors import Refused
from famulus.core.reach import Request, Route
from famulus.features.access.visit import Visit
from famulus.safety.network import authority, proxy
from famulus.safety.network.addresses import Place
from famulus.tools.web import guard

_ECHO = 6
"""So many letters in a row make a URL count as repeating what was typed."""


class Screen:
    """Implements the proxy's `Visitor`."""

    def __init__(self, config: Callable[[], Config], *, local: bool) -> None:
        """The model may have written the pages of this machine, so a `local` window is held from the start."""
        self.held: Literal["", "typing", "code"] = "code" if local else ""
        self.visit: Visit | None = None
        """For the grants of the latest call. It asks nothing, since a page's loads cannot wait."""
        self.failures: deque[str] = deque(maxlen=20)
        self.loads: dict[tuple[Place, bool], None] = {}
        """Each host, and whether it was let through, until the audit record has them."""
        self.connections: dict[asyncio.Task[None], Place | None] = {}
        self._config, self._is_local = config, local
        self._admitted: dict[Place, tuple[str, ...]] = {}
        self._used: set[Place] = set()
        self._typed = self._composed = ""

    @property
    def config(self) -> Config:
        return self._config()

    def admit(self, url: httpx2.URL, route: Route, *, composed: bool) -> None:
        """A call may open this. If the model `composed` it, the hosts that it names are not the site's choice."""
        self._admitted[guard.place_of(url)] = route.addresses
        if composed:
            self._composed += unquote(unquote(f" {url.raw_path.decode()} {url.fragment}")).lower()

    async def hold(self, *, typed: str | None) -> None:
        """Before the model types this, or with None before its code runs."""
        before = self.held
        self.held = "code" if typed is None else before or "typing"
        self._typed += _letters(typed or "")
        for connection, place in list(self.connections.items()) if self.held != before else ():
            if place and not await self.is_granted(place):
                connection.cancel()
                await asyncio.wait([connection])

    async def is_granted(self, place: Place) -> bool:
        return bool(self.visit and await self.visit.may_send(place))

    async def may_tunnel(self, place: Place) -> bool:
        return self.held != "typing" or place not in self._used or await self.is_granted(place)

    async def route(self, request: Request) -> Route:
        place = Place(request.host, request.port)
        if (connection := asyncio.current_task()) in self.connections:
            self.connections[connection] = place  # first, so that a hold which begins meanwhile cuts it
        try:
            route = await self._route(place, request.reading)
        except Refused:
            self.loads[place, False] = None
            raise
        self.loads[place, True] = None
        return route

    async def secrets_for(self, place: Place, wanted: set[str], *, encrypted: bool) -> dict[str, str]:
        return {}

    def was_sent_to(self, url: str, source: str) -> None:
        """A page's redirect is one more of its loads."""

    def note(self, trouble: str) -> None:
        self.failures.append(trouble)

    async def _route(self, place: Place, reading: str) -> Route:
        admitted, bare = self._admitted.get(place), False
        if self._is_local and self.visit:
            return Route(admitted) if admitted else await self.visit.route(Request(*place))
        if not self.held and (admitted or place.host not in self._composed):
            self._used.add(place)
        elif not (await self.is_granted(place) or (bare := self._is_plain_load(place, reading))):
            why = "after typing or a script" if self.held else "by an address that you wrote"
            raise Refused(
                f"{place.host} is not granted, so it is not reached {why}. "
                "Ask for it with request_access, or open a page afresh with browser_navigate."
            )
        url = httpx2.URL(scheme="https", host=place.host, port=place.port)
        return Route(admitted or await guard.public_addresses(self.config, url), bare)

    def _is_plain_load(self, place: Place, reading: str) -> bool:
        """Such as the pictures of a search's results, from a host that the site used before anything was typed."""
        if not (self.held == "typing" and reading and place in self._used):
            return False
        url = urlsplit(reading)
        sent = _letters(unquote(unquote(url.path + url.query)))
        size = min(_ECHO, max(len(self._typed), 3))
        return not any(sent[at : at + size] in self._typed for at in range(len(sent) - size + 1))


class Door:
    """The proxy's port for one Chromium. Implements `Sandbox`."""

    def __init__(self, screen: Screen) -> None:
        from cryptography.hazmat.primitives import serialization

        self.visitors = {"": screen}
        self._screen, pem = screen, authority.issue("localhost", authority.issue())
        self._context: ssl.SSLContext = authority.serving(pem, screen.config.home)
        key = serialization.load_pem_private_key(pem, None).public_key()
        public = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
        self.fingerprint = base64.b64encode(hashlib.sha256(public).digest()).decode()
        """Of the key with which TLS ends here. Only this Chromium is told to trust it."""
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        asyncio.get_running_loop().add_reader(self._listener, self._accept)

    async def connect(self, port: int) -> None:
        """The browser has no servers of its own."""

    async def aclose(self) -> None:
        asyncio.get_running_loop().remove_reader(self._listener)
        self._listener.close()
        for connection in self._screen.connections:
            connection.cancel()
        await asyncio.gather(*self._screen.connections, return_exceptions=True)

    def _accept(self) -> None:
        def done(connection: asyncio.Task[None]) -> None:
            del self._screen.connections[connection]
            client.close()

        with suppress(OSError):
            client, _ = self._listener.accept()
            client.setblocking(False)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection = asyncio.create_task(proxy.serve(client, self, lambda host: self._context))
            self._screen.connections[connection] = None
            connection.add_done_callback(done)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()
