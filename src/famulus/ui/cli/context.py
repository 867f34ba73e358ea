"""What a command works with: the home that `-p` chose, its config, and the engine."""

import functools
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import click

from famulus.ui.cli.frame import DEBUG, PROFILE, REGISTRY
from famulus.ui.cli.output import warn

if TYPE_CHECKING:
    from famulus.core.config import Config
    from famulus.core.home import Home
    from famulus.engine.engine import Engine

T = TypeVar("T")


def current_profile() -> str:
    """The name given with `-p`, if any."""
    return str(click.get_current_context().meta.get(PROFILE, ""))


def debugging() -> bool:
    return DEBUG in click.get_current_context().meta


def current_home() -> "Home":
    """For commands that must work while the config is broken."""
    from famulus.config import find_home

    return find_home(None, os.environ, current_profile())


def current_config(*, quiet: bool = False) -> "Config":
    """Read afresh on each call. Its warnings go to stderr, once, unless `quiet`."""
    from famulus.config import load_config

    config = load_config(profile=current_profile())
    shown = click.get_current_context().meta.setdefault("famulus.warnings", set())
    for warning in () if quiet else config.warnings:
        if warning not in shown:
            shown.add(warning)
            warn(warning)
    return config


def with_engine(work: Callable[["Engine"], Awaitable[T]]) -> T:
    """Runs `work` on an open engine for the current config, with logging set up."""
    import asyncio

    from famulus.app.compose import open_engine
    from famulus.app.logs import start_logging

    async def run() -> T:
        async with open_engine(config, registry=registry) as engine:
            return await work(engine)

    registry = click.get_current_context().meta.get(REGISTRY)  # if the plugins had to be loaded to find the command
    start_logging(config := current_config(), debug=debugging())
    return asyncio.run(run())


def pass_engine(function: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """For an async command, which gets the open engine before its parameters."""

    @functools.wraps(function)
    def run(**parameters: object) -> None:
        with_engine(lambda engine: function(engine, **parameters))

    return run
