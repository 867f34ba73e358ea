"""`famulus` itself."""

from typing import Any

import click

from famulus.core.version import __version__
from famulus.ui.cli.conversing import conversation_options, converse, given
from famulus.ui.cli.finding import Frame
from famulus.ui.cli.frame import add_shared_options


@click.group(
    cls=Frame,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.option("-z", "--oneshot", "prompt", metavar="PROMPT", help="Run one turn, and print only the answer.")
@conversation_options
@click.version_option(__version__, "-V", "--version", message="famulus %(version)s")
@click.pass_context
def root(ctx: click.Context, /, prompt: str | None, **options: Any) -> None:
    """A self-hosted personal agent that is safe to leave alone. With no command, it starts a conversation."""
    if ctx.invoked_subcommand is None:
        converse(given(options), prompt)
    elif prompt is not None:
        raise click.UsageError("-z takes one argument and no command. Put the prompt in quotes.")
    elif given(options) and ctx.invoked_subcommand != "chat":
        raise click.UsageError(f"Options for a conversation do not apply to '{ctx.invoked_subcommand}'.")
    ctx.obj = given(options)


add_shared_options(root, hidden=False)
