"""Passing bytes between connections, in bounded memory."""

import asyncio
import socket
from contextlib import suppress

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

CHUNK = 2**20
_FIRST_CHUNK = 2**14


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(CHUNK):
        writer.write(data)
        await writer.drain()
    if writer.can_write_eof():
        writer.write_eof()
    else:
        writer.close()


async def join_sockets(one: socket.socket, other: socket.socket) -> None:
    """Until both have finished, or one fails. They must not block."""
    with suppress(ExceptionGroup):
        async with asyncio.TaskGroup() as both:
            both.create_task(_pump(one, other))
            both.create_task(_pump(other, one))


async def _pump(source: socket.socket, sink: socket.socket) -> None:
    loop, buffer = asyncio.get_running_loop(), memoryview(bytearray(_FIRST_CHUNK))
    while size := await loop.sock_recv_into(source, buffer):
        await loop.sock_sendall(sink, buffer[:size])
        if size == len(buffer) < CHUNK:
            buffer = memoryview(bytearray(4 * size))
        await asyncio.sleep(0)  # Neither call yields while data keeps coming.
    sink.shutdown(socket.SHUT_WR)


async def dial(address: str, port: int, made: socket.socket | None = None) -> socket.socket:
    """A connection to an IP address, from a new socket or from this one."""
    made = made or socket.socket(family_of(address))
    try:
        made.setblocking(False)
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.get_running_loop().sock_connect(made, (address, port))
    except BaseException:
        made.close()
        raise
    return made


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET
