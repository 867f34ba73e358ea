"""Running a skill's check script: on a scratch copy, in this machine's sandbox, without the network."""

import asyncio
import dataclasses
import re
import shlex
import tempfile
from collections.abc import Iterable
from contextlib import aclosing
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.host import Command
from famulus.core.settings.safety import TerminalSettings
from famulus.features.skills.files import Files, write_files

SECONDS = 60
_SCRIPT = re.compile(r"scripts/check(\.sh|\.py)?")
_OUTPUT = 2000


class CheckResult(NamedTuple):
    status: Literal["passed", "failed", "absent", "no sandbox"]
    output: str = ""


def script_in(names: Iterable[str]) -> str:
    return next((name for name in sorted(names) if _SCRIPT.fullmatch(name)), "")


async def run(config: Config, files: Files, *arguments: str) -> CheckResult:
    """Nobody approves a check, so it gets less than a command does: no workspace, no network and no secrets."""
    if not (script := script_in(files)):
        return CheckResult("absent")
    from famulus.hosts import run as commands
    from famulus.hosts.local import LocalHost

    bare = dataclasses.replace(config, settings=replace(config.settings, terminal=TerminalSettings(network=False)))
    interpreter = "python3 " if script.endswith(".py") else "" if files[script].startswith(b"#!") else "bash -e "
    with tempfile.TemporaryDirectory(prefix="famulus-check-", ignore_cleanup_errors=True) as scratch:
        await asyncio.to_thread(write_files, Path(scratch), {}, files)
        async with aclosing(LocalHost(bare, scratch)) as host:
            if not host.protection.confined:
                return CheckResult("no sandbox")
            env = dict.fromkeys(("HERMES_SKILL_DIR", "FAMULUS_SKILL_DIR"), host.workspace)
            command = Command(interpreter + shlex.join([f"./{script}", *arguments]), env=env)
            finished = await commands.run(host, command, timeout=SECONDS, limit=_OUTPUT)
    ending = f"took over {SECONDS} seconds" if finished.timed_out else f"exited with {finished.exit_code}"
    return CheckResult("failed" if finished.exit_code else "passed", f"{script} {ending}.\n{finished.text}".strip())
