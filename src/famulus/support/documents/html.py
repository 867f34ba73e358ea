"""HTML as Markdown, in one pass over the parser's events, keeping the markup on which a value's meaning depends."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urljoin

from lxml import etree

from famulus.support.text import fenced, one_line

_SKIPPED = {"script", "style", "template", "svg", "iframe", "nav", "dialog", "datalist", "annotation", "annotation-xml"}
_BLOCKS = {
    *("p", "div", "section", "article", "aside", "header", "footer", "address", "form", "fieldset", "legend"),
    *("figure", "figcaption", "details", "summary", "dl", "center", "hr", "caption", "noscript"),
}
_LINES = {"br", "dt", "dd"}
_SPACED = {"button", "label", "textarea", "rt", "mtd", "mtr"}
_MARKS = {"b": "**", "strong": "**", "i": "*", "em": "*", "code": "`", "q": '"', "del": "~~", "s": "~~", "strike": "~~"}
_FORMULAS = {
    "mfrac": "({})/({})",
    "msup": "{}^({})",
    "msub": "{}_({})",
    "msubsup": "{}_({})^({})",
    "munderover": "{}_({})^({})",
    "mroot": "({})^(1/{})",
}
_SHAPED = {
    *("title", "main", "a", "pre", "blockquote", "ul", "ol", "li", "table", "tr", "td", "th", "select", "option"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "sup", "sub", "math", "msqrt", *_FORMULAS, *_MARKS),
}
_CENTS = re.compile(r"(?<![a-z])(cents?|centavos|decimals?|fraction|pence|sup|superscript)(?![a-z])")
_MAX_DEPTH = 60  # Deeper markup is ignored, or its text would be copied once for each level.
_MAX_CELLS = 1_000_000
_MAX_REPEATED = 200
_SPACE, _BREAK = "\x01", "\x02"  # These stand for a space and a line end that must survive tidying.
_COUNTDOWN = "\x03"  # An item's number in a list that counts down to 1, which is known only at the list's end.
_OUR_MARKS = re.compile(rf"[\0{_SPACE}{_BREAK}{_COUNTDOWN}]")


class Page(NamedTuple):
    text: str
    title: str
    moved_to: str
    """Where a refresh sends the reader within a few seconds."""
    has_scripts: bool


class _Cell(NamedTuple):
    text: str
    columns: int
    rows: int


@dataclass(slots=True)
class _Element:
    """An open element whose text is shaped when it ends."""

    tag: str
    attributes: Mapping[str, str]
    parts: list[str] = field(default_factory=list)
    rows: list[list[_Cell]] = field(default_factory=list)
    number: int = 1
    is_layout: bool = False


def convert(html: str, url: str = "") -> Page:
    writer = _Writer(url)
    parser = etree.HTMLParser(target=writer, huge_tree=True, encoding="utf-8")
    parser.feed(_OUR_MARKS.sub("", html or " ").encode(errors="replace"))
    page: Page = parser.close()
    return page


class _Writer:
    def __init__(self, url: str) -> None:
        self._url = url
        self._open = [_Element("", {})]
        self._closers: list[str | None] = []  # For each open tag: what to write at its end, or None to shape it.
        self._tables: list[_Element] = []
        self._mains: list[str] = []
        self._title = self._moved_to = ""
        self._has_scripts = self._after_digit = self._in_cents = False
        self._skipping = self._verbatim = self._noscript = self._cells = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._has_scripts |= tag == "script"
        if self._skipping or self._is_clutter(tag, attributes):
            self._skipping += 1
            return
        self._noscript += tag == "noscript"
        self._in_cents = self._after_digit and bool(_CENTS.search(attributes.get("class", "")))
        if attributes.get("role") == "main":
            tag = "main"
        elif tag not in _SHAPED and "line-through" in attributes.get("style", ""):
            tag = "del"
        if (tag in _SHAPED or self._open[-1].tag in _FORMULAS) and len(self._open) < _MAX_DEPTH:
            self._begin(_Element(tag, attributes))
            return
        edge = "\n\n" if tag in _BLOCKS else "\n" if tag in _LINES else " " if tag in _SPACED or tag in _SHAPED else ""
        self._open[-1].parts.append(edge + self._void(tag, attributes))
        self._closers.append("" if tag in _LINES else edge)

    def data(self, text: str) -> None:
        if self._skipping:
            return
        text = _OUR_MARKS.sub("", text)  # A page can also spell one as &#3;.
        if self._in_cents and text[:1].isdigit():  # only a stylesheet sets them apart, and 12 99 is not 1299
            text = f" {text}"
        self._after_digit, self._in_cents = text[-1:].isdigit(), False
        if self._verbatim:
            self._open[-1].parts.append(text)
        else:
            self._open[-1].parts.append(re.sub(r"[ \t\r\n\f]+", " ", text))

    def end(self, tag: str) -> None:
        if self._skipping:
            self._skipping -= 1
            return
        self._noscript -= tag == "noscript"
        closer = self._closers.pop() if self._closers else ""
        if closer is None:
            element = self._open.pop()
            closer = self._shape(element, "".join(element.parts))
        self._open[-1].parts.append(closer)

    def close(self) -> Page:
        self._skipping = 0
        while self._closers:
            self.end("")
        text = self._mains[0] if len(self._mains) == 1 and self._mains[0].strip() else "".join(self._open[0].parts)
        text = _tidy(text).replace(_SPACE, " ").replace(_BREAK, "\n")
        return Page(text, self._title, self._moved_to, self._has_scripts)

    def _is_clutter(self, tag: str, attributes: Mapping[str, str]) -> bool:
        if tag in _SKIPPED or (tag == "footer" and len(self._closers) == 2):
            return True
        if not attributes:
            return False
        # A hidden block may be a tab that a click opens. Hidden words within a line are sort keys and duplicates.
        unseen = tag == "span" and "display:none" in attributes.get("style", "").replace(" ", "")
        hidden = attributes.get("hidden", "until-found") != "until-found"
        return unseen or hidden or attributes.get("role") == "navigation"

    def _begin(self, element: _Element) -> None:
        self._open.append(element)
        self._closers.append(None)
        if element.tag == "pre":
            self._verbatim += 1
        elif element.tag == "ol":
            element.number = _number(element.attributes.get("start"), 1)
        elif element.tag == "table":
            element.is_layout = element.attributes.get("role") == "presentation"
            self._tables.append(element)
        elif element.tag == "tr" and self._tables:
            self._tables[-1].rows.append([])

    def _void(self, tag: str, attributes: Mapping[str, str]) -> str:
        """What an element says through its attributes."""
        if tag == "img":
            source, words = self._absolute(attributes.get("src", "")), " ".join(attributes.get("alt", "").split())
            return f"![{words}]({source})" if source and words else words
        if tag == "input" and (kind := attributes.get("type", "").lower()) not in ("hidden", "password"):
            if kind in ("checkbox", "radio"):
                return " [x] " if "checked" in attributes else " [ ] "
            return f" {attributes.get('value', '')} "
        if tag in ("meter", "progress") and "value" in attributes:
            return f" {attributes['value']} of {attributes.get('max', 1)} "
        if tag == "base":
            self._url = self._absolute(attributes.get("href", "")) or self._url
        elif tag == "meta" and attributes.get("http-equiv", "").lower() == "refresh" and not self._noscript:
            refresh = r"""\s*(\d|10)(\.\d*)?\s*[;,]\s*(url\s*=\s*)?["']?(?P<url>[^"']+)"""
            if found := re.match(refresh, attributes.get("content", ""), re.IGNORECASE):
                self._moved_to = self._absolute(found["url"])
        return ""

    def _shape(self, element: _Element, text: str) -> str:
        tag, attributes = element.tag, element.attributes
        if tag == "pre":
            self._verbatim -= 1
            code = text if self._verbatim else fenced(text.strip("\n")).replace(" ", _SPACE).replace("\n", _BREAK)
            return f"\n\n{code}\n\n"
        if tag == "table":
            return f"\n\n{text}\n\n{self._table(self._tables.pop())}\n\n"
        if tag in ("td", "th") and self._tables:
            rows = self._tables[-1].rows
            if not rows:
                rows.append([])
            columns, down = (_number(attributes.get(name), 1) for name in ("colspan", "rowspan"))
            rows[-1].append(_Cell(_tidy(text), min(max(columns, 1), 1000), down if down > 0 else _MAX_CELLS))
            return ""
        if tag == "li":
            return self._item(attributes, text)
        if tag == "title":
            self._title = self._title or one_line(text, 200)
            return ""
        if tag == "main":
            self._mains.append(text)
        if tag == "option":
            return f"{text.strip()} (selected); " if "selected" in attributes else f"{text.strip()}; "
        if tag == "select":
            return f" [{one_line(text, 300).removesuffix(';')}] " if len(text) < 300 else _selected(text)
        if tag == "blockquote":
            return "\n\n> " + _tidy(text).replace("\n", "\n> ") + "\n\n"
        if tag == "ol":
            left = iter(range(text.count(_COUNTDOWN), 0, -1))
            text = re.sub(_COUNTDOWN, lambda _: str(next(left)), text)
        if tag in ("ul", "ol", "main"):
            return f"\n{text}\n" if self._open[-1].tag == "li" else f"\n\n{text}\n\n"
        if tag in _FORMULAS:
            operands = [part for part in element.parts if part.strip()]
            return _FORMULAS[tag].format(*operands) if len(operands) == _FORMULAS[tag].count("{}") else text
        return text if self._verbatim else self._inline(tag, attributes, text)

    def _inline(self, tag: str, attributes: Mapping[str, str], text: str) -> str:
        words = text.strip()
        if not words:
            return text
        if tag[0] == "h" and tag[1:].isdigit():
            return f"\n\n{'#' * int(tag[1:])} {' '.join(words.split())}\n\n"
        if tag == "a" and (url := self._absolute(attributes.get("href", ""))):
            shaped = f"[{' '.join(words.split())}]({url})"
        elif tag in _MARKS:
            shaped = f"{_MARKS[tag]}{words}{_MARKS[tag]}"
        elif tag in ("sup", "sub"):
            shaped = ("^" if tag == "sup" else "_") + (words if words[0] == "[" else f"({words})")
        elif tag == "msqrt":
            shaped = f"√({words})"
        elif tag == "math" and attributes.get("alttext"):
            shaped = f"${attributes['alttext']}$"
        else:
            return text
        return text.replace(words, shaped, 1)

    def _item(self, attributes: Mapping[str, str], text: str) -> str:
        parent, marker = self._open[-1], "-"
        if parent.tag == "ol" and "reversed" in parent.attributes and "start" not in parent.attributes:
            marker = f"{attributes.get('value') or _COUNTDOWN}."
        elif parent.tag == "ol":
            number = _number(attributes.get("value"), parent.number)
            parent.number = number + (-1 if "reversed" in parent.attributes else 1)
            first = parent.attributes.get("type")
            marker = f"{chr(ord(first) + number - 1) if first in ('a', 'A') and 0 < number < 27 else number}."
        indent = _SPACE * (len(marker) + 1)
        lines = re.sub(f"\n+|{_BREAK}", f"\n{indent}", _tidy(text))
        return f"{marker} {lines}\n" if lines else ""

    def _table(self, table: _Element) -> str:
        """A merged cell is repeated in each place that it covers, so that every row can be read alone."""
        rows = table.rows
        if table.is_layout or all(len(row) < 2 for row in rows):
            return "\n\n".join(cell.text for row in rows for cell in row)
        if self._tables and len(rows) > 3:  # A table that holds a sizeable table is there for the layout.
            self._tables[-1].is_layout = True
        grid: list[dict[int, str]] = [{} for _ in rows]
        for index, row in enumerate(rows):
            column = 0
            for cell in row:
                while column in grid[index]:
                    column += 1
                text = re.sub(f"[\n{_BREAK}]+", "<br>", cell.text).replace("|", "\\|")
                self._cells += cell.columns * min(cell.rows, len(rows) - index)
                if self._cells > _MAX_CELLS:
                    flat = "\n".join(" | ".join(cell.text for cell in row) for row in rows)
                    return f"[This table is too large to lay out, so its cells may be under other headings.]\n{flat}"
                for covered in grid[index : index + cell.rows]:
                    for place in range(column, column + cell.columns):
                        covered[place] = text if len(text) <= _MAX_REPEATED else "(merged)"
                grid[index][column] = text
        lines = [[row.get(column, "") for column in range(max(row) + 1)] for row in grid if row]
        lines[0] += [""] * (max(map(len, lines)) - len(lines[0]))
        lines.insert(1, ["---"] * len(lines[0]))
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def _absolute(self, link: str) -> str:
        """Empty for a link that leads nowhere else."""
        link = link.strip()
        with suppress(ValueError):
            if link[:1] not in ("", "#") and (url := urljoin(self._url, link)).startswith(("http", "mailto:")):
                return url.replace(" ", "%20")
        return ""


def _selected(options: str) -> str:
    """Of a long list, such as one of countries, only the choice matters."""
    return "".join(f" [{option.strip()}] " for option in options.split(";") if option.endswith("(selected)"))


def _tidy(text: str) -> str:
    if "\n" not in text and "  " not in text:
        return text.strip()
    text = re.sub(" {2,}", " ", text).replace(" \n", "\n").replace("\n ", "\n")
    return re.sub("\n{3,}", "\n\n", text).strip()


def _number(text: str | None, default: int) -> int:
    return int(found[0]) if text and (found := re.match(r"\s*-?\d{1,9}", text)) else default
