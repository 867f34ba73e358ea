"""The sandbox's ways out and in: to the proxy, to granted ports, and to the servers that its commands start."""

import asyncio
import errno
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any

from famulus.core.errors import FamulusError
from famulus.core.reach import Given, Reach
from famulus.support.posix import nofollow, ports
from famulus.support.posix.launcher import Line
from famulus.support.relay import dial, family_of, join_sockets

if TYPE_CHECKING:
    from famulus.support.posix.held_calls import HeldCall

_LOOPBACK = "127.0.0.1"
_LATEST_VISITORS = 16
_MOST_CONNECTIONS = 512
_LOOK_SECONDS = 0.25


class Network:
    """For commands that share the machine's loopback. Implements `Sandbox`."""

    def __init__(self) -> None:
        self.visitors: dict[str, Reach] = {}
        self._lines: list[Line] = []
        self._door: socket.socket | None = None
        self._own_sockets: set[int] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._changing = asyncio.Lock()

    @property
    def port(self) -> int:
        """The proxy's."""
        self._door = self._door or _listen(socket.socket(), 0, self._to_proxy)
        return int(self._door.getsockname()[1])

    async def prepare(self, line: Line, reach: Reach | None, given: Given) -> dict[str, str]:
        """Before a command starts. The result is the variables that lead it to the proxy."""
        async with self._changing:
            if line not in self._lines:
                await self._attach(line)
                self._lines.append(line)
                line.when_gone.append(partial(self._detach, line))
            await self._open_ports(line, given)
        if not reach:
            return {}
        self.visitors[reach.token] = reach
        url = f"http://famulus:{reach.token}@{_LOOPBACK}:{self._port_for(line)}"
        names = ("http_proxy", "https_proxy", "all_proxy")
        variables = dict.fromkeys((*names, *map(str.upper, names)), url)
        return variables | {"no_proxy": "", "NO_PROXY": "", "NODE_USE_ENV_PROXY": "1"}

    async def connect(self, port: int) -> socket.socket | None:
        if sys.platform == "darwin":
            marked = await asyncio.to_thread(ports.is_marked, port, [line.name for line in self._lines])
            return await _dial_loopback(port) if marked else None
        own = await self._own_listeners(port)
        return await dial(own[0].address, port) if own else None

    async def aclose(self) -> None:
        _close(self._door)
        self._door = None
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def hear(self, call: "HeldCall") -> None:
        """A command is waiting to connect."""
        call.fail(errno.ENETUNREACH)

    async def _attach(self, line: Line) -> None:
        pass

    def _detach(self, line: Line) -> None:
        self._lines.remove(line)

    async def _open_ports(self, line: Line, given: Given) -> None:
        pass

    def _port_for(self, line: Line) -> int:
        return self.port

    def _to_proxy(self, client: socket.socket) -> None:
        if self.visitors:
            next(reversed(self.visitors.values())).serve(client, self)
        else:
            client.close()

    async def _own_listeners(self, port: int) -> list[ports.Listener]:
        """None, if anything else listens on that port too."""
        found = ports.on_this_machine(port)
        if not (inodes := {listener.inode for listener in found}) <= self._own_sockets:
            self._own_sockets = await asyncio.to_thread(ports.sockets_below, [line.pid for line in self._lines])
        return found if inodes <= self._own_sockets else []

    async def _is_granted(self, port: int) -> bool:
        """A bare connection does not say whose it is, so any recent visitor's grant will do."""
        for reach in list(self.visitors.values())[-_LATEST_VISITORS:]:
            if port in (await reach.given()).ports:
                return True
        return False

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)


class Supervised(Network):
    """Under Landlock, where commands cannot connect to anything, and we do it for them."""

    def __init__(self, is_writable: Callable[[str], bool], *, landlock_guards_sockets: bool) -> None:
        super().__init__()
        self._is_writable, self._landlock_guards_sockets = is_writable, landlock_guards_sockets

    def hear(self, call: "HeldCall") -> None:
        self._spawn(self._answer(call))

    async def _answer(self, call: "HeldCall") -> None:
        from famulus.support.posix.connecting import Attempt, asks_for_socket, give_socket

        try:
            if asks_for_socket(call):
                give_socket(call)
                return
            attempt = Attempt(call)
            address = attempt.address()
            if isinstance(address, str) and self._landlock_guards_sockets:
                call.proceed()
                return
            with self._to_file(address) if isinstance(address, str) else await self._to_port(*address) as connected:
                attempt.succeed(connected)
        except (OSError, OverflowError, FamulusError) as error:
            call.fail(getattr(error, "errno", None) or errno.ENETUNREACH)

    async def _to_port(self, address: str, port: int) -> socket.socket:
        plain = ip_address(address.removeprefix("::ffff:"))
        if not (plain.is_loopback or plain.is_unspecified):
            raise OSError(errno.ENETUNREACH, "Only the proxy leads out")
        is_door = self._door and (str(plain), port) == self._door.getsockname()
        if not (is_door or await self._own_listeners(port) or await self._is_granted(port)):
            raise ConnectionRefusedError(errno.ECONNREFUSED, "The port is not the sandbox's")
        return await dial(address, port)

    def _to_file(self, path: str) -> socket.socket:
        """Only one that commands could have made themselves."""
        if not (path and self._is_writable(path)):
            raise PermissionError(errno.EACCES, "The socket is not the sandbox's")
        with nofollow.beside(path) as (folder, name):
            held = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
        made = socket.socket(socket.AF_UNIX)
        try:
            made.setblocking(False)
            made.connect(f"/proc/self/fd/{held}")
        except OSError:
            made.close()
            raise
        finally:
            os.close(held)
        return made


@dataclass
class _Namespace:
    tables: list[int] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    door: socket.socket | None = None
    forwards: dict[int, socket.socket] = field(default_factory=dict)
    """Ports at which we listen inside, for servers that are elsewhere."""

    def servers(self) -> dict[int, str]:
        ours = {os.fstat(each.fileno()).st_ino for each in (self.door, *self.forwards.values()) if each}
        # To show a table, the kernel spends milliseconds on the whole machine's connections.
        if ours and sum(map(ports.in_use, self.counts)) == len(ours):
            return {}
        found = (listener for table in reversed(self.tables) for listener in ports.listeners(table))
        return {listener.port: listener.address for listener in found if listener.inode not in ours}

    def close(self) -> None:
        for each in (self.door, *self.forwards.values()):
            _close(each)
        for descriptors in (self.tables, self.counts):
            while descriptors:
                os.close(descriptors.pop())


class Namespaced(Network):
    """Under bubblewrap, where each warden has a network of its own, with nothing in it but what we listen on."""

    def __init__(self) -> None:
        super().__init__()
        self._spaces: dict[Line, _Namespace] = {}
        self._published: dict[int, socket.socket | None] = {}
        """The commands' servers on the machine's loopback, for the user's browser. None where the port is taken."""
        self._looking: asyncio.TimerHandle | None = None

    async def connect(self, port: int) -> socket.socket | None:
        for line, space in reversed(self._spaces.items()):
            if address := space.servers().get(port):
                return await dial(address, port, await _socket_in(line, family_of(address)))
        return None

    async def aclose(self) -> None:
        if self._looking:
            self._looking.cancel()
        await super().aclose()

    async def _attach(self, line: Line) -> None:
        space = _Namespace()
        line.when_gone.append(space.close)
        for table, counts in zip(ports.TABLES, ports.COUNTS, strict=True):
            with suppress(FileNotFoundError):  # a kernel without IPv6
                space.tables.append(await line.borrow(table))
                space.counts.append(await line.borrow(counts))
        space.door = _listen(await _socket_in(line), 0, self._to_proxy)
        self._spaces[line] = space

    def _detach(self, line: Line) -> None:
        super()._detach(line)
        del self._spaces[line]
        self._publish()

    async def _open_ports(self, line: Line, given: Given) -> None:
        space = self._spaces[line]
        wanted = given.ports | {port for other in self._spaces.values() if other != space for port in other.servers()}
        for port in wanted - space.forwards.keys():
            with suppress(OSError):  # A command has that port, or it takes root.
                made = await _socket_in(line)
                space.forwards[port] = _listen(made, port, partial(self._forward, partial(self._outward, port)))
        if not line.busy:
            for port in space.forwards.keys() - wanted:
                _close(space.forwards.pop(port))
        self._looking = self._looking or asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._look)

    def _port_for(self, line: Line) -> int:
        door = self._spaces[line].door
        return int(door.getsockname()[1]) if door else 0

    def _look(self) -> None:
        self._publish()
        busy = any(line.busy for line in self._lines)
        self._looking = asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._look) if busy else None

    def _publish(self) -> None:
        serving = {port for space in self._spaces.values() for port in space.servers()}
        for port in self._published.keys() - serving:
            _close(self._published.pop(port))
            for space in self._spaces.values():  # so that the server can be started again there
                _close(space.forwards.pop(port, None))
        for port in serving:
            if not self._published.setdefault(port, None):
                with suppress(OSError):
                    inward = partial(self._forward, partial(self.connect, port))
                    self._published[port] = _listen(socket.socket(), port, inward)

    async def _outward(self, port: int) -> socket.socket | None:
        return await self.connect(port) or (await _dial_loopback(port) if await self._is_granted(port) else None)

    def _forward(self, connect: Callable[[], Awaitable[socket.socket | None]], client: socket.socket) -> None:
        async def relay() -> None:
            with client, suppress(OSError, FamulusError):
                if len(self._tasks) <= _MOST_CONNECTIONS and (server := await connect()):
                    with server:
                        await join_sockets(client, server)

        self._spawn(relay())


async def _socket_in(line: Line, family: int = socket.AF_INET) -> socket.socket:
    return socket.socket(fileno=await line.borrow(int(family)))


async def _dial_loopback(port: int) -> socket.socket:
    try:
        return await dial(_LOOPBACK, port)
    except ConnectionRefusedError:
        return await dial("::1", port)


def _listen(made: socket.socket, port: int, serve: Callable[[socket.socket], None]) -> socket.socket:
    def accept() -> None:
        with suppress(OSError):
            client, _ = made.accept()
            client.setblocking(False)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            serve(client)

    try:
        made.setblocking(False)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.bind((_LOOPBACK, port))
        made.listen(socket.SOMAXCONN)
    except OSError:
        made.close()
        raise
    asyncio.get_running_loop().add_reader(made, accept)
    return made


def _close(listener: socket.socket | None) -> None:
    if listener and listener.fileno() >= 0:
        asyncio.get_running_loop().remove_reader(listener)
        listener.close()
