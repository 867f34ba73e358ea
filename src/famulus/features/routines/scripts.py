"""What a skill must hold to serve a routine, and how its scripts are run and checked."""

import asyncio
import shlex
from collections.abc import Sequence

from famulus.core.config import Config
from famulus.core.errors import NotFound, Refused
from famulus.features.skills import checks
from famulus.features.skills.files import Files
from famulus.features.skills.library import Library
from famulus.features.skills.proposals import Proposals

RUN, CHECK, ACT = "scripts/run.py", "scripts/check.py", "scripts/act.py"
_OUTPUT = "output-to-check.txt"
_NONSENSE = "Lorem ipsum dolor sit amet."


def command(folder: str, script: str, arguments: Sequence[str]) -> str:
    return shlex.join(["python3", f"{folder}/{script}", *arguments])


async def check(config: Config, files: Files, printed: str) -> checks.CheckResult:
    return await checks.run(config, {**files, _OUTPUT: f"{printed}\n".encode()}, _OUTPUT)


async def prove(config: Config, name: str, files: Files) -> None:
    """Raises unless the skill has its scripts, and a check that can fail."""
    if RUN not in files or checks.script_in(files) != CHECK:
        raise Refused(f"The skill {name} needs {RUN} and {CHECK} to be a routine.")
    status = (await check(config, files, _NONSENSE)).status
    if status == "no sandbox":
        raise Refused("No sandbox works here, so a routine's check could not run.")
    if status == "passed":
        raise Refused(f"{CHECK} of {name} accepts a file that only says '{_NONSENSE}', so it would guard nothing.")


async def revision(config: Config, name: str) -> int:
    """The skill's latest, counting an edit by hand. It is 0 if there never was such a skill."""
    try:
        return (await asyncio.to_thread(Library(config).history, name)).revisions[-1].number
    except NotFound:
        return 0


async def change_waits(config: Config, name: str) -> bool:
    return any(proposal.name == name for proposal in await asyncio.to_thread(Proposals(Library(config)).all))
