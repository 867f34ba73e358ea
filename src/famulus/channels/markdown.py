"""Markdown as runs of styled text, which can be cut anywhere and written in any dialect."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from famulus.channels import literal_signs
from famulus.core.platforms import Style

Marks = tuple[tuple[Style, str], ...]
_INLINE: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strike"}
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_LINKABLE = re.compile(r"(https?://|mailto:)\S{1,300}", re.IGNORECASE)


class Run(NamedTuple):
    text: str
    marks: Marks = ()
    """Styles with their details, outermost first."""
    spells_link: bool = False
    """The URL of the link before it, for where links cannot be shown."""


def parse(markdown: str) -> list[Run]:
    blocks = SyntaxTreeNode(_parser().parse(markdown)).children
    return [run for run in _blocks(blocks, (), "", "\n\n") if run.text]


@cache
def _parser() -> MarkdownIt:
    """HTML and link definitions stay text, so that nothing the model wrote goes missing."""
    options = {"html": False, "maxNesting": 100}
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"]).disable(["reference", "lheading"])
    return parser.use(literal_signs.plugin)


def _blocks(nodes: Sequence[SyntaxTreeNode], marks: Marks, indent: str, gap: str) -> Iterator[Run]:
    for number, node in enumerate(nodes):
        if number:
            yield Run(gap if node.type in ("fence", "code_block", "table") else gap + indent, marks)
        yield from _block(node, marks, indent)


def _block(node: SyntaxTreeNode, marks: Marks, indent: str) -> Iterator[Run]:
    match node.type:
        case "fence" | "code_block":
            language = re.match(r"[\w+#-]{0,20}", node.info.strip(), re.ASCII)
            yield Run(node.content.rstrip("\n"), _with(marks, "pre", language[0] if language else ""))
        case "blockquote":
            yield from _blocks(node.children, _with(marks, "quote"), indent, "\n\n")
        case "bullet_list" | "ordered_list":
            for number, item in enumerate(node.children):
                bullet = f"{item.info}{item.markup} " if item.info else "• "
                yield Run(f"\n{indent}{bullet}" if number else bullet, marks)
                yield from _blocks(item.children, marks, indent + "  ", "\n")
        case "table":
            yield Run(_table(node), _with(marks, "pre"))
        case "hr":
            yield Run("———", marks)
        case _:
            yield from _inline(_tokens(node), _with(marks, "heading") if node.type == "heading" else marks)


def _tokens(node: SyntaxTreeNode) -> list[Token]:
    return [token for inline in node.children if inline.token for token in inline.token.children or ()]


def _inline(tokens: Sequence[Token], marks: Marks) -> Iterator[Run]:
    outer: list[Marks] = []
    url, label = "", ""
    for token in tokens:
        kind, _, side = token.type.rpartition("_")
        if token.markup == "__":  # far more often `__init__.py` than bold
            yield Run(token.markup, marks)
        elif side == "open":
            outer.append(marks)
            if kind == "link":
                url, label = str(token.attrs["href"]), ""
            marks = _linked(marks, url) if kind == "link" else _with(marks, _INLINE[kind])
        elif side == "close":
            marks = outer.pop()
            if kind == "link" and token.markup != "autolink":
                yield _spelt(url, label, marks)
        elif token.type == "image":
            source = str(token.attrs["src"])
            yield Run(token.content or source, _linked(marks, source))
            yield _spelt(source, token.content or source, marks)
        elif token.type in ("softbreak", "hardbreak"):
            yield Run("\n", marks)
        else:
            label += token.content
            yield Run(token.content, _with(marks, "code") if token.type == "code_inline" else marks)


def _with(marks: Marks, style: Style, detail: str = "") -> Marks:
    return marks if any(mark[0] == style for mark in marks) else (*marks, (style, detail))


def _linked(marks: Marks, url: str) -> Marks:
    return _with(marks, "link", url) if _LINKABLE.fullmatch(url) else marks


def _spelt(url: str, label: str, marks: Marks) -> Run:
    is_link = bool(_LINKABLE.fullmatch(url))
    shown = url if is_link else CONTROLS.sub("", unquote(url))  # the parser has spelt a file's path as a URL
    return Run(f" ({shown})" if shown not in ("", label) else "", marks, spells_link=is_link)


def _table(table: SyntaxTreeNode) -> str:
    rows = [
        ["".join(run.text for run in _inline(_tokens(cell), ())) for cell in row.children]
        for section in table.children
        for row in section.children
    ]
    widths = [min(40, max(map(len, column))) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
