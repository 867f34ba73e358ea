"""What a command exports is read back from the shell's own listing."""

import random
import subprocess
from shlex import quote

import pytest

from famulus.tools.terminal import state

PIECES = [*"\\\n\r\t\"'$`! E1é茶\x01\x1b\x7f\x85\u200b", '\ndeclare -x B="1"\n']


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize("mode", ["", "set -o posix", "set -eux"])
def test_exported_values_come_back_as_they_were_set(locale, mode):
    chance = random.Random(1)
    values = {f"A{number}": "".join(chance.choices(PIECES, k=chance.randint(0, 6))) for number in range(200)}
    lines = [mode, "unset GONE", "declare -ax ARRAY=(1 2)", "export NO_VALUE", "declare -rx FIXED=1"]
    lines += [f"export {name}={quote(value)}" for name, value in values.items()]
    command, fence = state.reporting("\n".join(lines), "", {}, unconfined=False)
    env = {"LANG": locale, "GONE": "1", "KEPT": "".join(PIECES), **command.env}
    report = subprocess.run(["/bin/bash", "-c", command.script], env=env, capture_output=True, check=True).stderr
    assert state.read_report(report, fence).exports == values | {"GONE": None, "FIXED": "1"}


def test_a_commands_own_exit_trap_can_write_errors():
    command, _ = state.reporting("set -e; trap 'echo tidying >&2; echo tidy' EXIT", "", {}, unconfined=False)
    done = subprocess.run(["/bin/bash", "-c", command.script], env=command.env, capture_output=True, check=True)
    assert done.stdout == b"tidying\ntidy\n"
