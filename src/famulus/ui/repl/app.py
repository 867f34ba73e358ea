"""The REPL's loop: lines in, events out, both at any time."""

import asyncio
import base64
import logging
import time
from contextlib import suppress

from prompt_toolkit.utils import get_cwidth

from famulus.core.entries import Entry, Input, Measured, TurnEnd
from famulus.core.errors import FamulusError, NotFound
from famulus.core.model import Preparing
from famulus.core.people import OWNER
from famulus.engine.dispatch import available, dispatch, is_command
from famulus.engine.feed import Feed
from famulus.engine.session import Session
from famulus.features.models.warming import warm
from famulus.support.posix.signals import stop_requests
from famulus.support.text import one_line
from famulus.ui.cli.frame import explain
from famulus.ui.cli.output import printable
from famulus.ui.interactive import wind_down
from famulus.ui.launch import carrying
from famulus.ui.repl import questions, status
from famulus.ui.repl.completer import InputCompleter
from famulus.ui.repl.editor import KEYS, Editor, PrivateHistory
from famulus.ui.repl.screen import Screen
from famulus.ui.repl.view import View
from famulus.ui.terminal import folder_of, terminal_commands

logger = logging.getLogger(__name__)

_SECOND_PRESS_SECONDS = 2
_STOP = ("", "")


class Repl:
    keys = KEYS

    def __init__(self, session: Session, extras: Input) -> None:
        self.session, self.engine = session, session.engine
        self.extras = extras
        self._lines: asyncio.Queue[tuple[str, str]] = asyncio.Queue()
        """What was typed, each with the id of the question that was on the screen then."""
        self._handling: asyncio.Task[None] | None = None
        self._following: asyncio.Task[None] | None = None
        self._commands: dict[str, str] = {}
        self._status: list[str] = []
        self._stale, self._stirred = asyncio.Event(), asyncio.Event()
        self._interrupted_at = 0.0
        self._warming = ""
        self.editor = Editor(
            PrivateHistory(self.engine),
            InputCompleter(lambda: self._commands, lambda: folder_of(self.session)),
            send=lambda text: self._lines.put_nowait((text, self.view.question.id if self.view.question else "")),
            interrupt=self._interrupt,
            leave=self.leave,
        )
        self.screen = Screen(self.editor, live=self._live, status=self._status_line)
        self.view = View(self.screen)
        self.engine.registry.add(*terminal_commands(self))

    async def converse(self) -> int | None:
        """Until the person leaves, or a signal comes, which is returned."""
        self.screen.print(status.title(self.session))
        with stop_requests() as stop:
            stop.add_done_callback(lambda _: self.leave())
            helpers = [asyncio.create_task(work) for work in (self._serve(), self._refresh(), self._animate())]
            try:
                with suppress(EOFError):  # the terminal is gone
                    await self.screen.app.run_async(handle_sigint=False, set_exception_handler=False)
            finally:
                for task in filter(None, (*helpers, self._handling, self._following)):
                    task.cancel()
                if not stop.done():
                    self.screen.flush()
                await wind_down(self.session, stop)
            return stop.result() if stop.done() else None

    def leave(self) -> None:
        if self.screen.app.is_running and not self.screen.app.is_done:
            self.screen.app.exit()

    def clear_screen(self) -> None:
        self.screen.clear()

    def open_editor(self, text: str) -> None:
        self.editor.fill(text)
        self.editor.open_in_editor()

    def copy_to_clipboard(self, text: str) -> None:
        self.screen.app.output.write_raw(f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\x07")

    async def _serve(self) -> None:
        work = self._start()
        while True:
            self._handling = asyncio.create_task(work)
            self._stirred.set()
            await asyncio.wait([self._handling])
            if not self._handling.cancelled() and (error := self._handling.exception()):
                self.view.note(explain(error), "red")
            self._stale.set()
            line = await self._lines.get()
            work = self._stop() if line is _STOP else self._handle(*line)

    async def _stop(self) -> None:
        if not await self.session.cancel() and self.view.last_note != "Stopped.":
            self.view.note("Stopped.")

    async def _start(self) -> None:
        self._follow()
        self.engine.spawn(warm(self.session, self._show_warming), "warming the model")
        self.view.block(await status.protection(self.session))
        await self._catch_up()
        if advice := await status.advice(self.session):
            self.view.note(advice, "yellow")

    def _show_warming(self, progress: Preparing) -> None:
        self._warming = progress.status
        self._stirred.set()

    async def _handle(self, text: str, question_id: str) -> None:
        input = Input(text.strip(), attended=True)
        if is_command(text):
            self.view.command(input.text)
        elif question_id:
            await self._answer(question_id, text)
            return
        if outcome := await dispatch(self.session, input, "terminal"):
            if outcome.switch_to:
                await self.switch_to(outcome.switch_to)
            if outcome.text != self.view.last_note:
                self.view.prose(outcome.text)
            if not outcome.submit:
                return
            input = outcome.submit
        try:
            self.view.submitted(await self.session.submit(carrying(input, self.extras)), input.text)
        except FamulusError:
            self.editor.fill(text)
            raise
        self.extras = Input("")

    async def _answer(self, question_id: str, text: str) -> None:
        """Words that are no choice mean no. They are sent first, so that the model reads them with the refusal."""
        question = self.view.question
        if not question or question.id != question_id:
            raise NotFound("That question is no longer open.")
        if (value := questions.understood(question, text)) is None:
            self.view.submitted(await self.session.submit(Input(text.strip(), attended=True)), text)
        await self.session.answer(question.id, value or "no")

    async def switch_to(self, session: Session) -> None:
        if self.session.turn and session is not self.session:  # nobody would see its questions
            await self.session.cancel()
        moved = session.info.options.workspace != self.session.info.options.workspace
        on_screen = self.session.head in [entry.seq for entry in (await session.history())[-2:]]  # a fresh branch
        self.session = session
        self.view.reset()
        self._follow()
        if moved:
            self.view.note(f"It works in {status.short_path(session.info.options.workspace)}.", "yellow")
        await self._catch_up(recap=not on_screen)

    async def _catch_up(self, *, recap: bool = True) -> None:
        parts, self.view.last_answer = await status.recap(self.session)
        for part in parts if recap else ():
            self.view.block(part)
        if await self.session.is_busy():
            self.view.busy_since = time.monotonic()
            if (question := await self.session.open_question()) and not self.view.question:
                self.view.ask(question)
            self.session.wake()

    def _follow(self) -> None:
        if self._following:
            self._following.cancel()
        feed = self.session.events()
        self._following = asyncio.create_task(self._show(feed))
        self._following.add_done_callback(lambda _: feed.close())

    async def _show(self, feed: Feed) -> None:
        async for event in feed:
            try:
                self.view.show(event)
            except Exception as error:  # noqa: BLE001  # one event that cannot be drawn must not blind the person
                self.view.note(explain(error), "red")
            if isinstance(event, Entry) and isinstance(event.body, Measured | TurnEnd):
                self._stale.set()
            self._stirred.set()

    async def _refresh(self) -> None:
        while await self._stale.wait():
            self._stale.clear()
            try:
                self._status = await status.status_parts(self.session)
                if not self.view.active:
                    self._commands = {c.name: c.help for c in await available(self.session, OWNER, "terminal")}
            except FamulusError as error:
                logger.warning("The status line is out of date: %s", error)
            self._stirred.set()

    async def _animate(self) -> None:
        """Redraws on news, and ten times a second while there is a spinner. An idle REPL does nothing."""
        while True:
            self._stirred.clear()
            self.screen.app.invalidate()
            moving = (self.view.active and not self.view.question) or self._command_is_running
            with suppress(TimeoutError):
                async with asyncio.timeout(0.1 if moving else None):
                    await self._stirred.wait()

    @property
    def _command_is_running(self) -> bool:
        return self._handling is not None and not self._handling.done()

    def _live(self, rows: int) -> list[str]:
        return self.view.live(rows, working=self._command_is_running)

    def _status_line(self, columns: int) -> str:
        if time.monotonic() - self._interrupted_at < _SECOND_PRESS_SECONDS:
            return "  Press Ctrl+C again to leave."
        parts = [f"[{one_line(file.name, 30)}]" for file in self.extras.attachments] + self._status
        if self._warming and not self.view.active:  # a turn shows its own progress
            parts.insert(0, self._warming)
        while parts[1:] and get_cwidth(" · ".join(parts)) > columns - 2:
            parts.pop()
        return printable(f"  {' · '.join(parts)}")

    def _interrupt(self) -> None:
        if self.view.active or self._command_is_running:
            if self._handling:
                self._handling.cancel()
            self._lines.put_nowait(_STOP)  # in line, so that it cannot catch a message that is typed next
        elif self.editor.buffer.text:
            self.editor.buffer.reset()
        elif time.monotonic() - self._interrupted_at < _SECOND_PRESS_SECONDS:
            self.leave()
        else:
            self._interrupted_at = time.monotonic()
            asyncio.get_running_loop().call_later(_SECOND_PRESS_SECONDS, self._stirred.set)
