"""Documents as text. The parsers are heavy and read strangers' files, so they run in a process with limits."""

import re
from typing import Any

from famulus.support.extras import provide
from famulus.support.offload import offload

MAX_FILE = 50 * 2**20
MAX_CHARACTERS = 20_000_000
SECONDS, MEGABYTES = 30, 700
SUFFIXES = (
    *("doc", "docx", "docm", "dotx", "rtf", "odt", "pdf", "epub", "eml", "msg"),
    *("xls", "xlsx", "xlsm", "xlsb", "ods", "ppt", "pptx", "pptm", "pps", "ppsx", "odp"),
)
SCAN = re.compile(r"\[Page (\d+) is a scan or a picture\.\]")
"""The line that stands for a page of a PDF whose words, if it has any, must be read from `page_images`."""

OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_LIBRARIES = ("anydoc", "office_oxide", "oxmsg", "pypdfium2", "pypdf", "lxml", "PIL")


def may_be_document(name: str, start: bytes) -> bool:
    """By content, since names lie. Only a letter has no signature."""
    return is_pdf(start) or is_letter(name) or start.startswith((b"PK\3\4", OLE, rb"{\rtf"))


def is_pdf(data: bytes) -> bool:
    return data[:1024].removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"%PDF-")


def has_suffix(name: str) -> bool:
    return name.lower().rpartition(".")[2] in SUFFIXES


def is_letter(name: str) -> bool:
    return name.lower().endswith(".eml")


async def text_of(name: str, data: bytes) -> str | None:
    """Markdown, with what was left out in square brackets. None if it is no document after all."""
    text: str | None = await _parse("formats:convert", name, data)
    return text


async def page_images(name: str, data: bytes, pages: list[int]) -> list[bytes]:
    """Those pages of a PDF, as JPEG."""
    pictures: list[bytes] = await _parse("pdf:render", name, data, pages)
    return pictures


async def provide_readers() -> None:
    await provide("documents", *_LIBRARIES)


async def _parse(function: str, name: str, *arguments: object) -> Any:
    await provide_readers()
    return await offload(
        f"{__name__}.{function}", name, *arguments, env={}, seconds=SECONDS, megabytes=MEGABYTES, what=f"Reading {name}"
    )
