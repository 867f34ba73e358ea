"""Completion of slash commands and paths."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from famulus.support.text import one_line
from famulus.ui.cli.output import printable

_MOST_PATHS = 200


class InputCompleter(Completer):
    def __init__(self, commands: Callable[[], Mapping[str, str]], folder: Callable[[], Path]) -> None:
        """`commands` gives each name with its summary."""
        self._commands, self._folder = commands, folder

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if re.fullmatch(r"/[\w-]*", before):
            matches = {name: said for name, said in self._commands().items() if name.startswith(before[1:].lower())}
            for name, summary in sorted(matches.items()):
                yield Completion(f"/{name}", -len(before), display_meta=one_line(printable(summary), 70))
            if matches:
                return
        if complete_event.completion_requested:
            yield from self._paths(re.split(r"(?<!\\)\s", before)[-1].lstrip("@\"'`("))

    def _paths(self, word: str) -> Iterator[Completion]:
        folder, slash, typed = word.rpartition("/")
        start = typed.replace("\\ ", " ")
        try:
            with os.scandir(self._folder() / Path((folder + slash).replace("\\ ", " ")).expanduser()) as entries:
                fitting = (entry for entry in entries if entry.name.startswith(start))
                names = [f"{entry.name}/" if entry.is_dir() else entry.name for entry in fitting]
        except (OSError, RuntimeError, ValueError):  # no such folder, or no such ~user
            return
        shown = (name for name in names if name.isprintable() and (start or not name.startswith(".")))
        for name in sorted(shown)[:_MOST_PATHS]:
            yield Completion(name.replace(" ", "\\ "), -len(typed), display=name)
