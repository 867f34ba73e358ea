"""A saved letter (eml, or Outlook's msg), with the text of its attachments."""

import email.policy
from collections.abc import Callable, Iterator
from email.message import MIMEPart
from typing import NamedTuple

from famulus.core.errors import FamulusError
from famulus.support import images
from famulus.support.documents import OLE, html, may_be_document
from famulus.support.text import decode, decode_labelled, unix_lines

Convert = Callable[[str, bytes], str | None]


class Letter(NamedTuple):
    headers: dict[str, object]
    body: str
    attachments: list[tuple[str, bytes]]


def read(data: bytes, convert: Convert) -> str:
    letter = _outlook(data) if data.startswith(OLE) else _mime(data)
    lines = [f"{name}: {value}" for name, value in letter.headers.items() if value]
    lines += ["", unix_lines(letter.body).strip()]
    for name, content in letter.attachments:
        lines += [f"\n## Attachment: {name}", _attached(name, content, convert)]
    return "\n".join(lines)


def _mime(data: bytes) -> Letter:
    message = email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=email.policy.default)
    # The HTML is what the reader saw. The plain text is often a stub.
    body = message.get_body(("html", "plain"))
    text = decode_labelled(_content(body), body.get_content_charset()) if body else ""
    if body and body.get_content_subtype() == "html":
        text = html.convert(text).text
    headers: dict[str, object] = {name: message[name] for name in ("From", "To", "Cc", "Bcc", "Date", "Subject")}
    return Letter(headers, text, [(_name(part), _content(part)) for part in _other_parts(message, body)])


def _other_parts(part: MIMEPart, body: MIMEPart | None) -> Iterator[MIMEPart]:
    if part.get_content_maintype() == "multipart":
        for inner in part.iter_parts():
            if not (part.get_content_subtype() == "alternative" and inner.get_content_type() == "text/plain"):
                yield from _other_parts(inner, body)
    elif part is not body:
        yield part


def _name(part: MIMEPart) -> str:
    name = part.get_filename() or part.get_content_type()
    return name.removesuffix(".eml") + ".eml" if part.get_content_type() == "message/rfc822" else name


def _content(part: MIMEPart) -> bytes:
    if part.is_multipart():
        return b"".join(part.get_payload(index).as_bytes() for index in range(len(part.get_payload())))  # type: ignore[union-attr]
    return data if isinstance(data := part.get_payload(decode=True), bytes) else b""


def _outlook(data: bytes) -> Letter:
    from oxmsg import Message

    message = Message.load(data)
    recipients = ", ".join(f"{each.name} <{each.email_address}>" for each in message.recipients)
    headers = {"From": message.sender, "To": recipients, "Date": message.sent_date, "Subject": message.subject}
    body = html.convert(message.html_body).text if message.html_body else message.body
    attachments = [
        (each.file_name or "unnamed", (each.attached_by_value and each.file_bytes) or b"")
        for each in message.attachments
    ]
    return Letter(dict(headers), body or "[It has no text, or only in RTF, which cannot be read.]", attachments)


def _attached(name: str, data: bytes, convert: Convert) -> str:
    text = None
    if may_be_document(name, data):
        try:
            text = convert(name, data)
        except FamulusError as error:
            return f"[Not read: {error}]"
    elif not images.media_type(data) and (decoded := decode(data)):
        text = unix_lines(decoded.text).strip() + (f"\n[In {decoded.encoding}, a guess]" if decoded.guessed else "")
    return text or f"[Not read: {len(data):,} bytes that are not text. Take it out of the letter with a command.]"
