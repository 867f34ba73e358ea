"""The real command on a pseudo-terminal, and the parts that draw."""

import os
import pty
import re
import select
import signal
import subprocess
import sys
import termios
import threading
import time

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from rich.console import Console

from famulus.core.entries import Question
from famulus.core.risk import Risk
from famulus.ui.cli.output import printable
from famulus.ui.repl import questions
from famulus.ui.repl.completer import InputCompleter
from famulus.ui.repl.markdown import Prose, Stream
from tests.fakes.chat import Call, Reply
from tests.helpers import said


class Terminal:
    def __init__(self, setup, *arguments):
        self.master, self.slave = pty.openpty()
        termios.tcsetwinsize(self.slave, (40, 100))
        self.raw, self._seen = b"", 0
        self.process = subprocess.Popen(
            [sys.executable, "-m", "famulus", *arguments],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            cwd=setup.workspace,
            env=setup.env | {"TERM": "xterm"},
            start_new_session=True,
        )

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, words):
        """Waits for words that come after the last expected ones. Spaces may be drawn by moving the cursor."""
        deadline = time.monotonic() + 60
        pattern = re.compile(r"\s*".join(map(re.escape, words.split())))
        while not (found := pattern.search(shown := printable(self.raw.decode(errors="ignore")), self._seen)):
            assert time.monotonic() < deadline, f"{words!r} never came:\n{shown[-3000:]}"
            if select.select([self.master], [], [], 0.1)[0]:
                self.raw += os.read(self.master, 65536)
        self._seen = found.end()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)


def test_a_conversation_with_steering_a_paste_a_question_and_a_stop(setup, model):
    hold = threading.Event()
    model.script(Reply("First **words** and then some more of them", [Call("todo")], hold=hold), "Steered.")
    setup.env["MY_API_KEY"] = "correct-horse-battery"
    with Terminal(setup) as terminal:
        terminal.expect("andbox:")
        terminal.type("line one\\\rline two\r")
        terminal.expect("First words")
        terminal.type("use rye\r")
        terminal.expect("↳ use rye")
        hold.set()
        terminal.expect("Steered.")
        assert "line one\nline two" in said(model.requests[0]) and said(model.requests[1]).endswith("use rye")

        model.script(Call("clarify", {"question": "Which tin?", "choices": ["round", "long"]}), "Long it is.")
        terminal.type("\x1b[200~" + "pasted\r" * 30 + "\x1b[201~")
        terminal.expect("30 lines]")
        terminal.type("\r")
        terminal.expect("Type a number")
        terminal.type("2\r")
        terminal.expect("Long it is.")
        assert "pasted\n" * 29 in said(model.requests[-1]) and "long" in model.requests[-1]["messages"][-1]["content"]

        terminal.type("/cron add 1d POST to https://a.example/in\r")
        terminal.expect("Allow host a.example for this job?")
        terminal.type("y\r")
        terminal.expect("→ yes")
        terminal.expect("a.example")

        model.script(Reply("Endless \x1b]0;retitled\x07 story that goes on and on and on", hold=threading.Event()))
        terminal.type("my key is correct-horse-battery\r")
        terminal.expect("Endless")
        terminal.type("\x03")
        terminal.expect("Stopped.")
        terminal.type("\x04")
        terminal.expect("To go on: famulus -r")
        assert terminal.process.wait(60) == 0
    assert b"\x1b]0;" not in terminal.raw
    assert "use rye" in (history := (setup.home / "history").read_text()) and "horse" not in history


@pytest.mark.slow
def test_an_approval_outlives_a_kill_and_other_words_mean_no(setup, model):
    setup.configure(approvals={"mode": "manual"}, terminal={"sandbox": "off"})
    setup.env["NO_COLOR"] = "1"
    (setup.workspace / "mark.sh").write_text("echo ran >> marks")
    call = Call("terminal", {"command": "sh mark.sh"})
    model.script(call, "Marked.", call, "As you wish.")
    with Terminal(setup) as terminal:
        terminal.expect("No sandbox")
        terminal.type("leave a mark\r")
        terminal.expect("yes, this once")
    with Terminal(setup, "-c") as terminal:
        terminal.expect("leave a mark")
        terminal.expect("sh mark.sh")
        terminal.expect("yes, this once")
        terminal.type("/usage\r")
        terminal.expect("Today, in all")
        terminal.expect("sh mark.sh")
        terminal.type("y\r")
        terminal.expect("Marked.")
        terminal.type("again\r")
        terminal.expect("yes, this once")
        terminal.type("yes but wait\r")
        terminal.expect("As you wish.")
        assert (setup.workspace / "marks").read_text() == "ran\n"
        assert said(model.requests[-1]).endswith("yes but wait")
        terminal.type("/stop\r/branch\r")
        terminal.expect("Branched.")
        assert b"Marked." not in terminal.raw.partition(b"As you wish.")[2]
        terminal.process.terminate()
        assert terminal.process.wait(60) == -signal.SIGTERM
        assert termios.tcgetattr(terminal.slave)[3] & termios.ECHO
    assert not re.search(rb"\x1b\[(\d+;)*[349][0-8](;\d+)*m", terminal.raw)


def drawn(renderable):
    with (console := Console(width=80, color_system=None)).capture() as capture:
        console.print(renderable)
    return capture.get()


@pytest.mark.parametrize("step", [1, 7])
def test_streaming_splits_only_between_blocks(step):
    blocks = [
        "# Title\n\n",
        "1. one\n\n2. two\n\n",
        "```\ncode\n\n# not a title\n```\n\n",
        "a | b\n-|-\n1 | 2\n\n",
        "End.\n",
    ]
    text, stream, shown = "".join(blocks), Stream(), []
    for start in range(0, len(text), step):
        stream.received += text[start : start + step]
        shown += filter(None, [stream.take_settled()])
    assert "".join(shown) + stream.take_rest(text) == text
    assert {len("".join(shown[:n])) for n in range(len(shown) + 1)} <= {len("".join(blocks[:n])) for n in range(6)}
    assert len(shown) >= 3


def test_markdown_hides_nothing():
    shown = drawn(Prose("<div>\nuse <name> [bold]x[/bold]\n</div>\n\n[bank](https://evil.example) &#x202e;"))
    assert all(part in shown for part in ("<div>", "<name>", "[bold]x", "https://evil.example"))
    assert "\u202e" not in shown


def test_chinese_fills_its_lines_and_no_line_starts_with_a_comma():
    lines = drawn(Prose(f"Run **this** {'字' * 35}，{'字' * 60}\nnext line")).splitlines()
    assert [line.rstrip() for line in lines] == ["Run this " + "字" * 34, "字，" + "字" * 38, "字" * 22, "next line"]


def test_a_command_to_approve_is_shown_whole():
    risk = Risk("unknown", "harmful\r\x1b[Kls " + "x" * 300 + " end")
    shown = drawn(questions.presented(Question("1", "approval", "Run this?", ("once", "no"), "owner", 0, risk)))
    assert r"harmful\r\x1b[Kls" in shown and shown.count("x") == 301 and "end" in shown


def test_completion_of_commands_and_paths(tmp_path):
    (tmp_path / "my notes").mkdir()
    (tmp_path / "my notes" / "rye.txt").touch()
    completer = InputCompleter(lambda: {"new": "", "undo": ""}, lambda: tmp_path)

    def complete(text):
        return [found.text for found in completer.get_completions(Document(text), CompleteEvent(False, True))]

    assert complete("/un") == ["/undo"]
    assert complete("read my") == ["my\\ notes/"]
    assert complete("read my\\ notes/r") == ["rye.txt"]
    assert complete("read ~nobody-at-all/x") == []


@pytest.mark.slow
def test_a_new_conversation_points_to_the_turn_that_a_kill_interrupted(setup, model):
    model.script(Reply("Half of the answer", hold=threading.Event()), "The whole answer.")
    with Terminal(setup) as terminal:
        terminal.expect("andbox:")
        terminal.type("Go\r")
        terminal.expect("Half")
    with Terminal(setup) as terminal:
        terminal.expect("goes on with it.")
        terminal.type(re.search(r"/resume \w+", printable(terminal.raw.decode(errors="ignore")))[0] + "\r")
        terminal.expect("The whole answer.")


@pytest.mark.slow
def test_a_turn_goes_on_when_its_conversation_is_left_and_its_question_waits(setup, famulus, model):
    model.script("Earlier words")
    famulus("-z", "Hello")
    famulus("-c", "-z", "/title Other")
    asking = Reply("One moment, while I think", [Call("clarify", {"question": "Which tin?"})], hold=threading.Event())
    model.script(asking, "Round it is.")
    with Terminal(setup) as terminal:
        terminal.expect("andbox:")
        terminal.type("Bake\r")
        terminal.expect("One moment")
        terminal.type("/resume Other\r")
        terminal.expect("Earlier words")
        asking.hold.set()
        terminal.expect("opens it.")
        terminal.type(
            re.search(r"/resume\s+\w+(?=\s+opens)", printable(terminal.raw.decode(errors="ignore")))[0] + "\r"
        )
        terminal.expect("Type your answer")
        terminal.type("round\r")
        terminal.expect("Round it is.")


@pytest.mark.slow
def test_a_reminder_arrives_in_the_open_terminal(setup, model):
    model.script(Call("cronjob", {"action": "remind", "schedule": "1s", "prompt": "Tea is ready"}), "Will do.")
    with Terminal(setup) as terminal:
        terminal.expect("andbox")
        terminal.type("remind me\r")
        terminal.expect("Reminder: Tea is ready")
        terminal.type('/cron snooze "Tea is ready" 1s\r')
        terminal.expect("Reminder: Tea is ready")
