"""The fold that every front end draws from, and the meaning of a typed answer."""

import pytest

from famulus.core.entries import Entry, Question, TurnEnd
from famulus.core.events import ToolStarted
from famulus.core.messages import AssistantMessage, ToolCall, ToolResult
from famulus.core.model import Retrying, TextDelta
from famulus.engine.choices import understood
from famulus.engine.view import View

APPROVAL = Question("q", "approval", "Run it?", ("once", "session", "always", "no"), "owner", 0)
BUDGET = Question("q", "budget", "More?", ("yes", "no"), "owner", 0)
OPEN = Question("q", "clarify", "How many?", ("2", "1", "Many"), "owner", 0)


def entries(*bodies):
    return [Entry(seq, "s", None, 0, body) for seq, body in enumerate(bodies, 1)]


def test_a_turn_that_ends_leaves_nothing_open():
    calls = (ToolCall("a", "terminal", '{"command": "echo hunter2"}'), ToolCall("b", "terminal", "{broken"))
    view = View(lambda text: text.replace("hunter2", "***"))
    history = entries(AssistantMessage("", calls), APPROVAL, TurnEnd("cancelled", "Stopped."))
    first, second, asked, ended = view.replay(history)
    assert [(call.summary, call.state) for call in (first, second)] == [("echo ***", "unknown"), ("", "unknown")]
    assert (asked.is_open, asked.answer, ended.why) == (False, None, "Stopped.")
    assert not view.question and not view.calls


def test_a_retry_drops_the_draft_and_a_scripts_calls_end_with_it():
    view = View(str)
    stored, result = entries(AssistantMessage("Anew", (ToolCall("a", "execute_code", "{}"),)), ToolResult("a", "x", ""))
    for event in (TextDelta("Broken"), Retrying("overloaded", 2), TextDelta("Anew")):
        view.take(event)
    reply, _ = view.take(stored)
    assert (reply.streamed, view.draft, view.trouble) == ("Anew", "", "")
    view.take(ToolStarted("a.1", "read_file", "notes.txt"))
    view.take(result)
    assert not view.calls


@pytest.mark.parametrize(
    ("question", "typed", "anywhere", "in_a_terminal"),
    [
        (APPROVAL, " Yes! ", "once", "once"),
        (APPROVAL, "this conversation", "session", "session"),
        (APPROVAL, "Deny", "no", "no"),
        (APPROVAL, "a", None, "always"),
        (APPROVAL, "3", None, None),
        (APPROVAL, "yes, but wait", None, None),
        (BUDGET, "approve", "yes", "yes"),
        (BUDGET, "2", "no", "no"),
        (OPEN, "1", "1", "1"),
        (OPEN, "3", "Many", "Many"),
        (OPEN, "A dozen.", "A dozen.", "A dozen."),
        (OPEN, " ", None, None),
    ],
)
def test_what_typed_words_mean(question, typed, anywhere, in_a_terminal):
    assert understood(question, typed) == anywhere
    assert understood(question, typed, by_key=True) == in_a_terminal
