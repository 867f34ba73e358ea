"""Writing Markdown, or text that must stay as it is, in a platform's dialect, in pieces that fit its messages."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby
from typing import NamedTuple

from famulus.channels.markdown import CONTROLS, Run, parse
from famulus.core.platforms import Dialect, Span, Style, measure
from famulus.support.ansi import strip_ansi

_ZERO_WIDTH_SPACE, _JOINER = "\u200b", "\u200d"


class Piece(NamedTuple):
    text: str
    plain: str
    spans: tuple[Span, ...] = ()


def pieces(
    source: str, dialect: Dialect, limit: int, unit: str, *, one_line: bool = False, verbatim: bool = False
) -> list[Piece]:
    """A style that spans a cut, such as a code block, is closed before it and opened again after it."""
    source = CONTROLS.sub("", strip_ansi(source))
    if verbatim:
        dialect = replace(dialect, escape=dialect.escape_verbatim or dialect.escape)
    document = _Document(_defused([Run(source)] if verbatim and source else parse(source), dialect.mass_mentions))

    def fits(start: int, end: int) -> bool:
        plain = document.text[start:end]
        return max(measure(plain, unit), measure(_written(document.slice(start, end), dialect), unit)) <= limit

    found, start, size = [], 0, len(document.text)
    while start < size:
        line_end = document.text.find("\n", start + 1) if one_line else -1
        last = size if line_end < 0 else line_end
        end = min(last, start + limit)
        if not fits(start, end):
            end = start + max(1, bisect_right(range(start + 1, end), False, key=lambda at: not fits(start, at)))
        if end < last:
            end = _natural_cut(document.text, start, end)
        if (plain := document.text[start:end].rstrip("\n")).strip():
            runs = document.slice(start, start + len(plain))
            text = _written(runs, dialect)
            found.append(Piece(text if text.strip() else dialect.escape(plain), plain, tuple(_spans(runs, unit))))
        start = end
        while document.text.startswith("\n", start):
            start += 1
    return found


class _Document:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.text = "".join(run.text for run in runs)
        self._runs = runs
        self.starts = [0, *accumulate(len(run.text) for run in runs)]

    def slice(self, start: int, end: int) -> list[Run]:
        first, last = bisect_right(self.starts, start) - 1, bisect_right(self.starts, end - 1)
        placed = zip(self._runs[first:last], self.starts[first:last], strict=True)
        return [run._replace(text=run.text[max(0, start - at) : end - at]) for run, at in placed]


def _defused(runs: list[Run], pattern: str) -> list[Run]:
    """Styles may cut a mention in two, or set one off from its word, so both the whole and each run are searched."""
    if not pattern or not runs:
        return runs
    document, defused, start = _Document(runs), [], 0
    parts = [(0, document.text), *zip(document.starts, (run.text for run in runs), strict=False)]
    for end in sorted({at + match.end() for at, text in parts for match in re.finditer(pattern, text, re.IGNORECASE)}):
        *before, last = document.slice(start, start := end)
        defused += [*before, last._replace(text=last.text + _ZERO_WIDTH_SPACE)]
    return defused + document.slice(start, len(document.text))


def _natural_cut(text: str, start: int, end: int) -> int:
    for boundary in ("\n\n", "\n", ". ", "。", " "):
        if (at := text.rfind(boundary, (start + end) // 2, end)) > start:
            return at + len(boundary)
    whole = (at for at in range(end, max(start, end - 30), -1) if not _joined(text[at - 1], text[at]))
    return next(whole, end)


def _joined(left: str, right: str) -> bool:
    """Whether the two belong to one visible character."""
    return _JOINER in (left, right) or unicodedata.category(right) in ("Mn", "Mc", "Me", "Sk")


def _written(runs: Sequence[Run], dialect: Dialect, depth: int = 0, *, code: bool = False) -> str:
    parts = []
    for mark, group in groupby(runs, lambda run: run.marks[depth] if depth < len(run.marks) else None):
        if mark is None:
            text = "".join(run.text for run in group if not (run.spells_link and "link" in dialect.styles))
            parts.append(dialect.escape_code(text) if code else dialect.escape(text))
            continue
        style, detail = mark
        wrap = dialect.styles.get(style) or (dialect.styles.get("bold") if style == "heading" else None)
        verbatim = bool(wrap) and style in ("code", "pre")
        text = _written(list(group), dialect, depth + 1, code=verbatim)
        # Most dialects want their signs to touch the words.
        if wrap and (core := text if verbatim and text.strip() else text.strip()):
            before, _, after = text.partition(core)
            detail = dialect.escape_code(detail)
            core = wrap.format(text=core, detail=detail) if isinstance(wrap, str) else wrap(core, detail)
            text = before + core + after
        if "link" in dialect.styles and text.startswith("[") and parts and parts[-1].endswith("!"):
            text = _ZERO_WIDTH_SPACE + text  # or the link would be an image, which apps fetch unasked
        parts.append(text)
    return "".join(parts)


def _spans(runs: Sequence[Run], unit: str) -> Iterator[Span]:
    opened: dict[Style, int] = {}
    at = 0
    for run in (*runs, Run("")):
        styles = [style for style, _ in run.marks]
        for style in [style for style in opened if style not in styles]:
            yield Span(style, opened[style], at - opened.pop(style))
        for style in styles:
            opened.setdefault(style, at)
        at += measure(run.text, unit)
