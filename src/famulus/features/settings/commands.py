"""Seeing and changing the settings and the tools from inside a conversation."""

from contextlib import suppress

from msgspec.structs import replace

from famulus.core.errors import NotFound
from famulus.engine.commands import Invocation, command
from famulus.engine.operation import Caller
from famulus.engine.plugins import find_plugins
from famulus.engine.registry import Registry
from famulus.features.operations.slash import as_markdown
from famulus.features.settings import operations
from famulus.features.settings.toolsets import list_toolsets
from famulus.support.text import one_line


@command("config", usage="[key [value]]", owner_only=True, private=True)
async def config(call: Invocation) -> str:
    """Show the settings, or show or change one. `/config unset KEY` returns one to its default."""
    caller = Caller.in_conversation(call.session, call.input, "slash")
    match call.argument.removeprefix("get ").removeprefix("set ").split(maxsplit=1):
        case [] | ["show"]:
            return as_markdown(await operations.show(caller))
        case ["--all" | "—all"] | ["show", "--all" | "—all"]:
            return as_markdown(await operations.show(caller, everything=True))
        case ["reload"]:
            return as_markdown(await operations.reload(caller))
        case ["unset", key]:
            return as_markdown(await operations.unset(caller, key))
        case [key, value]:
            saved = await operations.set_(caller, key, value)
            return as_markdown(replace(saved, quoted=await _in_force(caller, key), syntax="yaml"))
        case words:
            return as_markdown(await operations.get(caller, words[0]))


async def _in_force(caller: Caller, key: str) -> str:
    """Nothing for a key that safe mode leaves out, or whose section is only half set."""
    with suppress(NotFound):
        return (await operations.get(caller, key)).quoted
    return ""


@command("reload", only_on="terminal", owner_only=True)
async def reload(call: Invocation) -> str:
    """Read config.yaml and .env again."""
    return as_markdown(await operations.reload(Caller.in_conversation(call.session, call.input, "slash")))


@command("tools", aliases=("toolsets",))
async def tools(call: Invocation) -> str:
    """List the toolsets, and what the missing ones need."""
    return "\n".join(
        f"- **{toolset.name}** ({toolset.state}): {one_line(', '.join(toolset.tools), 90)}. {toolset.note}".rstrip()
        for toolset in await list_toolsets(call.session)
    )


@command("plugins", owner_only=True, private=True)
async def plugins(call: Invocation) -> str:
    """List the plugins."""
    found = find_plugins(call.engine.config, everything=True)
    lines = [f"- {plugin.name} ({'on' if plugin.enabled else 'off'})" for plugin in found]
    return "\n".join(lines + call.engine.registry.problems) or "No plugins. `famulus plugins install` adds one."


def register(registry: Registry) -> None:
    registry.add(config, reload)
    registry.add(tools, plugins)
