"""What all commands have in common: a default verb, the shared options, and failures put into words."""

from collections.abc import Callable
from typing import Any

import click

from famulus.core.errors import FamulusError

PROFILE, DEBUG, REGISTRY = "famulus.profile", "famulus.debug", "famulus.registry"


class Verbs(click.Group):
    """A command with verbs, of which `default` runs when none is given. Plugins' operations can add more."""

    def __init__(self, name: str, default: str = "", **settings: Any) -> None:
        super().__init__(name, invoke_without_command=True, **settings)
        self.default = default
        self.with_plugins: Callable[[click.Context], click.Command | None] | None = None

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands and self.with_plugins:
            whole = self.with_plugins(ctx)
            return whole.commands.get(cmd_name) if isinstance(whole, click.Group) else None
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        if ctx.params.pop("as_json", False):
            ctx.default_map = {verb: {"as_json": True} for verb in self.commands}
        result = super().invoke(ctx)
        if ctx.invoked_subcommand:
            return result
        if not self.default:
            raise click.exceptions.NoArgsIsHelpError(ctx)
        command = self.commands[self.default]
        with command.make_context(self.default, [], ctx) as inner:
            return command.invoke(inner)


def explain(error: BaseException) -> str:
    """What to tell a person in place of a traceback."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, FamulusError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    import logging

    if (log := logging.getLogger("famulus")).hasHandlers():
        log.error("Unexpected failure", exc_info=error)
    return f"{type(error).__name__}: {error}. This is a bug in Famulus; --debug shows where."


def add_shared_options(command: click.Command, *, hidden: bool) -> None:
    """`-p` and `--debug` work before or after any subcommand, unless it has its own use for the name."""
    taken = {name for parameter in command.params for name in parameter.opts}

    def add(key: str, *names: str, **settings: Any) -> None:
        def remember(ctx: click.Context, _: click.Parameter, value: object) -> None:
            if value:
                ctx.meta[key] = value

        if names[-1] not in taken:
            free = [name for name in names if name not in taken]
            command.params.append(click.Option(free, expose_value=False, callback=remember, hidden=hidden, **settings))

    add(PROFILE, "-p", "--profile", metavar="NAME", help="Use another profile's home.")
    add(DEBUG, "--debug", is_flag=True, help="Show tracebacks, and log in detail.")
    for subcommand in getattr(command, "commands", {}).values():
        add_shared_options(subcommand, hidden=True)
