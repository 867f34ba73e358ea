"""Choose the model, or list those on offer."""

import asyncio
from contextlib import aclosing

import click

from famulus.core.settings.model import ModelChoice
from famulus.models.probe import ModelInfo
from famulus.ui.cli.context import current_config
from famulus.ui.cli.output import interactive, json_option, print_json, print_listing, say
from famulus.ui.models.lookup import catalog_for, router_for
from famulus.ui.models.selection import adopt, tell


class _NameOrVerb(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """`famulus model openai:gpt-5` is short for `set`."""
        is_name = args[0] not in self.commands and any(mark in args[0] for mark in ":/-.")
        return super().resolve_command(ctx, ["set", *args] if is_name else args)


@click.group(cls=_NameOrVerb, invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """Choose the model. It asks at a terminal, and otherwise prints the current one."""
    if ctx.invoked_subcommand:
        return
    if not interactive():
        ctx.invoke(show)
        return
    from famulus.ui.models.pricing import offer_price
    from famulus.ui.models.questions import ask_for_model

    config = current_config()
    if current := config.settings.model.default:
        tell(f"The model is {current}. Ctrl+C keeps it.")
    offer_price(asyncio.run(ask_for_model(config)))


@command.command()
@json_option
def show(as_json: bool) -> None:
    """Print the current model."""
    route = router_for(current_config()).main()
    if as_json:
        print_json({"id": route.id, "provider": route.provider_id, "model": route.model, "base_url": route.base_url})
    else:
        say(route.id)


@command.command("list")
@click.argument("provider", default="")
@json_option
def list_(provider: str, as_json: bool) -> None:
    """Ask a provider, or the current one, for its models."""

    async def listed() -> list[ModelInfo]:
        async with aclosing(catalog_for(current_config())) as catalog:
            return await catalog.list_models(provider)

    print_listing(asyncio.run(listed()), ("id", "window"), as_json=as_json, empty="No models are on offer.")


@command.command("set")
@click.argument("name", metavar="[PROVIDER:]MODEL")
@click.option("--base-url", default="", help="The server's address, when it is not the provider's usual one.")
@click.option("--no-check", is_flag=True, help="Save it without sending a request first.")
def set_(name: str, base_url: str, no_check: bool) -> None:
    """Try a model with one small request, and save it."""
    config = current_config()
    route = router_for(config).typed(name, base_url)
    asyncio.run(adopt(config, ModelChoice(route.provider_id, route.model, base_url), check=not no_check))


@command.command()
@click.argument("source", metavar="[REPO_OR_PATH]", default="")
def local(source: str) -> None:
    """Run a model on this machine, with llama.cpp.

    Give a GGUF file, or a Hugging Face repository as OWNER/NAME[:QUANTISATION]. With neither, a model that suits
    this machine's memory and speed is downloaded.
    """
    from famulus.ui.models.local import set_up_local, warm_in_background

    warm_in_background(asyncio.run(set_up_local(current_config(), source)))
