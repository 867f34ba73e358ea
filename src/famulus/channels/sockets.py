"""WebSockets for adapters, with failures sorted as `JsonApi` sorts them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Generic, TypeVar

import httpx2
from httpx2.websockets import AsyncWebSocketSession, HTTPXWSException, WebSocketDisconnect, WebSocketUpgradeError
from wsproto.events import BytesMessage, Message, TextMessage
from wsproto.utilities import ProtocolError

from famulus.core.channel import ChannelError

MESSAGE_BYTES = 16 * 2**20
PING_SECONDS = 20


class Closed(ChannelError):
    """`code` is the server's close code, or 0 if it sent none."""

    def __init__(self, host: str, code: int = 0, reason: str = "") -> None:
        why = f"{code or ''} {reason}".strip()
        super().__init__("outage", f"The connection to {host} ended{f': {why}' if why else ''}.")
        self.code = code


@asynccontextmanager
async def connect(
    client: httpx2.AsyncClient, url: str, *, pings: bool = True, headers: Mapping[str, str] | None = None
) -> AsyncIterator[AsyncWebSocketSession]:
    """An error in the block, even in a task group, leaves it as itself and not as a group."""
    host = httpx2.URL(url).host  # not the whole URL, which may hold a ticket
    interval = PING_SECONDS if pings else None
    try:
        async with client.websocket(
            url, headers=headers, max_message_size_bytes=MESSAGE_BYTES, keepalive_ping_interval_seconds=interval
        ) as socket:
            yield socket
    except Exception as raised:  # noqa: BLE001
        raise _sorted(raised, host) from None


def _sorted(error: Exception, host: str) -> Exception:
    match error:
        case ExceptionGroup():
            return _sorted(error.exceptions[0], host)
        case WebSocketDisconnect():
            return Closed(host, error.code, error.reason)
        case WebSocketUpgradeError():
            status = error.response.status_code
            return ChannelError("auth" if status == 401 else "outage", f"{host} refused a WebSocket with {status}.")
        case HTTPXWSException() | ProtocolError() | httpx2.HTTPError() | TimeoutError():
            return Closed(host, reason=str(error))
    return error


Frame = TypeVar("Frame")
Reader = Callable[[bytes], tuple[str, Frame] | None]
"""Gives the id of the request that a frame answers, or "" for a push, and the frame. None skips it."""

ANSWER_SECONDS = 30


class RpcSocket(Generic[Frame]):
    def __init__(self, socket: AsyncWebSocketSession, host: str, tasks: list[asyncio.Task[None]]) -> None:
        self._socket, self._host, self._tasks = socket, host, tasks
        self._waiting: dict[str, asyncio.Future[Frame]] = {}
        self._pushes: asyncio.Queue[Frame | Exception] = asyncio.Queue()
        self.ending: Exception | None = None

    async def call(self, id: str, request: str | bytes) -> Frame:
        if self.ending:
            raise Closed(self._host)
        answer: asyncio.Future[Frame] = asyncio.Future()
        self._waiting[id] = answer
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await self.send(request)
                return await answer
        except Exception as error:  # a broken socket can raise anything
            raise ChannelError("unsure", f"No answer from {self._host}.") from error
        finally:
            del self._waiting[id]

    async def send(self, data: str | bytes) -> None:
        await self._socket.send(TextMessage(data) if isinstance(data, str) else BytesMessage(data))

    async def push(self) -> Frame:
        """The next one. What ended the connection is raised only after all that came before it."""
        if isinstance(push := await self._pushes.get(), Exception):
            raise push
        return push

    def keep_alive(self, ping: Callable[[], Awaitable[float]]) -> None:
        """`ping` gives the seconds until the next. If it fails, the connection ends."""

        async def beat() -> None:
            while True:
                await asyncio.sleep(await ping())

        self._start(beat)

    def listen(self, read: Reader[Frame]) -> None:
        async def sort() -> None:
            while True:
                event = await self._socket.receive()
                data = event.data if isinstance(event, Message) else None
                if data and (found := read(data.encode() if isinstance(data, str) else bytes(data))):
                    id, frame = found
                    if not id:
                        self._pushes.put_nowait(frame)
                    elif (answer := self._waiting.get(id)) and not answer.done():
                        answer.set_result(frame)

        self._start(sort)

    def end(self, error: Exception) -> None:
        self.ending = self.ending or error
        self._pushes.put_nowait(error)
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_exception(error)

    def _start(self, work: Callable[[], Awaitable[None]]) -> None:
        async def watched() -> None:
            try:
                await work()
            except Exception as error:  # noqa: BLE001
                self.end(error)

        self._tasks.append(asyncio.create_task(watched()))


@asynccontextmanager
async def connect_rpc(client: httpx2.AsyncClient, url: str, read: Reader[Frame]) -> AsyncIterator[RpcSocket[Frame]]:
    """Only `RpcSocket.keep_alive` pings: these servers can answer WebSocket's own ping with a malformed frame."""
    host = httpx2.URL(url).host
    tasks: list[asyncio.Task[None]] = []
    async with connect(client, url, pings=False) as socket:
        line: RpcSocket[Frame] = RpcSocket(socket, host, tasks)
        line.listen(read)
        try:
            yield line
        except ChannelError as error:
            # What ended the connection, such as a close code, says more than that a request went unanswered.
            raise line.ending if line.ending and error.fault == "unsure" else error from None
        finally:
            line.end(Closed(host))
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
