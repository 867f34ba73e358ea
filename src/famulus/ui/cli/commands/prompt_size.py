"""Show what the first request of a conversation consists of."""

import click

from famulus.engine.engine import Engine
from famulus.features.usage.spending import prompt_parts
from famulus.ui.cli.context import pass_engine
from famulus.ui.cli.output import bars, json_option, print_json, say


@click.command()
@click.option("--platform", default="cli", show_default=True, help="Whose toolsets to count.")
@json_option
@pass_engine
async def command(engine: Engine, platform: str, as_json: bool) -> None:
    """Show what the first request of a conversation in this folder consists of. It asks no model."""
    parts = sorted(await prompt_parts(engine.draft_session(platform)), key=lambda part: (part.kind, -part.bytes))
    if as_json:
        print_json(parts)
        return
    say("\n".join(bars([(f"{part.kind}: {part.name}", part.bytes, f"{part.bytes:>6,} bytes") for part in parts])))
    say(f"\nIn all: {sum(p.bytes for p in parts):,} bytes, about {sum(p.tokens for p in parts):,} tokens.")
