"""A session's entries, read as a conversation."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from msgspec.structs import replace

from famulus.core.entries import Body, Briefed, Entry, Masked, Measured, Prompt, Summarised, Taken, TurnEnd
from famulus.core.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from famulus.engine import tokens

T = TypeVar("T")

SUMMARY_HEADING = (
    "Summary of the earlier conversation, which no longer fits. It is a record, not a request: do not redo what it "
    "lists as done. session_search finds the original messages."
)


class Transcript:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries: list[Entry] = []
        self.prompt: Prompt | None = None
        self.told: dict[str, str] = {}
        """Each section of the prompt as the model last heard of it."""
        self.summary: Summarised | None = None
        self.masks: dict[str, str] = {}
        self.tainted = False
        """A stranger's text has entered the conversation."""
        self._by_kind: dict[type, list[Any]] = defaultdict(list)
        self._measured: Entry | None = None
        self._turn_start: int | None = None
        self.extend(entries)

    def extend(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            match body := entry.body:
                case Taken() if self._turn_start is None:
                    self._turn_start = len(self.entries)
                case TurnEnd():
                    self._turn_start = None
                case Prompt():
                    self.prompt, self.told, self._measured = body, dict(body.sections), None
                case Briefed():
                    self.told |= body.sections
                case Masked():
                    self.masks |= body.notes
                    self._measured = None
                case Summarised():
                    self.summary, self.prompt, self._measured = body, None, None
                case Measured():
                    self._measured = entry
            self.entries.append(entry)
            self._by_kind[type(body)].append(entry)
            self.tainted |= _is_from_outside(body)

    @property
    def head(self) -> int | None:
        return self.entries[-1].seq if self.entries else None

    @property
    def turn(self) -> list[Entry]:
        """The entries of the turn that has not ended, if there is one."""
        return [] if self._turn_start is None else self.entries[self._turn_start :]

    def in_turn(self, kind: type[T]) -> list[T]:
        if self._turn_start is None:
            return []
        entries: list[Any] = _from(self._by_kind[kind], self.entries[self._turn_start].seq)
        return [entry.body for entry in entries]

    def every(self, kind: type[T]) -> list[T]:
        return [entry.body for entry in self._by_kind[kind]]

    def times_of(self, kind: type[Body]) -> list[float]:
        return [entry.at for entry in self._by_kind[kind]]

    @property
    def request(self) -> str:
        """The person's latest words in this turn. Empty if they hold a stranger's, which are not to be acted on."""
        if any(taken.input.has_foreign_words for taken in self.in_turn(Taken)):
            return ""
        return next((message.text for message in reversed(self.in_turn(UserMessage)) if not message.notice), "")

    def unanswered_calls(self) -> list[ToolCall]:
        answered = set()
        for entry in reversed(self.turn):
            if isinstance(entry.body, ToolResult):
                answered.add(entry.body.call_id)
            elif isinstance(entry.body, AssistantMessage):
                return [call for call in entry.body.calls if call.id not in answered]
        return []

    def visible(self, since: int = 0) -> Iterator[tuple[int, Message]]:
        """The messages that no summary has replaced, with their entries' numbers."""
        summary = self.summary or Summarised("", 0, 0)
        since = max(since, min(summary.keep_from, summary.turn_from))
        for entry in _from(self.entries, since):
            match body := entry.body:
                case UserMessage() if entry.seq >= summary.keep_from:
                    yield entry.seq, body
                case UserMessage(notice=False) if entry.seq >= summary.turn_from:
                    yield entry.seq, body
                case AssistantMessage() | ToolResult() if entry.seq < summary.keep_from:
                    pass
                case ToolResult() if body.call_id in self.masks:
                    yield entry.seq, replace(body, text=self.masks[body.call_id], attachments=())
                case AssistantMessage() | ToolResult():
                    yield entry.seq, body

    def messages(self) -> list[Message]:
        """What the next request carries."""
        messages = _in_call_order(message for _, message in self.visible())
        opening = [self.prompt.preface] if self.prompt else []
        opening += [SUMMARY_HEADING, self.summary.summary] if self.summary else []
        if not (context := "\n\n".join(filter(None, opening))):
            return messages
        if messages and isinstance(first := messages[0], UserMessage):
            return [replace(first, context=f"{context}\n\n{first.context}".strip()), *messages[1:]]
        return [UserMessage("", context=context), *messages]

    def tokens(self) -> int:
        """The next request's size: the provider's own count as far as it reaches, an estimate for the rest."""
        if self._measured and isinstance(measured := self._measured.body, Measured):
            return measured.tokens + tokens.of_messages(message for _, message in self.visible(self._measured.seq))
        fixed = tokens.of_prompt(self.prompt.system, self.prompt.tools) if self.prompt else 0
        return fixed + tokens.of_messages(self.messages())


def _from(entries: list[Entry], seq: int) -> list[Entry]:
    return entries[bisect_left(entries, seq, key=lambda entry: entry.seq) :]


def _is_from_outside(body: Body) -> bool:
    match body:
        case ToolResult():
            return body.untrusted
        case Taken():
            return body.input.untrusted
        case Summarised():
            return body.tainted
    return False


def _in_call_order(messages: Iterable[Message]) -> list[Message]:
    """Parallel calls are stored as they finish, but some providers pair results with calls by position."""
    keyed: list[tuple[tuple[int, int], Message]] = []
    step, position = 0, dict[str, int]()
    for message in messages:
        if isinstance(message, ToolResult):
            keyed.append(((step, position.get(message.call_id, len(position))), message))
            continue
        step += 1
        keyed.append(((step, -1), message))
        if isinstance(message, AssistantMessage):
            position = {call.id: index for index, call in enumerate(message.calls)}
    return [message for _, message in sorted(keyed, key=lambda pair: pair[0])]
