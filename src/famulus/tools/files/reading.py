"""What `read_file` makes of each kind of file."""

import asyncio
import codecs
import dataclasses
import hashlib
import io
import mimetypes
import re
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from famulus.core.errors import BadInput
from famulus.core.host import FileInfo
from famulus.core.messages import Attachment
from famulus.engine.context import ToolContext
from famulus.support import documents, images
from famulus.support.text import Decoded, decode
from famulus.tools import pictures
from famulus.tools.files.documents import Texts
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
_MAX_SECONDS = 30
_SCANS_AT_ONCE = 4


class Reading(NamedTuple):
    text: str
    version: str = ""
    attachments: tuple[Attachment, ...] = ()


def version(info: FileInfo, head: bytes) -> str:
    """Differs once the file has changed. `head` is its first `CHUNK` bytes, or more."""
    rest = f"{info.size} {info.modified_ns}" if len(head) >= CHUNK else ""
    return hashlib.sha256(head[:CHUNK] + rest.encode()).hexdigest()[:16]


async def read(ctx: ToolContext, place: Place, path: str, page: Page, encoding: str) -> Reading:
    """`encoding` is empty unless the model has named one."""
    info, name = await place.existing(path), place.short(path)
    if info.is_dir:
        entries = _whole("\n".join(await place.entries(path)) or "(nothing)")
        return Reading(f"{name} is a folder. It holds:\n{await page.render(entries, None)}")
    with place.explained(path, "read"):
        data = await place.host.read(path, limit=CHUNK)
        seen = version(info, data)
        if not data:
            return Reading(f"{name} is empty.", seen)
        if images.media_type(data):
            if info.size <= images.MAX_FILE:
                data = data if len(data) < CHUNK else await place.host.read(path, limit=images.MAX_FILE)
                # A copy, so that the conversation keeps what was seen.
                picture = replace(await pictures.attach(ctx, name, data), name=name.rpartition("/")[2])
                return Reading(f"{name} is an image ({size_in_words(info.size)}).", seen, (picture,))
        elif documents.may_be_document(name, data) and not encoding:
            if text := await ctx.engine.shared(Texts).of(place, path, info):
                scans = list(documents.SCAN.finditer(text)) if documents.is_pdf(data) else []
                return (await _document(ctx, place, path, page, text, scans))._replace(version=seen)
        elif decoded := await asyncio.to_thread(decode, data, encoding):
            if not decoded.text:
                return Reading(f"{name} is empty.", seen)
            old_mac = "\n" not in decoded.text
            end = "\r" if old_mac else "\n"
            total = decoded.text.removesuffix(end).count(end) + 1 if len(data) < CHUNK else None
            lines = await page.render(_text(place, path, data, decoded, old_mac), total)
            return Reading(lines + _about_encoding(decoded, lines, named=bool(encoding)), seen)
    kind, packing = mimetypes.guess_type(path)
    what = f"{packing or kind or 'unknown type'}, {size_in_words(info.size)}"
    return Reading(f"{path} is a binary file ({what}). Use a command, or give encoding if it is text.", seen)


def _about_encoding(decoded: Decoded, shown: str, *, named: bool) -> str:
    if decoded.guessed and not named:
        return f"\n[In {decoded.encoding}, a guess. If letters look wrong, give encoding=utf-8, cp1252 or another]"
    if "\ufffd" in shown and "\ufffd" not in decoded.exact:
        return f"\n[In {decoded.encoding}. \ufffd stands for a byte that is not. To try another, give encoding=cp1252]"
    return "" if decoded.encoding == "utf-8" else f"\n[In {decoded.encoding}]"


async def _document(
    ctx: ToolContext, place: Place, path: str, page: Page, text: str, scans: list[re.Match[str]]
) -> Reading:
    """A reading ends after a few scanned pages, which come with it as pictures."""
    ahead, line, position = [], 1, 0
    for scan in scans:
        line, position = line + text.count("\n", position, scan.start()), scan.start()
        ahead += [line] if line >= page.offset else []
    if len(ahead) > _SCANS_AT_ONCE:
        page = dataclasses.replace(page, limit=min(page.limit, ahead[_SCANS_AT_ONCE - 1] - page.offset + 1))
    shown = await page.render(_whole(text), text.count("\n") + 1)
    numbers = [int(number) for number in documents.SCAN.findall(shown)][:_SCANS_AT_ONCE] if scans else []
    if not numbers:
        return Reading(shown)
    data = await place.host.read(path, limit=documents.MAX_FILE)
    rendered = await documents.page_images(place.short(path), data, numbers)
    scanned = [await pictures.store(ctx.config, each, "image/jpeg") for each in rendered]
    if "vision" not in ctx.config.settings.auxiliary:  # which is set when the main model cannot see
        return Reading(f"{shown}\n[The images show page {', '.join(map(str, numbers))}.]", attachments=tuple(scanned))
    for number, picture in zip(numbers, scanned, strict=True):
        words = await pictures.describe(ctx, picture, "Write out all the text on this page, with tables as tables.")
        shown += f"\n[Page {number}, as the vision model reads it]\n{words}"
    return Reading(shown)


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


async def _whole(text: str) -> AsyncIterator[str]:
    for start in range(0, len(text), 2**16):
        yield text[start : start + 2**16]
