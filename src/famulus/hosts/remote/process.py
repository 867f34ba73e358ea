"""A command on the other side, followed through the frames that `scripts.supervise` mixes into its output."""

import asyncio
import base64
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

from famulus.core.errors import FamulusError, OutcomeUnknown

_BACKLOG = 2**18
_GRACE = 1.0


class Shell(Protocol):
    """The streams of one bash on the other side. Each call may raise `FamulusError` or `OSError`."""

    async def read(self) -> bytes:
        """b"" at the end."""

    async def errors(self) -> bytes:
        """After the end: what the client program had to say."""

    async def write(self, data: bytes) -> None: ...

    async def close_stdin(self) -> None: ...

    async def kill(self) -> None:
        """Hang up."""


class RemoteProcess:
    """Implements `Process`. `send_signal` gets a signal's name and the command's process group."""

    def __init__(self, shell: Shell, place: str, send_signal: Callable[[str, int], Awaitable[object]]) -> None:
        self.fence = f"\x1e{os.urandom(8).hex()}"
        self.has_folder = True
        self.ended = asyncio.Event()
        self._shell = shell
        self._place = place
        self._send_signal = send_signal
        self._begun = asyncio.Event()
        self._arrived = asyncio.Event()
        self._taken = asyncio.Event()
        self._output = bytearray()
        self._errors = b""
        self._group = 0
        self._code: int | None = None
        self._cause = ""
        self._stopping = False

    async def pump(self) -> None:
        """Runs until the shell closes, which may be long after the command has exited."""
        rest = b""
        try:
            while data := await self._shell.read():
                if self.ended.is_set():
                    continue
                rest = self._sift(rest + data)
                self._arrived.set()
                while len(self._output) > _BACKLOG and not (self._stopping or self.ended.is_set()):
                    self._taken.clear()
                    await self._taken.wait()
            self._cause = (await self._shell.errors()).decode(errors="replace").strip()[-300:]
        except (FamulusError, OSError) as error:
            self._cause = str(error)
        finally:
            self._end()

    async def begun(self) -> None:
        await self._begun.wait()

    async def read(self) -> bytes:
        while not (self._output or self.ended.is_set()):
            self._arrived.clear()
            await self._arrived.wait()
        data, self._output = bytes(self._output), bytearray()
        self._taken.set()
        return data

    async def errors(self) -> bytes:
        await self.ended.wait()
        return self._errors

    async def write(self, data: bytes) -> None:
        try:
            await self._shell.write(data)
        except FamulusError as error:
            raise BrokenPipeError(str(error)) from error

    async def close_stdin(self) -> None:
        with suppress(FamulusError):
            await self._shell.close_stdin()

    async def wait(self) -> int:
        await self.ended.wait()
        if self._code is None:
            cause = f" ({self._cause})" if self._cause else ""
            raise OutcomeUnknown(f"Contact with {self._place} was lost during the command{cause}.")
        return self._code

    async def kill(self) -> None:
        self._stopping = True
        self._taken.set()
        with suppress(FamulusError, OSError):
            for name in ("TERM", "KILL"):
                # Once its leader is gone, the group's number may be someone else's.
                await self._send_signal(name, 0 if self.ended.is_set() else self._group)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.ended.wait(), _GRACE)
        if not self.ended.is_set():
            await self._shell.kill()
            self._end()

    def _sift(self, data: bytes) -> bytes:
        """Take the output and the frames, and return what may be the start of a frame."""
        fence = self.fence.encode()
        while not self.ended.is_set():
            output, found, after = data.partition(fence)
            if not found:
                cut = data.rfind(fence[:1], -len(fence))
                cut = cut if cut >= 0 and fence.startswith(data[cut:]) else len(data)
                self._output += data[:cut]
                return data[cut:]
            self._output += output
            frame, is_whole, data = after.partition(b"\n")
            if not is_whole:
                return fence + after
            self._note(frame[:1], frame[1:])
        return b""

    def _note(self, letter: bytes, value: bytes) -> None:
        if letter == b"P":
            self._group = int(value)
            self._begun.set()
        elif letter == b"E":
            self._errors += base64.b64decode(value)
        else:
            self._code, self.has_folder = int(value or 1), letter != b"N"
            self._end()

    def _end(self) -> None:
        for event in (self.ended, self._begun, self._arrived):
            event.set()
