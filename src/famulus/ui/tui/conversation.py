"""A session's events, as a scrolling column."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import msgspec
from rich.console import Group, RenderableType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Collapsible, Static

from famulus.core.entries import Answer, Denied, Entry, Resumed, Rewound, Summarised, TurnEnd
from famulus.core.events import Event, Notice, ToolProgress, ToolStarted
from famulus.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from famulus.core.model import RETRACTION, Retrying, TextDelta
from famulus.engine.tool import summarise
from famulus.support.text import one_line
from famulus.ui.cli.output import printable
from famulus.ui.repl import blocks, questions
from famulus.ui.repl.markdown import Prose

_PROGRESS_CHARACTERS, _PROGRESS_LINES = 4000, 6


class ToolCallView(Collapsible):
    def __init__(self, name: str, summary: str) -> None:
        self._output = Static(markup=False)
        self._progress = ""
        self.denied = False
        label = Content.assemble((printable(name), "bold"), " ", printable(one_line(summary, 300)))
        super().__init__(self._output, collapsed_symbol="▸", expanded_symbol="▾", classes="running")
        self.title = label.markup

    def progress(self, text: str) -> None:
        """A command's output so far, or what its subagents are doing."""
        self._progress = (self._progress + text)[-_PROGRESS_CHARACTERS:]
        latest = self._progress.strip().splitlines()[-_PROGRESS_LINES:]
        self._output.update(Group(*(blocks.line(line, "dim") for line in latest)))
        self.collapsed = False

    def finish(self, result: ToolResult, *, verbose: bool) -> None:
        failed = blocks.has_failed(result)
        self._output.update(Group(*blocks.output(result, verbose=True) or [blocks.plain("No output.", "dim")]))
        self.collapsed = not (verbose or result.diff or result.name == "todo")
        self.remove_class("running").add_class("failed" if failed else "done")
        if failed:
            self.title += " · not allowed" if self.denied else " · failed"


_REPLAYED_ENTRIES, _MOST_WIDGETS = 200, 300
_REDRAW_SECONDS = 0.08
_REDRAWN_PER_SECOND = 25_000
"""Characters. A reply is drawn whole each time, so a long one is drawn less often, which keeps the keys alive."""


class Conversation(VerticalScroll):
    def __init__(self) -> None:
        super().__init__()
        self.verbose = False
        self.last_answer = ""
        self._calls: dict[str, ToolCallView] = {}
        self._requested: dict[str, ToolCall] = {}
        self._reply: Static | None = None
        self._streamed = self._drawn = ""
        self._head = 0
        self._added_at: WeakKeyDictionary[Widget, int] = WeakKeyDictionary()

    def clear(self) -> None:
        self.remove_children()
        self._head = 0
        self._calls, self._requested, self._reply, self._streamed, self.last_answer = {}, {}, None, "", ""

    def replay(self, history: Sequence[Entry]) -> None:
        if len(history) > _REPLAYED_ENTRIES:
            self.note("/history has the earlier messages.")
        for entry in history[-_REPLAYED_ENTRIES:]:
            self.show(entry)

    def block(self, renderable: RenderableType, classes: str = "") -> Static:
        self._add(widget := Static(renderable, markup=False, classes=f"block {classes}"))
        return widget

    def note(self, text: str, style: str = "dim") -> None:
        if text:
            self.block(blocks.plain(text, style))

    def show(self, event: Event) -> None:
        if isinstance(event, Entry):
            self._head = event.seq
        match event.body if isinstance(event, Entry) else event:
            case TextDelta(text):
                if self._streamed == self._drawn:
                    self.set_timer(max(_REDRAW_SECONDS, len(self._drawn) / _REDRAWN_PER_SECOND), self._draw_reply)
                self._streamed += text
            case Retrying(reason, delay):
                self._settle_reply("")
                if event != RETRACTION:
                    self.note(f"Trying again in {delay:.0f} s: {one_line(reason, 200)}", "yellow")
            case UserMessage() as message:
                self.block(blocks.said(message), "" if message.notice else "said")
                self.anchor()
            case AssistantMessage(text, calls, reasoning):
                if self.verbose and not self._reply:
                    self.note(reasoning.strip(), "dim italic")
                self._settle_reply(text)
                self._requested = {call.id: call for call in calls}
                self.last_answer = text or self.last_answer
            case ToolStarted(call_id, name, summary):
                self._draw_reply()  # the words that led to the call may still be waiting to be drawn
                self._call(call_id, name, summary)
            case ToolProgress(call_id, text) if call_id in self._calls:
                self._calls[call_id].progress(text)
            case ToolResult() as result:
                self._finish_call(result)
            case Denied(call_id) if call_id in self._calls:
                self._calls[call_id].denied = True
            case Rewound() if isinstance(event, Entry):
                self._take_back(after=event.parent or 0)
            case Answer() as answer:
                self.note(questions.answered(answer))
            case Notice(text):
                self.note(text, "yellow")
            case Summarised():
                self.note("The older part of the conversation was summarised, to make room.")
            case Resumed():
                self.note("Going on with a turn that was interrupted.")
            case TurnEnd(status, text):
                self._settle_reply(self._streamed)
                if status != "done":
                    self.note(text.removeprefix(self.last_answer).strip(), blocks.ENDINGS.get(status, "dim"))

    def _take_back(self, after: int) -> None:
        """Slash commands and their answers were never part of the conversation, so they stay."""
        undone = [each for each in self.children if self._added_at[each] > after and not each.has_class("aside")]
        self.remove_children(undone)

    def _call(self, call_id: str, name: str, summary: str) -> ToolCallView:
        if call_id not in self._calls:
            self._calls[call_id] = ToolCallView(name, summary)
            self._add(self._calls[call_id])
        return self._calls[call_id]

    def _finish_call(self, result: ToolResult) -> None:
        call = self._requested.get(result.call_id)
        summary = summarise(msgspec.json.decode(call.arguments)) if call else ""
        self._call(result.call_id, result.name, summary).finish(result, verbose=self.verbose)
        del self._calls[result.call_id]
        for inner in [id for id in self._calls if id.startswith(f"{result.call_id}.")]:  # those that a script made
            self._calls.pop(inner).remove()

    def _draw_reply(self) -> None:
        self._drawn = self._streamed
        if self._reply:
            self._reply.update(Prose(self._streamed))
        elif self._streamed.strip():
            self._reply = self.block(Prose(self._streamed))

    def _settle_reply(self, text: str) -> None:
        """Deltas may have been missed, so the stored text decides."""
        self._streamed = text
        self._draw_reply()
        if self._reply and not text.strip():
            self._reply.remove()
        self._reply, self._streamed, self._drawn = None, "", ""

    def _add(self, widget: Widget) -> None:
        self._added_at[widget] = self._head
        self.mount(widget)
        if len(self.children) > _MOST_WIDGETS:
            self.remove_children(self.children[:-_MOST_WIDGETS])
