"""A job's script: a file of the owner's in `scripts/`, run on the job's host like any command."""

import codecs
import json
import posixpath
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError
from famulus.core.host import Command, Host
from famulus.hosts.run import run
from famulus.support.text import did_you_mean, read_text, unix_lines

OUTPUT_LIMIT = 2**20
_ERROR_TAIL = 1000
_TRY_LATER = 75  # EX_TEMPFAIL
_NO_CONNECTION = re.compile(
    r"could not resolve|name resolution|name or service not known|network is unreachable|no route to host"
    r"|connection (refused|reset|timed out)|(failed to|could ?n.t) connect|(operation|read) timed out"
    r"|(error|status|response):? (429|50[0234])\b|\b(429|50[0234]) (server|client) error|no space left on device",
    re.IGNORECASE,
)


class PassingFailure(FamulusError):
    """The next run may well succeed, with nobody's help."""


def locate(config: Config, script: str) -> str:
    """Its path within `scripts/`."""
    folder = config.home.scripts
    path = Path(posixpath.normpath(folder / posixpath.expanduser(script)))
    if not path.is_relative_to(folder):
        raise BadInput(f"A job's script must be in {folder}, and '{script}' is not. Copy it there.")
    if not posixpath.isfile(path):
        hint = did_you_mean(script, (file.name for file in folder.glob("*")))
        raise BadInput(f"There is no script {path}.{hint} That folder is filled by hand: the agent cannot write to it.")
    return str(path.relative_to(folder))


def source(config: Config, script: str) -> str:
    """Empty if there is none, or it cannot be read."""
    with suppress(BadInput):
        return read_text(config.home.scripts / locate(config, script)) if script else ""
    return ""


async def run_script(config: Config, host: Host, script: str, complained: Callable[[str], None]) -> str:
    """What it printed. Raises unless it succeeded. Either way, `complained` is given its standard error.

    `config` serves whomever `host` is for.
    """
    name = locate(config, script)
    if config.is_owners:
        path = posixpath.join(await host.expose(str(config.home.scripts)), name)
        line, stdin = shlex.join([*_interpreter(config, host, name), path]), b""
    else:  # their sandbox must not show the owner's scripts
        line = 'eval "$(cat)"' if is_shell(name) else shlex.join([*_interpreter(config, host, name), "-"])
        stdin = read_text(config.home.scripts / name).encode()
    seconds = config.settings.cron.script_timeout_seconds
    done = await run(host, Command(line, merge_stderr=False), timeout=seconds, stdin=stdin, limit=OUTPUT_LIMIT)
    complained(_text(done.errors))
    if done.timed_out:
        raise FamulusError(f"The script {name} was stopped after {seconds:g} seconds (cron.script_timeout_seconds).")
    if done.exit_code:
        said = _text(done.errors or done.output)[-_ERROR_TAIL:]
        failure = PassingFailure if done.exit_code == _TRY_LATER or _NO_CONNECTION.search(said) else FamulusError
        raise failure(f"The script {name} exited with code {done.exit_code}.\n{said}".strip())
    return _text(done.output)


def wakes_agent(output: str) -> bool:
    """False when the last line is `{"wakeAgent": false}`."""
    with suppress(ValueError, RecursionError):
        last = json.loads(output.rpartition("\n")[2])
        return not (isinstance(last, dict) and last.get("wakeAgent") is False)
    return True


def is_shell(name: str) -> bool:
    return name.lower().endswith((".sh", ".bash"))


def _interpreter(config: Config, host: Host, name: str) -> list[str]:
    if not is_shell(name):
        lacks_python = host.name == "local" and not shutil.which("python3", path=config.env.get("PATH"))
        return [sys.executable if lacks_python else "python3"]
    with (path := config.home.scripts / name).open("rb") as file:
        first_line = file.readline(1000)
    from_windows = first_line.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE)) or first_line.endswith(b"\r\n")
    return ["bash", "-c", read_text(path)] if from_windows else ["bash"]  # bash reads neither a BOM nor CRLF


def _text(data: bytes) -> str:
    return unix_lines(data.decode(errors="replace")).strip()
