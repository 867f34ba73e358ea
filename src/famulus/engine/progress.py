"""Noticing a turn that goes round in circles."""

from collections import Counter
from collections.abc import Sequence

from famulus.core.entries import Entry
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage

WARN_AT = 3
STOP_AT = 6
_REAL_WAIT_SECONDS = 60

WARNING = (
    "You have made the same call with the same result several times. Repeating it will not help, and the turn will "
    "be stopped. Change your approach, or tell the user what blocks you."
)
HOW_TO_WAIT = (
    "To wait for something, use one blocking call: process(action='wait'), or a shell loop that exits when the "
    "condition holds."
)


def repeats(turn: Sequence[Entry]) -> int:
    """How often the latest step has happened, with the same results, since anything new happened."""
    steps: list[list[object]] = []
    for entry in turn:
        match body := entry.body:
            case UserMessage(notice=False):
                steps = []
            case AssistantMessage():
                started = entry.at
                steps.append([(call.name, call.arguments) for call in body.calls])
            case ToolResult() if steps:
                # A saved output's path holds the call's id, and a long wait is not spinning.
                waited = entry.at - started > _REAL_WAIT_SECONDS
                steps[-1].append(entry.seq if waited else body.text.replace(body.call_id, ""))
    known: set[frozenset[object]] = set()
    counts: Counter[frozenset[object]] = Counter()
    step: frozenset[object] = frozenset()
    for step in map(frozenset, steps):
        if step not in known:
            known.add(step)
            counts.clear()
        counts[step] += 1
    return counts[step]
