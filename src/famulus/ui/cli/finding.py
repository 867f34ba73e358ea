"""Finding a command by its name: in a file of its own, among the features' operations, or among the plugins'."""

import importlib
import re
from functools import partial
from pathlib import Path
from typing import Any

import click

from famulus.core.errors import FamulusError
from famulus.ui.cli.frame import DEBUG, PROFILE, REGISTRY, Verbs, add_shared_options, explain

_COMMANDS = Path(__file__).with_name("commands")
_FEATURES = Path(__file__).parents[2] / "features"
_OPERATION = re.compile(r'^@operation\(\s*"([\w-]+)', re.MULTILINE)
# Commands of Hermes Agent's that have no namesake here.
_INSTEAD = {
    "bundles": "To load several skills at once, use: famulus -s A,B",
    "kanban": "For work in the background, see `famulus cron`, and /goal and /background in a conversation.",
    "moa": "`famulus fallback` sets the models that take over, and `delegation.model` that of subagents.",
    "project": "A project is a folder: start Famulus in it, with -w for a git worktree.",
    "proxy": "The gateway serves an OpenAI-compatible API when API_SERVER_ENABLED is set.",
    "security": "See `famulus doctor`, `famulus audit` and `famulus skills audit`.",
    "serve": "Use `famulus gateway run`, or `famulus dashboard --no-open`.",
    "version": "Use `famulus --version`.",
}


class Frame(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_summaries())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = None
        if file := _files().get(cmd_name):
            command = importlib.import_module(f"famulus.ui.cli.commands.{file.stem}").command
        if features := [feature for feature, source in _sources().items() if cmd_name in _OPERATION.findall(source)]:
            from famulus.features.operations import declared_in
            from famulus.ui.cli.operations import command_for

            command = command_for(cmd_name, (part for each in features for part in declared_in(each)), command)
        if not command:
            return _from_plugins(cmd_name, ctx)
        if isinstance(command, Verbs):
            command.with_plugins = partial(_from_plugins, cmd_name)
        add_shared_options(command, hidden=True)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if command := self.get_command(ctx, args[0]):
            return args[0], command, args[1:]
        if not args[0].startswith("-") and not ctx.resilient_parsing:
            from famulus.support.text import did_you_mean

            hint = did_you_mean(args[0], _summaries()) or ' To ask something, use: famulus -z "..."'
            hint = f" {_INSTEAD[args[0]]}" if args[0] in _INSTEAD else hint
            ctx.fail(f"No such command {args[0]!r}.{hint}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(sorted(_summaries().items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError, EOFError):
            raise
        except Exception as error:
            if ctx.meta.get(DEBUG):
                raise
            from famulus.ui.cli.output import printable

            raise click.ClickException(printable(explain(error))) from error


def _from_plugins(name: str, ctx: click.Context) -> click.Command | None:
    """Plugins are only loaded for a name that Famulus does not know."""
    if ctx.resilient_parsing or name.startswith("-"):
        return None
    from famulus.app.compose import build_registry
    from famulus.config import load_config
    from famulus.engine.operation import Group, Operation
    from famulus.ui.cli.operations import command_for

    try:
        registry = ctx.meta[REGISTRY] = build_registry(load_config(profile=ctx.meta.get(PROFILE, "")))
    except FamulusError:
        return None  # most likely a typo, and the broken config is for a real command to report
    if command := command_for(name, [*registry.all(Operation).values(), *registry.all(Group).values()], None):
        add_shared_options(command, hidden=True)
    return command


def _sources() -> dict[str, str]:
    """Each feature's `operations.py` as text, so that only the one that is asked for is imported."""
    return {file.parent.name: file.read_text(encoding="utf-8") for file in _FEATURES.glob("*/operations.py")}


def _summaries() -> dict[str, str]:
    """That of a command of operations is its group's first sentence, or else its first operation's."""
    summaries = {name: _summary(file) for name, file in _files().items()}
    for source in _sources().values():
        for name in set(_OPERATION.findall(source)) - summaries.keys():
            about = re.search(rf'Group\(\s*"{name}",\s*"(.*?)[."]', source)
            about = about or re.search(rf'@operation\(\s*"{name}[ "](?s:.*?)"""(.*?)[."\n]', source)
            summaries[name] = f"{about[1]}." if about else ""
    return summaries


def _files() -> dict[str, Path]:
    return {file.stem.rstrip("_").replace("_", "-"): file for file in _COMMANDS.glob("[a-z]*.py")}


def _summary(file: Path) -> str:
    return file.read_text(encoding="utf-8").partition("\n")[0].strip('"')
