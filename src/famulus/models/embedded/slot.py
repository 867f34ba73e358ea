"""Requests to the embedded server, arranged so that it reads as little as it can.

The server has one slot, which holds its state after the latest request. A new conversation starts from a state on
disk: that of the system text and the tools. It ends before the first message, so it holds nobody's words, and it only
ever has to be extended, which is all that a hybrid model can do. A conversation that gives way to another request
waits in the server's memory.
"""

import asyncio
import hashlib
import logging
import os
import zlib
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from famulus.core.errors import ModelError
from famulus.core.messages import UserMessage
from famulus.core.model import Delta, Preparing, Request
from famulus.models.embedded.keeper import Ready
from famulus.models.provider import Endpoint
from famulus.models.wire import chat
from famulus.models.wire.transport import Json, fetch, post_for_events
from famulus.support.posix.locks import FileLock

logger = logging.getLogger(__name__)

MOST_FILES = 8
MOST_BYTES = 2 << 30
_MARK = "WORDS0OF0THE0FIRST0MESSAGE"
_SEAM = 2
"""The tokens before a message, which its first characters might merge with."""
_REMEMBERED = 4
"""The conversations that are taken to be still in the server's memory."""
_PATIENCE = 24 * 3600
"""Seconds. A request to the slot waits for as long as the one before it takes."""


def key_for(identity: str, tokens: Sequence[int]) -> str:
    return hashlib.sha256(repr((identity, tokens)).encode()).hexdigest()[:32]


class States:
    """A file is named for its key and its checksum, since llama.cpp would load damaged numbers without a word."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, key: str) -> Path | None:
        for file in self.folder.glob(f"{key}-*"):
            with suppress(OSError):
                if file.name == _name(key, file):
                    os.utime(file)
                    return file
                file.unlink()
        return None

    def draft(self, key: str) -> Path:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        return self.folder / f"{key}.part"

    def keep(self, key: str) -> None:
        """Gives the draft its name, and drops the files that were used longest ago. The newest always stays."""
        draft = self.draft(key)
        draft.replace(draft.with_name(_name(key, draft)))
        size = 0
        for rank, file in enumerate(sorted(self.folder.iterdir(), key=lambda file: -file.stat().st_mtime_ns)):
            size += file.stat().st_size
            if rank and (rank >= MOST_FILES or size > MOST_BYTES):
                file.unlink()


def _name(key: str, file: Path) -> str:
    checksum = 0
    with file.open("rb") as stream:
        while data := stream.read(1 << 20):
            checksum = zlib.crc32(data, checksum)
    return f"{key}-{checksum:08x}.bin"


class _Note(msgspec.Struct):
    """What the processes that share a server know about its slot."""

    server: str
    holder: str = ""
    conversations: list[str] = []
    progress: Preparing | None = None


class Slot:
    def __init__(self, endpoint: Endpoint, folder: Path, states: States, server: Ready) -> None:
        self._endpoint, self._states, self._identity = endpoint, states, server.identity
        self._root, self._secret = server.url.removesuffix("/v1"), server.key
        self._server = self._digest("server")
        self._lock, self._note_file = FileLock(folder / "slot"), folder / "slot.json"
        self._note = _Note(self._server)

    async def stream(self, request: Request) -> AsyncGenerator[Delta]:
        try:
            async for progress in self._wait_for_lock():
                yield progress
            async with aclosing(self._warm(request) if request.max_tokens == 0 else self._answer(request)) as deltas:
                async for delta in deltas:
                    yield delta
        finally:
            self._lock.release()

    async def _wait_for_lock(self) -> AsyncGenerator[Preparing]:
        """Whoever holds it for long is reading a prompt's start, most likely the one that this request needs."""
        shown = None
        while not self._lock.acquire():
            if (progress := self._read_note().progress) and progress != shown:
                yield (shown := progress)
            await asyncio.sleep(0.05)
        self._note = self._read_note()

    async def _warm(self, request: Request) -> AsyncGenerator[Delta]:
        tokens = await self._start_of(request)
        if tokens and not await self._saved(tokens):
            await self._hand_to("start")
            async with aclosing(self._read_and_save(tokens)) as reading:
                async for progress in reading:
                    yield progress

    async def _answer(self, request: Request) -> AsyncGenerator[Delta]:
        # Without a cache key it is a side request, whose system text may quote the conversation.
        name = self._digest(request.cache_key, request.system, request.tools, request.messages[0], _options(request))
        is_new = bool(request.cache_key) and name not in self._note.conversations
        tokens = await self._start_of(request) if is_new else []
        await self._hand_to(name)
        # An older conversation's system text may be from another model or release, and have memories in it.
        is_opening = sum(isinstance(message, UserMessage) for message in request.messages) == 1
        if tokens and not await self._restore(tokens) and is_opening:
            async with aclosing(self._read_and_save(tokens)) as reading:
                async for progress in reading:
                    yield progress
        async with aclosing(chat.stream(self._endpoint, request, _options(request))) as deltas:
            first = await anext(deltas)
            if request.cache_key:
                others = [other for other in self._note.conversations if other != name]
                self._write_note(conversations=[name, *others][:_REMEMBERED])
            self._lock.release()  # the server is at work on this request, and queues any other
            yield first
            async for delta in deltas:
                yield delta

    async def _hand_to(self, name: str) -> None:
        """The server only moves a slot to its memory, and looks there, for a prompt unlike the one that it holds."""
        if self._note.holder not in ("", name):
            await self._call("completion", {"prompt": ".", "n_predict": 1})
        self._write_note(holder=name)

    async def _start_of(self, request: Request) -> list[int]:
        """The tokens that every request with this system text and these tools begins with."""
        body = chat.body(self._endpoint, replace(request, messages=[UserMessage(_MARK)])) | _options(request)
        before, found, _ = (await self._call("apply-template", body))["prompt"].partition(_MARK)
        tokens: list[int] = (await self._call("tokenize", {"content": before, "add_special": True}))["tokens"]
        return tokens[:-_SEAM] if found else []

    async def _saved(self, tokens: list[int]) -> Path | None:
        return await asyncio.to_thread(self._states.find, key_for(self._identity, tokens))

    async def _restore(self, tokens: list[int]) -> bool:
        if not (file := await self._saved(tokens)):
            return False
        try:
            await self._call("slots/0?action=restore", {"filename": file.name})
        except ModelError as error:
            logger.warning("The prompt's saved start could not be loaded, and is read again: %s", error)
            file.unlink(missing_ok=True)
            return False
        return True

    async def _read_and_save(self, tokens: list[int]) -> AsyncGenerator[Preparing]:
        body = {"prompt": tokens, "n_predict": 1, "stream": True, "return_progress": True}
        try:
            async with aclosing(post_for_events(self._endpoint, f"{self._root}/completion", body)) as events:
                async for event in events:
                    if progress := chat.progress_in(event):
                        self._write_note(progress=progress)
                        yield progress
        finally:
            self._write_note(progress=None)
        try:
            await self._save(tokens)
        except (ModelError, OSError) as error:
            logger.warning("The prompt's start could not be saved: %s", error)

    async def _save(self, tokens: list[int]) -> None:
        draft = self._states.draft(key := key_for(self._identity, tokens))
        try:
            saved = await self._call("slots/0?action=save", {"filename": draft.name})
            if (saved["n_saved"], saved["n_written"]) == (len(tokens), draft.stat().st_size):
                await asyncio.to_thread(self._states.keep, key)
        finally:
            draft.unlink(missing_ok=True)

    async def _call(self, path: str, body: Json) -> Json:
        return await fetch(self._endpoint, f"{self._root}/{path}", body, timeout=_PATIENCE)

    def _digest(self, *values: object) -> str:
        """It means nothing once the server has stopped."""
        return hashlib.sha256(repr((self._secret, values)).encode()).hexdigest()[:16]

    def _read_note(self) -> _Note:
        with suppress(OSError, msgspec.DecodeError):
            if (note := msgspec.json.decode(self._note_file.read_bytes(), type=_Note)).server == self._server:
                return note
        return _Note(self._server)

    def _write_note(self, **changes: object) -> None:
        self._note = replace(self._note, **changes)
        with suppress(OSError):  # it only saves time
            self._note_file.write_bytes(msgspec.json.encode(self._note))


def _options(request: Request) -> Json:
    """Left to itself, a thinking model would spend minutes on a greeting."""
    thinks = request.reasoning_effort not in ("", "none")
    return {"return_progress": True, "chat_template_kwargs": {"enable_thinking": thinks}}
