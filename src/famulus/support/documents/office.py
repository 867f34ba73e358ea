"""Word, PowerPoint, Excel, OpenDocument, RTF and EPUB.

`anydoc` reads the body, since it gets numbering, equations, merged cells and number formats right. It leaves out
headers, footers, comments and a workbook's charts, so `office_oxide` supplies those.
"""

import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Literal

import anydoc
import office_oxide

from famulus.support.documents import preparing, rtf, workbooks

Kind = Literal["doc", "docx", "odt", "pdf", "ppt", "pptx", "rtf", "epub", "xlsx", "ods", "odp", "csv"]
Json = dict[str, Any]
_PICTURE = re.compile(r"(?!docProps|Thumbnails).*\.(png|jpe?g|gif|bmp|tiff?|webp|emf|wmf|svg)", re.IGNORECASE)
_FILLED_CELL = re.compile(r"\| (?!---)[^|\s]")
_EMBEDDED = re.compile(r"(word|ppt|xl)/embeddings/.+|Object \d+/content\.xml")


def read(data: bytes, kind: Kind) -> str:
    zipped = data.startswith(b"PK")
    if kind == "xlsx" and zipped:
        body = workbooks.read(data)
    else:
        prepared = preparing.rewritten(data, preparing.spell_out) if zipped else data
        if kind == "rtf":
            prepared = rtf.spelled_out(data)
        body = re.sub(r'<a id="[^"]*"></a>', "", anydoc.to_markdown_bytes(prepared, kind))
    if kind in _COMPLETIONS:
        try:
            body = _COMPLETIONS[kind](body, data, kind)
        except (office_oxide.OfficeOxideError, ValueError, SyntaxError, KeyError) as error:
            body += f"\n[Headers, footers and comments, if it has any, could not be read: {error}]"
    return "\n".join([body.rstrip(), *(_not_shown(data) if zipped else ())])


def _word(body: str, data: bytes, kind: Kind) -> str:
    added: list[str] = []
    for section in _sections(data, kind):
        for key, part in section.items():
            if key.endswith(("header", "footer")) and part and (text := _words(part)):
                added.append(f"{key.replace('_', ' ').capitalize()}: {text}")
        added += [f"{comment['marker']}: {_words(comment)}" for comment in _comments(section)]
    return "\n".join([body, *dict.fromkeys(added)])


def _old_word(body: str, data: bytes, kind: Kind) -> str:
    """Here `anydoc` drops text boxes and keeps deleted words, while `office_oxide` miscounts lists."""
    other = _opened(data, kind).to_markdown()
    if _counted(body) - _counted(other):
        return f"{other}\n[The numbers of lists and headings may differ from those on the page.]"
    known = _counted(body)
    return "\n".join([body, *(f"Also: {line}" for line in other.splitlines() if _counted(line) - known)])


def _counted(markdown: str) -> Counter[str]:
    """The words, without list markers, note marks and links' targets."""
    markup = r"^[ #>*-]*((\(?\w{1,4}[.)])+\d* )?|\[\^\w+\]|\]\([^)]*\)|<br>"
    return Counter(re.findall(r"[^\W_]+", re.sub(markup, " ", markdown, flags=re.MULTILINE)))


def _slides(body: str, data: bytes, kind: Kind) -> str:
    added, position = [], 0
    for number, slide in enumerate(_sections(data, kind), start=1):
        heading = f"## {slide.get('title')}\n"
        if slide.get("title") and (start := body.find(heading, position)) >= 0:
            body = f"{body[:start]}## Slide {number}: {body[start + 3 :]}"
            position = start + len(heading)
        added += [f"Comment on slide {number} ({each.get('author')}): {_words(each)}" for each in _comments(slide)]
    notes = ["[Lines that start with > are the speaker's notes.]"] if "\n> " in body else []
    return "\n".join([*notes, body, *added])


def _old_slides(body: str, data: bytes, kind: Kind) -> str:
    """`anydoc` lists a table's cells one to a line, so each such run is replaced by the table."""
    position = 0
    for table in (each for slide in _sections(data, kind) for each in slide["elements"] if each["type"] == "table"):
        words = re.findall(r"[^\W_]+", _words(table))
        run = re.compile(r"^[^\w\n]*" + r"[\W_]*".join(words) + r"[^\w\n]*$", re.MULTILINE)
        rows = "\n".join(_rows(table))
        if words and (found := run.search(body, position)):
            body, position = body[: found.start()] + rows + body[found.end() :], found.start() + len(rows)
        else:
            body += f"\n\n{rows}"
    return _slides(body, data, kind) + "\n[In this old format, comments may be missing.]"


def _rows(table: Json) -> Iterator[str]:
    """A merged cell is repeated in each place that it covers, so that values stay under their headings."""
    grid: list[dict[int, str]] = [{} for _ in table["rows"]]
    for number, row in enumerate(table["rows"]):
        column = 0
        for cell in row["cells"]:
            while column in grid[number]:
                column += 1
            columns = range(column, column + cell["col_span"])
            for covered in grid[number : number + cell["row_span"]]:
                covered |= dict.fromkeys(columns, _words(cell).replace("|", r"\|"))
        yield f"| {' | '.join(text for _, text in sorted(grid[number].items()))} |"
        if not number:
            yield "| --- " * len(grid[0]) + "|"


def _sheets(body: str, data: bytes, kind: Kind) -> str:
    kind_name = "xlsx" if data.startswith(b"PK") else "xls"
    text = _opened(workbooks.without_cells(data) if kind_name == "xlsx" else data, kind_name).to_markdown()
    sheets = re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", text + "\n", re.MULTILINE)
    if sheets and not body.startswith("## "):
        body = f"## {sheets[0][0]}\n{body}"
    for title, content in sheets:
        # Only the old format can still have a sheet that is missing from the body: a hidden one.
        whole = kind_name == "xls" and f"## {title}\n" not in body
        if lines := [line for line in content.splitlines() if line and (whole or not line.startswith("|"))]:
            about = "not among the visible sheets" if whole else "notes and charts"
            body += "\n".join([f"\n## {title}: {about}", *lines])
    if kind_name == "xls" and len(_FILLED_CELL.findall(text)) > len(_FILLED_CELL.findall(body)):
        body += "\n[Some cells are in hidden or filtered rows or columns, and are not shown.]"
    return body


def _open_document(body: str, data: bytes, kind: Kind) -> str:
    """Neither library reads the headers and comments of this format."""
    from lxml import etree

    package, added = zipfile.ZipFile(io.BytesIO(data)), []
    wanted = {"content.xml": ("annotation",), "styles.xml": ("header", "footer", "header-first", "footer-first")}
    for part in wanted if kind == "odt" else ["content.xml"]:
        tags = [f"{{*}}{tag}" for tag in wanted[part]]
        for _, element in etree.iterparse(package.open(part), tag=tags, resolve_entities=False):
            label = etree.QName(element).localname.replace("annotation", "comment").capitalize()
            author = f" ({name})" if (name := element.findtext("{*}creator")) else ""
            if text := " ".join(" ".join("".join(each.itertext()) for each in element.iter("{*}p", "{*}h")).split()):
                added.append(f"{label}{author}: {text}")
    return "\n".join([body, *added])


_COMPLETIONS: dict[Kind, Callable[[str, bytes, Kind], str]] = {
    "doc": _old_word,
    "docx": _word,
    "ppt": _old_slides,
    "pptx": _slides,
    "xlsx": _sheets,
    "odt": _open_document,
    "ods": _open_document,
    "odp": _open_document,
}


def _opened(data: bytes, kind: Any) -> office_oxide.Document:
    return office_oxide.Document.from_bytes(data, kind)


def _sections(data: bytes, kind: Kind) -> list[Json]:
    return list(json.loads(_opened(data, kind).to_ir_json())["sections"])


def _comments(section: Json) -> Iterator[Json]:
    """The library files them among the endnotes."""
    for element in section["elements"]:
        if element["type"] == "endnote" and (element.get("author") or "Comment" in (element.get("marker") or "")):
            yield element


def _words(node: object) -> str:
    def pieces(node: object) -> Iterator[str]:
        if isinstance(node, dict) and node.get("type") == "text":
            yield node["text"]
        elif isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                yield from pieces(child)
            yield " "

    return " ".join("".join(pieces(node)).split())


def _not_shown(data: bytes) -> Iterator[str]:
    names = zipfile.ZipFile(io.BytesIO(data)).namelist()
    for what, pattern in (("Pictures", _PICTURE), ("Embedded files", _EMBEDDED)):
        if found := [name for name in names if pattern.fullmatch(name)]:
            yield f"[{what} are not shown: {len(found)}, such as {found[0]}. Unzip the file to read them.]"
