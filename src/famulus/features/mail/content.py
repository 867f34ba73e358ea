"""What a mail says, whatever program wrote it."""

import re
from contextlib import suppress
from email.header import decode_header
from email.message import Message
from email.parser import BytesParser
from email.utils import getaddresses
from typing import Any, NamedTuple

from famulus.support.documents import html
from famulus.support.text import decode_labelled, one_line, unix_lines

_STUB = 200
_MOST_HTML = 2_000_000
_DEEPEST, _MOST_PARAMETERS = 30, 40
_ENCODED_WORDS = re.compile(r"=\?[^?\s]+\?[bq]\?[^?]*\?=(?:\s+=\?[^?\s]+\?[bq]\?[^?]*\?=)*", re.IGNORECASE)
_INVISIBLE = re.compile("[\u00ad\u034f\u200b\u2060\ufeff\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]|\u200c(?=\\s)")


class Person(NamedTuple):
    name: str
    address: str

    def __str__(self) -> str:
        """A name cannot pass for an address."""
        name = re.sub(r'[<>|"]', "", self.name).strip()
        return f"{name} <{self.address}>" if name and name != self.address else self.address


class File(NamedTuple):
    name: str
    media_type: str
    data: bytes


class _Part(Message):
    """The library raises at some malformed parameters, and takes minutes over thousands of them."""

    def get_param(self, param: str, failobj: Any = None, header: str = "content-type", unquote: bool = True) -> Any:
        source = next((value for name, value in self.raw_items() if name.lower() == header), "")
        text = decode_labelled(source.encode(errors="surrogateescape"), None)
        (few := Message())[header] = ";".join(text[:10_000].split(";")[:_MOST_PARAMETERS])
        with suppress(TypeError, ValueError):
            if isinstance(value := few.get_param(param, None, header, unquote), tuple):  # as in RFC 2231
                return decode_labelled(value[2].encode("latin-1"), value[0])
            return failobj if value is None else value
        return failobj


class Letter:
    """It uses the standard library's older parser. The newer one raises, or takes minutes, at malformed headers."""

    def __init__(self, data: bytes) -> None:
        try:
            self._message = BytesParser(_Part).parsebytes(data)
        except RecursionError:
            self._message = BytesParser(_Part).parsebytes(data, headersonly=True)

    def raw(self, name: str) -> str:
        """With 8-bit text decoded, but not encoded words, which could turn into syntax."""
        values = (value for key, value in self._message.raw_items() if key.lower() == name.lower())
        data = ", ".join(values).encode(errors="surrogateescape")
        return " ".join(decode_labelled(data, None).split())

    def header(self, name: str, width: int = 300) -> str:
        return one_line(_decoded(self.raw(name)), width)

    def people(self, *names: str) -> list[Person]:
        try:
            pairs = [pair for name in names for pair in getaddresses([self.raw(name)[:20_000].strip(", ")])]
        except RecursionError:  # comments within comments
            return []
        return [Person(one_line(_decoded(name), 80), one_line(address, 254)) for name, address in pairs if address]

    def is_from(self, address: str) -> bool:
        return any(person.address.lower() == address for person in self.people("From"))

    def ids(self, name: str) -> list[str]:
        return re.findall(r"<[^<>\s]{1,250}>", self.raw(name))

    @property
    def sender(self) -> str:
        return ", ".join(map(str, self.people("From")[:3])) or self.header("From", 80) or "(no sender)"

    @property
    def is_automatic_reply(self) -> bool:
        """An absence notice or a bounce."""
        marks = " ".join(map(self.raw, ("Auto-Submitted", "Precedence", "Content-Type"))).lower()
        said = re.search("auto[-_]repl|multipart/report", marks)
        return bool(said or self.raw("X-Autoreply") or self.raw("X-Autorespond"))

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, (_text(part) for part in _parts(self._message) if _is_text(part))))

    @property
    def files(self) -> list[File]:
        parts = (part for part in _parts(self._message) if not _is_text(part))
        return [_file(part) for part in parts if not part.get_content_type().endswith("-signature")]


def _decoded(text: str) -> str:
    def words(match: re.Match[str]) -> str:
        with suppress(Exception):  # whatever a broken word raises, it is shown as it stands
            return "".join(decode_labelled(data, charset) for data, charset in decode_header(match[0]))
        return match[0]

    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", _INVISIBLE.sub("", _ENCODED_WORDS.sub(words, text[:5000])))


def _parts(part: Message, depth: int = 0) -> list[Message]:
    """Of a text's alternatives only one: the plain one, unless that is a stub for the HTML."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart() or depth > _DEEPEST:
        return [part]
    leaves = [leaf for each in part.get_payload() if isinstance(each, Message) for leaf in _parts(each, depth + 1)]
    if part.get_content_subtype() != "alternative":
        return leaves
    plain = [leaf for leaf in leaves if _is_text(leaf) and leaf.get_content_subtype() == "plain"]
    rich = [leaf for leaf in leaves if _is_text(leaf) and leaf.get_content_subtype() == "html"]
    is_stub = sum(len(_bytes(leaf).strip()) for leaf in plain) < _STUB
    dropped = set(plain if rich and is_stub else rich)
    return [leaf for leaf in leaves if leaf not in dropped]


def _is_text(part: Message) -> bool:
    is_attached = part.get_content_disposition() == "attachment" or part.get_filename()
    is_broken = part.get_content_maintype() == "multipart" and not part.is_multipart()
    return is_broken or (part.get_content_type() in ("text/plain", "text/html") and not is_attached)


def _bytes(part: Message) -> bytes:
    if part.is_multipart():
        with suppress(Exception):  # The library cannot write out every malformed mail that it can read.
            return b"".join(each.as_bytes() for each in part.get_payload() if isinstance(each, Message))
    return data if isinstance(data := part.get_payload(decode=True), bytes) else b""


def _text(part: Message) -> str:
    text = decode_labelled(_bytes(part), part.get_content_charset())
    if part.get_content_subtype() == "html":
        text = html.convert(text[:_MOST_HTML]).text
    return _INVISIBLE.sub("", unix_lines(text)).strip()


def _file(part: Message) -> File:
    kind = one_line(str(part.get_content_type()).encode(errors="replace").decode())
    usual = {"message/rfc822": "mail.eml", "text/calendar": "invitation.ics"}.get(kind, "unnamed")
    return File(one_line(_decoded(part.get_filename() or usual), 120), kind, _bytes(part))
