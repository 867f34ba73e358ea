"""A conversation, as a scrolling column."""

from weakref import WeakKeyDictionary

from rich.console import Group, RenderableType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Collapsible, Static

from famulus.core.messages import ToolResult
from famulus.core.model import Retrying, TextDelta
from famulus.engine.view import Asked, Call, Change, Ended, Item, Note, Progressed, Reply, Said, Undone
from famulus.support.text import one_line
from famulus.ui.cli.output import printable
from famulus.ui.repl import blocks, questions
from famulus.ui.repl.markdown import Prose

_PROGRESS_LINES = 6


class ToolCallView(Collapsible):
    def __init__(self, name: str, summary: str) -> None:
        self._output = Static(markup=False)
        label = Content.assemble((printable(name), "bold"), " ", printable(one_line(summary, 300)))
        super().__init__(self._output, collapsed_symbol="▸", expanded_symbol="▾", classes="running")
        self.title = label.markup

    def progress(self, text: str) -> None:
        """A command's output so far, or what its subagents are doing."""
        latest = text.strip().splitlines()[-_PROGRESS_LINES:]
        self._output.update(Group(*(blocks.line(line, "dim") for line in latest)))
        self.collapsed = False

    def finish(self, result: ToolResult, *, denied: bool, verbose: bool) -> None:
        failed = blocks.has_failed(result)
        self._output.update(Group(*blocks.output(result, verbose=True) or [blocks.plain("No output.", "dim")]))
        self.collapsed = not (verbose or result.diff or result.name == "todo")
        self.remove_class("running").add_class("failed" if failed else "done")
        if failed:
            self.title += " · not allowed" if denied else " · failed"


_MOST_WIDGETS = 300
_REDRAW_SECONDS = 0.08
_REDRAWN_PER_SECOND = 25_000
"""Characters. A reply is drawn whole each time, so a long one is drawn less often, which keeps the keys alive."""


class Column(VerticalScroll):
    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[str, ToolCallView] = {}
        self._reply: Static | None = None
        self._streamed = self._drawn = ""
        self._head = 0
        self._added_at: WeakKeyDictionary[Widget, int] = WeakKeyDictionary()

    def clear(self) -> None:
        self.remove_children()
        self._head = 0
        self._calls, self._reply, self._streamed, self._drawn = {}, None, "", ""

    def block(self, renderable: RenderableType, classes: str = "") -> Static:
        self._add(widget := Static(renderable, markup=False, classes=f"block {classes}"))
        return widget

    def note(self, text: str, style: str = "dim") -> None:
        if text:
            self.block(blocks.plain(text, style))

    def draw(self, change: Change, *, verbose: bool) -> None:
        if isinstance(change, Item):
            self._head = max(self._head, change.seq)
        match change:
            case TextDelta(text):
                if self._streamed == self._drawn:
                    self.set_timer(max(_REDRAW_SECONDS, len(self._drawn) / _REDRAWN_PER_SECOND), self._draw_reply)
                self._streamed += text
            case Retrying():
                self._settle_reply("")
            case Said(message=message):
                self.block(blocks.said(message), "" if message.notice else "said")
                self.anchor()
            case Reply():
                if verbose and not self._reply:
                    self.note(change.reasoning.strip(), "dim italic")
                self._settle_reply(change.text)
            case Call(state="running"):
                self._draw_reply()  # the words that led to the call may still be waiting to be drawn
                self._call(change)
            case Progressed(call):
                self._call(call).progress(call.progress)
            case Call(result=ToolResult() as result):
                self._finish_call(change, result, verbose=verbose)
            case Undone(after):
                self._take_back(after)
            case Asked(answer=answer) if answer:
                self.note(questions.answered(answer))
            case Note():
                self.note(change.text, "yellow" if change.is_warning else "dim")
            case Ended():
                self._settle_reply(self._streamed)
                self.note(change.why, blocks.ENDINGS.get(change.end.status, "dim"))

    def _take_back(self, after: int) -> None:
        """Slash commands and their answers were never part of the conversation, so they stay."""
        undone = [each for each in self.children if self._added_at[each] > after and not each.has_class("aside")]
        self.remove_children(undone)

    def _call(self, call: Call) -> ToolCallView:
        if call.id not in self._calls:
            self._calls[call.id] = ToolCallView(call.name, call.summary)
            self._add(self._calls[call.id])
        return self._calls[call.id]

    def _finish_call(self, call: Call, result: ToolResult, *, verbose: bool) -> None:
        self._call(call).finish(result, denied=bool(call.denied_by), verbose=verbose)
        del self._calls[call.id]
        for inner in [id for id in self._calls if id.startswith(f"{call.id}.")]:  # those that a script made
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
