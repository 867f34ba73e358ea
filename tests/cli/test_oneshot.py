import base64
import signal
import subprocess
import sys
import threading

import pytest
from click.testing import CliRunner

from famulus.app.compose import build_registry
from famulus.core.risk import Risk
from famulus.engine.tool import tool
from famulus.features.conversations import editing
from famulus.ui.cli.root import root
from famulus.ui.launch import Launch
from tests.fakes.chat import Call, Reply
from tests.helpers import eventually, said, slash

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture
def cli(setup, monkeypatch):
    """The real command, in this process."""
    monkeypatch.chdir(setup.workspace)
    monkeypatch.setattr("famulus.ui.launch.start_logging", lambda *_, **__: None)
    return lambda *arguments, input=None: CliRunner(env=setup.env).invoke(root, arguments, input)


@pytest.fixture
def extend(monkeypatch):
    def extend(*parts):
        def build(config):
            (registry := build_registry(config)).add(*parts)
            return registry

        monkeypatch.setattr("famulus.app.compose.build_registry", build)

    return extend


def test_stdout_is_the_answer_and_nothing_heavy_is_imported(famulus, setup, model):
    model.script(Reply("Let me look.", [Call("todo", {})]), "Forty-two.")
    setup.env["PYTHONPROFILEIMPORTTIME"] = "1"
    done = famulus("-z", "What is this?", stdin="piped\r\ntext\n")
    assert done.stdout == "Forty-two.\n"
    assert said(model.requests[0]).endswith("What is this?\n\npiped\ntext")
    assert "todo: done" in (log := (setup.home / "logs" / "agent.log").read_text()) and "piped" not in log
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "httpx2" in imported and not imported & {"rich", "prompt_toolkit", "markdown_it", "pydantic", "starlette"}


def test_continue_and_resume(cli, model):
    model.always("ok")
    assert "no conversation to continue" in cli("-c", "-z", "hello").stderr
    first = cli("chat", "-Q", "-q", "I am Ada").stderr.split()[-1]
    cli("-z", "/title Names", "-c")
    cli("-z", "I am Bob")
    for flags, known in ((["-c"], "Bob"), (["-r", first], "Ada"), (["-c", "names"], "Ada")):
        assert cli(*flags, "-z", "Who am I?").stdout == "ok\n"
        assert [name for name in ("Ada", "Bob") if name in said(model.requests[-1])] == [known]


def test_chat_q_shows_activity_on_stderr(cli, model):
    model.script(Call("todo", {}), "Done\x1b[2J.")
    done = cli("-m", "other-model", "chat", "-q", "go", "-t", "todo")
    assert done.stdout == "Done.\n" and "● todo" in done.stderr
    assert model.requests[0]["model"] == "other-model"
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == ["todo"]


def test_a_failure_and_a_limit_exit_1(cli, model):
    model.script(Reply("bad key", status=401))
    failed = cli("-z", "hi")
    assert (failed.exit_code, failed.stdout) == (1, "") and "bad key" in failed.stderr
    model.script(Call("todo", {}), "Half done.")
    limited = cli("-z", "hi", "--max-turns", "1")
    assert limited.exit_code == 1 and limited.stdout.startswith("Half done.")


@pytest.mark.parametrize(
    ("arguments", "input", "code", "complaint"),
    [
        (["-z", " "], None, 2, "no prompt"),
        (["-z", "two", "config"], None, 2, "in quotes"),
        (["-z", "x", "-c", "-r", "y"], None, 2, "either"),
        (["-z", "x", "--image", "absent.png"], None, 2, "does not exist"),
        (["-z", "x", "--image", __file__], None, 1, "not an image"),
        (["-z", "x", "-r", "absent"], None, 1, "sessions list"),
        (["-z", "x", "-t", "tood"], None, 1, "Did you mean 'todo'"),
        (["-z", "x", "-s", "absent"], None, 1, "no skill 'absent'"),
        (["-z", "x", "--provider", "antropic"], None, 1, "Did you mean 'anthropic'"),
        (["-z", "/hlep"], None, 1, "Did you mean '/help'"),
        (["-z", "x"], PNG, 1, "not text"),
    ],
)
def test_bad_input_never_reaches_the_model(cli, model, arguments, input, code, complaint):
    done = cli(*arguments, input=input)
    assert (done.exit_code, done.stdout, model.requests) == (code, "", [])
    assert complaint in done.stderr


def test_only_the_answer_after_background_work_is_printed(cli, model):
    def respond(request):
        last = request["messages"][-1]
        if "Weigh the rye" in said(request) and "Delegate" not in said(request):
            return Reply("200 g", delay=0.1)
        return "Started." if last["role"] == "tool" and "200 g" not in said(request) else "It is 200 g."

    model.script(Call("delegate_task", {"goal": "Weigh the rye", "background": True}))
    model.respond = respond
    assert cli("-z", "Delegate it").stdout == "It is 200 g.\n"


def test_a_spending_limit_is_an_error_not_an_answer(cli, setup):
    setup.configure(spend_limit={"session": 0})
    done = cli("-z", "hi")
    assert (done.exit_code, done.stdout) == (1, "") and "spend_limit" in done.stderr


def test_a_slash_command_needs_no_model(cli, setup):
    (setup.home / "config.yaml").unlink()
    assert "/resume" in cli("-z", "/help").stdout
    assert "famulus model" in cli("-z", "hello").stderr


def test_what_would_be_asked_is_denied_and_yolo_lasts_one_launch(cli, model, extend):
    ran = []

    async def destructive(context, arguments):
        return Risk("destructive", "shred the notes", "it cannot be undone")

    @tool(toolset="test", effect="unsafe", assess=destructive)
    async def shred(context) -> str:
        """Pretends."""
        ran.append(True)
        return "shredded"

    extend(shred)
    model.script(Call("shred"), "Done.", Call("shred"), "I could not.")
    cli("-z", "go", "--yolo")
    denied = cli("-c", "-z", "again")
    assert ran == [True] and "Not run: shred the notes" in denied.stderr


async def test_yolo_does_not_follow_a_conversation_to_another_front_end(setup, model, engine, monkeypatch):
    model.script("ok", "ok")
    monkeypatch.chdir(setup.workspace)
    async with Launch(yolo=True, max_turns=3).open(setup.config()) as session:
        await session.run("Hello")
        assert session.info.options.yolo and not (await editing.branch(session)).info.options.yolo
    options = (await engine.journal.sessions.get(session.id)).options
    assert (options.yolo, options.max_steps) == (False, 0)
    await slash(resumed := await engine.session(session.id), "/yolo on")
    await resumed.run("Again")
    assert resumed.info.options.yolo


@pytest.mark.slow
async def test_yolo_ends_with_a_process_that_is_killed(setup, engine, model):
    model.always("ok")
    model.script(Reply("Never ends", hold=(hold := threading.Event())))
    command = (sys.executable, "-m", "famulus", "-z", "go", "--yolo")
    with subprocess.Popen(command, env=setup.env, cwd=setup.workspace) as process:
        try:
            await eventually(lambda: model.requests)
            session = await engine.session((await engine.journal.sessions.recent())[0].id)
            assert session.info.options.yolo
        finally:
            process.kill()
    hold.set()
    await session.run("Go on")
    assert not session.info.options.yolo


def test_images_and_skills_ride_on_the_first_message(cli, setup, model):
    model.script("ok")
    (skill := setup.home / "skills" / "bread").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: bread\ndescription: Bake a loaf.\n---\nKnead for ten minutes.\n")
    (setup.workspace / "loaf.png").write_bytes(PNG)
    assert cli("chat", "-q", "What is wrong?", "--image", "loaf.png", "-s", "bread").exit_code == 0
    assert "Knead" in said(model.requests[0]) and b"data:image/png;base64" in model.raw[0]


def test_safe_mode_leaves_out_the_users_additions(cli, setup, model, monkeypatch):
    model.script("ok", "ok")
    (setup.workspace / "AGENTS.md").write_text("Always answer in verse.")
    monkeypatch.chdir(setup.workspace)
    cli("-z", "hi")
    assert "verse" in said(model.requests[-1], "system")
    cli("-z", "hi", "-c", "--safe-mode")
    assert "verse" not in said(model.requests[-1], "system")


def test_a_worktree_is_kept_only_if_it_holds_work(cli, setup, model):
    model.always("ok")

    def git(*arguments):
        identity = ["-c", "user.name=T", "-c", "user.email=t@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=setup.workspace, text=True)

    def work(request):
        for tree in setup.workspace.glob(".worktrees/*/"):
            (tree / "new.txt").write_text("work")
        return "ok"

    assert "git repository" in cli("-w", "-z", "hi").stderr
    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "Start")
    assert cli("-w", "-z", "hi").exit_code == 0
    assert "famulus/" not in git("branch")
    model.respond = work
    assert "The work is in" in cli("-w", "-z", "hi").stderr
    assert "famulus/" in git("branch") and git("status", "--porcelain") == ""


def test_history_save_and_config_commands(cli, setup, model):
    model.script(Call("todo", {}), "Rye.")
    cli("-z", "Which flour?")
    assert cli("-c", "-z", "/history 1").stdout == "## Famulus\n\nRye.\n"
    cli("-c", "-z", "/save notes.md")
    assert "## You\n\nWhich flour?" in (setup.workspace / "notes.md").read_text()
    assert "File exists" in cli("-c", "-z", "/save notes.md").stderr
    assert "agent.max_turns: 7" in cli("-z", "/config agent.max_turns 7").stdout
    assert "max_turns: 7" in (shown := cli("-z", "/config").stdout) and "api_key: (hidden)" in shown


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_stops_the_turn_and_leaves_a_valid_history(setup, model, engine, number):
    model.script(Reply("Once upon a time there was", hold=threading.Event()), "ok")
    with subprocess.Popen(
        [sys.executable, "-m", "famulus", "-z", "Tell a story"],
        env=setup.env,
        cwd=setup.workspace,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        await eventually(lambda: model.requests)
        process.send_signal(number)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (-number, b"")
    session = await engine.session(err.decode().split()[-1])
    assert (await session.history())[-1].body.status == "cancelled"
    assert (await session.run("Go on")).status == "done"
