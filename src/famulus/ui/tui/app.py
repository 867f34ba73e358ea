"""The full-screen terminal: its layout, its keys and its dialogs."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

import click
from msgspec.structs import replace
from rich.cells import cell_len
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.binding import Binding
from textual.command import CommandPalette, DiscoveryHit, Hit, Hits, Provider
from textual.containers import ItemGrid, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Footer, Static
from textual.widgets import Input as Field

from famulus.core.entries import Entry, Input, Question
from famulus.core.messages import UserMessage
from famulus.core.people import OWNER
from famulus.engine.choices import choices_of
from famulus.engine.engine import Session
from famulus.engine.view import Asked, Change, Item
from famulus.support.clock import user_zone
from famulus.support.text import one_line
from famulus.ui.cli.output import printable
from famulus.ui.repl import blocks, questions, status
from famulus.ui.repl.editor import PrivateHistory
from famulus.ui.repl.markdown import THEME, Prose
from famulus.ui.terminal import REPLAYED_ENTRIES, Terminal
from famulus.ui.tui.column import Column
from famulus.ui.tui.composer import Composer

_BUTTON_WIDTH = 32


class QuestionDialog(ModalScreen[str]):
    """Gives what was chosen or typed. No single key answers, so typing that was meant for elsewhere allows nothing."""

    AUTO_FOCUS = "Input"
    BINDINGS = [Binding("escape", "dismiss('no')", "No")]

    def __init__(self, question: Question) -> None:
        super().__init__()
        self.question = question

    def compose(self) -> ComposeResult:
        open_ended = self.question.kind == "clarify"
        buttons_suffice = all(cell_len(choice) < _BUTTON_WIDTH - 6 for choice in self.question.choices)
        shown = replace(self.question, choices=()) if buttons_suffice else self.question
        with Vertical():
            with VerticalScroll():
                yield Static(questions.presented(shown), markup=False)
            with ItemGrid(min_column_width=_BUTTON_WIDTH):
                for choice in choices_of(self.question):
                    label = Content.assemble((f"{choice.keys[0]} ", "bold"), printable(choice.meaning))
                    yield Button(label, name=choice.value, compact=True)
            hint = "Your answer" if open_ended else "A letter, or what to do instead"
            yield Field(placeholder=f"{hint}, then Enter")

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.name)

    def on_input_submitted(self, event: Field.Submitted) -> None:
        if event.value.strip():
            self.dismiss(event.value)


class Choice(NamedTuple):
    label: str
    help: str
    choose: Callable[[], object]


def offering(choices: Iterable[Choice]) -> type[Provider]:
    """For a `CommandPalette`. Its own highlighter is left out, since it reads a label as markup."""
    plain = [Choice(printable(label), printable(help), choose) for label, help, choose in choices]

    class Choices(Provider):
        async def discover(self) -> Hits:
            for label, help, choose in plain:
                yield DiscoveryHit(Content(label), choose, label, Content(help).markup)

        async def search(self, query: str) -> Hits:
            matcher = self.matcher(query)
            for label, help, choose in plain:
                if score := matcher.match(label) or (query.lower() in help.lower()) / 100:
                    yield Hit(score, Content(label), choose, label, Content(help).markup)

    return Choices


_LISTED_SESSIONS = 200


class FullScreen(App[None]):
    TITLE = "Famulus"
    CSS_PATH = "style.tcss"
    AUTO_FOCUS = "Composer"
    BINDINGS = [
        Binding("ctrl+c", "interrupt", "Stop", priority=True),
        Binding("ctrl+o", "conversations", "Conversations"),
        Binding("ctrl+n", "send('/new')", "New"),
        Binding("ctrl+q", "quit", "Leave", priority=True),
        Binding("ctrl+p", "command_palette", "Commands", show=False, priority=True),
        Binding("ctrl+g", "edit", show=False),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
    ]
    keys = {
        "Enter": "Send. While a turn runs, this steers it",
        "Ctrl+J, Shift+Enter": "New line",
        "Ctrl+C": "Stop the turn, or clear the line",
        "Ctrl+O, Ctrl+N": "Switch to another conversation, or a new one",
        "Ctrl+P": "Find a command",
        "Tab": "Complete a /command or a path. On an empty line, move to the tool calls, which Enter opens",
        "Up, Down": "Earlier input",
        "PageUp, PageDown": "Scroll",
        "Ctrl+G": "Write in $EDITOR",
        "Ctrl+Q": "Leave",
    }

    def __init__(self, session: Session, extras: Input) -> None:
        super().__init__()
        self.terminal = terminal = Terminal(session, extras, self)
        self.column = Column()
        self.composer = Composer(PrivateHistory(session.engine), lambda: terminal.commands, lambda: terminal.folder)
        self._activity, self._status = Static(id="activity", markup=False), Static(id="status", markup=False)
        self.console.push_theme(THEME)

    async def converse(self) -> int | None:
        return await self.terminal.converse(self.run_async)

    def compose(self) -> ComposeResult:
        yield from (self.column, self._activity, self.composer, self._status, Footer())

    def on_mount(self) -> None:
        self.run_worker(self.terminal.serve())

    def on_composer_sent(self, sent: Composer.Sent) -> None:
        self.terminal.enter(sent.text)

    async def show_session(self, history: Sequence[Entry], latest: Sequence[Item], left: Session | None) -> None:
        self._close_dialog()
        self.column.clear()
        self.column.block(status.title(self.terminal.session))
        self.column.block(await status.protection(self.terminal.session))
        if len(history) > REPLAYED_ENTRIES:
            self.note("/history has the earlier messages.")
        for item in latest:
            self.draw(item)

    def draw(self, change: Change) -> None:
        self.column.draw(change, verbose=self.terminal.verbose)
        if isinstance(change, Asked):
            self._close_dialog()
            if change.is_open:
                self._ask(change.question)

    def show_state(self) -> None:
        if self.is_running:
            for line, text in ((self._activity, self._under_way()), (self._status, " · ".join(self.terminal.status))):
                if line.content != printable(text):  # this runs for every token
                    line.update(printable(text))

    def _under_way(self) -> str:
        terminal, view = self.terminal, self.terminal.view
        if terminal.waiting:
            return f"↳ {one_line([*terminal.waiting.values()][-1], 200)}"
        if progress := view.preparing or terminal.warming:
            return f"{progress}… Ctrl+C stops." if terminal.is_active else f"{progress}…"
        return (view.trouble or "Working… Type to steer, Ctrl+C to stop.") if terminal.is_active else ""

    def show_command(self, text: str) -> None:
        self.column.block(blocks.said(UserMessage(text)), "said aside")
        self.column.anchor()

    def show_result(self, markdown: str) -> None:
        self.column.block(Prose(markdown), "aside")

    def note(self, text: str, style: str = "dim") -> None:
        self.column.note(text, style)

    def announce(self, text: str) -> None:
        self.notify(printable(text), markup=False)

    def fill(self, text: str) -> None:
        self.composer.fill(text)

    def leave(self) -> None:
        self.exit()

    def clear_screen(self) -> None:
        self.column.clear()

    def open_editor(self, text: str) -> None:
        with self.suspend():
            edited = click.edit(text, extension=".md")
        self.composer.fill((edited or text).rstrip("\n"))

    def action_edit(self) -> None:
        try:
            self.open_editor(self.composer.message)
        except (click.ClickException, SuspendNotSupported) as error:
            self.note(str(error), "red")

    def action_send(self, text: str) -> None:
        self.terminal.enter(text)

    def action_page(self, direction: int) -> None:
        (self.column.scroll_page_down if direction > 0 else self.column.scroll_page_up)()

    def action_interrupt(self) -> None:
        if not self.terminal.interrupt():
            self.composer.clear()

    def action_command_palette(self) -> None:
        commands = sorted(self.terminal.commands.items())
        choices = [Choice(f"/{name}", help, partial(self.composer.fill, f"/{name} ")) for name, help in commands]
        self._pick("Find a command", [*choices, Choice("Theme", "Change the colours.", self.action_change_theme)])

    async def action_conversations(self) -> None:
        zone = user_zone(self.terminal.engine.config)
        choices = [
            Choice(
                info.title or info.id,
                f"{datetime.fromtimestamp(info.updated_at, zone):%d %b %H:%M} · {info.source}",
                partial(self.action_send, f"/resume {info.id}"),
            )
            for info in await self.terminal.engine.journal.sessions.recent(person=OWNER.id, limit=_LISTED_SESSIONS)
            if info.is_private_conversation
        ]
        self._pick("Find a conversation", [*choices, Choice("New conversation", "", partial(self.action_send, "/new"))])

    def _pick(self, prompt: str, choices: list[Choice]) -> None:
        if len(self.screen_stack) == 1:
            self.push_screen(CommandPalette([offering(choices)], placeholder=prompt))

    def _ask(self, question: Question) -> None:
        self.push_screen(QuestionDialog(question), lambda text: self.terminal.choose(question, text) if text else None)
        self.bell()

    def _close_dialog(self) -> None:
        if isinstance(self.screen, QuestionDialog):
            self.screen.dismiss(None)
