"""The full-screen terminal: its layout, its keys, and the way from a typed line to the session."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime
from functools import partial
from typing import NamedTuple

import click
from msgspec.structs import replace
from rich.cells import cell_len
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.command import CommandPalette, DiscoveryHit, Hit, Hits, Provider
from textual.containers import ItemGrid, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Footer, Static
from textual.widgets import Input as Field
from textual.worker import WorkType

from famulus.core.entries import Answer, Entry, Input, Measured, Question, Taken, TurnEnd
from famulus.core.errors import FamulusError
from famulus.core.messages import UserMessage
from famulus.core.model import Preparing, Retrying
from famulus.core.people import OWNER
from famulus.engine.dispatch import available, dispatch, is_command
from famulus.engine.feed import Feed
from famulus.engine.session import Session
from famulus.features.models.warming import warm
from famulus.support.clock import user_zone
from famulus.support.posix.signals import stop_requests
from famulus.support.text import one_line
from famulus.ui.cli.frame import explain
from famulus.ui.cli.output import printable
from famulus.ui.interactive import wind_down
from famulus.ui.launch import carrying
from famulus.ui.repl import blocks, questions, status
from famulus.ui.repl.editor import PrivateHistory
from famulus.ui.repl.markdown import THEME, Prose
from famulus.ui.terminal import folder_of, terminal_commands
from famulus.ui.tui.composer import Composer
from famulus.ui.tui.conversation import Conversation

# A question over the conversation. No single key answers it, so typing that was meant for elsewhere allows nothing.


_BUTTON_WIDTH = 32


class QuestionDialog(ModalScreen[str]):
    """Gives what was chosen or typed."""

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
                for number, choice in enumerate(self.question.choices, 1):
                    key, meaning = (number, choice) if open_ended else questions.APPROVALS.get(choice, ("", choice))
                    label = Content.assemble((f"{key} ", "bold"), printable(meaning))
                    yield Button(label, name=choice, compact=True)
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
        self.session, self.engine, self.extras = session, session.engine, extras
        self.view = Conversation()
        self.composer = Composer(PrivateHistory(self.engine), lambda: folder_of(self.session))
        self._activity, self._status = Static(id="activity", markup=False), Static(id="status", markup=False)
        self._in_order = asyncio.Lock()
        self._busy = False
        self.console.push_theme(THEME)
        self.engine.registry.add(*terminal_commands(self))

    async def converse(self) -> int | None:
        with stop_requests() as stop:
            stop.add_done_callback(lambda _: self.leave())
            try:
                await self.run_async()
            finally:
                await wind_down(self.session, stop)
            return stop.result() if stop.done() else None

    def compose(self) -> ComposeResult:
        yield from (self.view, self._activity, self.composer, self._status, Footer())

    def on_mount(self) -> None:
        self._start(partial(self._open, self.session))
        self._start(self._advise)
        self.engine.spawn(warm(self.session, self._show_progress), "warming the model")

    async def _advise(self) -> None:
        self.view.note(await status.advice(self.session), "yellow")

    def on_composer_sent(self, sent: Composer.Sent) -> None:
        self.action_send(sent.text)

    def leave(self) -> None:
        self.exit()

    def clear_screen(self) -> None:
        self.view.clear()

    def open_editor(self, text: str) -> None:
        with self.suspend():
            edited = click.edit(text, extension=".md")
        self.composer.fill((edited or text).rstrip("\n"))

    def action_edit(self) -> None:
        async def edit() -> None:
            self.open_editor(self.composer.message)

        self._start(edit)

    def action_send(self, text: str) -> None:
        self._start(partial(self._handle, text))

    def action_page(self, direction: int) -> None:
        (self.view.scroll_page_down if direction > 0 else self.view.scroll_page_up)()

    def action_interrupt(self) -> None:
        async def interrupt() -> None:
            if not await self.session.cancel():
                self.composer.clear()

        self.workers.cancel_group(self, "lines")
        self._start(interrupt)

    def action_command_palette(self) -> None:
        commands = sorted(self.composer.commands.items())
        choices = [Choice(f"/{name}", help, partial(self.composer.fill, f"/{name} ")) for name, help in commands]
        self._pick("Find a command", [*choices, Choice("Theme", "Change the colours.", self.action_change_theme)])

    async def action_conversations(self) -> None:
        zone = user_zone(self.engine.config)
        choices = [
            Choice(
                info.title or info.id,
                f"{datetime.fromtimestamp(info.updated_at, zone):%d %b %H:%M} · {info.source}",
                partial(self.action_send, f"/resume {info.id}"),
            )
            for info in await self.engine.journal.sessions.recent(person=OWNER.id, limit=_LISTED_SESSIONS)
            if info.is_private_conversation
        ]
        self._pick("Find a conversation", [*choices, Choice("New conversation", "", partial(self.action_send, "/new"))])

    def _pick(self, prompt: str, choices: list[Choice]) -> None:
        if len(self.screen_stack) == 1:
            self.push_screen(CommandPalette([offering(choices)], placeholder=prompt))

    def _start(self, work: Callable[[], Awaitable[None]]) -> None:
        """In the order asked for, without holding up the keys."""

        async def run() -> None:
            async with self._in_order:
                try:
                    await work()
                    await self._refresh_status()
                except Exception as error:  # noqa: BLE001  # a failed command must not end the conversation
                    self.view.note(explain(error), "red")

        work_in_turn: WorkType[None] = run
        self.run_worker(work_in_turn, group="lines")

    async def _handle(self, text: str) -> None:
        input = Input(text.strip(), attended=True)
        if is_command(text):
            self.view.block(blocks.said(UserMessage(input.text)), "said aside")
            self.view.anchor()
        if outcome := await dispatch(self.session, input, "terminal"):
            if outcome.switch_to:
                await self._open(outcome.switch_to)
            if outcome.text:
                self.view.block(Prose(outcome.text), "aside")
            if not outcome.submit:
                return
            input = outcome.submit
        self._activity.update(printable(f"↳ {one_line(input.text, 200)}"))
        try:
            await self.session.submit(carrying(input, self.extras))
        except FamulusError:
            self.composer.fill(text)
            raise
        self.extras = Input("")

    async def _open(self, session: Session) -> None:
        await asyncio.shield(self._switch(session))  # Ctrl+C must not leave a screen that follows no session

    async def _switch(self, session: Session) -> None:
        if self.session.turn and session is not self.session:
            self.run_worker(self._watch_from_afar(self.session, self.session.events()))
        self.workers.cancel_group(self, "feed")
        self.session = session
        self.view.clear()
        self.view.block(status.title(session))
        self.view.block(await status.protection(session))
        history = await session.history()
        self.view.replay(history)
        self.run_worker(self._follow(session.events(max([session.head, *(e.seq for e in history)]))), group="feed")
        self._show_activity(busy := await session.is_busy())
        if busy:
            session.wake()
            if question := await session.open_question():
                self._ask(question)

    async def _follow(self, feed: Feed) -> None:
        with feed:
            async for event in feed:
                self.view.show(event)
                match event.body if isinstance(event, Entry) else event:
                    case Preparing() as progress:
                        self._show_progress(progress)
                    case Retrying():
                        self._show_activity(self._busy)
                    case Taken():
                        self._show_activity(True)
                    case Question() as question:
                        self._ask(question)
                    case Answer():
                        self._close_dialog()
                    case Measured():
                        self._start(self._refresh_status)
                    case TurnEnd():
                        self._close_dialog()
                        self._show_activity(False)
                        self._start(self._refresh_status)

    async def _watch_from_afar(self, session: Session, feed: Feed) -> None:
        """A turn goes on when its conversation is left."""
        with feed:
            async for event in feed:
                if isinstance(event, Entry) and isinstance(event.body, Question | TurnEnd):
                    news = "has finished" if isinstance(event.body, TurnEnd) else "has a question"
                    if session is not self.session:
                        self.notify(printable(f"“{session.info.title}” {news}. Ctrl+O opens it."), markup=False)
                    if isinstance(event.body, TurnEnd):
                        return

    def _ask(self, question: Question) -> None:
        async def answer(text: str) -> None:
            if (value := questions.understood(question, text)) is None:  # the model reads the words with the refusal
                await self.session.submit(Input(text.strip(), attended=True))
            await self.session.answer(question.id, value or "no")

        self._close_dialog()
        self.push_screen(QuestionDialog(question), lambda text: self._start(partial(answer, text)) if text else None)
        self.bell()

    def _close_dialog(self) -> None:
        if isinstance(self.screen, QuestionDialog):
            self.screen.dismiss(None)

    def _show_activity(self, busy: bool) -> None:
        self._busy = busy
        self._activity.update("Working… Type to steer, Ctrl+C to stop." if busy else "")

    def _show_progress(self, progress: Preparing) -> None:
        if not self.is_running:
            return
        if progress.status:
            self._activity.update(f"{progress.status}…{' Ctrl+C stops.' if self._busy else ''}")
        else:
            self._show_activity(self._busy)

    async def _refresh_status(self) -> None:
        self.composer.commands = {each.name: each.help for each in await available(self.session, OWNER, "terminal")}
        attached = [f"[{one_line(file.name, 30)}]" for file in self.extras.attachments]
        self._status.update(printable(" · ".join(attached + await status.status_parts(self.session))))
