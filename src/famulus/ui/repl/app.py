"""The REPL: finished output goes to the scrollback, above the line that is being typed."""

import asyncio
import base64
import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace
from prompt_toolkit.utils import get_cwidth
from rich.console import RenderableType
from rich.text import Text

from famulus.core.entries import Entry, Input, Question
from famulus.core.messages import ToolResult, UserMessage
from famulus.core.model import RETRACTION, Retrying, TextDelta
from famulus.core.people import is_the_owner
from famulus.engine.engine import Session
from famulus.engine.view import Asked, Call, Change, Ended, Item, Note, Reply, Said
from famulus.support.text import one_line
from famulus.ui.cli.output import printable
from famulus.ui.repl import blocks, questions, status
from famulus.ui.repl.completer import InputCompleter
from famulus.ui.repl.editor import KEYS, Editor, PrivateHistory
from famulus.ui.repl.markdown import Prose, Stream
from famulus.ui.repl.screen import Screen
from famulus.ui.terminal import Terminal

_SECOND_PRESS_SECONDS = 2
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_LONGEST_LIVE_MARKDOWN = 4000


class Repl:
    keys = KEYS

    def __init__(self, session: Session, extras: Input) -> None:
        self.terminal = terminal = Terminal(session, extras, self)
        self.editor = Editor(
            PrivateHistory(session.engine),
            InputCompleter(lambda: terminal.commands, lambda: terminal.folder),
            send=terminal.enter,
            interrupt=self._interrupt,
            leave=self.leave,
        )
        self.screen = Screen(self.editor, live=self._live, status=self._status_line)
        self._stream = Stream()
        self._stirred = asyncio.Event()
        self._interrupted_at = 0.0
        self._last_note = ""
        self._question_is_last = False

    async def converse(self) -> int | None:
        self.screen.print(status.title(self.terminal.session))
        return await self.terminal.converse(self._run)

    async def _run(self) -> None:
        helpers = [asyncio.create_task(work) for work in (self.terminal.serve(), self._animate())]
        try:
            with suppress(EOFError):  # the terminal is gone
                await self.screen.app.run_async(handle_sigint=False, set_exception_handler=False)
        finally:
            for task in helpers:
                task.cancel()
            with suppress(OSError):
                self.screen.flush()

    def leave(self) -> None:
        if self.screen.app.is_running and not self.screen.app.is_done:
            self.screen.app.exit()

    def clear_screen(self) -> None:
        self.screen.clear()

    def fill(self, text: str) -> None:
        self.editor.fill(text)

    def open_editor(self, text: str) -> None:
        self.editor.fill(text)
        self.editor.open_in_editor()

    def copy_to_clipboard(self, text: str) -> None:
        self.screen.app.output.write_raw(f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\x07")

    def _interrupt(self) -> None:
        if self.terminal.interrupt():
            return
        if self.editor.buffer.text:
            self.editor.buffer.reset()
        elif time.monotonic() - self._interrupted_at < _SECOND_PRESS_SECONDS:
            self.leave()
        else:
            self._interrupted_at = time.monotonic()
            asyncio.get_running_loop().call_later(_SECOND_PRESS_SECONDS, self._stirred.set)

    # The scrollback

    async def show_session(self, history: Sequence[Entry], latest: Sequence[Item], left: Session | None) -> None:
        session, self._stream = self.terminal.session, Stream()
        if not left:
            self._block(await status.protection(session))
        elif session.info.options.workspace != left.info.options.workspace:
            self.note(f"It works in {status.short_path(session.info.options.workspace)}.", "yellow")
        is_fresh_branch = left and left.head in [entry.seq for entry in history[-2:]]
        for part in () if is_fresh_branch else status.recap(history):
            self._block(part)
        if self.terminal.question:
            self._ask()

    def draw(self, change: Change) -> None:
        verbose = self.terminal.verbose
        match change:
            case TextDelta(text):
                if verbose and not self._stream.received:
                    self.note(self.terminal.view.thoughts.strip(), "dim italic")
                self._stream.received += text
            case Retrying(reason):
                if self._stream.tail != self._stream.received:
                    self.note(reason if change == RETRACTION else "That reply broke off, and starts again.")
                self._stream = Stream()
            case Said(message=message):
                self._block(blocks.said(message))
            case Reply():
                if verbose and not change.streamed:
                    self.note(change.reasoning.strip(), "dim italic")
                self._prose(self._stream.take_rest(change.text))
            case Call(result=ToolResult() as result):
                if is_the_owner(change.denied_by):  # a refusal's words are for the model
                    result = replace(result, text="")
                self._block(blocks.tool(change.name, change.summary, result, change.seconds, verbose=verbose))
            case Asked(is_open=True):
                self._ask()
            case Asked(question=question, answer=answer) if answer:
                self._state(question)
                self.note(questions.answered(answer))
            case Note():
                self.note(change.text, "yellow" if change.is_warning else "dim")
            case Ended():
                self._prose(self._stream.take_rest(self._stream.received))
                self.note(change.why, blocks.ENDINGS.get(change.end.status, "dim"))

    def show_command(self, text: str) -> None:
        if self.terminal.question:
            self.screen.print()
        self.screen.print(blocks.said(UserMessage(text)))

    def show_result(self, markdown: str) -> None:
        if markdown != self._last_note:  # a turn that is stopped says so itself
            self._prose(markdown)

    def note(self, text: str, style: str = "dim") -> None:
        if text:
            self._block(blocks.plain(text, style))
            self._last_note = text

    def announce(self, text: str) -> None:
        self.note(text, "yellow")
        self.show_state()

    def _prose(self, markdown: str) -> None:
        if markdown.strip():
            self._block(Prose(markdown))

    def _block(self, renderable: RenderableType) -> None:
        self._last_note, self._question_is_last = "", False
        self.screen.print(renderable)
        self.screen.print()

    def _ask(self) -> None:
        self._question_is_last = False
        self.screen.bell()

    def _state(self, question: Question) -> None:
        """Again after other output, so that the choices always stand under what they are about."""
        if not self._question_is_last:
            self.screen.print(questions.presented(question))
            self._question_is_last = True

    # What is under way

    def show_state(self) -> None:
        self._stirred.set()

    async def _animate(self) -> None:
        """Redraws on news, and ten times a second while there is a spinner. An idle REPL does nothing."""
        terminal = self.terminal
        while True:
            self._stirred.clear()
            self.screen.app.invalidate()
            moving = (terminal.is_active and not terminal.question) or terminal.is_handling
            with suppress(TimeoutError):
                async with asyncio.timeout(0.1 if moving else None):
                    await self._stirred.wait()

    def _live(self, rows: int) -> list[str]:
        """Blocks of the reply that have become final move to the scrollback first."""
        self._prose(self._stream.take_settled())
        parts: list[RenderableType] = []
        if len(tail := self._stream.tail) >= _LONGEST_LIVE_MARKDOWN:
            parts.append(blocks.plain(tail[-_LONGEST_LIVE_MARKDOWN:]))
        elif tail.strip():
            parts.append(Prose(tail))
        if question := self.terminal.question:
            self._state(question)
            parts.append(questions.choices(question))
        elif self.terminal.is_active:
            parts += self._activity()
        elif self.terminal.is_handling:
            parts.append(blocks.line(_spinner(), "dim"))
        parts += [blocks.line(f"↳ {one_line(text, 300)}", "dim") for text in self.terminal.waiting.values()]
        return [line for part in parts for line in self.screen.lines(part)][-rows:]

    def _activity(self) -> list[Text]:
        view, lines = self.terminal.view, []
        running = [call for call in view.calls.values() if call.state == "running"]
        for call in running:
            lines.append(blocks.heading(_spinner(), "cyan", call.name, call.summary, call.seconds))
            lines += [blocks.line(f"  {line}", "dim") for line in call.progress.strip().splitlines()[-3:]]
        if view.thoughts and not view.draft:
            lines.append(blocks.line(one_line(view.thoughts[-self.screen.width :], 400), "dim italic"))
        if view.preparing:
            lines.append(blocks.line(view.preparing, "dim"))
        if view.trouble:
            lines.append(blocks.line(view.trouble, "yellow"))
        seconds = time.monotonic() - view.busy_since if view.busy_since else 0
        mark = " " if running else _spinner()
        return [*lines, blocks.line(f"{mark} {seconds:.0f}s · type to steer · Ctrl+C stops", "dim")]

    def _status_line(self, columns: int) -> str:
        if time.monotonic() - self._interrupted_at < _SECOND_PRESS_SECONDS:
            return "  Press Ctrl+C again to leave."
        parts = self.terminal.status
        if self.terminal.warming and not self.terminal.is_active:  # a turn shows its own progress
            parts.insert(0, self.terminal.warming)
        while parts[1:] and get_cwidth(" · ".join(parts)) > columns - 2:
            parts.pop()
        return printable(f"  {' · '.join(parts)}")


def _spinner() -> str:
    return _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
