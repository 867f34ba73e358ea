"""Commands about the program and its home."""

import asyncio
import subprocess
import sys

from famulus.core.errors import FamulusError
from famulus.core.version import __version__
from famulus.engine.commands import Invocation, command
from famulus.engine.engine import Engine
from famulus.engine.registry import Registry
from famulus.support.text import fenced

_SECONDS = 300


@command("version")
async def version(call: Invocation) -> str:
    """Show the version of Famulus."""
    return f"Famulus {__version__}"


@command("profile")
async def profile(call: Invocation) -> str:
    """Show which profile answers here."""
    home = call.engine.config.home
    place = f", in `{home.root}`" if call.principal.has_owner_rights else ""
    return f"This is the profile '{home.profile}'{place}."


@command("update", owner_only=True, private=True)
async def update(call: Invocation) -> str:
    """Look for a newer version. Installing it stops Famulus, so that is done with `famulus update`."""
    return await _output_of(call.engine, "update", "--check")


@command("debug", aliases=("doctor",), owner_only=True, private=True)
async def debug(call: Invocation) -> str:
    """Show what is wrong in the home, and the latest warnings and errors."""
    findings = await _output_of(call.engine, "doctor", "--offline")
    return f"{fenced(findings)}\n{fenced(await _output_of(call.engine, 'logs', 'errors', '-n', '5'))}"


async def _output_of(engine: Engine, *arguments: str) -> str:
    config = engine.config
    env = {name: value for name, value in config.env.items() if name not in config.private}
    try:
        done = await asyncio.to_thread(
            subprocess.run,
            [sys.executable, "-P", "-m", "famulus", "-p", config.home.profile, *arguments],
            env=env | {"FAMULUS_HOME": str(config.home.base)},
            input=b"",
            capture_output=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise FamulusError(f"`famulus {' '.join(arguments)}` took over {_SECONDS} seconds.") from None
    return engine.redactor.redact((done.stdout + done.stderr).decode(errors="replace").strip())[-6000:]


def register(registry: Registry) -> None:
    registry.add(version, profile, update, debug)
