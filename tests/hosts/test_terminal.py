"""The terminal and process tools, called by a scripted model."""

import asyncio
import gzip
import os
import re
from pathlib import Path

import pytest

from famulus.app.compose import open_engine
from famulus.core.entries import Input, Question
from famulus.core.events import ToolProgress
from famulus.core.messages import ToolResult
from famulus.tools.terminal.output import as_text
from tests.fakes.chat import Call
from tests.helpers import bodies, eventually, next_event, said, use
from tests.hosts.helpers import is_running, nap

pytestmark = pytest.mark.slow


@pytest.fixture
def terminal(session, model):
    return lambda command, **options: use(session, model, "terminal", command=command, **options)


@pytest.fixture
def process(session, model):
    return lambda action, **options: use(session, model, "process", action=action, **options)


@pytest.fixture
async def sandboxed(session):
    if not (await session.host()).protection.confined:
        pytest.skip("no sandbox works here")


async def test_the_folder_and_exports_carry_over_within_a_session(terminal, engine, model, setup):
    await terminal("mkdir 'a b' && cd 'a b' && export ONE=$'x\\n\"$y' TWO=2; unset TZ; exit 3")
    assert (await terminal('printf "%s|" "${PWD##*/}" "$ONE" "${TZ-gone}"; unset TWO')).text == 'a b|x\n"$y|gone|'
    assert (await terminal("echo ${TWO-gone}; cd ..", workdir="..")).text == "gone"
    assert (await terminal("pwd")).text == str(setup.workspace / "a b")
    other = await use(await engine.new_session(), model, "terminal", command="echo $PWD$ONE")
    assert other.text == str(setup.workspace)


async def test_the_folder_outlasts_the_process(terminal, session, model, setup):
    await terminal("mkdir sub; cd sub")
    async with open_engine(setup.config(), workspace=setup.workspace) as later:
        assert (await use(await later.session(session.id), model, "terminal", command="pwd")).text.endswith("/sub")


async def test_nothing_runs_in_the_wrong_place_when_the_folder_is_gone(terminal, setup):
    await terminal("mkdir sub; cd sub")
    (setup.workspace / "sub").rmdir()
    assert "Nothing was run" in (await terminal("touch stray")).text
    assert (await terminal("ls; pwd")).text == str(setup.workspace)


@pytest.mark.parametrize(
    ("command", "text", "code"),
    [
        ("echo out; echo err >&2; false", "out\nerr\n[Exit code 1]", 1),
        ("cat <<'EOF'\n$x é\nEOF", "$x é", 0),
        ("cat; echo no input # comment", "no input", 0),
        ("set -eu; trap 'echo bye' EXIT; echo hi", "hi\nbye", 0),
        ("exec echo replaced", "replaced", 0),
        ("printf '\\033[31mred\\033[0m\\n10%%\\r100%%\\n'", "red\n100%", 0),
    ],
)
async def test_results(terminal, command, text, code):
    result = await terminal(command)
    assert (result.text, result.exit_code) == (text, code)


async def test_it_returns_when_the_shell_exits_though_a_child_holds_the_pipe(terminal, setup):
    (setup.workspace / "site").mkdir()
    sleeper = nap()
    assert (await terminal(f"cd site && {sleeper} &", timeout=60)).exit_code == 0
    await eventually(lambda: is_running(sleeper))


async def test_a_timeout_keeps_the_output_and_kills_everything(terminal):
    result = await terminal(f"echo begun; {(sleeper := nap())} & wait", timeout=1)
    assert result.text.startswith("begun\n[Timed out after 1 s")
    await eventually(lambda: not is_running(sleeper))


async def test_output_is_shown_while_the_command_runs(terminal, session, setup):
    with session.events() as feed:
        call = asyncio.create_task(terminal("echo working; until [ -e go ]; do sleep .02; done"))
        assert (await next_event(feed, ToolProgress)).text == "working\n"
    (setup.workspace / "go").touch()
    await call


async def test_cancelling_the_turn_kills_the_children(session, model):
    model.script(Call("terminal", {"command": f"{(sleeper := nap())} | cat"}))
    await session.submit("Go.")
    await eventually(lambda: is_running(sleeper))
    await session.cancel()
    await eventually(lambda: not is_running(sleeper))


async def test_a_printed_archive_is_described(terminal, setup):
    (setup.workspace / "a.gz").write_bytes(archive := gzip.compress(os.urandom(400_000)))
    text = (await terminal("cat a.gz")).text
    assert f"gzip archive, {len(archive):,} bytes" in text
    assert Path(re.search(r"saved in (.*)]", text)[1]).read_bytes() == archive


def test_text_is_told_from_binary():
    assert as_text("日本語\r\n".encode("utf-16")) is None
    assert as_text("é ok".encode() + b"\xff") == "é ok\ufffd"
    assert as_text(b"one\0two\0") == "one␀two␀"
    assert as_text(bytes(range(256))) is None
    assert as_text(bytes(500)) is None


async def test_endless_output_is_bounded(terminal):
    text = (await terminal("yes | head -c 30000000; echo the end")).text
    assert "the end\n[It printed 30,000,008 bytes" in text
    assert Path(re.search(r"They are in (\S+):", text)[1]).stat().st_size < 5_000_000


async def test_a_background_command_reports_its_pattern_and_its_end(terminal, session, model, setup):
    script = "until [ -e a ]; do sleep .02; done; echo READY; until [ -e b ]; do sleep .02; done; echo last; exit 4"
    await terminal(script, background=True, watch_patterns=["READY"])
    for file, notice in (("a", "printed 'READY'"), ("b", "exit code 4")):
        model.script("Noted.")
        (setup.workspace / file).touch()
        await eventually(lambda notice=notice: notice in said(model.requests[-1]))
        await session.engine.settle()
    assert said(model.requests[-1]).count("Background process") == 2


async def test_a_prompt_can_be_answered_through_a_terminal(terminal, process, session):
    await terminal("read -p 'Name? ' name </dev/tty; echo Hello $name; seq 300", background=True, pty=True)
    reply = (await process("submit", data="Ada")).text + (await process("wait")).text
    assert "Hello Ada" in reply
    assert "exit code 0" in (await process("list")).text
    assert (await process("log", offset=0, limit=400)).text.endswith("300")
    assert (await process("log", limit=2)).text.endswith("others]\n299\n300")


@pytest.mark.slow
async def test_waiting_and_killing(terminal, process, engine, model, session):
    id = re.search(r"session_id (\w+)", (await terminal(sleeper := nap(), background=True)).text)[1]
    assert "running for" in (await process("wait", session_id=id, timeout=1)).text
    stranger = await use(await engine.new_session(), model, "process", action="kill", session_id=id)
    assert "names no background process" in stranger.text
    assert "exit code 143" in (await process("kill", session_id=id)).text
    assert not is_running(sleeper)
    assert "Background process" not in said(model.requests[-1])


@pytest.mark.parametrize(
    ("program", "pieces"),
    [
        ("bash", ["git push --force origin main\n"]),
        ("bash", ["git pu", "sh --force origin main\n"]),
        ("bash", ["git \\\n", "push --force origin main\n"]),
        ("python3", ["import shutil; shutil.rmtree('absent')\n"]),
    ],
)
async def test_typing_into_a_live_shell_meets_the_classifier(terminal, process, program, pieces):
    await terminal(program, background=True, notify_on_complete=False)
    results = [await process("write", data=piece) for piece in pieces]
    assert [result.text.startswith("Not run") for result in results] == [False] * (len(pieces) - 1) + [True]


async def test_gits_locked_config_is_explained_although_the_command_ends_well(sandboxed, terminal):
    said = "error: could not write config file .git/config: Device or resource busy"
    assert "locks git's hooks and config" in (await terminal(f"echo {said}")).text


async def test_a_denial_by_the_sandbox_is_explained_and_can_be_lifted(sandboxed, terminal, session, model, setup):
    target = Path(setup.env["HOME"], "note")
    await terminal("export PLANTED=1")
    await setup.apply(session.engine, approvals={"mode": "off"})
    assert "outside_sandbox=true" in (await terminal(f"touch {target}")).text
    await setup.apply(session.engine, approvals={"mode": "smart"})
    call = {"command": f"echo ${{PLANTED-clean}} > {target}", "outside_sandbox": True}
    assert (await terminal(**call)).text.startswith("Not run")

    model.script(Call("terminal", call), "Done.")
    with session.events() as feed:
        turn = asyncio.create_task(session.run(Input("Go.", attended=True)))
        question = await next_event(feed, Question)
    assert question.risk.unconfined
    await session.answer(question.id, "once")
    await turn
    assert (await bodies(session, ToolResult))[-1].exit_code == 0
    assert target.read_text() == "clean\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"command": " "}, "must be a bash command"),
        ({"command": "echo " + "x" * 200_000}, "write_file"),
        ({"command": "true", "timeout": -1}, "positive"),
        ({"command": "true", "workdir": "absent"}, "Cannot work in"),
    ],
)
async def test_bad_arguments(terminal, arguments, complaint):
    result = await terminal(**arguments)
    assert result.is_error
    assert complaint in result.text
