"""Seeing and changing the settings and the tools from inside a conversation."""

import asyncio

from famulus.config import set_setting
from famulus.config.viewing import setting_value, settings_data, typed_value
from famulus.engine.commands import Invocation, command
from famulus.engine.plugins import find_plugins
from famulus.engine.registry import Registry
from famulus.features.settings.following import ConfigFollower
from famulus.features.settings.toolsets import list_toolsets
from famulus.support.text import fenced, one_line
from famulus.support.yaml import dump_yaml


@command("config", usage="[key [value]]", only_on="terminal", owner_only=True)
async def config(call: Invocation) -> str:
    """Show the settings, or show or change one."""
    words = call.argument.removeprefix("get ").removeprefix("set ").split(maxsplit=1)
    if words in ([], ["show"]):
        shown = dump_yaml(settings_data(call.engine.config, everything=False))
        return fenced(f"# {call.engine.config.home.config}\n{shown}", "yaml")
    key, said = words[0], ""
    if words[1:]:
        await asyncio.to_thread(set_setting, call.engine.config.home, key, typed_value(key, words[1]))
        said = await _reload(call)
    return f"{fenced(dump_yaml({key: setting_value(call.engine.config, key)}), 'yaml')}\n{said}".strip()


@command("reload", only_on="terminal", owner_only=True)
async def reload(call: Invocation) -> str:
    """Read config.yaml and .env again."""
    return await _reload(call) or "Reloaded."


async def _reload(call: Invocation) -> str:
    """Any warnings, as a list."""
    await call.engine.shared(ConfigFollower).reload()
    return "\n".join(f"- {warning}" for warning in call.engine.config.warnings)


@command("tools", aliases=("toolsets",))
async def tools(call: Invocation) -> str:
    """List the toolsets, and what the missing ones need."""
    return "\n".join(
        f"- **{toolset.name}** ({toolset.state}): {one_line(', '.join(toolset.tools), 90)}. {toolset.note}".rstrip()
        for toolset in await list_toolsets(call.session)
    )


@command("plugins", owner_only=True)
async def plugins(call: Invocation) -> str:
    """List the plugins."""
    found = find_plugins(call.engine.config, everything=True)
    lines = [f"- {plugin.name} ({'on' if plugin.enabled else 'off'})" for plugin in found]
    return "\n".join(lines + call.engine.registry.problems) or "No plugins. `famulus plugins install` adds one."


def register(registry: Registry) -> None:
    registry.add(config, reload)
    registry.add(tools, plugins)
