"""A downloaded page or text as Markdown. It is a stranger's, so this runs through `offload`."""

import re

from famulus.core.errors import BadInput
from famulus.support.extras import needs_extra
from famulus.support.text import decode, decode_labelled, unix_lines

_MAX_HTML = 5_000_000
_HARDLY_ANY = 200
# A page that says UTF-16 in ASCII letters is not in UTF-16.
_DECLARED = re.compile(rb"""(?i)<(?:meta[^>]{0,200}?charset|\?xml[^>]{0,80}?encoding)\s*=\s*["']?(?!utf-16)([\w:-]+)""")


def source_of(data: bytes, charset: str) -> str:
    if not charset and (declared := _DECLARED.search(data[:4096])):
        charset = declared[1].decode()
    return decode_labelled(data, charset)


def convert(url: str, data: bytes, media_type: str, charset: str) -> tuple[str, str]:
    """The text, and the address of the page that this one only forwards to, if it does."""
    if decode(data[:4096]) is None:
        raise BadInput(f"It is a binary file ({media_type or 'unknown type'}). Download it with a command.")
    source = source_of(data, charset)
    if "html" not in media_type and (media_type or not source.lstrip().startswith("<")):
        return unix_lines(source).strip(), ""
    with needs_extra("web"):
        from famulus.support.documents import html

    page = html.convert(source[:_MAX_HTML], url)
    parts = [f"Title: {page.title}" if page.title else "", page.text]
    if len(source) > _MAX_HTML:
        parts.append(f"[Only the first {_MAX_HTML:,} characters of the page's HTML were read.]")
    if len(page.text) < _HARDLY_ANY and page.has_scripts:
        parts.append("[The page may show more once its scripts run. If so, open it with browser_navigate.]")
    forwards = page.moved_to != url and len(page.text) < 5 * _HARDLY_ANY
    return "\n\n".join(filter(None, parts)), page.moved_to if forwards else ""
