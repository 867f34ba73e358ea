"""List toolsets, and switch them on or off."""

import click

from famulus.config import set_setting
from famulus.core.errors import NotFound
from famulus.engine.engine import Engine
from famulus.features.settings.toolsets import Toolset, list_toolsets
from famulus.support.text import did_you_mean, one_line
from famulus.ui.cli.context import current_config, with_engine
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import json_option, print_json, print_table, say

_platform_option = click.option("--platform", default="", help="Only there: cli, cron, telegram...")


@click.group(cls=Verbs, default="list")
def command() -> None:
    """List toolsets, and switch them on or off."""


@command.command("list")
@_platform_option
@json_option
def list_(platform: str, as_json: bool) -> None:
    """List the toolsets, and what the missing ones need."""
    toolsets = _toolsets(platform)
    if as_json:
        print_json(toolsets)
        return
    print_table(("TOOLSET", "STATE", "TOOLS"), ((t.name, t.state, one_line(", ".join(t.tools), 90)) for t in toolsets))
    for toolset in toolsets:
        if toolset.note:
            say(f"\n{toolset.name}: {toolset.note}")


@command.command()
@click.argument("names", nargs=-1, required=True)
@_platform_option
def enable(names: tuple[str, ...], platform: str) -> None:
    """Offer these toolsets or tools."""
    toolsets, config = _checked(names, platform), current_config()
    off, only = config.settings.agent.disabled_toolsets, config.settings.platform_toolsets.get(platform)
    for toolset in toolsets:
        if toolset.name in off and toolset.name not in names and set(toolset.tools) & set(names):
            raise NotFound(f"The whole toolset {toolset.name} is off. First run: famulus tools enable {toolset.name}")
    if still_off := [name for name in names if name in off]:
        if platform:
            raise NotFound(f"{still_off[0]} is off everywhere. First run: famulus tools enable {still_off[0]}")
        set_setting(config.home, "agent.disabled_toolsets", [name for name in off if name not in names])
    if only is not None:
        set_setting(config.home, f"platform_toolsets.{platform}", list(dict.fromkeys((*only, *names))))
    say(f"On for new conversations: {', '.join(names)}.")
    for toolset in toolsets:
        if toolset.name in names and toolset.note:
            say(toolset.note)


@command.command()
@click.argument("names", nargs=-1, required=True)
@_platform_option
def disable(names: tuple[str, ...], platform: str) -> None:
    """Stop offering these toolsets or tools."""
    toolsets, config = _checked(names, platform), current_config()
    if platform:
        kept = []
        for toolset in toolsets:
            if toolset.state != "off" and toolset.name not in names:
                tools = [tool for tool in toolset.tools if tool not in names and tool not in toolset.switched_off]
                kept += [toolset.name] if tools == toolset.tools else tools
        set_setting(config.home, f"platform_toolsets.{platform}", kept)
    else:
        off = config.settings.agent.disabled_toolsets
        set_setting(config.home, "agent.disabled_toolsets", list(dict.fromkeys((*off, *names))))
    say(f"Off{f' on {platform}' if platform else ''}: {', '.join(names)}.")


def _toolsets(platform: str) -> list[Toolset]:
    async def gather(engine: Engine) -> list[Toolset]:
        return await list_toolsets(engine.draft_session(platform or "cli"))

    return with_engine(gather)


def _checked(names: tuple[str, ...], platform: str) -> list[Toolset]:
    toolsets = _toolsets(platform)
    known = [name for toolset in toolsets for name in (toolset.name, *toolset.tools)]
    for name in names:
        if name not in known:
            raise NotFound(f"There is no toolset '{name}'.{did_you_mean(name, known)} `famulus tools list` shows them.")
    return toolsets
