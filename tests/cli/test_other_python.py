"""The main job on another build of Python than the suite's, from a fresh install and home, with warnings as faults."""

import os
import re
import subprocess

import pytest

from tests.cli.test_packaging import ROOT, run
from tests.fakes.chat import Call
from tests.gateway.chatting import ask
from tests.gateway.conftest import telegram  # noqa: F401
from tests.gateway.running import is_serving
from tests.helpers import eventually
from tests.mcp.conftest import Program

PYTHON = os.environ.get("FAMULUS_TEST_PYTHON")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),
    pytest.mark.skipif(not PYTHON, reason="needs FAMULUS_TEST_PYTHON"),
]
READS = {"readOnlyHint": True, "openWorldHint": False}


async def test_the_main_job(setup, model, telegram, tmp_path):  # noqa: F811
    run(PYTHON, ROOT / "scripts/install.py", venv := tmp_path / "venv", "mcp", "web")
    del setup.env["PYTHONPATH"]
    setup.env["PYTHONWARNINGS"] = "default"
    setup.configure(mcp_servers={"notes": Program(tmp_path).settings({"name": "look", "annotations": READS})})
    (setup.workspace / "note.txt").write_text("buy rye flour\n")

    def famulus(*words):
        done = subprocess.run(
            [venv / "bin/famulus", *words], cwd=setup.workspace, env=setup.env, capture_output=True, text=True
        )
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stdout + done.stderr
        return done.stdout

    def results(body):
        return [message["content"] for message in body["messages"] if message["role"] == "tool"]

    def job(body):
        return re.search(r"session_id (\w+)", "".join(results(body)))[1]

    steps = iter(
        [
            lambda _: Call("terminal", {"command": "wc -w < note.txt | tee count.txt"}),
            lambda _: Call("search_files", {"pattern": "rye"}),
            lambda _: Call("mcp__notes__look", {"for": "yeast"}),
            lambda _: Call(
                "terminal", {"command": "read -r w </dev/tty; echo got-$w", "pty": True, "background": True}
            ),
            lambda body: Call("process", {"action": "submit", "session_id": job(body), "data": "salt"}),
            lambda body: Call("process", {"action": "wait", "session_id": job(body)}),
        ]
    )
    model.respond = lambda body: next(steps, lambda _: "Done.")(body) if body.get("tools") else "Nothing."
    assert famulus("-z", "Work.") == "Done.\n"
    count, search, looked, _, *typed = max(map(results, model.requests), key=len)
    assert count.strip() == "3" and "note.txt" in search and "yeast" in looked and "got-salt" in "".join(typed)
    famulus("backup")
    famulus("doctor", "--offline")

    with (log := tmp_path / "gateway.out").open("w") as out:
        gateway = subprocess.Popen([venv / "bin/famulus", "gateway", "run"], env=setup.env, stdout=out, stderr=out)
    try:
        await eventually(lambda: gateway.poll() is not None or is_serving(setup, gateway.pid))
        assert gateway.poll() is None, log.read_text()
        model.script(Call("terminal", {"command": "echo $((6 * 7)) > answer"}))
        await ask(telegram, "Work.", "Done.")
    finally:
        gateway.terminate()
        gateway.wait()
    assert (setup.home / "workspace/answer").read_text() == "42\n"
    assert gateway.returncode == 0 and "Warning:" not in log.read_text(), log.read_text()
