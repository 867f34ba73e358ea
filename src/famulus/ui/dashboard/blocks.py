"""A conversation's items as the pieces that a page shows. A piece keeps its id while it changes."""

import os
from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from famulus.core.entries import Action, Question, TurnEnd
from famulus.core.messages import Attachment
from famulus.engine.view import Asked, Call, Ended, Item, Note, Reply, Said


class File(Struct, frozen=True):
    name: str
    media_type: str
    place: str
    """The entry and the position in it."""


class Block(Struct, omit_defaults=True):
    id: str
    kind: Literal["user", "assistant", "tool", "question", "notice", "problem", "side"]
    text: str = ""
    at: float = 0
    files: tuple[File, ...] = ()
    reasoning: str = ""
    tool: str = ""
    summary: str = ""
    diff: str = ""
    question: Question | None = None
    offers: tuple[Action, ...] = ()
    link: str = ""
    """The session of a side."""
    state: str = ""
    """A tool's `running`, `ok`, `error` or `unknown`. A question's `open`, `answered` or `unanswered`."""


def blocks_of(items: Iterable[Item], _: Callable[[str], str]) -> list[Block]:
    return [block for item in items if (block := _block(item, _))]


def _block(item: Item, _: Callable[[str], str]) -> Block | None:
    id = f"e{item.seq}"
    match item:
        case Said(message=message):
            files = _files(item.seq, message.attachments)
            return Block(id, "notice" if message.notice else "user", message.text, item.at, files)
        case Reply() if item.text or item.reasoning:
            return Block(id, "assistant", item.text, item.at, reasoning=item.reasoning)
        case Call() if item.number is not None:
            state: str = "running" if item.state == "waiting" else item.state
            block = Block(f"{id}-{item.number}", "tool", tool=item.name, summary=item.summary, state=state)
            if result := item.result:
                block.text, block.diff = result.text, result.diff
                block.files = _files(item.result_seq, result.attachments)
            return block
        case Asked():
            value = item.answer.value if item.answer else None
            state = "open" if item.is_open else "unanswered" if value is None else "answered"
            return Block(id, "question", value or "", item.at, question=item.question, state=state)
        case Note(is_warning=True):  # it is no entry, so it has no id of its own
            return Block(f"n{os.urandom(4).hex()}", "notice", item.text)
        case Note():
            return Block(id, "notice", _(item.text), item.at)
        case Ended(end=TurnEnd("cancelled")):
            return Block(id, "notice", _("Stopped."), item.at)
        case Ended(end=end) if end.status != "done":
            return Block(id, "problem", end.text, item.at)
    return None


def _files(seq: int, attachments: Iterable[Attachment]) -> tuple[File, ...]:
    return tuple(
        File(file.name or file.path.rpartition("/")[2], file.media_type, f"{seq}/{number}")
        for number, file in enumerate(attachments)
    )
