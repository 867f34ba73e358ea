"""One turn with nobody to ask: `-z`, `chat -q`, and a piped prompt. Only the answer goes to stdout."""

import asyncio
import sys
import time
from contextlib import suppress
from typing import Any

import click

from famulus.app import catching_up
from famulus.core.entries import Denied, Entry, Input, TurnEnd
from famulus.core.errors import BadInput, FamulusError
from famulus.core.events import Notice, ToolStarted
from famulus.core.messages import ToolResult
from famulus.core.model import RETRACTION, Preparing, Retrying
from famulus.engine.conversation import Conversation
from famulus.engine.dispatch import is_command
from famulus.engine.engine import Session
from famulus.engine.feed import Feed
from famulus.support.posix.signals import die_by, has_input, stop_requests
from famulus.support.text import decode, one_line, unix_lines
from famulus.ui.cli.output import printable, say
from famulus.ui.launch import Launch

MAX_PIPED_BYTES = 16 * 2**20
_PATIENCE_SECONDS = 3


def run_once(options: dict[str, Any], prompt: str, *, show_activity: bool, show_id: bool) -> None:
    launch = Launch(**options)
    typed = "" if prompt == "-" else prompt.encode(errors="surrogateescape").decode(errors="replace").strip()
    text = "\n\n".join(filter(None, (typed, _piped_text())))
    if not text:
        raise click.UsageError('There is no prompt, and no terminal to talk in. Use: famulus -z "..."')
    if stopped_by := asyncio.run(_run(launch, text, show_activity, show_id)):
        die_by(stopped_by)


async def _run(launch: Launch, text: str, show_activity: bool, show_id: bool) -> int | None:
    """The signal that stopped it, if one did."""
    config = await launch.config(needs_model=not is_command(text), interactive=False)
    with stop_requests() as stop:
        async with launch.open(config) as session:
            job = _Job(session, await launch.first_input(session), show_activity)
            work = asyncio.create_task(job.run(Input(text)))
            await asyncio.wait((work, stop), return_when=asyncio.FIRST_COMPLETED)
            if work.cancel():
                await asyncio.wait([work])
                await job.session.cancel()
                _tell(f"Stopped. To go on: famulus -r {job.session.id}")
                return stop.result()
            if show_id:
                _tell(f"session_id: {job.session.id}")
            work.result()
    catching_up.start_if_due(config)
    return None


class _ProgressLine:
    """A passing line on a terminal's stderr, once the wait has become long."""

    def __init__(self) -> None:
        self._from = time.monotonic() + _PATIENCE_SECONDS
        self._timer: asyncio.TimerHandle | None = None
        self._is_shown = False

    def show(self, text: str) -> None:
        if text and sys.stderr and sys.stderr.isatty():
            self._timer = asyncio.get_running_loop().call_later(self._from - time.monotonic(), self._write, f"{text}…")

    def clear(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._is_shown:
            self._write("")

    def _write(self, text: str) -> None:
        self._is_shown = bool(text)
        with suppress(OSError):  # the terminal may be gone
            click.echo(f"\r\x1b[K{text}", nl=False, err=True)


class _Job(Conversation):
    def __init__(self, session: Session, extras: Input, show_activity: bool) -> None:
        super().__init__(session, extras=extras)
        self._show_activity = show_activity
        self._progress = _ProgressLine()

    async def submit(self, input: Input, key: str | None = None) -> int | None:
        session = self.session
        if session.head and (question := await session.open_question()):  # left by an interrupted turn
            await session.answer(question.id, "Nobody is here to answer." if question.kind == "clarify" else "no")
        self._feed = session.events()
        return await super().submit(input, key)

    async def run(self, input: Input) -> None:
        sent = await self.send(input)
        if not sent.input_id:
            say(sent.text)
            return
        _tell(sent.text)
        with self._feed:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._report(self._feed))
                end = await self.session.result(sent.input_id)
        await self._finish(end)

    async def _finish(self, end: TurnEnd) -> None:
        """Subagents in the background may still bring a later answer, and only the last one goes to stdout."""
        session, engine, answered = self.session, self.session.engine, self.session.head
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await engine.settle()
        except TimeoutError:
            _tell(f"{end.text}\n\nWaiting for work in the background.")
            await engine.settle()
        while later := await engine.journal.entries.after(session.id, answered):
            answered = later[-1].seq
            end = next((entry.body for entry in reversed(later) if isinstance(entry.body, TurnEnd)), end)
        if is_answer := end.status in ("done", "limit") and end.fault != "budget":
            say(end.text)
        await session.close()
        await engine.settle()
        if not is_answer:
            raise FamulusError(end.text)
        if end.status == "limit":
            raise FamulusError(f"The turn was stopped before it was done. To go on: famulus -r {session.id}")

    async def _report(self, feed: Feed) -> None:
        try:
            await self._show(feed)
        finally:
            self._progress.clear()

    async def _show(self, feed: Feed) -> None:
        async for event in feed:
            self._progress.clear()
            match event.body if isinstance(event, Entry) else event:
                case TurnEnd():
                    return
                case Preparing() as progress:
                    self._progress.show(progress.status)
                case Notice(text, in_answer=False):
                    _tell(text)
                case Denied(risk=risk, denied_by=by):
                    why = "it needs approval, and nobody can give it here" if by == "unattended" else risk.reason or by
                    why = "approvals.deny forbids it" if by == "approvals.deny" else why
                    _tell(f"Not run: {one_line(risk.subject, 200)} ({why})")
                case Retrying(reason, delay) if (self._show_activity and event != RETRACTION) or delay >= 5:
                    _tell(f"Trying again in {delay:.0f} s: {one_line(reason, 200)}")
                case ToolStarted(name=name, summary=summary) if self._show_activity:
                    _tell(f"● {name} {summary}")
                case ToolResult(is_error=True, text=text) if self._show_activity:
                    _tell(f"  ✗ {one_line(text, 200)}")


def _tell(text: str) -> None:
    if text:
        with suppress(OSError):  # the terminal may be gone
            click.echo(printable(text), err=True)


def _piped_text() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    with suppress(OSError):  # not a real file
        if not has_input(sys.stdin.fileno(), within=3):
            _tell("Waiting for the piped input. If there is none, add </dev/null to the command.")
    data = sys.stdin.buffer.read(MAX_PIPED_BYTES + 1)
    if len(data) > MAX_PIPED_BYTES:
        raise BadInput(f"The piped input is over {MAX_PIPED_BYTES >> 20} MB. Save it as a file, and name that instead.")
    if (decoded := decode(data)) is None:
        raise BadInput("The piped input is not text. Save it as a file and name that, or use --image.")
    return unix_lines(decoded.text).rstrip()
