"""Seeing and changing the settings of a running Famulus.

`famulus config` is written by hand on the same `edits`, because it must work when no engine can start.
"""

import asyncio
import re
from typing import Annotated

from famulus.config.checks import KeyPath, Rule
from famulus.config.schema import resolve_key
from famulus.config.viewing import hidden, typed_value
from famulus.core.errors import BadInput, Refused
from famulus.engine.operation import Caller, Option, Result, operation
from famulus.features.settings import edits
from famulus.features.settings.checks import settings_rule
from famulus.features.settings.following import ConfigFollower
from famulus.safety.secrets import PASTED
from famulus.support.yaml import dump_yaml

_ELSEWHERE = "Use the dashboard, or `famulus config` in a shell."


@operation("config show", effect="read", default=True)
async def show(caller: Caller, *, everything: Annotated[bool, "The defaults too.", Option("--all")] = False) -> Result:
    """Show the settings that differ from their defaults."""
    data = edits.in_force(caller.engine.config, everything=everything)
    return Result(data=data, quoted=f"# {caller.engine.config.home.config}\n{dump_yaml(data)}", syntax="yaml")


@operation("config get", effect="read")
async def get(caller: Caller, key: str) -> Result:
    """Show the value in force."""
    value = edits.value_of(caller.engine.config, key)
    return Result(data=value, quoted=dump_yaml({key: value}), syntax="yaml")


def _check_change(caller: Caller, key: str, value: str | None = None) -> None:
    """A chat's history is kept on someone else's servers, so it is no place for a secret."""
    if edits.is_variable(key):
        if caller.chat:
            raise Refused(f"Variables hold secrets, so they cannot be changed from a chat. {_ELSEWHERE}")
    elif value is not None:
        typed = typed_value(key, _with_references(value))
        if caller.chat and _holds_secret(caller, resolve_key(key)[0], typed):
            raise Refused(f"Not saved: that holds a secret, so delete it from this chat. {_ELSEWHERE}")


def _with_references(value: str) -> str:
    """A key that was pasted into a message is in `.env` by now, and only its name is left here."""
    return re.sub(rf"\$({PASTED}\w+)", r"${\1}", value)


def _holds_secret(caller: Caller, path: KeyPath, value: object) -> bool:
    for key in reversed(path):  # a header is known for one by the section that it is in
        value = {key: value}
    text = dump_yaml(value)
    return hidden(caller.engine.config, "", value) != value or caller.engine.redactor.redact(text) != text


@operation("config set", effect="widen", private=True, check=_check_change)
async def set_(caller: Caller, key: str, value: str) -> Result:
    """Change one value, keeping the file's comments."""
    config = caller.engine.config
    value = value if edits.is_variable(key) else _with_references(value)
    said = await asyncio.to_thread(edits.change, config.home, key, value, _rule(caller), shown_by=config)
    return await _take_up(caller, said)


@operation("config unset", effect="widen", private=True, check=_check_change)
async def unset(caller: Caller, key: str) -> Result:
    """Return a setting to its default, or remove a variable."""
    return await _take_up(caller, await asyncio.to_thread(edits.remove, caller.engine.config.home, key, _rule(caller)))


@operation("config reload", effect="change", private=True)
async def reload(caller: Caller) -> Result:
    """Read config.yaml and .env again."""
    await caller.engine.shared(ConfigFollower).reload()
    said = "A running Famulus reads the files again by itself." if caller.way == "shell" else "Reloaded."
    return Result(said, warnings=caller.engine.config.warnings)


def _rule(caller: Caller) -> Rule:
    return settings_rule(lambda _: caller.engine.registry)


async def _take_up(caller: Caller, said: str) -> Result:
    """The change is saved even if another fault in the file keeps it from being used."""
    try:
        return Result(said, warnings=(await reload(caller)).warnings)
    except BadInput as error:
        return Result(said, warnings=[f"It is not in use yet. {error}"])
