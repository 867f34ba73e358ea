"""One page of a text of any length, whose lines may have any length, in bounded memory."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from famulus.core.errors import BadInput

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
