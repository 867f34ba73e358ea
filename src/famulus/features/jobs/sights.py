"""A page, a feed or a file as the lines that a watcher compares. It is a stranger's, so this runs through `offload`."""

import json
import re
from contextlib import suppress
from hashlib import sha256
from typing import Any

from famulus.core.errors import BadInput
from famulus.support.extras import needs_extra
from famulus.support.text import decode, one_line
from famulus.tools.web import markdown

MOST_LINES = 10_000
_START = 20_000
_BEFORE_THE_ROOT = r"(?s:[\s\ufeff]|<!--.*?-->|<!DOCTYPE[^>\[]*\[.*?\]\s*>|<[?!][^>]*>)*+"
_FEED = re.compile(rf"{_BEFORE_THE_ROOT}<(?:rss|feed|rdf:RDF)[\s>]")
_HEADING = re.compile(r"(#+) (.*)")


def lines_of(url: str, data: bytes, media_type: str, charset: str, part: str) -> tuple[list[str], bool]:
    """And whether it is a feed, in which only what is new counts."""
    if decode(data[:4096]) is None:
        return [f"{len(data):,} bytes that are not text, with the SHA-256 {sha256(data).hexdigest()}"], False
    source = markdown.source_of(data, charset)
    is_feed = _FEED.match(source[:_START]) is not None
    if part.startswith("css:"):
        text, part = _selected(source, part.removeprefix("css:"), url), ""
    else:
        text = _entries(source) if is_feed else markdown.convert(url, data, media_type, charset)[0]
    with suppress(ValueError, RecursionError):
        text = json.dumps(json.loads(text), indent=1, ensure_ascii=False, sort_keys=True)
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    if part:
        lines = _section(lines, part) or _holding(lines, part)
    if len(lines) > MOST_LINES:
        raise BadInput(f"It has more than {MOST_LINES:,} lines. Watch only a part of it.")
    return lines, is_feed


def _entries(source: str) -> str:
    with needs_extra("web"):
        from lxml import etree

    def field(entry: Any, name: str) -> str:
        found = [each for each in entry.iterfind(f"{{*}}{name}") if each.get("rel", "alternate") == "alternate"]
        return one_line(found[0].get("href") or "".join(found[0].itertext()), 500) if found else ""

    parser = etree.XMLParser(encoding="utf-8", recover=True, resolve_entities=False, no_network=True)
    if (root := etree.fromstring(source.lstrip("\ufeff \t\r\n").encode(), parser)) is None:
        raise BadInput("It begins like a feed, but is not XML.")
    return "\n".join(
        f"{field(entry, 'title') or field(entry, 'description')} {field(entry, 'link') or field(entry, 'guid')}"
        for entry in root.iter("{*}item", "{*}entry")
    )


def _selected(source: str, selector: str, url: str) -> str:
    with needs_extra("web"):
        from cssselect import SelectorError
        from lxml import etree
        from lxml import html as trees

        from famulus.support.documents import html

    try:
        tree = trees.document_fromstring(source.encode(), trees.HTMLParser(encoding="utf-8"))
        found = tree.cssselect(selector)
    except etree.ParserError:  # it has no element
        return ""
    except (SelectorError, etree.XPathError, ValueError) as error:
        raise BadInput(f"'{one_line(selector)}' is not a CSS selector: {error}") from None
    return "\n".join(
        html.convert(trees.tostring(each, encoding="unicode", with_tail=False), url).text or each.text_content()
        for each in found
    )


def _section(lines: list[str], title: str) -> list[str]:
    """From the heading with these words to the next one that is as high."""
    for number, line in enumerate(lines):
        if (heading := _HEADING.match(line)) and heading[2].strip("*_ ").casefold() == title.strip().casefold():
            ends, rest = re.compile(rf"#{{1,{len(heading[1])}}} "), lines[number + 1 :]
            return [line, *rest[: next((at for at, later in enumerate(rest) if ends.match(later)), None)]]
    return []


def _holding(lines: list[str], part: str) -> list[str]:
    wanted = [words.strip().casefold() for words in part.split("|") if words.strip()]
    return [line for line in lines if any(words in line.casefold() for words in wanted)]
