"""How a conversation in a terminal behaves. The REPL and the full-screen terminal only draw it and read keys."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from famulus.core.entries import Answer, Entry, Input, Measured, Question, Taken, TurnEnd
from famulus.core.errors import FamulusError, NotFound
from famulus.core.model import Preparing
from famulus.core.people import OWNER
from famulus.engine.choices import understood
from famulus.engine.conversation import Conversation
from famulus.engine.dispatch import available, is_command
from famulus.engine.engine import Session
from famulus.engine.feed import Feed
from famulus.engine.view import Asked, Change, Item, View
from famulus.features.jobs.at_terminal import TerminalReminders
from famulus.features.models.warming import warm
from famulus.support.posix.signals import stop_requests
from famulus.support.text import one_line
from famulus.ui.cli.frame import explain
from famulus.ui.cli.output import say
from famulus.ui.offers import OFFER, as_question
from famulus.ui.repl import status
from famulus.ui.terminal_commands import Controls, terminal_commands

logger = logging.getLogger(__name__)

REPLAYED_ENTRIES = 200
_Reader = Callable[[Session, Feed], Coroutine[None, None, None]]


class Display(Controls, Protocol):
    async def show_session(self, history: Sequence[Entry], latest: Sequence[Item], left: Session | None) -> None:
        """`latest` is what the last `REPLAYED_ENTRIES` come to."""

    def draw(self, change: Change) -> None: ...
    def show_state(self) -> None:
        """What is under way, or the status, may have changed."""

    def show_command(self, text: str) -> None: ...
    def show_result(self, markdown: str) -> None: ...
    def note(self, text: str, style: str = "dim") -> None: ...
    def announce(self, text: str) -> None:
        """News of a conversation that is not on the screen."""

    def fill(self, text: str) -> None:
        """Put words in the place where the next message is written."""


class Terminal(Conversation):
    def __init__(self, session: Session, extras: Input, display: Display) -> None:
        super().__init__(session, extras=extras)
        self.engine, self.display = session.engine, display
        self.view = View(self.engine.redactor.redact)
        self.verbose = False
        self.commands: dict[str, str] = {}
        self.warming = ""
        self.waiting: dict[int, str] = {}
        """Messages that no turn has taken yet. They enter the conversation when one does, in their true place."""
        self._offers: dict[Question, str] = {}
        """What the latest command offered and is still to be asked, with the command that each stands for."""
        self._last_taken = 0
        self._status: list[str] = []
        self._stale = asyncio.Event()
        self._queue: asyncio.Queue[Callable[[], Awaitable[object]]] = asyncio.Queue()
        self._handling: asyncio.Future[object] | None = None
        self._readers: dict[str, asyncio.Task[None]] = {}
        self._reminders = TerminalReminders(self.engine, self._remind)
        self.engine.registry.add(*terminal_commands(self))

    @property
    def folder(self) -> Path:
        return Path(self.session.cwd or self.session.info.options.workspace)

    @property
    def status(self) -> list[str]:
        return [f"[{one_line(file.name, 30)}]" for file in self.extras.attachments] + self._status

    @property
    def question(self) -> Question | None:
        return self.view.question or next(iter(self._offers), None)

    @property
    def is_active(self) -> bool:
        return self.view.busy_since is not None or bool(self.waiting)

    @property
    def is_handling(self) -> bool:
        return self._handling is not None and not self._handling.done()

    async def converse(self, screen: Callable[[], Awaitable[object]]) -> int | None:
        """Run `screen` until the person leaves, or a signal comes, which is returned."""
        with stop_requests() as stop:
            stop.add_done_callback(lambda _: self.display.leave())
            try:
                await screen()
            finally:
                await self._wind_down(stop)
            return stop.result() if stop.done() else None

    async def serve(self) -> None:
        """Do what is asked for, in order and without holding up the keys, until cancelled."""
        refreshing = asyncio.create_task(self._refresh_status())
        reminding = self.engine.spawn(self._reminders.serve(), "reminders")
        work: Callable[[], Awaitable[object]] = self._start
        try:
            while True:
                self._handling = asyncio.ensure_future(work())
                self.display.show_state()
                await asyncio.wait([self._handling])
                if not self._handling.cancelled() and (error := self._handling.exception()):
                    self.display.note(explain(error), "red")
                self._stale.set()
                work = await self._queue.get()
        finally:
            for task in filter(None, (refreshing, reminding, self._handling, *self._readers.values())):
                task.cancel()

    def enter(self, text: str) -> None:
        """A line can only answer the question that was on the screen when it was typed."""
        self._reminders.person_is_here()
        self._queue.put_nowait(partial(self._handle, text, self.question))

    def choose(self, question: Question, text: str) -> None:
        self._queue.put_nowait(partial(self._reply_to, question, Input(text.strip(), attended=True)))

    def interrupt(self) -> bool:
        """False if there is nothing to stop."""
        if self._offers and not self.is_handling:
            self._drop_offers()
            return True
        if not (self.is_active or self.is_handling):
            return False
        if self._handling:
            self._handling.cancel()
        self._queue.put_nowait(self._stop)  # in line, so that it cannot catch a message that is typed next
        return True

    async def answer(self, question: Question, input: Input) -> bool:
        """Words that are no choice mean no. They are sent first, so that the model reads them with the refusal."""
        value = understood(question, input.text, by_key=True)
        if question.id.startswith(OFFER):
            return await self._answer_offer(question, value)
        if value is None:
            await self.submit(input)
            with suppress(NotFound):
                await self.session.answer(question.id, "no")
            return True
        return await super().answer(question, replace(input, text=value))

    async def submit(self, input: Input, key: str | None = None) -> int | None:
        input_id = await super().submit(input, key)
        if input_id and input_id > self._last_taken:
            self.waiting[input_id] = input.text
        return input_id

    async def switch_to(self, session: Session) -> None:
        await asyncio.shield(self._open(session, self.session))  # Ctrl+C must not leave a screen that follows nothing

    def _remind(self, text: str) -> None:
        self.display.note(text, "yellow")  # an announcement may fade before it is seen
        self.display.show_state()

    async def _start(self) -> None:
        self.engine.spawn(warm(self.session, self._show_warming), "warming the model")
        await asyncio.shield(self._open(self.session, None))
        if advice := await status.advice(self.session):
            self.display.note(advice, "yellow")

    async def _handle(self, text: str, question: Question | None) -> None:
        input = Input(text.strip(), attended=True)
        if is_command(text):
            self.display.show_command(input.text)
        try:
            sent = await self.send(input, question=question)
        except FamulusError:
            if not is_command(text) and not question:
                self.display.fill(text)
            raise
        if sent.text:
            self.display.show_result(sent.text)
        if sent.offers and not self.view.question:
            self._offers = {as_question(offer): offer.command for offer in sent.offers}
            self._show_offer()

    def _show_offer(self) -> None:
        if self._offers and self.question:
            self.display.draw(Asked(self.view.head, time.time(), self.question))

    async def _answer_offer(self, question: Question, value: str | None) -> bool:
        """Other words turn down all that is on offer, and are an ordinary message."""
        if value is None:
            self._drop_offers()
            return False
        if not (command := self._offers.pop(question, "")):
            raise NotFound("That question is no longer open.")
        self.display.draw(Asked(self.view.head, time.time(), question, False, Answer(question.id, value)))
        try:
            if value == "yes":
                self.display.show_result((await self.send(Input(command, attended=True))).text)
        finally:
            self._show_offer()
        return True

    def _drop_offers(self) -> None:
        if offer := next(iter(self._offers), None):
            self._offers = {}
            self.display.draw(Asked(self.view.head, time.time(), offer, False, Answer(offer.id, "no")))

    async def _reply_to(self, question: Question, input: Input) -> None:
        if not await self.answer(question, input):
            await self.submit(input)

    async def _stop(self) -> None:
        if not await self.session.cancel():
            self.display.show_result("Stopped.")

    async def _open(self, session: Session, left: Session | None) -> None:
        known, history = session.head, await session.history()
        is_busy = await session.is_busy()
        if left and left is not session and left.turn:
            self._read(left, left.events(), self._watch_from_afar)
            if self.view.question:
                self._announce(left, "has a question")
        elif left:
            self._stop_reading(left)
        self._stop_reading(session)
        self._drop_offers()
        self.session, self.view, self.waiting = session, View(self.engine.redactor.redact), {}
        latest = self.view.replay(history[-REPLAYED_ENTRIES:])
        self.view.busy_since = time.monotonic() if is_busy else None
        feed = session.events(max(known, self.view.head))
        try:
            await self.display.show_session(history, latest, left)
        finally:
            self._read(session, feed, self._follow)
        if is_busy:
            session.wake()

    def _read(self, session: Session, feed: Feed, reader: _Reader) -> None:
        self._stop_reading(session)
        self._readers[session.id] = asyncio.create_task(reader(session, feed))
        self._readers[session.id].add_done_callback(lambda _: feed.close())

    def _stop_reading(self, session: Session) -> None:
        if reader := self._readers.pop(session.id, None):
            reader.cancel()

    async def _follow(self, _: Session, feed: Feed) -> None:
        async for event in feed:
            match event:
                case Entry(body=Taken(input_id)):
                    self._last_taken = max(self._last_taken, input_id)
                    self.waiting.pop(input_id, None)
                case Entry(body=Measured() | TurnEnd()):
                    self._stale.set()
                case Entry(body=Question()):
                    self._drop_offers()
            try:
                for change in self.view.take(event):
                    self.display.draw(change)
            except Exception as error:  # noqa: BLE001  # one event that cannot be drawn must not blind the person
                self.display.note(explain(error), "red")
            self.display.show_state()

    async def _watch_from_afar(self, session: Session, feed: Feed) -> None:
        async for event in feed:
            match event:
                case Entry(body=Question()):
                    self._announce(session, "has a question")
                case Entry(body=TurnEnd()):
                    self._announce(session, "has finished")
                    return

    def _announce(self, session: Session, news: str) -> None:
        name = f"“{one_line(session.info.title, 40)}”" if session.info.title else "The other conversation"
        self.display.announce(f"{name} {news}. /resume {session.id} opens it.")

    def _show_warming(self, progress: Preparing) -> None:
        self.warming = progress.status
        self.display.show_state()

    async def _refresh_status(self) -> None:
        while await self._stale.wait():
            self._stale.clear()
            try:
                self._status = await status.status_parts(self.session)
                if not (self.is_active and self.commands):
                    self.commands = {c.name: c.help for c in await available(self.session, OWNER, "terminal")}
            except FamulusError as error:
                logger.warning("The status line is out of date: %s", error)
            self.display.show_state()

    async def _wind_down(self, stop: asyncio.Future[int]) -> None:
        """Stop the running turns and, unless a signal came, let the background work finish."""
        for running in self.engine.running_sessions():
            await running.cancel()
        await self.session.close()
        if stop.done():
            return
        if self.session.head:
            say(f"To go on: famulus -r {self.session.id}")
        settling = asyncio.ensure_future(self.engine.settle())
        if not (await asyncio.wait([settling], timeout=0.5))[0]:
            say("Finishing background work. Ctrl+C leaves now.")
            await asyncio.wait((settling, stop), return_when=asyncio.FIRST_COMPLETED)
        settling.cancel()
