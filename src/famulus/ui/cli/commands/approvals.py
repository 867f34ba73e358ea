"""Check how a command is judged, and list or revoke what the agent was granted."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from famulus.support.text import likeliest_encoding, well_formed
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import json_option, print_json, say, verbatim


@click.group(cls=Verbs, default="list")
def command() -> None:
    """Check how a command is judged, and list or revoke what the agent was granted."""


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


def _input_lines() -> Iterator[str]:
    """Each as soon as it arrives, so that another program can hold a dialogue."""
    stream = io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))
    for line in io.TextIOWrapper(stream, likeliest_encoding(stream.peek()), "replace", newline="\n"):
        yield line.removesuffix("\n").removesuffix("\r")
