"""A secret's value may name an entry of a password manager, which is asked when the value is about to be sent."""

import asyncio
import os
import shutil
import time
from collections.abc import Sequence
from subprocess import DEVNULL, PIPE

from famulus.core.errors import Refused
from famulus.engine.engine import Engine
from famulus.hosts.environment import trusted_path
from famulus.support.text import one_line

_KEPT_SECONDS = 300
_ANSWER_SECONDS = 60
"""Time to touch a key or type a master password."""


def command_for(value: str) -> list[str]:
    """What prints the secret. Empty for a value that is the secret itself."""
    match value.partition("://"):
        case "op", "://", entry if entry:
            return ["op", "read", "--no-newline", value]
        case "bw", "://", entry if entry:
            return ["bw", "--nointeraction", "get", "password", "--", entry]
        case "pass", "://", entry if entry:
            return ["pass", "show", "--", entry]
    return []


class PasswordManagers:
    """Get it with `engine.shared`. What they answer stays in memory, and is asked for again after some minutes."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._kept: dict[str, tuple[float, str]] = {}
        self._one_at_a_time = asyncio.Lock()

    def known(self, value: str) -> str:
        """The secret as it was last read, for masking, which is not worth unlocking a vault for."""
        return self._kept.get(value, (0, value))[1]

    async def resolve(self, name: str, value: str, *, writable: Sequence[str]) -> str:
        """They run outside the sandbox, so no program is taken from a folder that commands can write to."""
        if not (command := command_for(value)):
            return value
        async with self._one_at_a_time:
            until, secret = self._kept.get(value, (0, ""))
            if time.monotonic() >= until:
                secret = await self._ask(name, command, writable)
                self._kept[value] = time.monotonic() + _KEPT_SECONDS, secret
            return secret

    async def _ask(self, name: str, command: list[str], writable: Sequence[str]) -> str:
        config, failed = self._engine.config, f"The secret {name} could not be read with `{command[0]}`"
        path = trusted_path(config.env.get("PATH", os.defpath), writable)
        if not (program := shutil.which(command[0], path=path)):
            raise Refused(f"{failed}: it is not installed. Tell the user.")
        process = await asyncio.create_subprocess_exec(
            program, *command[1:], cwd="/", env={**config.env, "PATH": path}, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
        )
        try:
            output, errors = await asyncio.wait_for(process.communicate(), _ANSWER_SECONDS)
        except TimeoutError:
            raise Refused(f"{failed}: it did not answer in time. The user may have to unlock it.") from None
        finally:
            if process.returncode is None:
                process.kill()
        secret = output.decode(errors="replace").partition("\n")[0].removesuffix("\r")  # `pass` keeps notes below
        if process.returncode or not secret or not secret.isprintable():
            why = one_line(errors.decode(errors="replace"), 200) or "it gave no value"
            raise Refused(f"{failed}: {self._engine.redactor.redact(why)}. Tell the user.")
        return secret
