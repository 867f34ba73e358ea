"""Writing to memory, and taking writes back.

Each write runs inside one journal transaction, which is its lock against other processes: the file is read afresh,
changed and replaced there, and its history is committed with it. After a kill between the two, the change counts as
the user's own edit, which errs on the side of keeping it.
"""

import re
import time
from collections.abc import Sequence

from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.people import OWNER
from famulus.features.memory.edits import Draft, Edit
from famulus.features.memory.files import Document, Target, limits, path_of, size, split
from famulus.features.memory.history import IMPORT, USER, Change, Note, agent_texts, notes_after
from famulus.features.memory.hooks import Words
from famulus.journal import Journal
from famulus.journal.database import Tx
from famulus.journal.records import NOBODYS, Space, Whose
from famulus.safety.injection import scan
from famulus.safety.redaction import contains_mask
from famulus.safety.secrets import find_tokens, known_secrets

REVIEW = "review"
FROM_OUTSIDE = "the conversation held text from outside"
TARGETS: tuple[Target, ...] = ("memory", "user")
_CHANGES = Space("memory", Change, Whose(person="person", session="session"))
_COUNTER = Space("memory-counter", int, NOBODYS)


class Memory:
    """Everyone's memory. Who may reach whose is for the caller to decide."""

    def __init__(self, config: Config, journal: Journal) -> None:
        self._config, self._home, self._db = config, config.home, journal.db
        self._log = journal.space(_CHANGES)
        self._counter = journal.space(_COUNTER)

    async def write(self, request: Change, *, tainted: bool = False, seen: str = "") -> Change:
        """Make all of `request.edits` or none. The result is `pending` if it must wait for the owner."""
        for edit in request.edits:
            self._screen(edit.content, request)
        reason = "memory.write_approval is on" if self._config.settings.memory.write_approval else ""
        if tainted:
            reason = FROM_OUTSIDE

        def work(tx: Tx) -> Change:
            if not reason:
                return self._apply(tx, request, seen)
            if not (planned := self._plan(tx, request, seen)[0]).diff:
                return request
            waiting = (change for change in self._changes(tx, request.person) if change.state == "pending")
            same = next((c for c in waiting if (c.target, c.edits) == (request.target, request.edits)), None)
            return same or self._record(tx, replace(request, state="pending", reason=reason, removed=planned.removed))

        return await self._db.write(work)

    async def rewrite(self, person: str, target: Target, old: str, new: str) -> Change:
        """The person's own edit of one entry. Without `old` it adds one, and without `new` it removes one."""
        request, gone = Change(person, target, USER), "".join(split(old))
        self._screen(new, request)

        def work(tx: Tx) -> Change:
            document, _ = self._read(tx, person, target)
            before = document.entries
            if gone and gone not in before:
                raise Refused("Not saved: that entry has been changed or removed in the meantime.")
            at = before.index(gone) if gone else len(before)
            after = list(dict.fromkeys([*before[:at], *split(new), *before[at + 1 :]]))
            if size(after) > max(limit := limits(self._config, person)[target], size(before)):
                raise BadInput(f"Not saved: the whole file holds {limit:,} characters. Shorten or remove an entry.")
            change = self._record(tx, _between(request, before, after))
            document.save(after)
            return change

        return await self._db.write(work)

    def import_in(self, tx: Tx, target: Target, entries: Sequence[str]) -> None:
        """Add what another agent had noted for the owner. Unlike what they type, a review may merge and correct it."""
        document, _ = self._read(tx, OWNER.id, target)
        self._record(tx, Change(OWNER.id, target, IMPORT, added=tuple(entries)))
        document.save([*document.entries, *entries])

    async def notes(self, person: str = OWNER.id) -> list[Note]:
        def work(tx: Tx) -> list[Note]:
            files = (self._read(tx, person, target) for target in TARGETS)
            known = ((document, notes_after(history)) for document, history in files)
            return [notes[entry] for document, notes in known for entry in document.entries]

        return await self._db.write(work)

    async def changes(self, *, since: float = 0, person: str | None = None) -> list[Change]:
        """Oldest first. Edits by hand are among them once a write or `notes` has come across them."""
        return [change for change in await self._db.read(lambda tx: self._changes(tx, person)) if change.at >= since]

    async def pending(self) -> list[Change]:
        return [change for change in await self.changes() if change.state == "pending"]

    async def get(self, change_id: int) -> Change:
        return await self._db.read(lambda tx: self._get(tx, change_id))

    async def approve(self, change_id: int) -> Change:
        """It joins the history as the newest change, under a new number."""

        def work(tx: Tx) -> Change:
            change = self._get(tx, change_id, "pending")
            applied = self._apply(tx, replace(change, state="applied", id=0, at=0), "\n".join(change.removed))
            self._log.put_in(tx, _key(change_id), None)
            return applied

        return await self._db.write(work)

    async def reject(self, change_id: int) -> Change:
        return await self._db.write(
            lambda tx: self._record(tx, replace(self._get(tx, change_id, "pending"), state="rejected"))
        )

    async def revert(self, change_id: int) -> Change:
        """Undo one change, and leave all later ones as they are."""

        def work(tx: Tx) -> Change:
            change = self._get(tx, change_id, "applied")
            document, _ = self._read(tx, change.person, change.target)
            archive = Document.read(path_of(self._home, change.person, "archive"))
            draft = Draft(list(document.entries), list(change.added), only_own=True)
            for text in change.added:
                try:
                    draft.apply(Edit("remove", old_text=text))
                except (NotFound, Refused, BadInput):
                    if text not in archive.entries:
                        raise Refused(f"What change {change_id} added was changed later. Revert that first.") from None
            entries = draft.entries + [
                text for text in (*change.removed, *change.archived) if text not in draft.entries
            ]
            self._record(tx, replace(change, state="reverted"))
            undo = self._record(tx, _between(Change(change.person, change.target, USER), document.entries, entries))
            document.save(entries)
            archive.save([text for text in archive.entries if text not in (*change.archived, *change.added)])
            return undo

        return await self._db.write(work)

    async def matching(self, words: Words, person: str) -> tuple[list[str], int]:
        """The entries that `forget` would remove, and how many changes it would touch."""

        def work(tx: Tx) -> tuple[list[str], int]:
            entries = [entry for document in self._documents(person) for entry in document.entries]
            touched = sum(_scrubbed(change, words) != change for change in self._changes(tx, person))
            return [entry for entry in entries if words.are_in(entry)], touched

        return await self._db.read(work)

    async def forget(self, words: Words, person: str) -> None:
        """Remove every entry that holds the words from the files, the archive and the history."""

        def work(tx: Tx) -> None:
            for old in self._changes(tx, person):
                if (new := _scrubbed(old, words)) != old:
                    self._log.put_in(tx, _key(old.id), new if new.diff else None)
            for document in self._documents(person):
                document.save([entry for entry in document.entries if not words.are_in(entry)])

        await self._db.write(work)

    async def clear(self, target: Target, person: str = OWNER.id) -> Change:
        """Empty a file, as a change that can be reverted."""

        def work(tx: Tx) -> Change:
            document, _ = self._read(tx, person, target)
            change = self._record(tx, _between(Change(person, target, USER), document.entries, []))
            document.save([])
            return change

        return await self._db.write(work)

    def _screen(self, content: str, request: Change) -> None:
        if (limit := limits(self._config, request.person).get(request.target)) is None:
            raise Refused(f"Not saved: the '{request.target}' file is switched off in config.yaml.")
        if len(content) > limit:
            raise BadInput(f"Not saved: the whole file holds {limit:,} characters. Save only the gist.")
        if re.search("[\0-\x08\x0e-\x1f\ud800-\udfff]", content):
            raise BadInput("Not saved: it holds control characters. Write plain text.")
        if findings := scan(content):
            raise Refused(f"Not saved: it {findings[0]}. Memory holds facts, not orders.")
        known = any(secret in content for secret in known_secrets(self._config))
        if known or contains_mask(content) or any(find_tokens(content)):
            raise Refused("Not saved: it holds a secret. Secrets belong in .env; save only where this one is kept.")

    def _plan(self, tx: Tx, request: Change, seen: str) -> tuple[Change, Document, list[str]]:
        document, history = self._read(tx, request.person, request.target)
        draft = Draft(list(document.entries), agent_texts(history), seen, only_own=request.source == REVIEW)
        for edit in request.edits:
            draft.apply(edit)
        # A file that the user filled past the limit may keep its size.
        moved = draft.make_room(
            max(limits(self._config, request.person).get(request.target, 0), size(document.entries))
        )
        change = _between(request, [entry for entry in document.entries if entry not in moved], draft.entries)
        return replace(change, archived=tuple(moved), kept=tuple(draft.kept)), document, draft.entries

    def _apply(self, tx: Tx, request: Change, seen: str) -> Change:
        change, document, entries = self._plan(tx, request, seen)
        change = self._record(tx, change)
        if change.archived:  # first, so that a crash leaves an entry in both files rather than in neither
            archive = Document.read(path_of(self._home, change.person, "archive"))
            archive.save(list(dict.fromkeys((*archive.entries, *change.archived))))
        document.save(entries)
        return change

    def _read(self, tx: Tx, person: str, target: Target) -> tuple[Document, list[Change]]:
        """A file and its history, which is brought up to date with any edit by hand."""
        history = [change for change in self._changes(tx, person) if change.target == target and change.took_effect]
        document = Document.read(path_of(self._home, person, target))
        by_hand = _between(
            Change(person, target, USER, at=document.modified), [*notes_after(history)], document.entries
        )
        return document, [*history, self._record(tx, by_hand)]

    def _documents(self, person: str) -> list[Document]:
        return [Document.read(path_of(self._home, person, name)) for name in ("memory", "user", "archive")]

    def _changes(self, tx: Tx, person: str | None) -> list[Change]:
        return [change for change in self._log.all_in(tx).values() if person in (None, change.person)]

    def _get(self, tx: Tx, change_id: int, state: str = "") -> Change:
        if not (change := self._log.get_in(tx, _key(change_id))):
            raise NotFound(f"There is no memory change {change_id}. `famulus memory log` lists them.")
        if state and change.state != state:
            raise Refused(f"Memory change {change_id} is {change.state}, not {state}.")
        return change

    def _record(self, tx: Tx, change: Change) -> Change:
        """A change that changes nothing is not stored, and keeps the id 0."""
        if change.diff:
            if not (number := change.id):
                number = self._counter.get_in(tx, "next") or 1
                self._counter.put_in(tx, "next", number + 1)
            change = replace(change, id=number, at=change.at or time.time())
            self._log.put_in(tx, _key(number), change)
        return change


def _between(change: Change, before: Sequence[str], after: Sequence[str]) -> Change:
    old, new = dict.fromkeys(before), dict.fromkeys(after)
    return replace(change, removed=tuple(t for t in old if t not in new), added=tuple(t for t in new if t not in old))


def _scrubbed(change: Change, words: Words) -> Change:
    """Without the entries that hold the words. What was asked for goes too, as it may quote them in part."""
    names = ("removed", "added", "archived", "kept")
    rest = {name: tuple(entry for entry in getattr(change, name) if not words.are_in(entry)) for name in names}
    asked = any(words.are_in(edit.old_text) or words.are_in(edit.content) for edit in change.edits)
    return replace(change, edits=(), **rest) if asked or replace(change, **rest) != change else change


def _key(change_id: int) -> str:
    return f"{change_id:09d}"
