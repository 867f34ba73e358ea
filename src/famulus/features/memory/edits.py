"""Changing a list of entries without losing what the user typed.

An entry is found by a piece of its text. What the agent wrote goes as a whole. Of anything else, only the sentences
that the piece touches go, so a line that the user added to the entry stays, as an entry of its own.
"""

import re
from collections.abc import Collection, Iterable
from typing import Literal

from msgspec import Struct

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.features.memory.files import size, split
from famulus.support.text import one_line

Action = Literal["add", "replace", "remove"]
# It ends at a line's end, or at a stop that does not belong to "Dr.", "e.g." or a list's "1."
_SENTENCE = re.compile(
    r"\S.*?(?:(?<=[.!?;])(?<!^\d\.)(?<!\b[A-Za-z]\.)(?<!\b[DMS][rst]\.)(?<!\bMrs\.)(?=\s)|(?<=[。！？；])|$)",
    re.MULTILINE,
)


class Edit(Struct, frozen=True, omit_defaults=True):
    action: Action
    content: str = ""
    old_text: str = ""


class Draft(Struct):
    entries: list[str]
    own: list[str]
    """What the agent wrote, oldest first. The user may have changed or added to it since."""
    seen: str = ""
    """The memory as the writer last saw it."""
    only_own: bool = False
    """Refuse to touch the user's words even when they are named."""
    written: list[str] = []
    kept: list[str] = []
    """The user's words that shared an entry with what was changed."""

    def apply(self, edit: Edit) -> None:
        new = [] if edit.action == "remove" else split(edit.content)
        if edit.action != "remove" and not new:
            raise BadInput(f"To {edit.action} an entry, give its text in content.")
        index, rest = len(self.entries), ""
        if edit.action != "add":
            index, match = self._locate(edit.old_text)
            rest = self._without(self.entries.pop(index), match, edit.content)
        present = set(map(_words, self.entries))
        new = [entry for entry in dict.fromkeys(new) if _words(entry) not in present]
        self.entries[index:index] = [*new, rest] if rest else new
        self.own += new
        self.written += new
        if rest:
            self.kept.append(rest)

    def make_room(self, limit: int) -> list[str]:
        """Take out old entries until the rest fit: the agent's first, then those at the top of the file."""
        movable = [entry for entry in self.own if entry in self.entries] + ([] if self.only_own else self.entries)
        moved = []
        for entry in dict.fromkeys(movable):
            if size(self.entries) > limit and entry not in self.written and entry not in self.kept:
                self.entries.remove(entry)
                moved.append(entry)
        if size(self.entries) > limit:
            raise BadInput(
                f"Not saved: it does not fit in the file's {limit:,} characters. "
                "Save only its gist, or tell the user that it was not saved."
            )
        return moved

    def _locate(self, old_text: str) -> tuple[int, re.Match[str]]:
        if not old_text.strip():
            raise BadInput("Give old_text: a few words from the entry to change.")
        pattern = r"\s+".join(map(re.escape, old_text.split()))
        for flags in (re.NOFLAG, re.IGNORECASE):
            found = [(i, match) for i, entry in enumerate(self.entries) if (match := re.search(pattern, entry, flags))]
            found = [(i, match) for i, match in found if match[0] == match.string] or found
            if len({match.string for _, match in found}) > 1:
                candidates = _listed(match.string for _, match in found)
                raise BadInput(f"'{one_line(old_text)}' is in {len(found)} entries. Quote more of one:\n{candidates}")
            if found:
                return found[0]
        raise NotFound(f"No entry holds '{one_line(old_text)}'. The entries now:\n{_listed(self.entries) or '(none)'}")

    def _without(self, entry: str, match: re.Match[str], content: str) -> str:
        """What is left of the entry once the part that was meant is gone."""
        sentences = list(_SENTENCE.finditer(entry))
        touched = [part for part in sentences if part.start() < match.end() and match.start() < part.end()]
        meant = [entry] if entry in self.own else self._origins({part[0].strip() for part in touched})
        own = {sentence for text in meant for sentence in _sentences(text)}
        for part in touched:
            if (sentence := part[0].strip()) not in own:
                self._check_named(sentence, match[0], content)
        self.own = [text for text in self.own if text not in meant]
        for part in reversed(sentences):
            repeated = not self.only_own and part[0].strip() in _sentences(content)
            if part in touched or part[0].strip() in own or repeated:
                entry = entry[: part.start()] + "\0" + entry[part.end() :]
        return re.sub(r"(?m)^[ \t]*\0[\0 \t]*$\n?|\0[ \t]*", "", entry).strip()

    def _origins(self, sentences: Collection[str]) -> list[str]:
        """The agent's texts that these sentences came from, and that the user has built on."""
        strays = (text for text in self.own if text not in self.entries)
        return [text for text in strays if any(sentence in sentences for sentence in _sentences(text))]

    def _check_named(self, sentence: str, old_text: str, content: str) -> None:
        if self.only_own:
            raise Refused(f"The user typed this, so it stays: {sentence}")
        if _words(sentence) in _words(old_text) or _words(sentence) in _words(content):
            return
        earlier = (self.seen, *(text for text in self.own if text not in self.entries))
        if any(old_text in text and sentence not in text for text in earlier):
            raise Refused(
                f"Nothing changed, because the user has reworded that: {sentence}\n"
                "If it must still change, quote all of it in old_text and carry their words over."
            )


def _sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE.findall(text)]


def _words(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!;。")


def _listed(entries: Iterable[str]) -> str:
    return "\n".join(f"- {one_line(entry, 120)}" for entry in entries)
