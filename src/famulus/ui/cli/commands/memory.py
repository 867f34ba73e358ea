"""See, undo and forget what is remembered."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import click

from famulus.config import set_secret, set_setting
from famulus.core.people import OWNER
from famulus.engine.engine import Engine
from famulus.features.memory.provider import MemoryProvider, provider_named
from famulus.features.memory.recall import encoders, meaning
from famulus.journal.search_index import SearchIndex
from famulus.ui.cli.context import current_config, with_engine
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import interactive, say

command = Verbs("memory")  # its other verbs are operations


@command.command()
@click.argument("name", metavar="[embeddings|PROVIDER]", required=False)
@click.option(
    "--model", default=encoders.DEFAULT_EMBEDDER, show_default=True, help="The embedding model's name or folder."
)
@click.option("--reranker", default=encoders.DEFAULT_RERANKER, show_default=True, help="The same, or '' for none.")
def setup(name: str | None, model: str, reranker: str) -> None:
    """Switch on search by meaning, which downloads about 700 MB, or an external provider."""

    async def choices(engine: Engine) -> list[str]:
        return ["embeddings", *engine.registry.all(MemoryProvider)]

    if not name and not interactive():
        raise click.UsageError(f"Say what to set up: {' or '.join(with_engine(choices))}.")
    chosen: str = name or click.prompt("Set up", type=click.Choice(with_engine(choices)))
    if chosen == "embeddings":
        with_engine(lambda engine: _set_up_meaning(engine, model, reranker))
    else:
        with_engine(lambda engine: _set_up(engine, chosen))


async def _set_up_meaning(engine: Engine, model: str, reranker: str) -> None:
    """Nothing is saved until both models have run."""

    def fetch(name: str, load: Callable[[Path], object]) -> str:
        name = encoders.fetch(engine.config, name)
        load(encoders.folder_of(engine.config, name))
        return name

    model = await asyncio.to_thread(fetch, model, encoders.Embedder)
    reranker = reranker and await asyncio.to_thread(fetch, reranker, encoders.Reranker)
    set_setting(engine.config.home, "memory.embeddings", model)
    set_setting(engine.config.home, "memory.reranker", reranker)
    await engine.reconfigure(current_config())
    say("Search by meaning is on. Indexing your conversations; Ctrl+C leaves the rest to the background.")
    await SearchIndex(engine.journal.db).catch_up()
    await engine.shared(meaning.Meaning).catch_up()


async def _set_up(engine: Engine, name: str) -> None:
    """Nothing is saved until a real request has worked."""
    provider, config, key = provider_named(engine, name), engine.config, ""
    if provider.key and not config.env.get(provider.key) and interactive():
        key = click.prompt(provider.key, "", hide_input=True, show_default=False).strip()
        config = replace(config, env={**config.env, provider.key: key})
    async with aclosing(provider.open(config)) as external:
        await external.recall(OWNER.id, "")
    if key:
        set_secret(config.home, provider.key, key)
    set_setting(config.home, "memory.provider", name)
    say(f"{name} is on, and will be sent your private conversations. `famulus memory off` stops that.")
