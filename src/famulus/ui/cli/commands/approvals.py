"""Check how a command is judged, and list or revoke lasting approvals."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from famulus.safety.grants import Grants
from famulus.support.text import likeliest_encoding, one_line, well_formed
from famulus.ui.cli.context import with_engine
from famulus.ui.cli.output import json_option, print_json, print_listing, say, verbatim


@click.group(invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """Check how a command is judged, and list or revoke lasting approvals."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_)


@command.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar="COMMAND", nargs=-1, required=True, type=click.UNPROCESSED)
@json_option
def check(words: tuple[str, ...], as_json: bool) -> None:
    """Classify a shell command, or with `-` each line of stdin. Nothing is run and no model is asked."""
    from famulus.safety.shell import classify

    for text in _input_lines() if words == ("-",) else [" ".join(words)]:
        risk = classify(text, str(Path.cwd()))
        if as_json:
            row = {"command": text, "kind": risk.kind, "reason": risk.reason, "loss": risk.loss}
            print_json({key: well_formed(value) for key, value in row.items()})
        else:
            say(verbatim(f"{risk.kind}: {risk.reason}" + (f" Cannot be undone: {risk.loss}" if risk.loss else "")))


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show what was approved for a session or for always."""
    grants = with_engine(lambda engine: Grants(engine.journal).all())
    rows = [{**msgspec.structs.asdict(grant), "scope": "session" if grant.session else "always"} for grant in grants]
    columns = ("id", "scope", "person", "unconfined", "cwd", "subject")
    print_listing(rows, columns, as_json=as_json, empty="There are no lasting approvals.")


@command.command()
@click.argument("which", metavar="ID", required=False)
@click.option("--all", "everything", is_flag=True, help="Revoke every approval.")
def revoke(which: str | None, everything: bool) -> None:
    """Take back an approval, named by its id or its exact command."""
    if everything == bool(which):
        raise click.UsageError("Give either an ID from `famulus approvals list`, or --all.")
    revoked = with_engine(lambda engine: Grants(engine.journal).revoke(which or "all"))
    say("\n".join(f"Revoked {grant.id}: {one_line(grant.subject)}" for grant in revoked) or "There was none to revoke.")


def _input_lines() -> Iterator[str]:
    """Each as soon as it arrives, so that another program can hold a dialogue."""
    stream = io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))
    for line in io.TextIOWrapper(stream, likeliest_encoding(stream.peek()), "replace", newline="\n"):
        yield line.removesuffix("\n").removesuffix("\r")
