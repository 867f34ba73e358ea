"""The full-screen terminal, through Textual's pilot."""

import threading
from contextlib import asynccontextmanager

import pytest
from textual import events
from textual.command import CommandList

from famulus import Input
from famulus.core.entries import TurnEnd
from famulus.core.sessions import SessionOptions
from famulus.safety.grants import Grants
from famulus.ui.tui.app import FullScreen, QuestionDialog
from famulus.ui.tui.column import ToolCallView
from tests.fakes.chat import Call, Reply
from tests.gateway.running import shred
from tests.helpers import bodies, eventually, said


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def lines(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(line.text for line in self.lines)

    async def sees(self, words):
        try:
            await eventually(lambda: words in self.text)
        except TimeoutError:
            pytest.fail(f"{words!r} never came:\n{self.text}")

    async def sends(self, text):
        self.app.post_message(events.Paste(text))
        await self.pilot.pause()
        await self.pilot.press("enter")

    async def picks(self, key, typed):
        await self.pilot.press(key)
        await self.sees("Find a")
        await self.pilot.press(*typed)
        found = self.app.screen.query_one(CommandList)
        await eventually(lambda: found.option_count == 1 and found.highlighted == 0)
        await self.pilot.press("enter")


@asynccontextmanager
async def full_screen(session):
    async with FullScreen(session, Input("")).run_test(size=(90, 40), notifications=True) as pilot:
        await (user := User(pilot)).sees("fake-model")
        yield user


async def test_a_reply_streams_a_message_steers_and_output_opens(session, model, setup):
    (setup.workspace / "[b]notes.txt").write_text("[red]rye[/red] \x1b[2Jflour")
    hold = threading.Event()
    read = Call("read_file", {"path": "[b]notes.txt"})
    model.script(Reply("First **words** and then some more of them", [read], hold=hold), "Steered.")
    async with full_screen(session) as user:
        await user.sends("Bake")
        await user.sees("First words")
        await user.sends("use spelt")
        await user.sees("↳ use spelt")
        hold.set()
        await user.sees("Steered.")
        assert "use spelt" in said(model.requests[1])
        assert "read_file [b]notes.txt" in user.text and "flour" not in user.text
        await user.pilot.click("CollapsibleTitle")
        await user.sees("[red]rye[/red] flour")


async def test_words_stand_before_the_call_that_they_announce(session, model):
    model.script(Reply("Looking.", [Call("search_files", {"pattern": "rye"})]), "None.")
    async with full_screen(session) as user:
        await user.sends("Rye?")
        await user.sees("None.")
        assert user.text.index("Looking.") < user.text.index("search_files")


@pytest.mark.parametrize("reply", ["button", "escape", "words"])
@pytest.mark.slow
async def test_an_approval_is_a_dialog_that_no_stray_key_answers(session, model, reply):
    session.engine.registry.add(shred)
    model.script(Call("shred", {"what": "drafts"}), "Over.")
    async with full_screen(session) as user:
        await user.sends("Publish")
        await user.sees("yes, this once")
        assert "shred drafts" in user.text
        await user.pilot.press("y", "a", "s", "k")
        assert isinstance(user.app.screen, QuestionDialog)
        if reply == "button":
            await user.pilot.click("Button")
        else:
            await user.pilot.press("enter" if reply == "words" else "escape")
        await user.sees("Over.")
        assert ("→ once" if reply == "button" else "→ no") in user.text
        assert ("yask" in said(model.requests[1])) == (reply == "words")


@pytest.mark.slow
async def test_switching_shows_the_history_and_leaves_the_turn_running(engine, session, model):
    model.script("Knead it.")
    await (earlier := await engine.new_session(SessionOptions(), title="[b]Bread")).run("How is it made?")
    model.script(Reply("Thinking about cheese", hold=(hold := threading.Event())))
    async with full_screen(session) as user:
        await user.sends("Cheese?")
        await user.sees("Thinking")
        await user.picks("ctrl+o", "brea")
        await user.sees("Knead it.")
        assert user.app.terminal.session is earlier and "Thinking" not in user.text
        hold.set()
        await user.sees("has finished")
    assert [end.status for end in await bodies(session, TurnEnd)] == ["done"]


@pytest.mark.slow
async def test_commands_come_from_the_palette_or_by_completion(session):
    async with full_screen(session) as user:
        await user.picks("ctrl+p", "/verbos")
        await user.sees("│ /verbose ")
        await user.pilot.press("enter")
        await user.sees("Showing whole results")
        await user.pilot.press("/", "k", "e", "tab", "enter")
        await user.sees("Ctrl+Q Leave")
        await user.sends("/nonsense")
        await user.sees("There is no command /nonsense")


@pytest.mark.slow
async def test_input_is_remembered_across_launches_and_paths_complete(session, setup):
    (setup.workspace / "my notes.txt").touch()
    async with full_screen(session) as user:
        await user.sends("/title Rye")
        await user.sends("/title Spelt")
        await user.sees("Title: Spelt")
    async with full_screen(session) as user:
        for keys, line in [("up up", "/title Rye"), ("down", "/title Spelt"), ("down m tab up", "my\\ notes.txt")]:
            await user.pilot.press(*keys.split())
            assert user.app.composer.text == line


async def test_what_is_undone_leaves_the_screen(session, model):
    model.script("Knead it.", "Burn it.", "Bake it.")
    await session.run("First?")
    await session.run("Then?")
    async with full_screen(session) as user:
        await user.sees("Burn it.")
        await user.sends("/retry")
        await user.sees("Bake it.")
        assert "Knead it." in user.text and "Burn it." not in user.text and user.text.count("Then?") == 1


@pytest.mark.slow
async def test_subagents_show_their_progress_and_ctrl_c_stops_them(session, model):
    def respond(body):
        if "You are a subagent" not in said(body, "system"):
            return Call("delegate_task", {"goal": "Count sheep"})
        return Reply("Counted", hold=hold) if said(body, "tool") else Call("search_files", {"pattern": "wool"})

    hold, model.respond = threading.Event(), respond
    async with full_screen(session) as user:
        await user.sends("Go")
        await user.sees("Count sheep: search_files wool")
        await user.pilot.press("ctrl+c")
        await user.sees("Stopped.")
        assert user.app.query_one(ToolCallView).has_class("failed")
    hold.set()


async def test_wide_text_survives_resizing_and_a_large_paste_arrives_whole(session, model):
    paste = "".join(f"第{number}行\r\n" for number in range(3000))
    model.script("开始" + "漢字と한글" * 20 + "结束")
    async with full_screen(session) as user:
        user.app.post_message(events.Paste(paste))
        await user.sees("[paste 1: 3,000 lines]")
        await user.pilot.press("enter")
        await user.sees("束")
        await user.pilot.resize_terminal(41, 30)
        await eventually(lambda: {line.cell_length for line in user.lines} == {41})
        await eventually(lambda: "".join(user.text.split()).count("한") == 20)
    assert paste.replace("\r", "").strip() in said(model.requests[0])


async def test_keys_that_come_all_at_once_keep_their_order(session, model):
    model.script("Heard.")
    async with full_screen(session) as user:
        for key in [*"sourdoux", "backspace", *"gh", "ctrl+j", *"rye", "enter", *"next"]:
            user.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await user.sees("Heard.")
        assert said(model.requests[0]).endswith("sourdough\nrye")
        assert user.app.composer.text == "next"


def test_it_needs_a_terminal(famulus):
    done = famulus("--tui", check=False)
    assert done.returncode == 2 and "--tui needs a terminal" in done.stderr


async def test_a_new_job_asks_for_each_of_its_needs(session, model):
    model.script("Hello to you.")
    async with full_screen(session) as user:
        await user.sends("/cron add 1d POST to https://a.example https://b.example https://c.example https://d.example")
        for host, keys in (("a", "n"), ("b", "y"), ("c", "Hi")):
            await user.sees(f"Allow host {host}.example for this job?")
            await user.pilot.press(*keys, "enter")
        await user.sees("Hello to you.")
        assert not user.app.terminal.question
    assert [grant.subject for grant in await Grants(session.engine.journal).all()] == ["b.example"]
