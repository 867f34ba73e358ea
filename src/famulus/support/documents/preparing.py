"""Copies of Office files in which what `anydoc` would pass over in silence is spelled out as text."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

from lxml import etree

_TEXT_PARTS = re.compile(r"word/(document|footnotes|endnotes)\.xml|ppt/(slides|notesSlides)/[^/]+\.xml")
_WORDLESS = re.compile(rb':ffData|"su(per|b)script"|baseline="-?[1-9]|:noBreakHyphen| descr="[^"]')
_PLAIN = "0123456789+-−=() "
_RAISED, _LOWERED = str.maketrans(_PLAIN, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ "), str.maketrans(_PLAIN, "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎ ")


def rewritten(data: bytes, change: Callable[[str, bytes], bytes]) -> bytes:
    """The package with each part put through `change`, which gets its name and content."""
    original, copy = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    with zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as package:
        for name in dict.fromkeys(original.namelist()):
            package.writestr(name, change(name, original.read(name)))
    return copy.getvalue()


def spell_out(name: str, part: bytes) -> bytes:
    """Word's older form fields, hyphens that do not break, and raised or lowered figures: 10⁶ is not 106."""
    if name == "content.xml":  # An OpenDocument's comments would be run into its sentences, so they are read apart.
        part = re.sub(rb"<office:annotation[ >].*?</office:annotation>", b"", part, flags=re.DOTALL)
        return _with_figures(part) if b"text-position" in part else part
    if not (_TEXT_PARTS.fullmatch(name) and _WORDLESS.search(part)):
        return part
    root = etree.fromstring(part, etree.XMLParser(resolve_entities=False, huge_tree=True))
    for hyphen in list(root.iter("{*}noBreakHyphen")):
        hyphen.tag, hyphen.text = hyphen.tag.replace("noBreakHyphen", "t"), "-"
    for picture in root.iter("{*}docPr", "{*}cNvPr"):
        if description := picture.get("descr"):  # It would be run together with the words around it.
            picture.set("descr", f"(Picture: {description})")
    for field in list(root.iter("{*}ffData")):
        for answer in _answer(field):
            run, space = field.getparent().getparent(), etree.QName(field).namespace
            run.addprevious(added := etree.Element(f"{{{space}}}r"))
            etree.SubElement(added, f"{{{space}}}t").text = answer
    for style in root.iter("{*}rPr"):
        shift = style.get("baseline") or _value(style.find("{*}vertAlign")) or "0"
        if shift not in ("0", "0%", "baseline"):
            for text in style.itersiblings("{*}t"):
                text.text = shifted(text.text or "", raised=not shift.startswith(("-", "sub")))
    return bytes(etree.tostring(root))


def _answer(field: Any) -> Iterator[str]:
    if (box := field.find("{*}checkBox")) is not None:
        state = next((each for tag in ("checked", "default") if (each := box.find(f"{{*}}{tag}")) is not None), None)
        yield "☐" if state is None or _value(state) in ("0", "false", "off") else "☒"
    elif (choice := field.find("{*}ddList")) is not None:
        index = int(_value(choice.find("{*}result")) or _value(choice.find("{*}default")) or 0)
        yield from map(_value, choice.findall("{*}listEntry")[index : index + 1])


def _with_figures(content: bytes) -> bytes:
    """An OpenDocument raises or lowers a span by its style."""
    root = etree.fromstring(content, etree.XMLParser(resolve_entities=False, huge_tree=True))
    shifts = {
        _attribute(style.getparent(), "name"): _attribute(style, "text-position").partition(" ")[0]
        for style in root.iter("{*}text-properties")
    }
    for span in root.iter("{*}span"):
        if (shift := shifts.get(_attribute(span, "style-name"), "")) not in ("", "0", "0%"):
            span.text = shifted(span.text or "", raised=not shift.startswith(("-", "sub")))
    return bytes(etree.tostring(root))


def shifted(text: str, *, raised: bool) -> str:
    """Letters stay as they are, as in 1st."""
    if not any(map(str.isdigit, text)):
        return text
    table, sign = (_RAISED, "^") if raised else (_LOWERED, "_")
    return text.translate(table) if set(text) <= set(_PLAIN) else f"{sign}({text})"


def _value(element: Any) -> str:
    return "" if element is None else _attribute(element, "val")


def _attribute(element: Any, name: str) -> str:
    return str(element.get(f"{{{etree.QName(element).namespace}}}{name}", ""))
