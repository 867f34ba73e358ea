"""Manage the models that take over when the main one fails."""

from typing import Any

import click

from famulus.config import set_setting
from famulus.config.editing import read_or_empty, upgraded
from famulus.config.splicing import node_at
from famulus.config.validation import spelt_out
from famulus.core.config import Config
from famulus.core.errors import FamulusError, NotFound
from famulus.core.settings.model import ModelChoice
from famulus.models.routes import Router
from famulus.support.yaml import parse_yaml
from famulus.ui.cli.context import current_config
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import json_option, print_listing, say, warn
from famulus.ui.models.lookup import router_for


@click.group(cls=Verbs, default="list")
def command() -> None:
    """Manage the models that are tried, in order, when the main one fails."""


@command.command()
@click.argument("name", metavar="PROVIDER:MODEL")
@click.option("--base-url", default="", help="The server's address, when it is not the provider's usual one.")
@click.option("--key-env", default="", help="The variable that holds its key.")
def add(name: str, base_url: str, key_env: str) -> None:
    """Add a model to the end of the chain."""
    config = current_config()
    route = router_for(config).typed(name, base_url)
    choice = ModelChoice(route.provider_id, route.model, base_url, key_env=key_env)
    if choice in config.settings.fallback_providers:
        say(f"{route.id} is a fallback already.")
        return
    entry = {"provider": route.provider_id, "model": route.model, "base_url": base_url, "key_env": key_env}
    set_setting(config.home, "fallback_providers", [*_as_written(config), {k: v for k, v in entry.items() if v}])
    say(f"Added {route.id}.")
    if problem := _row(router_for(config), choice)["problem"]:
        warn(problem)


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show the chain."""
    empty = "There are no fallbacks. Add one with `famulus fallback add PROVIDER:MODEL`."
    print_listing(_rows(current_config()), ("number", "id", "base_url", "problem"), as_json=as_json, empty=empty)


@command.command()
@click.argument("which", metavar="NUMBER_OR_MODEL")
def remove(which: str) -> None:
    """Take a model out of the chain."""
    config = current_config()
    row = next((row for row in _rows(config) if which in (str(row["number"]), row["id"], row["model"])), None)
    if row is None:
        raise NotFound(f"'{which}' is not a fallback. `famulus fallback list` shows them.")
    kept = [entry for number, entry in enumerate(_as_written(config), 1) if number != row["number"]]
    set_setting(config.home, "fallback_providers", kept)
    say(f"Removed {row['id']}.")


def _rows(config: Config) -> list[dict[str, Any]]:
    router = router_for(config)
    return [{"number": n, **_row(router, choice)} for n, choice in enumerate(config.settings.fallback_providers, 1)]


def _row(router: Router, choice: ModelChoice) -> dict[str, str]:
    row = {"id": f"{choice.provider}:{choice.model}", "provider": choice.provider, "model": choice.model}
    try:
        route = router.chosen(choice)
    except FamulusError as error:
        return {**row, "base_url": choice.base_url, "problem": str(error)}
    problem = f"It has no key yet. Run `famulus auth add {route.provider_id}`." if route.lacks_key else ""
    return {**row, "id": route.id, "base_url": route.base_url, "problem": problem}


def _as_written(config: Config) -> list[Any]:
    """From the file, as the settings hold the secrets that its `${...}` stand for."""
    path = config.home.config
    node = node_at(parse_yaml(upgraded(read_or_empty(path), path), path), ("fallback_providers",))
    return (node and spelt_out(node, tuple[ModelChoice, ...]).plain()) or []
