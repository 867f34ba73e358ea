"""List your shell and Python hooks."""

import click

from famulus.engine.engine import Engine
from famulus.features.hooks.user_hooks import UserHooks
from famulus.ui.cli.context import pass_engine
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import json_option, print_listing, warn


@click.group(cls=Verbs, default="list")
def command() -> None:
    """List your shell and Python hooks."""


@command.command("list")
@json_option
@pass_engine
async def list_(engine: Engine, as_json: bool) -> None:
    """List the hooks, and any that cannot work."""
    found = engine.shared(UserHooks)
    rows = [{"name": hook.name, "events": hook.events, "matcher": hook.matcher} for hook in found.hooks]
    print_listing(rows, ("name", "events", "matcher"), as_json=as_json, empty="No hooks.")
    for problem in found.problems:
        warn(problem)
