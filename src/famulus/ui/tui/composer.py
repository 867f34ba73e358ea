"""Where the next message is written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completion, get_common_complete_suffix
from prompt_toolkit.document import Document
from prompt_toolkit.history import History
from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.message import Message
from textual.widgets import TextArea

from famulus.ui.cli.output import printable
from famulus.ui.clipboard import Pastes
from famulus.ui.repl.completer import InputCompleter


class Composer(TextArea):
    BINDINGS = [
        Binding("enter", "send", "Send"),
        Binding("ctrl+j,shift+enter,alt+enter", "new_line", "New line", show=False),
        Binding("tab", "complete", show=False),
    ]

    @dataclass
    class Sent(Message):
        text: str

    def __init__(self, history: History, commands: Callable[[], Mapping[str, str]], folder: Callable[[], Path]) -> None:
        super().__init__(placeholder="Message, or / for a command", highlight_cursor_line=False)
        self.cursor_blink = False  # an idle screen draws nothing
        self._pastes = Pastes()
        self._completer = InputCompleter(commands, folder)
        self._history, self._earlier = history, list(history.load_history_strings())
        self._recalled, self._as_recalled = -1, ""

    @property
    def message(self) -> str:
        return self._pastes.expand(self.text)

    def fill(self, text: str) -> None:
        self.clear()
        self.insert(text)

    async def on_key(self, event: events.Key) -> None:
        """Textual runs bindings in another queue than letters, so in fast typing one would overtake the other."""
        bound = None if event.is_printable else self.screen.active_bindings.get(event.key)
        if bound and bound.node is self and await self.app.run_action(bound.binding.action, self):
            event.prevent_default()
            event.stop()

    def on_paste(self, event: events.Paste) -> None:
        event.prevent_default()
        event.stop()
        self.replace(printable(self._pastes.shorten(event.text)), *self.selection, maintain_selection_offset=False)

    def update_suggestion(self) -> None:
        found = list(self._completer.get_completions(Document(self.text[:100]), CompleteEvent()))
        self.suggestion = found[0].text.removeprefix(self.text) if found and len(self.text) > 1 else ""
        self._offer(found)

    def action_complete(self) -> None:
        before = Document(self.get_text_range((0, 0), self.cursor_location))
        if self.suggestion:
            self.insert(f"{self.suggestion} ")
        elif self.text and (found := list(self._completer.get_completions(before, CompleteEvent(False, True)))):
            self.insert(get_common_complete_suffix(before, found))
            self._offer(found)
        else:
            self.screen.focus_next()

    def _offer(self, found: list[Completion]) -> None:
        words = found[0].display_meta_text if len(found) == 1 else "  ".join(each.display_text for each in found)
        self.border_subtitle = Content(words)

    def action_new_line(self) -> None:
        self.insert("\n")

    def action_send(self) -> None:
        if (message := self.message).strip():
            if self._earlier[:1] != [message]:
                self._earlier.insert(0, message)
                self._history.store_string(message)
            self._recalled = -1
            self.post_message(self.Sent(message))
            self.clear()

    def action_cursor_up(self, select: bool = False) -> None:
        if select or not self.navigator.is_first_wrapped_line(self.cursor_location) or not self._recall(1):
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if select or not self.navigator.is_last_wrapped_line(self.cursor_location) or not self._recall(-1):
            super().action_cursor_down(select)

    def _recall(self, step: int) -> bool:
        """Never in place of words that have not been sent."""
        if not self.text:
            self._recalled = -1
        elif self.text != self._as_recalled:
            return False
        if not -1 <= self._recalled + step < len(self._earlier):
            return False
        self._recalled += step
        self.fill(printable(self._pastes.shorten(self._earlier[self._recalled])) if self._recalled >= 0 else "")
        self._as_recalled = self.text
        return True
