"""A PDF page by page: its text, what is filled in or noted on it, and whether it has to be looked at."""

import io
import logging
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import pypdfium2
from pypdfium2 import raw

from famulus.core.errors import BadInput

_POINTS_PER_COLUMN = 6
_FEW_WORDS = 200  # Characters. A scanner's stamp or a page number is not the page's text.
_PIXELS = 2000


def read(data: bytes) -> str:
    document, lines = pypdfium2.PdfDocument(data), []

    @cache
    def annotated_pages() -> Any:
        from pypdf import PdfReader

        logging.getLogger("pypdf").setLevel(logging.ERROR)
        return PdfReader(io.BytesIO(data)).pages

    for index in range(len(document)):
        page = document[index]
        text, pictured = _text(page), _share_of_pictures(page)
        lines += [f"## Page {index + 1} of {len(document)}", *filter(None, [text])]
        if _is_scan(page, text, pictured):
            lines.append(f"[Page {index + 1} is a scan or a picture.]")
        elif 0.1 < pictured < 0.9:  # More is a background, or a scan whose text has been recognised.
            lines.append("[This page also has pictures, which are not shown.]")
        if raw.FPDFPage_GetAnnotCount(page):
            lines += dict.fromkeys(_annotations(annotated_pages()[index]))
        page.close()
    if attached := [document.get_attachment(index).get_name() for index in range(document.count_attachments())]:
        lines.append(f"[Attached files, which are not shown: {', '.join(attached)}]")
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        lines.append("[This is an XFA form, whose content cannot be read. Ask for a copy that was printed to PDF.]")
    return "\n".join(lines)


def render(name: str, data: bytes, pages: list[int]) -> list[bytes]:
    document, pictures = pypdfium2.PdfDocument(data), []
    document.init_forms()
    for number in pages:
        if not 0 < number <= len(document):
            raise BadInput(f"{name} has no page {number}.")
        page, picture = document[number - 1], io.BytesIO()
        page.render(scale=_PIXELS / max(page.get_size())).to_pil().convert("RGB").save(picture, "JPEG", quality=80)
        pictures.append(picture.getvalue())
    return pictures


def _text(page: Any) -> str:
    """Words that stand far apart keep their distance, so that an empty cell does not shift a table's row."""
    characters = page.get_textpage()
    text: str = characters.get_text_range()
    if len(text) != characters.count_chars():  # Positions cannot be looked up.
        return _tidy(text)
    lines, in_table = [], False
    for line in re.finditer(r"[^\r\n]+", text):
        cells: list[tuple[float, str]] = []
        end = 0.0
        for word in re.finditer(r"\S+", line[0]):
            left, bottom, _, top = characters.get_charbox(line.start() + word.start(), loose=True)
            if cells and left - end < 0.8 * (top - bottom):
                cells[-1] = (cells[-1][0], f"{cells[-1][1]} {word[0]}")
            else:
                cells.append((left, word[0]))
            end = characters.get_charbox(line.start() + word.end() - 1, loose=True)[2]
        laid_out = ""
        for left, cell in cells:
            column = min(int(left / _POINTS_PER_COLUMN), 400) if in_table or len(cells) > 1 else 0
            laid_out = f"{laid_out}  ".ljust(column) + cell if laid_out else " " * column + cell
        lines.append(laid_out)
        in_table = len(cells) > 1
    return _tidy("\n".join(lines))


def _tidy(text: str) -> str:
    """PDFium has a mark of its own for a hyphen at the end of a line."""
    return text.replace("\r\n", "\n").replace("\ufffe", "-").replace("\x02", "-").rstrip()


def _share_of_pictures(page: Any) -> float:
    boxes = (picture.get_bounds() for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return float(area / max(page.get_width() * page.get_height(), 1))


def _is_scan(page: Any, text: str, pictured: float) -> bool:
    if not text:
        return bool(raw.FPDFPage_CountObjects(page))
    unmapped = len(re.findall(r"[\0-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]", text))  # a font that names no characters
    return (len(text) < _FEW_WORDS and pictured > 0.1) or unmapped > len(text) / 5


def _annotations(page: Any) -> Iterator[str]:
    for reference in page.annotations or ():
        note = reference.get_object()
        if not isinstance(note, dict):
            continue
        if note.get("/Subtype") == "/Widget":
            field: Any = note if "/T" in note or "/Parent" not in note else note["/Parent"]
            value = field.get_inherited("/V", "")
            value = ", ".join(map(str, value)) if isinstance(value, list) else value
            if field.get_inherited("/FT", "") == "/Btn":
                value = "not ticked" if value in ("", "/Off") else f"ticked ({str(value).lstrip('/')})"
            elif isinstance(value, dict):
                value = value.get_data().decode(errors="replace") if hasattr(value, "get_data") else "signed"
            name = field["/TU"] if "/TU" in field else field.get_inherited("/T", "")
            yield f"Field {name}: {' '.join(str(value).split()) or '(empty)'}"
        elif "/Contents" in note and note.get("/Subtype") not in ("/Link", "/Popup"):
            author = f" ({note['/T']})" if "/T" in note else ""
            if words := " ".join(str(note["/Contents"]).split()):
                yield f"Comment{author}: {words}"
