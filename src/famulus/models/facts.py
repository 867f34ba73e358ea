"""Windows, prices and quirks of models: found out once, then remembered."""

import asyncio
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.core.model import Price
from famulus.models.connections import Connections
from famulus.models.probe import Probed, probe
from famulus.models.provider import Route
from famulus.models.repairs import Lessons
from famulus.support.files import write_atomically

MINUTE, DAY = 60, 86_400
_Entries = dict[str, tuple[float, Any]]
T = TypeVar("T")
ASSUMED_WINDOW = 128_000
PROBE_SECONDS = 3.0


class Notes:
    """Values with a life span. A damaged or unwritable file only means that things are asked again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: _Entries | None = None

    def get(self, key: str, kind: type[T]) -> T | None:
        if self._entries is None:
            self._entries = self._read()
        expires, value = self._entries.get(key, (0, None))
        try:
            return msgspec.convert(value, kind) if expires > time.time() else None
        except msgspec.ValidationError:
            return None

    def put(self, key: str, value: Any, life: float) -> None:
        now = time.time()
        entries = {**(self._entries or {}), **self._read(), key: (now + life, msgspec.to_builtins(value))}
        self._entries = {name: entry for name, entry in entries.items() if entry[0] > now}
        with suppress(OSError):
            write_atomically(self._path, msgspec.json.encode(self._entries), mode=0o600)

    def _read(self) -> _Entries:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=_Entries)
        except (OSError, ValueError):
            return {}


class Listed(msgspec.Struct, frozen=True):
    """A model's entry in the price table."""

    price: Price | None = None
    window: int | None = None


class Facts:
    def __init__(self, config: Config, connections: Connections) -> None:
        self._connections = connections
        self._notes = Notes(config.home.cache / "models.json")
        self._asking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._servers: set[str] = set()

    def lessons(self, route: Route) -> Lessons:
        return self._notes.get(f"lessons {route.address}", Lessons) or Lessons()

    def remember_lessons(self, route: Route, lessons: Lessons) -> None:
        self._notes.put(f"lessons {route.address}", lessons, _life(route, 30 * DAY, local=DAY))

    def reported_window(self, route: Route) -> int | None:
        """The limit that an overflow named."""
        return self._notes.get(f"overflow {route.address}", int)

    def remember_window(self, route: Route, window: int) -> None:
        self._notes.put(f"overflow {route.address}", window, _life(route, 30 * DAY, local=60 * MINUTE))

    def remember_allowance(self, route: Route, tokens: int) -> None:
        """A plan's limit for one request serves as the window, but not for long: plans are upgraded."""
        self._notes.put(f"overflow {route.address}", tokens, 60 * MINUTE)

    async def window(self, route: Route) -> int:
        # These list no windows, and their sign-in is too slow for a probe.
        if route.provider.auth not in ("google", "aws") and (window := (await self.probed(route)).window):
            return window
        listed = self._notes.get(f"listed {route.address}", Listed) if not route.is_nearby else None
        return (listed and listed.window) or ASSUMED_WINDOW

    async def price(self, route: Route) -> Price | None:
        local = route.provider.local or (route.is_nearby and (await self.probed(route)).server)
        if route.provider.chatgpt_plan or (local and not route.is_passed_on):
            return Price(0, 0)
        key = f"listed {route.address}"
        async with self._asking[key]:
            if (listed := self._notes.get(key, Listed)) is None:
                listed = await _ask_price_table(route)
                self._notes.put(key, listed or Listed(), 7 * DAY if listed else 10 * MINUTE)
        return listed.price if listed else None

    def is_known_server(self, route: Route) -> bool:
        """Whether a probe, however long ago, found a program that runs models itself."""
        return route.address in self._servers

    async def probed(self, route: Route) -> Probed:
        key = f"probed {route.address}"
        async with self._asking[key]:
            if (probed := self._notes.get(key, Probed)) is None:
                probed, life = Probed(), 1.0 * MINUTE
                with suppress(FamulusError, TimeoutError):
                    async with asyncio.timeout(PROBE_SECONDS) as deadline:
                        endpoint = await self._connections.endpoint(route, self._connections.best_key(route))
                        probed = await probe(endpoint, deadline)
                    life = _life(route, 7 * DAY, local=5 * MINUTE)
                self._notes.put(key, probed, max(life, _life(route, 60 * MINUTE, local=0)))
        if probed.server:
            self._servers.add(route.address)
        return probed


def _life(route: Route, usual: float, *, local: float) -> float:
    """People restart their own servers with other settings."""
    return local if route.is_nearby else usual


async def _ask_price_table(route: Route) -> Listed | None:
    program = Path(__file__).with_name("price_table.py")
    arguments = ("-P", str(program), route.model, route.provider.priced_as, route.base_url)
    pipe, null = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    with suppress(OSError, ValueError, TimeoutError):
        process = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdin=null, stdout=pipe, stderr=null)
        try:
            output, _ = await asyncio.wait_for(process.communicate(), 30)
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        return msgspec.json.decode(output, type=Listed)
    return None
