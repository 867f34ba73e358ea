"""Finding words in files, and taking them out.

This runs outside the sandbox, in folders that commands write to, so it follows no link.
"""

import asyncio
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from famulus.core.config import Config
from famulus.core.errors import FamulusError, Refused
from famulus.core.home import Home, is_saved_output
from famulus.engine.engine import Engine
from famulus.features.memory.hooks import SeekingTraces, Trace, Words
from famulus.safety.checkpoints.model import CACHES
from famulus.safety.checkpoints.store import discard, stores
from famulus.support import documents
from famulus.support.files import write_atomically
from famulus.support.posix import nofollow
from famulus.support.text import Decoded, decode

_NOT_ENTERED = {".git", ".hg", ".svn", *map(os.fsdecode, CACHES)}
"""Changing a file in these would damage a repository or an installed program."""
_OVERLAP = 4096
_RUN_OF_TEXT = re.compile(r"[^\x00-\x08\x0e-\x1f\x7f\ufffd]{16,}")
"""A short word turns up by chance in the bytes of any photo, but not inside so long a run of text."""


def files_in(*folders: Path) -> Iterator[Path]:
    for folder in folders:
        for parent, inner, names in os.walk(folder.resolve()):
            inner[:] = sorted(set(inner) - _NOT_ENTERED)
            yield from (Path(parent, name) for name in sorted(names))


def saved_outputs(own: Home) -> set[Path]:
    root = own.files.resolve()
    return {file for file in files_in(root) if is_saved_output(file.relative_to(root).as_posix())}


async def in_files(files: Iterable[Path], words: Words, *, by_name: bool = True) -> list[Trace]:
    """Plain text loses the lines that hold the words. Any other file goes whole, as does one that is named for them."""
    traces = []
    for file in await asyncio.to_thread(list, files):
        if by_name and words.are_in(file.stem):
            traces.append(deletion(file))
        elif await holds(file, words):
            is_text = await asyncio.to_thread(_plain_text, file)
            traces.append(rewriting(file, words) if is_text else deletion(file))
    return traces


async def holds(file: Path, words: Words) -> bool:
    """Whatever its size or kind. A link, or a file that has gone, holds nothing."""
    with suppress(OSError):
        if await asyncio.to_thread(_is_in_bytes, file, words):
            return True
        if documents.may_be_document(file.name, nofollow.read(str(file), 0, 1024)):
            data = await asyncio.to_thread(nofollow.read, str(file), 0, documents.MAX_FILE)
            with suppress(FamulusError):  # it has a password, or is damaged
                return words.are_in(await documents.text_of(file.name, data) or "")
    return False


def deletion(file: Path) -> Trace:
    def delete() -> None:
        with suppress(FileNotFoundError):
            nofollow.remove(str(file))

    return Trace(f"Delete {file}", partial(asyncio.to_thread, delete))


def rewriting(file: Path, words: Words) -> Trace:
    def rewrite() -> None:
        with suppress(FileNotFoundError):
            if decoded := _plain_text(file):
                data = decoded.encode(words.removed_from(decoded.exact))
                if decoded.guessed:  # It may be UTF-8 with a stray byte.
                    data = words.removed_from(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
                nofollow.write(str(file), data)

    return Trace(f"Take lines out of {file}", partial(asyncio.to_thread, rewrite))


async def in_checkpoints(own: Home, words: Words) -> list[Trace]:
    traces = []
    for folder, place in stores(own.checkpoints.resolve()).items():
        for file in await asyncio.to_thread(list, files_in(folder)):
            if file.name != "place" and await holds(file, words):
                traces.append(discarding(folder, place))
                break
    return traces


def discarding(store: Path, place: str) -> Trace:
    """A workspace's checkpoints build on one another, so they go together."""

    async def remove() -> None:
        if not await asyncio.to_thread(discard, store) and store.exists():
            raise Refused(f"A command is still at work in {place}. Stop it or let it end, and then do this again.")

    return Trace(f"Delete the checkpoints of {place}, so that no earlier change there can be undone", remove)


async def in_other_features(engine: Engine, config: Config, words: Words) -> SeekingTraces:
    """Not by `emit`, which would pass over a handler that fails, and so over what it stores."""
    hook = SeekingTraces(engine, config, words)
    for handler in engine.registry.handlers[SeekingTraces]:
        await handler(hook)
    return hook


def rewrite_logs(home: Home, sessions: Collection[str], rewrite: Callable[[str], str]) -> None:
    """The records about these sessions, since an error may quote a message. A record's further lines are indented."""
    for file in home.logs.glob("*.log*"):
        old = re.split(r"(?m)^(?=\S)", file.read_bytes().decode(errors="surrogateescape"))
        new = [rewrite(record) if any(session in record for session in sessions) else record for record in old]
        if new != old:
            write_atomically(file, "".join(new).encode(errors="surrogateescape"))


def drop_prompt_states(home: Home) -> None:
    """The embedded model saves the prompts that it has read as numbers, which no search can look into."""
    for file in (home.cache / "prompts").glob("*-*"):
        file.unlink(missing_ok=True)


def _plain_text(file: Path) -> Decoded | None:
    data = nofollow.read(str(file), 0, documents.MAX_FILE + 1)
    if len(data) > documents.MAX_FILE or documents.may_be_document(file.name, data):
        return None
    return decode(data, western=True)


def _is_in_bytes(file: Path, words: Words) -> bool:
    start = 0
    while data := nofollow.read(str(file), start, documents.MAX_FILE + _OVERLAP):
        if words.are_in(_text_in(data)):
            return True
        start += documents.MAX_FILE
    return False


def _text_in(data: bytes) -> str:
    if decoded := decode(data, western=True):
        return f"{decoded.text}\n{data.decode(errors='replace')}" if decoded.guessed else decoded.text
    readings = (data, data.replace(b"\0", b""))  # the second finds UTF-16
    return "\n".join(run for each in readings for run in _RUN_OF_TEXT.findall(each.decode(errors="replace")))
