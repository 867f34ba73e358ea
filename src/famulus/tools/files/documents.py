"""The documents on a host as text, remembered so that paging and searching parse each only once."""

import asyncio
import zlib
from typing import NamedTuple

from cachetools import LRUCache

from famulus.core.errors import BadInput, FamulusError
from famulus.core.host import FileInfo
from famulus.engine.engine import Engine
from famulus.support import documents
from famulus.support.text import decode, unix_lines
from famulus.tools.files.places import Place, size_in_words

_REMEMBERED = 16 * 2**20


class _Outcome(NamedTuple):
    packed: bytes | None
    """The text, compressed. None for a file that has none."""
    error: str = ""


class Texts:
    """Kept in memory only, so that no copy of a document outlives it on disk."""

    def __init__(self, engine: Engine) -> None:
        self._known = LRUCache[tuple[object, ...], _Outcome](_REMEMBERED, lambda each: len(each.packed or b"") + 500)
        self._parsers = asyncio.Semaphore(2)

    async def of(self, place: Place, path: str, info: FileInfo) -> str | None:
        """None for a binary file that is no document."""
        with place.explained(path, "read"):
            # Reading first proves that this session may.
            start = await place.host.read(path, limit=4096)
        key = (place.host.name, place.host.place, path, info.size, info.modified_ns, zlib.crc32(start))
        if (outcome := self._known.get(key)) is None:
            async with self._parsers:
                outcome = await _parse(place, path, info)
            if len(outcome.packed or b"") < _REMEMBERED // 2:
                self._known[key] = outcome
        if outcome.error:
            raise BadInput(outcome.error)
        return None if outcome.packed is None else zlib.decompress(outcome.packed).decode()


async def _parse(place: Place, path: str, info: FileInfo) -> _Outcome:
    name = place.short(path)
    if info.size > documents.MAX_FILE:
        limit = size_in_words(documents.MAX_FILE)
        raise BadInput(f"{name} is {size_in_words(info.size)}, over the limit of {limit}. Use a command to read it.")
    with place.explained(path, "read"):
        data = await place.host.read(path, limit=documents.MAX_FILE)
    if documents.may_be_document(name, data):
        await documents.provide_readers()
        try:
            text = await documents.text_of(name, data)
        except FamulusError as error:
            return _Outcome(None, str(error))
    else:
        text = unix_lines(decoded.text) if (decoded := await asyncio.to_thread(decode, data)) else None
    return _Outcome(None if text is None else await asyncio.to_thread(zlib.compress, text.encode(), 1))
