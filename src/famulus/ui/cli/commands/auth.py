"""Add, list and remove providers' keys and sign-ins."""

import asyncio

import click
from msgspec.structs import replace

from famulus.core.errors import BadInput, NotFound
from famulus.models.vault import Credential, Vault
from famulus.ui.cli.context import current_config
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import checked_key, interactive, json_option, print_listing, read_secret, say, warn
from famulus.ui.models.lookup import router_for


@click.group(cls=Verbs, default="list")
def command() -> None:
    """Manage providers' keys. With several, the next is used when one is refused, limited or out of credit."""


@command.command()
@click.argument("provider")
@click.option("--api-key", default="", help="Leave it out to type the key unseen, or to pipe it in.")
@click.option("--label", default="", help="A name for it.")
@click.option("--sign-in", is_flag=True, help="Sign in with a browser instead.")
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
def add(provider: str, api_key: str, label: str, sign_in: bool, no_browser: bool) -> None:
    """Add a key to a provider's pool, or sign in."""
    config = current_config()
    router = router_for(config)
    row = router.providers[provider := router.provider_id(provider)]
    if row.unusable:
        raise BadInput(f"{row.name} cannot be used. {row.note}")
    if api_key and not row.takes_keys:
        raise BadInput(f"{row.name} takes no key. {row.note}")
    if sign_in or not row.takes_keys:
        from famulus.ui.models.questions import run_sign_in

        if row.sign_in and row.takes_keys and not row.sign_in.client_id_env and not interactive():
            raise BadInput(f"Signing in to {row.name} needs a terminal. Pipe in an API key instead.")
        credential = asyncio.run(run_sign_in(config, row, browser=not no_browser, label=label))
    else:
        credential = Credential(checked_key(api_key or read_secret(f"API key for {row.name}")))
        if credential.key.startswith(row.foreign_keys):
            raise BadInput(f"That is not an API key. {row.note}")
    saved = Vault(config.home).add(provider, replace(credential, label=label or credential.label))
    say(f"Added '{saved.label}' for {row.name} to {config.home.auth}.")


@command.command("list")
@click.argument("provider", default="")
@json_option
def list_(provider: str, as_json: bool) -> None:
    """Show the keys, masked, in the order in which they are tried."""
    config = current_config()
    router, pools = router_for(config), Vault(config.home).read()
    rows = []
    for name in [router.provider_id(provider)] if provider else router.providers:
        variables = [variable for variable in router.providers[name].key_env if config.env.get(variable)]
        keys = [(each, ".env" if each in config.private else "environment", config.env[each]) for each in variables]
        keys += [(each.label, "sign-in" if each.client_id else "auth.json", each.key) for each in pools.get(name, ())]
        rows += [
            {"provider": name, "label": label, "source": source, "key": f"…{key[-4:] if len(key) >= 20 else ''}"}
            for label, source, key in keys
        ]
    empty = "No keys are set. Add one with `famulus auth add PROVIDER`."
    print_listing(rows, ("provider", "label", "source", "key"), as_json=as_json, empty=empty)


@command.command()
@click.argument("provider")
@click.argument("label", default="")
def remove(provider: str, label: str) -> None:
    """Remove a key that was added here, or sign out. LABEL can be left out if there is only one."""
    config = current_config()
    router = router_for(config)
    provider = router.provider_id(provider)
    if label in router.providers[provider].key_env:
        raise BadInput(f"{label} is a variable. Remove it with `famulus config unset {label}`, or in your shell.")
    with Vault(config.home).edit() as pools:
        pool = pools.get(provider, [])
        matches = [each for each in pool if label in ("", each.label)]
        if len(matches) != 1:
            labels = ", ".join(each.label for each in pool)
            raise NotFound(f"Name one of {provider}'s keys: {labels}." if pool else f"No key was added for {provider}.")
        pool.remove(matches[0])
    row, removed = router.providers[provider], matches[0]
    if not (row.sign_in and row.sign_in.revoke_url and removed.refresh_token):
        say(f"Removed '{removed.label}'. The key itself stays valid until you revoke it at the provider.")
        return
    from famulus.models.sign_in import revoke

    say(f"Signed '{removed.label}' out of {row.name}.")
    if not asyncio.run(revoke(config, row.sign_in, removed)):
        warn(f"{row.name} did not confirm it. Disconnect Famulus in your account's settings there.")
