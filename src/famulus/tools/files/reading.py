"""What `read_file` makes of each kind of file."""

import asyncio
import codecs
import hashlib
import io
import mimetypes
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from famulus.core.errors import BadInput
from famulus.core.host import FileInfo
from famulus.core.messages import Attachment
from famulus.support import images
from famulus.support.files import write_atomically
from famulus.support.text import Decoded, decode
from famulus.tools.files.places import Place, size_in_words

LINES = 2000
LINE_WIDTH = 2000


@dataclass(frozen=True)
class Page:
    offset: int
    """The first line."""
    limit: int
    column: int
    """Show only line `offset`, from this character on."""
    size: int
    """In bytes."""
    numbered: bool = True
    """A small model would copy the numbers into what it writes."""

    async def render(self, pieces: AsyncIterator[str], total: int | None) -> str:
        """`pieces` have LF line ends. `total` is the number of lines, if that is known."""
        single = bool(self.column) or self.limit == 1
        skip, width = max(self.column - 1, 0), self.size if single else min(LINE_WIDTH, self.size)
        shown: list[str] = []
        room = self.size
        async for number, text, length in self._lines(pieces, skip, width):
            if skip and not text:
                raise BadInput(f"Line {number} has only {length:,} characters. Use a smaller column.")
            text = text.encode(errors="replace")[: self.size].decode(errors="ignore")
            if (rest := length - skip - len(text)) > 0:
                text += f" [{rest:,} more characters: read with offset={number} column={skip + len(text) + 1}]"
            room -= len(text.encode()) + len(str(number)) + 2
            if shown and (room < 0 or single or len(shown) == self.limit):
                if not self.column:
                    of = f" of {total:,}" if total else ""
                    shown.append(f"[Lines {self.offset}-{number - 1}{of}. Read on with offset={number}]")
                break
            shown.append(f"{number}|{text}" if self.numbered else text)
        return "\n".join(shown)

    async def _lines(self, pieces: AsyncIterator[str], skip: int, width: int) -> AsyncIterator[tuple[int, str, int]]:
        """From `offset` on: each line's number, the part of it that is wanted, and its whole length."""
        number, text, length = 1, "", 0
        async for piece in pieces:
            if number + (ends := piece.count("\n")) < self.offset:
                number += ends
                length = length + len(piece) if not ends else len(piece.rpartition("\n")[2])
                continue
            for index, part in enumerate(piece.split("\n")):
                if index:
                    if number >= self.offset:
                        yield number, text, length
                    number, text, length = number + 1, "", 0
                if number >= self.offset:
                    text += part[max(skip - length, 0) : max(skip + width - length, 0)]
                length += len(part)
        last = number if length else number - 1
        if last < self.offset:
            raise BadInput(f"There are only {last:,} lines. Use a smaller offset.")
        if length:
            yield number, text, length


CHUNK = 4 * 2**20
_MAX_DOCUMENT = 50 * 2**20
_MAX_SECONDS = 30


class Reading(NamedTuple):
    text: str
    version: str = ""
    attachments: tuple[Attachment, ...] = ()


def version(info: FileInfo, head: bytes) -> str:
    """Differs once the file has changed. `head` is its first `CHUNK` bytes, or more."""
    rest = f"{info.size} {info.modified_ns}" if len(head) >= CHUNK else ""
    return hashlib.sha256(head[:CHUNK] + rest.encode()).hexdigest()[:16]


async def read(place: Place, path: str, page: Page, pictures: Path) -> Reading:
    """Images are copied to `pictures`, so that the conversation keeps what was seen."""
    info, name = await place.existing(path), place.short(path)
    if info.is_dir:
        entries = _pieces(iter(["\n".join(await place.entries(path)) or "(nothing)"]))
        return Reading(f"{name} is a folder. It holds:\n{await page.render(entries, None)}")
    with place.explained(path, "read"):
        data = await place.host.read(path, limit=CHUNK)
        seen = version(info, data)
        if images.media_type(data) or data.lstrip()[:4] in (b"%PDF", b"PK\3\4"):
            if len(data) == CHUNK and info.size <= _MAX_DOCUMENT:
                data = await place.host.read(path, limit=_MAX_DOCUMENT)
            if len(data) >= info.size and (reading := await _read_rich(name, data, page, pictures)):
                return reading._replace(version=seen)
        elif decoded := await asyncio.to_thread(_decode_head, data):
            if not decoded.text:
                return Reading(f"{name} is empty.", seen)
            old_mac = "\n" not in decoded.text
            end = "\r" if old_mac else "\n"
            total = decoded.text.removesuffix(end).count(end) + 1 if len(data) < CHUNK else None
            lines = await page.render(_text(place, path, data, decoded, old_mac), total)
            return Reading(lines if decoded.encoding == "utf-8" else f"{lines}\n[In {decoded.encoding}]", seen)
    kind, packing = mimetypes.guess_type(path)
    what = f"{packing or kind or 'unknown type'}, {size_in_words(info.size)}"
    return Reading(f"{path} is a binary file ({what}). Use a command to inspect or convert it.", seen)


async def _read_rich(name: str, data: bytes, page: Page, pictures: Path) -> Reading | None:
    if images.media_type(data):
        picture, kind = await asyncio.to_thread(images.fit_for_model, name, data)
        copy = pictures / f"{hashlib.sha256(picture).hexdigest()[:24]}.{kind.removeprefix('image/')}"
        await asyncio.to_thread(write_atomically, copy, picture)
        attachment = Attachment(str(copy), kind, name.rpartition("/")[2])
        return Reading(f"{name} is an image ({size_in_words(len(data))}).", attachments=(attachment,))
    from famulus.support.documents import document_text

    if pieces := await asyncio.to_thread(document_text, name, data):
        return Reading(await page.render(_pieces(pieces), None))
    return None


def _decode_head(data: bytes) -> Decoded | None:
    if len(data) < CHUNK:
        return decode(data) or _despite_nuls(data)
    # The cut may have split a character, which would make UTF-8 look like something else.
    tries = [decoded for cut in range(4) if (decoded := decode(data[: 65536 - cut]))]
    return next((each for each in tries if each.encoding.startswith("utf")), tries[0] if tries else _despite_nuls(data))


def _despite_nuls(data: bytes) -> Decoded | None:
    """Logs and saved outputs can hold a few."""
    text = data.decode(errors="replace")
    return Decoded(text) if text.count("\0") + text.count("\ufffd") <= len(text) // 100 + (len(text) > 20) else None


async def _text(place: Place, path: str, data: bytes, decoded: Decoded, old_mac: bool) -> AsyncIterator[str]:
    decoder = codecs.getincrementaldecoder(decoded.encoding)("replace")
    newlines = io.IncrementalNewlineDecoder(decoder, translate=old_mac)  # It never splits a CRLF.
    position, skip, deadline = 0, len(decoded.bom), time.monotonic() + _MAX_SECONDS
    while True:
        yield newlines.decode(data[skip:], final=len(data) < CHUNK).replace("\r\n", "\n").replace("\0", "␀")
        if len(data) < CHUNK:
            return
        if time.monotonic() > deadline:
            raise BadInput("That is too far into the file to reach quickly. Use tail or sed in the terminal.")
        position, skip = position + CHUNK, 0
        data = await place.host.read(path, start=position, limit=CHUNK)


async def _pieces(pieces: Iterator[str]) -> AsyncIterator[str]:
    deadline = time.monotonic() + _MAX_SECONDS
    while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
        yield piece
        if time.monotonic() > deadline:
            raise BadInput("That is too far into the document to reach quickly. Convert it to text with a command.")
