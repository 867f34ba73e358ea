"""This machine's loudspeaker and microphone, through whichever common program is installed."""

import asyncio
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from famulus.core.config import Config
from famulus.core.errors import FamulusError, NotFound
from famulus.hosts.environment import child_environment
from famulus.support.text import one_line

_PLAYERS = ("afplay", "pw-play", "paplay", "aplay -q", "play -q", "ffplay -nodisp -autoexit -loglevel error")
# SoX stops by itself after two seconds of silence.
_RECORDERS = (
    "rec -q -c 1 -b 16 {file} rate 16k trim 0 {seconds} silence 1 0.1 1% 1 2.0 1%",
    "arecord -q -f S16_LE -r 16000 -d {seconds} {file}",
)


def player(config: Config) -> list[str]:
    return _installed(config, _PLAYERS)


async def play(config: Config, wav: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "speech.wav")).write_bytes(wav)
        await _run(config, [*player(config), str(file)])


async def record(config: Config, seconds: int) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "speech.wav")
        await _run(config, [word.format(file=file, seconds=seconds) for word in _installed(config, _RECORDERS)])
        return file.read_bytes()


def _installed(config: Config, commands: tuple[str, ...]) -> list[str]:
    for name, *options in map(str.split, commands):
        if program := shutil.which(name, path=config.env.get("PATH")):
            return [program, *options]
    raise NotFound(f"None of {', '.join(command.split()[0] for command in commands)} is installed. Install SoX.")


async def _run(config: Config, command: list[str]) -> None:
    nothing, pipe = asyncio.subprocess.DEVNULL, asyncio.subprocess.PIPE
    env = child_environment(config)
    process = await asyncio.create_subprocess_exec(*command, stdin=nothing, stdout=nothing, stderr=pipe, env=env)
    try:
        _, complaint = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode:
        raise FamulusError(f"{command[0]} failed: {one_line(complaint.decode(errors='replace'), 200)}")
