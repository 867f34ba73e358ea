"""Copies of RTF files in which what `anydoc` would pass over in silence is part of the body."""

import re
from collections.abc import Iterator

from famulus.support.documents.preparing import shifted

_LABELS = {"header": "Header", "footer": "Footer", "annotation": "Comment", "shptxt": "Text box"}
_ASIDE = re.compile(r"\{\s*(?:\\\*\s*)?\\(header|footer|annotation|shptxt)[lrf]?(?![a-z]) ?")
_DELETED = re.compile(r"\{(?:\\(?!deleted)[a-z]+-?\d*|\s)*+\\deleted(?![a-z0])(?:\\(?!deleted0|plain).|[^{}\\])*+\}")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_STYLE = r"\\(?!nosupersub|plain|par|u\d)[a-z]+-?\d* ?|[\r\n]"
_SHIFTED = re.compile(rf"(\\(super|sub)(?![a-z]) ?+(?:{_STYLE})*+)([^\\{{}}\r\n]+)")


def spelled_out(data: bytes) -> bytes:
    """Tracked changes are accepted, figures raised or lowered, and headers and their like put after the body."""
    source = data.decode("latin-1")  # which keeps every byte
    source = _SHIFTED.sub(_in_figures, _DELETED.sub("", source))
    body, asides, position = [], [], 0
    for start, end, kind, content in _asides(source):
        body.append(source[position:start])
        asides.append(rf"{{\pard\plain {_LABELS[kind]}: {{{content}}}\par}}")
        position = end
    rest = source[position:].rpartition("}")[0] or source[position:]
    return "".join([*body, rest, r"\par", *dict.fromkeys(asides), "}"]).encode("latin-1")


def _asides(source: str) -> Iterator[tuple[int, int, str, str]]:
    position = 0
    while opening := _ASIDE.search(source, position):
        depth = 0
        for brace in _BRACE.finditer(source, opening.start()):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                break
        else:
            return
        position = brace.end()
        yield opening.start(), position, opening[1], source[opening.end() : brace.start()]


def _in_figures(run: re.Match[str]) -> str:
    text = shifted(run[3], raised=run[2] == "super")
    return run[1] + "".join(each if ord(each) < 128 or each in run[3] else rf"{{\uc0\u{ord(each)}}}" for each in text)
