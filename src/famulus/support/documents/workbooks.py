"""An xlsx workbook's cells as the sheet formats them, with their row numbers."""

import re

import anydoc

from famulus.support.documents.preparing import rewritten

_LAST_ROW = 2**20
_ANCHOR = "⌜"
_ANCHOR_ROW = f'<row r="1"><c r="A1" t="inlineStr"><is><t>{_ANCHOR}</t></is></c></row>'.encode()
_HIDDEN = re.compile(rb"""(<(?:\w+:)?(?:row|col) [^<>]*?)hidden=["'](?:1|true)["']""")
_HIDDEN_SHEET = re.compile(rb"""(<(?:\w+:)?sheet [^<>]*?)state=["'](?:hidden|veryHidden)["']([^<>]*)""")
_NO_RESULT = re.compile(rb'<c (r="\w+")[^<>]*><f(?: [^<>]*)?>([^<]+)</f>(?:<v ?/>|<v></v>)?</c>')
_EMPTY_RESULT = b't="str"'


def read(data: bytes) -> str:
    revealed, notes, numbered = _revealed(data)
    lines: list[str] = []
    number = 0
    for line in anydoc.to_markdown_bytes(revealed, "xlsx").splitlines():
        if not (line.startswith("|") and numbered):
            lines += [line] if line else []
            number = 0
        elif not line.startswith("| --- |") and (number or line.strip("| ")):  # an empty heading row is not a row
            number += 1
            cells = line[2:].replace(_ANCHOR, "").rstrip("| ")
            lines += [f"row {number}: {cells}"] if cells else []
    return "\n".join([*lines, *notes])


def _revealed(data: bytes) -> tuple[bytes, list[str], bool]:
    """A copy in which `anydoc` skips nothing, notes on what is hidden, and whether its tables now start at A1.

    It skips what is hidden or filtered, the empty rows and columns before the first cell, and formulas that have no
    result, as in a workbook that a script wrote.
    """
    notes: list[str] = []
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
        if any(int(number) > _LAST_ROW for number in re.findall(rb'<row r="(\d{7,20})', part)):
            notes.append(f"[Rows past {_LAST_ROW:,}, which no spreadsheet can have, are left out.]")
        if _HIDDEN.search(part):
            notes.append("[The workbook hides or filters some rows or columns. They are all shown here.]")
        part = _NO_RESULT.sub(_as_text, _HIDDEN.sub(rb"\1", part))
        anchored |= b"<sheetData>" in part
        return part.replace(b"<sheetData>", b"<sheetData>" + _ANCHOR_ROW, 1)

    return rewritten(data, reveal), list(dict.fromkeys(notes)), anchored


def _as_text(cell: re.Match[bytes]) -> bytes:
    if _EMPTY_RESULT in cell[0]:
        return cell[0]
    return b'<c %b t="inlineStr"><is><t>=%b</t></is></c>' % (cell[1], cell[2])
