"""Installing the gateway as a service that has all it needs, and seeing it start."""

import os

import click

from famulus.core.errors import Refused
from famulus.gateway.connecting import keep_running
from famulus.gateway.variables import Shortfall, shortfalls
from famulus.ui.cli.context import current_config, with_engine
from famulus.ui.cli.output import say, warn


def install_service(*, asks: bool) -> None:
    def save_variables() -> None:
        for shortfall in with_engine(shortfalls):
            _make_up(shortfall, asks=asks)

    health, manager = keep_running(current_config().home, os.environ, save_variables)
    say(f"Installed {manager.file}.")
    say(f"The gateway is running (process {health.pid}). {manager.advice}".strip())


def _make_up(shortfall: Shortfall, *, asks: bool) -> None:
    file, names = shortfall.home.env, ", ".join(shortfall.unsaved)
    if shortfall.different:
        warn(
            f"This shell has other values than {file} for {', '.join(shortfall.different)}. The service uses the file."
        )
    if not names:
        return
    question = f"A service does not see this shell's variables. Save {names} in {file}?"
    if not asks or click.confirm(question, default=True, err=True):
        shortfall.save()
        say(f"Saved {names} in {file}, where the service can see {'them' if len(shortfall.unsaved) > 1 else 'it'}.")
    elif shortfall.stops_model:
        raise Refused("It could not reach the model, so it was not installed. `famulus gateway start` keeps them.")
    else:
        warn(f"The service will have to do without {names}.")
