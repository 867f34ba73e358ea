"""An xlsx workbook's cells as the sheet formats them, with their row numbers.

`anydoc` skips what is hidden or filtered, the empty rows and columns before the first cell, and formulas that have no
result, as in a workbook that a script wrote. It is given a copy in which there is nothing to skip.
"""

import re
from collections.abc import Iterable, Iterator

import anydoc

from famulus.support.documents.preparing import rewritten

_BATCH = 100_000  # Cells. The library needs over a kilobyte for each.
_ANCHOR, _LARGE = "⌜", "⌞"  # These stand in A1 for an empty cell, and for a sheet that is read in batches.
_HIDDEN = re.compile(rb"""(<(?:\w+:)?(?:row|col) [^<>]*?)hidden=["'](?:1|true)["']""")
_HIDDEN_SHEET = re.compile(rb"""(<(?:\w+:)?sheet [^<>]*?)state=["'](?:hidden|veryHidden)["']([^<>]*)""")
_NO_RESULT = re.compile(rb'<c (r="\w+")[^<>]*><f(?: [^<>]*)?>([^<]+)</f>(?:<v ?/>|<v></v>)?</c>')
_ROW_NUMBER = re.compile(rb'(<(?:row|c) r="[A-Z]*)(\d+)')


def read(data: bytes) -> str:
    notes: list[str] = []
    large: list[tuple[str, bytes]] = []
    anchored = False

    def reveal(name: str, part: bytes) -> bytes:
        nonlocal anchored
        if name.endswith("/workbook.xml"):
            for sheet in _HIDDEN_SHEET.finditer(part):
                titles = re.findall(r'\bname="([^"]*)"', sheet[0].decode(errors="replace"))
                notes.extend(f"[The sheet {title} is hidden in the workbook.]" for title in titles)
            return _HIDDEN_SHEET.sub(rb"\1\2", part)
        if "/worksheets/" not in name or not name.endswith(".xml"):
            return part
        if _HIDDEN.search(part):
            notes.append("[The workbook hides or filters some rows or columns. They are all shown here.]")
        part = _NO_RESULT.sub(_as_text, _HIDDEN.sub(rb"\1", part))
        if not (rows := _rows_of(part)):
            return part
        anchored = True
        if rows.count(b"<c ") > _BATCH or re.search(rb'<row r="\d{5}', rows):
            large.append((name, rows))
            return _with_rows(part, _first_cell(f"{_LARGE}{len(large) - 1}"), merges=False)
        return _with_rows(part, _first_cell(_ANCHOR) + rows)

    revealed = rewritten(data, reveal)
    markdown = anydoc.to_markdown_bytes(revealed, "xlsx")
    lines: list[str] = []
    for number, text in _numbered(markdown) if anchored else [(0, markdown)]:
        if stand_in := re.fullmatch(rf"{_LARGE}(\d+)", text):
            lines += _in_batches(without_cells(revealed), *large[int(stand_in[1])])
        else:
            lines.append(f"row {number}: {text}" if number else text)
    return "\n".join([*lines, *dict.fromkeys(notes)])


def without_cells(data: bytes) -> bytes:
    return rewritten(data, lambda _, part: _with_rows(part, b"", merges=False) if _rows_of(part) else part)


def _in_batches(empty: bytes, sheet: str, xml: bytes) -> Iterator[str]:
    """Each batch is a workbook of its own, with its rows moved to the top."""
    rows = re.split(rb"(?=<row[ >])", xml)[1:]
    size = max(_BATCH * len(rows) // max(xml.count(b"</c>"), len(rows), 1), 1)
    for start in range(0, len(rows), size):
        batch = rows[start : start + size]
        moved = _first_cell(_ANCHOR) + b"".join(_moved(batch))
        package = rewritten(empty, lambda name, part: _with_rows(part, moved) if name == sheet else part)  # noqa: B023
        for number, text in _numbered(anydoc.to_markdown_bytes(package, "xlsx")):
            if 0 < number <= len(batch):
                stated = _ROW_NUMBER.match(batch[number - 1])
                yield f"row {int(stated[2]) if stated else start + number}: {text}"


def _moved(rows: Iterable[bytes]) -> Iterator[bytes]:
    for number, row in enumerate(rows, start=1):
        yield _ROW_NUMBER.sub(lambda found: b"%b%d" % (found[1], number), row)  # noqa: B023


def _numbered(markdown: str) -> Iterator[tuple[int, str]]:
    """The lines that hold anything, each with its row's number, or with 0 outside a table."""
    number = 0
    for line in markdown.splitlines():
        if not line.startswith("|"):
            number = 0
            if line:
                yield 0, line
        elif not line.startswith("| --- |") and (number or line.strip("| ")):  # An empty heading row is not a row.
            number += 1
            if cells := line[2:].replace(_ANCHOR, "").rstrip("| "):
                yield number, cells


def _rows_of(part: bytes) -> bytes:
    return part.partition(b"<sheetData>")[2].rpartition(b"</sheetData>")[0]


def _with_rows(part: bytes, rows: bytes, *, merges: bool = True) -> bytes:
    before, _, rest = part.partition(b"<sheetData>")
    after = rest.rpartition(b"</sheetData>")[2]
    if not merges:
        after = re.sub(rb"<mergeCell [^<>]*/>", b"", after)
    return b"%b<sheetData>%b</sheetData>%b" % (before, rows, after)


def _first_cell(text: str) -> bytes:
    """A real A1, which comes later, takes its place."""
    return f'<row r="1"><c r="A1" t="inlineStr"><is><t>{text}</t></is></c></row>'.encode()


def _as_text(cell: re.Match[bytes]) -> bytes:
    if b't="str"' in cell[0]:  # Its result is the empty text.
        return cell[0]
    return b'<c %b t="inlineStr"><is><t>=%b</t></is></c>' % (cell[1], cell[2])
