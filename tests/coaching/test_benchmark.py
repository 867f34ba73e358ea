import subprocess
import sys
from pathlib import Path

import pytest

from tests.fakes.chat import Call


@pytest.mark.slow
def test_the_errands_are_graded_with_the_users_model_outside_their_home(setup, model):
    model.script(
        "Lisbon.",
        "Sorry.",
        Call("cronjob", {"action": "create", "schedule": "weekdays at 8:30", "prompt": "basil"}),
        "ok",
    )
    command = [sys.executable, "-m", "benchmarks", "errands", "--only", "chat", "rename", "remind"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=setup.env, capture_output=True, text=True)
    verdicts = [line.split()[:2] for line in done.stdout.splitlines()]
    assert verdicts == [["chat", "done"], ["rename", "FAILED"], ["remind", "done"], ["2", "of"]], done.stderr
    assert not (setup.home / "state.db").exists()
