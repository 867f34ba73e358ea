"""Which of a group's files, and which lines in them, came from one person."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from famulus.core.config import Config
from famulus.core.entries import Entry, Taken
from famulus.core.errors import BadInput
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage
from famulus.engine.engine import Engine
from famulus.journal import personal, sessions
from famulus.journal.database import Tx, to_json
from famulus.journal.scrubbing import TELLING
from famulus.safety.checkpoints.model import Change, Checkpoint, Node
from famulus.safety.checkpoints.store import Store
from famulus.support.text import decode

_WRITTEN = ("content", "file_content", "new_string")
"""The arguments in which tools take what they are to write."""


@dataclass
class Contribution:
    """One person's turns in one group."""

    config: Config
    """The group's."""
    turns: list[Entry]
    own_sessions: set[str]

    def __post_init__(self) -> None:
        self._workspace = self.config.own.workspace.resolve()
        self.store = Store.of(self.config.own.checkpoints.resolve(), str(self._workspace))
        self._history, seqs = self.store.history(), {str(entry.seq) for entry in self.turns}
        self.checkpoints = [checkpoint for checkpoint in self._history if checkpoint.action.turn in seqs]

    def sent(self) -> list[Path]:
        """The files that they sent, and their turns' saved outputs."""
        sent = "\n".join(to_json(entry.body) for entry in self.turns if isinstance(entry.body, Taken | UserMessage))
        results = "\n".join(to_json(entry.body) for entry in self.turns if isinstance(entry.body, ToolResult))
        spoke_in, found = {entry.session for entry in self.turns}, []
        for file in filter(Path.is_file, self.config.own.files.rglob("*")):
            path, folder = to_json(str(file))[1:-1], file.parent.name
            if path in sent or folder in self.own_sessions or (folder in spoke_in and path in results):
                found.append(file.parent.resolve() / file.name)
        return found

    def made(self) -> list[Path]:
        """The files of the workspace that only their turns have touched."""
        theirs = {checkpoint.number for checkpoint in self.checkpoints}
        is_theirs: dict[Path, bool] = {}
        for checkpoint in self._history:
            for change in checkpoint.changes:
                file = self._workspace / os.fsdecode(change.path)
                so_far = is_theirs.get(file, _is_new(change, checkpoint))
                is_theirs[file] = so_far and checkpoint.number in theirs and not change.doubtful
        return [file for file, made in is_theirs.items() if made and self._is_here(file)]

    def added(self) -> dict[Path, set[str]]:
        """The lines that their turns put into each file of the workspace."""
        added = defaultdict[Path, set[str]](set)
        for checkpoint in self.checkpoints:
            for change in checkpoint.changes:
                file = self._workspace / os.fsdecode(change.path)
                if self._is_here(file) and (change.before or _is_new(change, checkpoint)):
                    with suppress(BadInput):
                        added[file] |= self._lines(change.after) - self._lines(change.before)
        return {file: lines for file, lines in added.items() if lines}

    def telling_lines(self) -> set[str]:
        """What they said, and what their turns wrote where no checkpoint says so, such as in a skill."""
        recorded, texts = {checkpoint.action.call for checkpoint in self.checkpoints}, []
        for body in (entry.body for entry in self.turns):
            if isinstance(body, UserMessage) and not body.notice:
                texts.append(body.text)
            elif isinstance(body, AssistantMessage):
                calls = (json.loads(call.arguments) for call in body.calls if call.id not in recorded)
                texts += [given[name] for given in calls for name in _WRITTEN if isinstance(given.get(name), str)]
        return {line for line in _stripped_lines(texts) if len(line) >= TELLING}

    def _is_here(self, file: Path) -> bool:
        return file.is_relative_to(self._workspace) and file.is_file()

    def _lines(self, node: Node | None) -> set[str]:
        """Raises `BadInput` if no copy of it is at hand."""
        decoded = decode(self.store.load(node.digest or "none"), western=True) if node else None
        return _stripped_lines([decoded.text] if decoded else [])


async def contributions(engine: Engine, person: str) -> list[Contribution]:
    def read(tx: Tx) -> list[Contribution]:
        turns = personal.turns_in_groups(tx, person)
        infos = {id: sessions.get(tx, id) for id in {entry.session for entry in turns}}
        own = {id for id, info in infos.items() if info.person == person}
        by_group = defaultdict[str, list[Entry]](list)
        for entry in turns:
            by_group[infos[entry.session].place].append(entry)
        # A webhook's run is shared too, but works in its person's own place.
        groups = (group for group in by_group if ":" in group and group != person)
        return [Contribution(engine.config.for_person(group), by_group[group], own) for group in groups]

    return await engine.journal.db.read(read)


def _is_new(change: Change, checkpoint: Checkpoint) -> bool:
    """A file that was only renamed is not."""

    def content(node: Node) -> object:
        return node.digest if node.is_hashed else node.size

    if change.before or change.source or not change.after:
        return False
    return all(content(other.before) != content(change.after) for other in checkpoint.changes if other.before)


def _stripped_lines(texts: Iterable[str]) -> set[str]:
    """Those without a word are left out: a closing bracket is nobody's."""
    return {line.strip() for text in texts for line in text.splitlines() if any(map(str.isalnum, line))}
