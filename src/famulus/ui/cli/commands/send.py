"""Post a message or files to a chat, with no model involved."""

import sys
from pathlib import Path

import click

from famulus.channels.files import keep_for_sending
from famulus.chat import targets
from famulus.core.entries import Outgoing
from famulus.core.errors import BadInput, FamulusError
from famulus.core.messages import Attachment
from famulus.engine.engine import Engine
from famulus.gateway import posts, sending
from famulus.journal.outbox import Delivery
from famulus.support.text import decode, read_text
from famulus.ui.cli.context import with_engine
from famulus.ui.cli.output import json_option, print_json, print_listing, say

TEXT_LIMIT = 200_000
_file = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)


@click.command()
@click.argument("words", metavar="[MESSAGE]", nargs=-1)
@click.option("-t", "--to", default="origin", metavar="TARGETS", help="PLATFORM[:CHAT[:THREAD]], all, or a list.")
@click.option("-f", "--file", type=_file, help="Read the message from this file.")
@click.option("-s", "--subject", default="", help="A first line.")
@click.option("-a", "--attach", type=_file, multiple=True, help="Send this file with it.")
@click.option("--verbatim", is_flag=True, help="Show the message letter for letter, not as Markdown.")
@click.option("--timeout", type=click.FloatRange(0), default=30, help="Seconds to wait for delivery.")
@click.option("-l", "--list", "listing", is_flag=True, help="Show the home channels instead.")
@click.option("-q", "--quiet", is_flag=True, help="Print nothing on success.")
@json_option
def command(
    words: tuple[str, ...],
    to: str,
    file: Path | None,
    subject: str,
    attach: tuple[Path, ...],
    verbatim: bool,
    timeout: float,
    listing: bool,
    quiet: bool,
    as_json: bool,
) -> None:
    """Post Markdown to a chat, by default the first home channel. Without MESSAGE it is read from stdin."""
    if listing:
        rows = [{"platform": id, "target": str(home)} for id, home in with_engine(targets.homes).items()]
        return print_listing(rows, ("platform", "target"), as_json=as_json, empty="There is no home channel.")
    body = _text(words, file, optional=bool(attach))
    body = body.rstrip().lstrip("\r\n") if verbatim else body.strip()  # a table's first line keeps its indentation
    text = "\n\n".join(filter(None, (subject, body)))
    if not text and not attach:
        raise click.UsageError("There is nothing to send. Give a MESSAGE, pipe one in, or use --attach.")
    if len(text) > TEXT_LIMIT:
        raise BadInput(f"The message is over {TEXT_LIMIT:,} characters. Send it as a file, with --attach.")
    deliveries = with_engine(lambda engine: _send(engine, to, text, attach, timeout, verbatim=verbatim))
    if as_json:
        print_json([{"to": str(d.message.to), "state": d.state, "error": d.error} for d in deliveries])
    elif not quiet and (sent := [str(d.message.to) for d in deliveries if d.state == "sent"]):
        say(f"Sent to {', '.join(sent)}.")
    if troubles := [_trouble(delivery) for delivery in deliveries if delivery.state != "sent"]:
        raise FamulusError("\n".join(troubles))
    return None


def _text(words: tuple[str, ...], file: Path | None, *, optional: bool) -> str:
    if words and file:
        raise click.UsageError("Give a MESSAGE or --file, not both. To send a file as it is, use --attach.")
    if file and str(file) != "-":
        return read_text(file)
    if not file and words != ("-",) and (words or optional or sys.stdin.isatty()):
        return " ".join(words)
    if decoded := decode(sys.stdin.buffer.read(4 * TEXT_LIMIT + 4)):
        return decoded.text
    raise BadInput("What was piped in is not text. Send a file with --attach.")


async def _send(
    engine: Engine, to: str, text: str, paths: tuple[Path, ...], seconds: float, *, verbatim: bool
) -> list[Delivery]:
    if not (addresses := await targets.resolve(engine, to)):
        raise BadInput("There is no home channel to send to. Send /sethome in a chat, or use --to PLATFORM:CHAT.")
    for path in paths:
        for address in addresses:
            if why := posts.obstacle(Attachment(str(path)), targets.platform(engine, address.platform)):
                raise BadInput(f"{path} cannot be sent: {why}.")
    copies = tuple(keep_for_sending(engine.config.home, path.name, path.read_bytes()) for path in paths)
    text = engine.redactor.redact(text)
    return await sending.send(
        engine, [Outgoing(address, text, copies, verbatim=verbatim) for address in addresses], seconds
    )


def _trouble(delivery: Delivery) -> str:
    fate = "failed" if delivery.state == "failed" else "has not arrived yet, and stays queued for the gateway"
    return f"The message to {delivery.message.to} {fate}. {delivery.error}".strip()
