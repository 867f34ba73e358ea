"""Who changed what, and when. The files stay the only truth: this only explains them."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from famulus.features.memory.edits import Edit
from famulus.features.memory.files import Target
from famulus.support.text import one_line

USER, IMPORT = "user", "import"


class Change(Struct, frozen=True):
    person: str
    target: Target
    source: str
    """`agent`, `review`, `import` from another agent, or `user` for an edit by hand or by command."""
    session: str = ""
    id: int = 0
    at: float = 0
    state: Literal["applied", "pending", "rejected", "reverted"] = "applied"
    edits: tuple[Edit, ...] = ()
    """What was asked for."""
    reason: str = ""
    """Why it had to wait."""
    removed: tuple[str, ...] = ()
    """While it is pending: the entries that it would change."""
    added: tuple[str, ...] = ()
    archived: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    """The part of `added` that the user had typed into a removed entry."""

    @property
    def took_effect(self) -> bool:
        return self.state in ("applied", "reverted")

    @property
    def is_learned(self) -> bool:
        return self.state == "applied" and self.source not in (USER, IMPORT)

    @property
    def diff(self) -> str:
        """`-` removed, `+` added, `>` moved to the archive."""
        if self.took_effect:
            parts = [("-", self.removed), ("+", self.added), (">", self.archived)]
        else:
            parts = [("-", self.removed), ("+", tuple(edit.content for edit in self.edits if edit.action != "remove"))]
        return "\n".join(f"{sign} {line}" for sign, texts in parts for text in texts for line in text.splitlines())

    @property
    def summary(self) -> str:
        return one_line(self.diff, 100)


class Note(Struct, frozen=True):
    """An entry, with where it came from."""

    target: Target
    text: str
    source: str
    at: float
    session: str


def notes_after(changes: Iterable[Change]) -> dict[str, Note]:
    """The entries that one file held after these changes, by their text."""
    notes: dict[str, Note] = {}
    for change in changes:
        for text in (*change.removed, *change.archived):
            notes.pop(text, None)
        for text in change.added:
            source = USER if text in change.kept else change.source
            notes[text] = Note(change.target, text, source, change.at, change.session)
    return notes


def agent_texts(changes: Iterable[Change]) -> list[str]:
    """What the agent wrote and has not itself taken back, oldest first."""
    texts: list[str] = []
    for change in changes:
        if change.source != USER:
            gone = (*change.removed, *change.archived)
            texts = [text for text in texts if text not in gone]
            texts += [text for text in change.added if text not in change.kept]
    return texts
