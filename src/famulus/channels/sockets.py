"""WebSockets for adapters, with failures sorted as `rest` sorts them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
from httpx2.websockets import AsyncWebSocketSession, HTTPXWSException, WebSocketDisconnect, WebSocketUpgradeError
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
async def connect(client: httpx2.AsyncClient, url: str, *, pings: bool = True) -> AsyncIterator[AsyncWebSocketSession]:
    """An error in the block, even in a task group, leaves it as itself and not as a group."""
    host = httpx2.URL(url).host  # not the whole URL, which may hold a ticket
    interval = PING_SECONDS if pings else None
    try:
        async with client.websocket(
            url, max_message_size_bytes=MESSAGE_BYTES, keepalive_ping_interval_seconds=interval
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
