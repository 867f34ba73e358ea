"""Printing and asking, the same way in every command."""

import os
import re
import shutil
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from famulus.core.errors import BadInput, Refused
from famulus.support.ansi import strip_ansi
from famulus.support.text import decode, one_line

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")

_LONGEST_SECRET = 2**16
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:[\d.]+([+-]\d\d:\d\d)?)?")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def age(_: click.Context, __: click.Parameter, value: str | None, units: str = "hdw") -> float | None:
    """An option's callback, which gives the moment that long ago. Minutes must be asked for: `6m` may mean months."""
    if value is None:
        return None
    if not (match := re.fullmatch(rf"(\d{{1,9}}(?:\.\d+)?) ?([{units}]?)", value.strip().lower())):
        raise click.BadParameter("give days, or an age such as 12h, 30d or 8w.")
    return time.time() - float(match[1]) * {"m": 60, "h": 3600, "w": 7 * 86400}.get(match[2], 86400)


def printable(text: str) -> str:
    """Text that cannot move the cursor, retitle the window, set the clipboard or reorder a line."""
    return _CONTROLS.sub("", strip_ansi(text))


def verbatim(text: str) -> str:
    """For text that a person is asked to approve: control characters are spelt out, so that nothing is hidden."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "") -> None:
    click.echo(printable(text))


def warn(text: str) -> None:
    click.echo(f"{styled('Warning:', fg='yellow')} {printable(text)}", err=True)


def styled(text: str, **style: Any) -> str:
    """`click.style`, unless NO_COLOR is set. Print it with `click.echo`, which drops styles in a pipe."""
    return text if os.environ.get("NO_COLOR") else click.style(text, **style)


def print_json(value: object) -> None:
    """One line. Structs, dataclasses, dates and paths are all accepted."""
    import msgspec

    text = msgspec.json.encode(value, enc_hook=str).decode()
    click.echo(_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def print_listing(
    rows: Iterable[Any], columns: Sequence[str], *, as_json: bool, empty: str = "Nothing to list."
) -> None:
    """Rows are dicts or structs. JSON has all their fields; the table has `columns`, cut to fit a terminal."""
    rows = list(rows)
    if as_json:
        print_json(rows)
    elif not rows:
        say(empty)
    else:
        cells = [[row.get(key) if isinstance(row, Mapping) else getattr(row, key) for key in columns] for row in rows]
        print_table([column.replace("_", " ").upper() for column in columns], cells)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = [list(headings), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    if sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - 2 * (len(widths) - 1)
        # The first column is an id, and a time without its end is only a date: neither is cut.
        loose = [n for n in range(1, len(widths)) if not any(_MOMENT.fullmatch(row[n]) for row in table)]
        while sum(widths) > room and loose and widths[widest := max(loose, key=widths.__getitem__)] > 12:
            widths[widest] = min(widths[widest] - 1, room)
    for number, row in enumerate(table):
        line = "  ".join(map(_fit, row, widths)).rstrip()
        click.echo(line if number else styled(line, bold=True))


def interactive() -> bool:
    """Whether a person is there to be asked."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str, *, yes: bool) -> None:
    """Returns only on consent: `--yes`, or an answer at a terminal."""
    if yes:
        return
    if not interactive():
        raise Refused(f"{question} There is no terminal to ask at, so nothing was done. Pass --yes to go ahead.")
    click.confirm(printable(question), abort=True, err=True)


def read_secret(question: str) -> str:
    """Typed unseen, or piped in. It may be empty."""
    if sys.stdin.isatty():
        return str(click.prompt(question, "", hide_input=True, show_default=False, err=True))
    data = sys.stdin.buffer.read(_LONGEST_SECRET + 1)
    if len(data) > _LONGEST_SECRET or not (decoded := decode(data)):
        raise BadInput(f"A secret is text of at most {_LONGEST_SECRET:,} bytes.")
    return decoded.text.strip("\r\n")


def checked_key(text: str) -> str:
    if not (key := text.strip()):
        raise click.UsageError("No key was given or piped in.")
    if not key.isascii() or not key.isprintable() or " " in key:
        raise BadInput("That is not a key: a key is one word of plain ASCII. Copy it again.")
    return key


def cell(value: object) -> str:
    """A time stays in the zone that it is given in, and is shown to the minute."""
    if moment := _MOMENT.fullmatch(str(value)):
        return f"{moment[1]} {moment[2]}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value))
    return "" if value is None else " ".join(printable(str(value)).split())


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _fit(text: str, width: int) -> str:
    if _width(text) > width:
        text = text[:width]
        while _width(text) >= width:
            text = text[:-1]
        text += "…"
    return text + " " * (width - _width(text))


_EIGHTHS = " ▏▎▍▌▋▊▉"


def bars(rows: Sequence[tuple[str, float, str]], *, full: float = 0, width: int = 24) -> list[str]:
    """Each row is a label, a size, and the text that follows its bar. By default the largest size is `full`."""
    labels = [one_line(label, 32) for label, _, _ in rows]
    label_width = max(map(len, labels), default=0)
    largest = full or max((size for _, size, _ in rows), default=0) or 1
    lines = []
    for label, (_, size, text) in zip(labels, rows, strict=True):
        whole, part = divmod(max(round(size / largest * width * 8), size > 0), 8)
        bar = ("█" * whole + _EIGHTHS[part]).rstrip()
        lines.append(f"  {label:<{label_width}}  {bar:<{width}}  {text}".rstrip())
    return lines
