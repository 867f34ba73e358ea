"""The input line: keys, pastes and history."""

import re
from collections.abc import Callable
from contextlib import suppress

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from famulus.engine.engine import Engine
from famulus.ui.clipboard import Pastes

KEYS = {
    "Enter": "Send. While a turn runs, this steers it",
    "Alt+Enter, Ctrl+J, \\ Enter": "New line",
    "Ctrl+C": "Stop the turn, or clear the line; twice on an empty line, leave",
    "Ctrl+D": "Leave",
    "Tab": "Complete a /command or a path",
    "Up, Down, Ctrl+R": "Earlier input",
    "Ctrl+G": "Write in $EDITOR",
}


class PrivateHistory(FileHistory):
    """Input that starts with a space, or holds a secret, is not written down."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._path = engine, engine.config.home.root / "history"
        super().__init__(self._path)

    def store_string(self, string: str) -> None:
        if not string.startswith(" ") and len(string) < 20_000 and not self._engine.redactor.find(string):
            with suppress(OSError):  # not worth losing the message for
                self._path.touch(0o600)
                super().store_string(string)


class Editor:
    def __init__(
        self,
        history: FileHistory,
        completer: Completer,
        *,
        send: Callable[[str], None],
        interrupt: Callable[[], None],
        leave: Callable[[], None],
    ) -> None:
        self._send = send
        self._pastes = Pastes()
        self.buffer = Buffer(
            history=history,
            completer=ThreadedCompleter(completer),
            complete_while_typing=Condition(lambda: re.fullmatch(r"/[\w-]*", self.buffer.text) is not None),
            tempfile_suffix=".md",
        )
        self.keys = KeyBindings()
        typing = has_focus(self.buffer)
        empty = typing & Condition(lambda: not self.buffer.text)
        self.keys.add("enter", filter=typing)(self._enter)
        self.keys.add("c-j", filter=typing)(lambda _: self.buffer.newline(copy_margin=False))
        self.keys.add("escape", "enter", filter=typing)(lambda _: self.buffer.newline(copy_margin=False))
        self.keys.add("c-c", filter=typing)(lambda _: interrupt())
        self.keys.add(Keys.SIGINT)(lambda _: interrupt())
        self.keys.add("c-d", filter=empty)(lambda _: leave())
        self.keys.add("c-g", filter=typing)(lambda _: self.open_in_editor())
        self.keys.add("c-z")(lambda event: event.app.suspend_to_background())
        self.keys.add("tab", filter=typing)(self._complete)
        self.keys.add(Keys.BracketedPaste, filter=typing)(self._paste)

    def fill(self, text: str) -> None:
        self.buffer.document = Document(text)

    def open_in_editor(self) -> None:
        self.fill(self._expanded())
        self.buffer.open_in_editor()

    def _expanded(self) -> str:
        return self._pastes.expand(self.buffer.text)

    def _enter(self, _: KeyPressEvent) -> None:
        if self.buffer.document.text_before_cursor.endswith("\\"):
            self.buffer.delete_before_cursor()
            self.buffer.newline(copy_margin=False)
        elif (text := self._expanded()).strip():
            self.fill(text)
            self.buffer.reset(append_to_history=True)
            self._send(text)

    def _complete(self, _: KeyPressEvent) -> None:
        if self.buffer.complete_state:
            self.buffer.complete_next()
        else:
            self.buffer.start_completion(insert_common_part=True)

    def _paste(self, event: KeyPressEvent) -> None:
        self.buffer.insert_text(self._pastes.shorten(event.data))
