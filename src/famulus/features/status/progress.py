"""How far a turn is. It is read from the journal, so a chat, /status and the dashboard agree in any process."""

import time

from msgspec import Struct

from famulus.core.entries import Taken, Waiting
from famulus.core.messages import AssistantMessage, ToolResult
from famulus.engine.engine import Session
from famulus.engine.view import Call, View
from famulus.features.status.hooks import AimsWanted
from famulus.support.text import one_line
from famulus.tools.todo import items_of

_MARKS = {"pending": "☐", "in_progress": "▸", "completed": "✓", "cancelled": "✗"}
_MOST_ITEMS = 10
_WIDTH = 70
ASKING = "waiting for an answer"


class Progress(Struct, frozen=True):
    turn: int
    """The number of its first entry."""
    person: str
    started_at: float
    calls: int
    step: str
    aims: list[str]
    checklist: list[str]

    def text(self) -> str:
        return "\n".join([f"Working for {duration(time.time() - self.started_at)}", *self.details()])

    def markdown(self) -> str:
        return "\n".join(f"- {line}" for line in self.text().splitlines())

    def details(self) -> list[str]:
        return [*self.aims, *self.checklist, f"Now: {self.step}"]


async def of(session: Session) -> Progress | None:
    """None between turns."""
    transcript = await session.transcript()
    if not (entries := transcript.turn):
        return None
    calls = [call for reply in transcript.in_turn(AssistantMessage) for call in reply.calls]
    wanted, view = await aims(session), View(session.redact)
    view.replay(entries)
    if view.question:
        step = ASKING
    elif isinstance(last := entries[-1].body, Waiting):
        step = f"waiting. {one_line(last.reason, _WIDTH)}"
    elif view.calls:
        step = _doing(session, next(iter(view.calls.values())))
    else:
        step = "thinking"
    # A list that was left from an earlier task says nothing about this one.
    is_current = wanted or any(result.name == "todo" for result in transcript.in_turn(ToolResult))
    items = await checklist(session) if is_current else []
    person = transcript.in_turn(Taken)[0].input.principal.id
    return Progress(entries[0].seq, person, entries[0].at, len(calls), step, wanted, items)


async def aims(session: Session) -> list[str]:
    return [session.redact(line) for line in (await session.engine.emit(AimsWanted(session))).lines]


async def checklist(session: Session) -> list[str]:
    """A long one is shown from just before its first open item."""
    items = await items_of(session)
    first_open = next((n for n, item in enumerate(items) if item.status in ("pending", "in_progress")), len(items))
    start = max(0, min(first_open - 2, len(items) - _MOST_ITEMS))
    shown, later = items[start : start + _MOST_ITEMS], len(items) - start - _MOST_ITEMS
    lines = [f"{_MARKS[item.status or 'pending']} {one_line(session.redact(item.content), _WIDTH)}" for item in shown]
    return [*([f"({start} before these)"] if start else []), *lines, *([f"(and {later} more)"] if later > 0 else [])]


def duration(seconds: float) -> str:
    minutes = int(seconds // 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min" if minutes else f"{max(seconds, 0):.0f} s"


def _doing(session: Session, call: Call) -> str:
    """A group is not shown the paths and commands of its members' calls."""
    name = "" if call.name == "tool_call" else call.name  # its summary is the name of the real tool
    return name if name and session.info.shared else one_line(f"{name} {call.summary}", _WIDTH)
