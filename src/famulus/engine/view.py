"""A session's events, folded into what a person sees. Front ends draw it."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from famulus.core.entries import Answer, Denied, Entry, Question, Resumed, Rewound, Summarised, Taken, TurnEnd, Waiting
from famulus.core.events import Event, Notice, ToolProgress, ToolStarted
from famulus.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from famulus.core.model import RETRACTION, Preparing, ReasoningDelta, Retrying, TextDelta
from famulus.engine.tool import summarise
from famulus.support.text import one_line

_PROGRESS_CHARACTERS = 4000


@dataclass(eq=False)
class Item:
    """A part of the conversation. It stays the same object while it changes."""

    seq: int
    """The entry that it came with, or else the latest one before it."""
    at: float


@dataclass(eq=False)
class Said(Item):
    message: UserMessage


@dataclass(eq=False)
class Reply(Item):
    text: str
    reasoning: str = ""
    streamed: str = ""
    """What came of it as deltas. Some may have been missed, so `text` decides."""
    leads_to_calls: bool = False


@dataclass(eq=False)
class Call(Item):
    id: str
    name: str
    summary: str
    number: int | None = None
    """Its place among its reply's calls. One that a script made has none."""
    state: Literal["waiting", "running", "ok", "error", "unknown"] = "waiting"
    since: float | None = None
    """When it was seen to start, by the monotonic clock. The wait for an answer is left out."""
    progress: str = ""
    denied_by: str = ""
    result: ToolResult | None = None
    result_seq: int = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since if self.since else 0


@dataclass(eq=False)
class Asked(Item):
    question: Question
    is_open: bool = True
    answer: Answer | None = None


@dataclass(eq=False)
class Note(Item):
    text: str
    is_warning: bool = False


@dataclass(eq=False)
class Ended(Item):
    end: TurnEnd
    why: str
    """For a turn that was not done: what its last reply has not said already."""


@dataclass
class Progressed:
    call: Call


@dataclass
class Undone:
    after: int
    """The last entry that still counts."""


Change = Item | TextDelta | ReasoningDelta | Retrying | Progressed | Undone


class View:
    """Holds only what is under way. `take` hands over the rest."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self.head = 0
        self.busy_since: float | None = None
        self.draft = ""
        """The reply that is being written, until it is stored."""
        self.written = ""
        """All that has streamed since the last tool call, stored or not."""
        self.thoughts = ""
        self.trouble = ""
        """Why the model is being asked again."""
        self.preparing = ""
        self.last_answer = ""
        self.calls: dict[str, Call] = {}
        self._asked: Asked | None = None

    @property
    def question(self) -> Question | None:
        return self._asked.question if self._asked else None

    def replay(self, entries: Iterable[Entry]) -> list[Item]:
        """Each item once, as it stands at the end."""
        changes = (change for entry in entries for change in self.take(entry))
        return list(dict.fromkeys(change for change in changes if isinstance(change, Item)))

    def take(self, event: Event) -> list[Change]:
        """Returns what is new or has changed."""
        match event:
            case Entry():
                self.head = event.seq
                return self._take_entry(event)
            case TextDelta(text):
                self.draft += text
                self.written += text
                self.trouble = ""
                return [event]
            case ReasoningDelta(text):
                self.thoughts += text
                self.trouble = ""
                return [event]
            case Retrying(reason, delay):
                self.draft = self.written = ""
                if event != RETRACTION:
                    self.thoughts = self.preparing = ""
                    self.trouble = f"Trying again in {delay:.0f} s: {one_line(reason, 200)}"
                return [event]
            case Preparing():
                self.preparing = event.status
            case ToolStarted(call_id, name, summary):
                started = self.calls.setdefault(call_id, Call(self.head, time.time(), call_id, name, summary))
                started.name, started.summary = name, summary
                started.state, started.since = "running", time.monotonic()
                return [started]
            case ToolProgress(call_id, text) if call := self.calls.get(call_id):
                call.progress = (call.progress + text)[-_PROGRESS_CHARACTERS:]
                return [Progressed(call)]
            case Notice(text):
                return [Note(self.head, time.time(), text, is_warning=True)]
        return []

    def _take_entry(self, entry: Entry) -> list[Change]:
        seq, at = entry.seq, entry.at
        match entry.body:
            case Taken() if self.busy_since is None:
                self.busy_since = time.monotonic()
                self.written = ""
            case UserMessage() as message:
                return [Said(seq, at, message)]
            case AssistantMessage() as message:
                return self._reply(entry, message)
            case Denied(call_id, denied_by=by) if call_id in self.calls:
                self.calls[call_id].denied_by = by
            case ToolResult() as result:
                return [self._finish(entry, result)]
            case Question() as question:
                self._asked = Asked(seq, at, question)
                return [self._asked]
            case Answer() as answer:
                return self._close_question(answer)
            case Summarised():
                return [Note(seq, at, "What came before was summarised for the model.")]
            case Resumed():
                return [Note(seq, at, "Going on with a turn that was interrupted.")]
            case Waiting(reason):
                return [Note(seq, at, f"{reason} This goes on by itself once that has passed.", is_warning=True)]
            case Rewound():
                return [Undone(entry.parent or 0)]
            case TurnEnd() as end:
                return self._end(entry, end)
        return []

    def _reply(self, entry: Entry, message: AssistantMessage) -> list[Change]:
        changes: list[Change] = []
        if message.text or message.reasoning or self.draft:
            changes.append(Reply(entry.seq, entry.at, message.text, message.reasoning, self.draft, bool(message.calls)))
        self.draft = self.thoughts = self.trouble = ""
        self.last_answer = message.text or self.last_answer
        for number, call in enumerate(message.calls):
            self.written = ""
            self.calls[call.id] = Call(entry.seq, entry.at, call.id, call.name, self._summary(call), number)
            changes.append(self.calls[call.id])
        return changes

    def _summary(self, call: ToolCall) -> str:
        try:
            return self._redact(summarise(msgspec.json.decode(call.arguments, type=dict[str, Any])))
        except msgspec.DecodeError:
            return ""

    def _finish(self, entry: Entry, result: ToolResult) -> Call:
        call = self.calls.pop(result.call_id, None) or Call(entry.seq, entry.at, result.call_id, result.name, "")
        call.result, call.result_seq = result, entry.seq
        call.state = "error" if result.is_error or result.exit_code else "ok"
        # The calls that a script made end with it.
        self.calls = {id: other for id, other in self.calls.items() if not id.startswith(f"{call.id}.")}
        return call

    def _close_question(self, answer: Answer | None) -> list[Change]:
        asked, self._asked = self._asked, None
        if not asked:
            return []
        asked.is_open, asked.answer = False, answer
        for call in self.calls.values():
            if call.since:
                call.since = time.monotonic()
        return [asked]

    def _end(self, entry: Entry, end: TurnEnd) -> list[Change]:
        changes = self._close_question(None)
        for call in self.calls.values():
            call.state = "unknown"
            changes.append(call)
        why = "" if end.status == "done" else end.text.removeprefix(self.last_answer).strip()
        self.calls, self.busy_since = {}, None
        self.draft = self.thoughts = self.trouble = self.preparing = ""
        return [*changes, Ended(entry.seq, entry.at, end, why)]
