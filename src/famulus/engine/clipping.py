"""Keeping long text out of the history, without losing it."""

import logging
import re
from typing import NamedTuple, Self

from famulus.core.errors import FamulusError
from famulus.engine import tokens
from famulus.engine.engine import Session

logger = logging.getLogger(__name__)


class Allowance(NamedTuple):
    """Bytes. Text that must be cut anyway is cut well below the limit: its two ends show what to look for."""

    whole: int
    ends: int
    page: int
    message: int

    @classmethod
    def for_window(cls, window: int) -> Self:
        room = int(window * tokens.BYTES_PER_TOKEN)
        return cls(min(12_000, room // 8), min(4_400, room // 10), min(48_000, room // 6), room // 3)


async def save(session: Session, name: str, text: str) -> str | None:
    """Put the text where the session's file tools and commands can read it."""
    try:
        file = f"{_safe(session.id)}/{_safe(name)}.txt"
        return await (await session.host()).keep(file, text.encode(errors="replace"))
    except (OSError, FamulusError) as error:
        logger.warning("Could not save a long output: %s", error)
        return None


async def clip(session: Session, name: str, text: str, *, limit: int, ends: int) -> str:
    if tokens.size(text) <= limit:
        return text
    head, tail = head_and_tail(text, ends)
    first, last = head.count("\n") + 1, text.count("\n", 0, len(text) - len(tail) - 1) + 1
    path = await save(session, name, text)
    rest = f"They are in {path}: use read_file with offset, or search_files" if path else "It could not be saved"
    left_out = len(text) - len(head) - len(tail)
    note = f"[{left_out:,} characters left out, lines {first}-{last} of {len(text.splitlines())}. {rest}.]"
    return "\n".join((head.removesuffix("\n"), note, tail))


def head_and_tail(text: str, size: int) -> tuple[str, str]:
    """About `size` bytes, in whole lines where lines are short. The end gets more, since errors come last."""
    head = text[:size].encode(errors="replace")[: size * 2 // 5].decode(errors="ignore")
    tail = text[-size:].encode(errors="replace")[-size * 3 // 5 :].decode(errors="ignore")
    if (line_end := head.rfind("\n")) > len(head) // 2:
        head = head[: line_end + 1]
    if 0 <= (line_end := tail.find("\n")) < len(tail) // 2:
        tail = tail[line_end + 1 :]
    return head, tail


def _safe(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)[-100:]
