"""A session's events, as they look in the terminal."""

import time
from dataclasses import dataclass, field

from msgspec.structs import replace
from rich.console import RenderableType
from rich.text import Text

from famulus.core.entries import Answer, Denied, Entry, Question, Resumed, Summarised, Taken, TurnEnd
from famulus.core.events import Event, Notice, ToolProgress, ToolStarted
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage
from famulus.core.model import RETRACTION, Preparing, ReasoningDelta, Retrying, TextDelta
from famulus.core.people import OWNER
from famulus.support.text import one_line
from famulus.ui.repl import blocks, questions
from famulus.ui.repl.markdown import Prose, Stream
from famulus.ui.repl.screen import Screen

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_LONGEST_LIVE_MARKDOWN = 4000


@dataclass
class _Call:
    name: str
    summary: str
    progress: str = ""
    declined: bool = False
    since: float = field(default_factory=time.monotonic)


def _spinner() -> str:
    return _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]


class View:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self.verbose = False
        self.reset()

    def reset(self) -> None:
        self.question: Question | None = None
        self._question_is_last = False
        self.busy_since: float | None = None
        self.last_answer = self.last_note = self._preparing = ""
        self._stream, self._thoughts, self._trouble = Stream(), "", ""
        self._calls: dict[str, _Call] = {}
        self._waiting: dict[int, str] = {}
        self._taken: set[int] = set()

    def block(self, renderable: RenderableType) -> None:
        self.last_note, self._question_is_last = "", False
        self._screen.print(renderable)
        self._screen.print()

    def command(self, text: str) -> None:
        if self.question:
            self._screen.print()
        self._screen.print(blocks.said(UserMessage(text)))

    def prose(self, markdown: str) -> None:
        if markdown.strip():
            self.block(Prose(markdown))

    def note(self, text: str, style: str = "dim") -> None:
        self.block(blocks.plain(text, style))
        self.last_note = text

    def submitted(self, input_id: int, text: str) -> None:
        """It shows as waiting until the turn takes it, and then enters the scrollback in its true place."""
        if input_id not in self._taken:
            self._waiting[input_id] = text

    @property
    def active(self) -> bool:
        return self.busy_since is not None or bool(self._waiting)

    def show(self, event: Event) -> None:
        match event.body if isinstance(event, Entry) else event:
            case TextDelta(text):
                self._end_thoughts()
                self._stream.received += text
            case ReasoningDelta(text):
                self._thoughts, self._trouble = self._thoughts + text, ""
            case Retrying() if event == RETRACTION:
                if self._stream.tail != self._stream.received:
                    self.note(RETRACTION.reason)
                self._stream = Stream()
            case Retrying(reason, delay):
                if self._stream.tail != self._stream.received:
                    self.note("That reply broke off, and starts again.")
                self._stream, self._preparing = Stream(), ""
                self._thoughts, self._trouble = "", f"Trying again in {delay:.0f} s: {one_line(reason, 200)}"
            case Preparing() as progress:
                self._preparing = progress.status
            case ToolStarted(call_id, name, summary):
                self._calls[call_id] = _Call(name, summary)
            case ToolProgress(call_id, text) if call_id in self._calls:
                self._calls[call_id].progress = (self._calls[call_id].progress + text)[-2000:]
            case Notice(text):
                self.note(text, "yellow")
            case _ if isinstance(event, Entry):
                self._record(event)

    def _record(self, entry: Entry) -> None:
        match entry.body:
            case Taken(input_id):
                self._taken.add(input_id)
                self._waiting.pop(input_id, None)
                self.busy_since = self.busy_since or time.monotonic()
            case UserMessage() as message:
                self.block(blocks.said(message))
            case AssistantMessage(text):
                self._end_thoughts()
                self.prose(self._stream.take_rest(text))
                self.last_answer = text or self.last_answer
            case Denied(call_id, denied_by=OWNER.id) if call := self._calls.get(call_id):
                call.declined = True
            case ToolResult() as result:
                self._finish_call(result)
            case Question() as question:
                self.ask(question)
            case Answer() as answer:
                self._state_question()
                self.question = None
                self.note(questions.answered(answer))
                for call in self._calls.values():
                    call.since = time.monotonic()
            case Summarised():
                self.note("The older part of the conversation was summarised, to make room.")
            case Resumed():
                self.note("Going on with a turn that was interrupted.")
            case TurnEnd() as end:
                self._end(end)

    def _finish_call(self, result: ToolResult) -> None:
        call = self._calls.pop(result.call_id, None) or _Call(result.name, "")
        self._calls = {id: inner for id, inner in self._calls.items() if not id.startswith(f"{result.call_id}.")}
        shown = replace(result, text="") if call.declined else result  # a refusal's words are for the model
        self.block(blocks.tool(call.name, call.summary, shown, time.monotonic() - call.since, verbose=self.verbose))

    def ask(self, question: Question) -> None:
        self.question, self._question_is_last = question, False
        self._screen.bell()

    def _state_question(self) -> None:
        """Again after other output, so that the choices always stand under what they are about."""
        if self.question and not self._question_is_last:
            self._screen.print(questions.presented(self.question))
            self._question_is_last = True

    def live(self, rows: int, *, working: bool) -> list[str]:
        """What is under way. Blocks of the reply that have become final move to the scrollback first."""
        self.prose(self._stream.take_settled())
        parts: list[RenderableType] = []
        if (tail := self._stream.tail).strip():
            parts += [
                Prose(tail) if len(tail) < _LONGEST_LIVE_MARKDOWN else blocks.plain(tail[-_LONGEST_LIVE_MARKDOWN:])
            ]
        if self.question:
            self._state_question()
            parts.append(questions.choices(self.question))
        elif self.active:
            parts += self._activity()
        elif working:
            parts.append(blocks.line(_spinner(), "dim"))
        parts += [blocks.line(f"↳ {one_line(text, 300)}", "dim") for text in self._waiting.values()]
        return [line for part in parts for line in self._screen.lines(part)][-rows:]

    def _activity(self) -> list[Text]:
        now = time.monotonic()
        spinner, lines = _spinner(), []
        for call in self._calls.values():
            lines.append(blocks.heading(spinner, "cyan", call.name, call.summary, now - call.since))
            lines += [blocks.line(f"  {line}", "dim") for line in call.progress.strip().splitlines()[-3:]]
        if self._thoughts:
            lines.append(blocks.line(one_line(self._thoughts[-self._screen.width :], 400), "dim italic"))
        if self._preparing:
            lines.append(blocks.line(self._preparing, "dim"))
        if self._trouble:
            lines.append(blocks.line(self._trouble, "yellow"))
        seconds = now - (self.busy_since or now)
        return [
            *lines,
            blocks.line(f"{' ' if self._calls else spinner} {seconds:.0f}s · type to steer · Ctrl+C stops", "dim"),
        ]

    def _end_thoughts(self) -> None:
        if self.verbose and self._thoughts.strip():
            self.note(self._thoughts.strip(), "dim italic")
        self._thoughts = self._trouble = ""

    def _end(self, end: TurnEnd) -> None:
        self.prose(self._stream.take_rest(self._stream.received))
        if end.status != "done":
            self.note(end.text.removeprefix(self.last_answer).strip(), blocks.ENDINGS.get(end.status, "dim"))
        self.question = self.busy_since = None
        self._calls, self._thoughts, self._trouble = {}, "", ""
        self._preparing = ""
