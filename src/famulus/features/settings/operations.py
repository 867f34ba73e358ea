"""Seeing and changing the settings of a running Famulus.

`famulus config` is written by hand on the same `edits`, because it must work when no engine can start.
"""

import asyncio

from famulus.config.checks import Rule
from famulus.config.viewing import settings_data
from famulus.core.errors import BadInput, Refused
from famulus.engine.operation import Caller, Result, operation
from famulus.features.settings import edits
from famulus.features.settings.checks import settings_rule
from famulus.features.settings.following import ConfigFollower
from famulus.support.yaml import dump_yaml


@operation("config show", effect="read", default=True)
async def show(caller: Caller) -> Result:
    """Show the settings that differ from their defaults."""
    _refuse_in_chats(caller)
    data = settings_data(caller.engine.config, everything=False)
    return Result(data=data, quoted=f"# {caller.engine.config.home.config}\n{dump_yaml(data)}", syntax="yaml")


@operation("config get", effect="read")
async def get(caller: Caller, key: str) -> Result:
    """Show the value in force."""
    _refuse_in_chats(caller)
    value = edits.value_of(caller.engine.config, key)
    return Result(data=value, quoted=dump_yaml({key: value}), syntax="yaml")


@operation("config set", effect="widen")
async def set_(caller: Caller, key: str, value: str) -> Result:
    """Change one value, keeping the file's comments."""
    _refuse_in_chats(caller)
    config = caller.engine.config
    said = await asyncio.to_thread(edits.change, config.home, key, value, _rule(caller), shown_by=config)
    return await _take_up(caller, said)


@operation("config unset", effect="widen")
async def unset(caller: Caller, key: str) -> Result:
    """Return a setting to its default, or remove a variable."""
    _refuse_in_chats(caller)
    return await _take_up(caller, await asyncio.to_thread(edits.remove, caller.engine.config.home, key, _rule(caller)))


@operation("config reload", effect="change")
async def reload(caller: Caller) -> Result:
    """Read config.yaml and .env again."""
    _refuse_in_chats(caller)
    await caller.engine.shared(ConfigFollower).reload()
    said = "A running Famulus reads the files again by itself." if caller.way == "shell" else "Reloaded."
    return Result(said, warnings=caller.engine.config.warnings)


def _refuse_in_chats(caller: Caller) -> None:
    if caller.chat:
        raise Refused("The settings can only be seen and changed in a terminal or on the dashboard.")


def _rule(caller: Caller) -> Rule:
    return settings_rule(lambda _: caller.engine.registry)


async def _take_up(caller: Caller, said: str) -> Result:
    """The change is saved even if another fault in the file keeps it from being used."""
    try:
        return Result(said, warnings=(await reload(caller)).warnings)
    except BadInput as error:
        return Result(said, warnings=[f"It is not in use yet. {error}"])
