"""List the providers of models."""

import click

from famulus.ui.cli.context import current_config
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import json_option, print_listing
from famulus.ui.models.lookup import router_for


@click.group(cls=Verbs, default="list")
def command() -> None:
    """List the providers of models."""


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show each provider, its variable, and how many keys are set."""
    router = router_for(current_config())
    rows = [
        {
            "id": provider_id,
            "name": provider.name,
            "protocol": provider.protocol if isinstance(provider.protocol, str) else "plugin",
            "base_url": provider.base_url,
            "key_env": provider.key_env,
            "variable": next(iter(provider.key_env), ""),
            "keys": len(router.keys(provider_id)),
            "sign_in": provider.sign_in is not None,
            "usable": not provider.unusable,
            "note": provider.note,
        }
        for provider_id, provider in sorted(router.providers.items())
    ]
    print_listing(rows, ("id", "name", "variable", "keys", "note"), as_json=as_json)
