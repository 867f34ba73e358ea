"""Reading a mail as a chat message, and writing a post as a mail."""

import hashlib
import re
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import EmailMessage, MIMEPart
from email.utils import formatdate
from pathlib import Path

from markdownify import markdownify

from famulus.channels.email.trust import raw, recipients
from famulus.core.channel import Incoming, Media, Post
from famulus.support.text import decode_labelled, one_line, unix_lines

MESSAGE_ID = re.compile(r"<[!#-;=?-\[\]-~]{1,250}>")
_OURS = "<famulus."
_FORWARD = re.compile(r"\A(fwd?|wg|tr|rv|转发) ?[:：]|^[-> ]*(begin )?forwarded message", re.I | re.M)
_HISTORY = re.compile(r"^(-{3,} ?(Original Message|原始邮件) ?-{3,}|(_{20,}\n)?\**From:.*\n\**(Sent|Date):.*)$", re.M)
_SIGNATURE = re.compile(r"\n-- \n.*|\n(Sent from my |Get Outlook for )[^\n]*\s*\Z", re.S)
_ATTRIBUTION = re.compile(r"(^|\n)(On [^\n]*\n[^\n]*wrote:|[^\n]*[\d@][^\n]*[:：])\Z")


def parse(data: bytes) -> EmailMessage:
    return message_from_bytes(data, policy=policy.default)


def read(mail: EmailMessage, sender: str, note: str = "") -> Incoming:
    """`note` stands in for a body that was not fetched."""
    subject, parent = str(mail["Subject"] or "").strip(), "".join(ids_in(mail, "In-Reply-To")[:1])
    id = "".join(ids_in(mail, "Message-ID")[:1]) or _digest(mail)
    body = mail.get_body(("plain", "html"))
    text = note or (_text(body) if body else "")
    files = () if note else tuple(_files(mail, body))
    answers_us = parent.startswith(_OURS) and len(recipients(mail)) == 1
    foreign = bool(
        _FORWARD.search(f"{subject}\n{text}")
        or any(file.media_type == "message/rfc822" for file in files)
        or (not answers_us and without_history(text) != text)
    )
    if not foreign:
        text = _SIGNATURE.sub("", without_history(text)).strip()
    if not parent and not text.startswith("/"):
        text = f"{subject}\n\n{text}".strip()
    authors = getattr(mail["From"], "addresses", ())
    return Incoming(
        id,
        sender,
        sender,
        encodable(text),
        user_name=encodable(authors[0].display_name if authors else ""),
        thread=(ids_in(mail, "References") or [parent or id])[0],
        reply_to=parent,
        media=files,
        untrusted=foreign,
    )


def write(post: Post, own_address: str, original: EmailMessage | None) -> EmailMessage:
    """No header holds text that has not been put on one line or matched against a pattern."""
    mail = blank()
    subject = header_text(str(original["Subject"] or "") if original else "")
    chain = [post.to.thread, *(ids_in(original, "References")[-10:] if original else ()), post.reply_to]
    mail["From"], mail["To"], mail["Date"] = own_address, post.to.chat, formatdate(localtime=True)
    mail["Message-ID"] = f"{_OURS}{post.key}@{own_address.partition('@')[2]}>"
    if subject:
        mail["Subject"] = subject if subject.lower().startswith("re:") else f"Re: {subject}"
    else:
        mail["Subject"] = header_text(post.plain.partition("\n")[0], 70) or "From Famulus"
    join_thread(mail, chain)
    mail["Auto-Submitted"] = "auto-replied" if "References" in mail else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "All"
    mail.set_content(post.plain)
    if post.formatted and post.text:
        mail.add_alternative(post.text, subtype="html")
    if file := post.file:
        attach(mail, file.name or Path(file.path).name, file.media_type, Path(file.path).read_bytes())
    return mail


def blank() -> EmailMessage:
    """One that any server carries, since it is written in 7 bits."""
    return EmailMessage(policy.SMTP.clone(cte_type="7bit", refold_source="none"))


def join_thread(mail: EmailMessage, chain: list[str]) -> None:
    """`chain` is the ids of the earlier mails, ending with the one that is answered."""
    if references := [id for id in dict.fromkeys(chain) if MESSAGE_ID.fullmatch(id) and "=?" not in id]:
        mail.set_raw("In-Reply-To", references[-1])  # raw, or a long id would be folded into encoded words
        mail.set_raw("References", "\r\n ".join(references))


def attach(mail: EmailMessage, name: str, media_type: str, data: bytes) -> None:
    kind = media_type if re.fullmatch(r"(?!message|multipart)\w+/[\w.+-]+", media_type) else ""
    main, _, sub = (kind or "application/octet-stream").partition("/")
    mail.add_attachment(data, maintype=main, subtype=sub, filename=header_text(name))


def header_text(text: str, width: int = 200) -> str:
    """The library would decode an encoded word, line breaks included."""
    return one_line(re.sub(r"[\x00-\x1f\x7f]", " ", encodable(text)), width).replace("=?", "= ?")


def encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def ids_in(mail: EmailMessage, header: str) -> list[str]:
    return MESSAGE_ID.findall(" ".join(raw(mail, header)))


def _digest(mail: EmailMessage) -> str:
    return hashlib.sha256(ascii(list(mail.raw_items())).encode()).hexdigest()[:32]


def content_of(part: MIMEPart) -> bytes:
    if part.is_multipart():
        return b"".join(inner.as_bytes() for inner in part.iter_parts())
    return data if isinstance(data := part.get_payload(decode=True), bytes) else b""


def _text(part: MIMEPart) -> str:
    text = decode_labelled(content_of(part), part.get_content_charset())
    if part.get_content_subtype() == "html":
        text = markdownify(text, escape_underscores=False, escape_asterisks=False, strip=["img"])
    return unix_lines(text).strip()


def _files(part: MIMEPart, body: MIMEPart | None) -> Iterator[Media]:
    kind = part.get_content_type()
    if kind.startswith("multipart/"):
        for inner in part.iter_parts():
            yield from _files(inner, body)
    elif part is not body and not kind.endswith("-signature") and (part.get_filename() or not kind.startswith("text/")):
        yield Media(name=encodable(part.get_filename() or ""), media_type=encodable(kind), data=content_of(part))


def without_history(text: str) -> str:
    """Without the earlier mails that a client puts below a reply. Quotes that are answered in between stay."""
    if (history := _HISTORY.search(text)) and history.start():
        return text[: history.start()].rstrip()
    lines = _SIGNATURE.sub("", text).rstrip().split("\n")
    if not lines[-1].startswith(">"):
        return text
    while lines and lines[-1].strip()[:1] in ("", ">"):
        lines.pop()
    above = "\n".join(lines)
    attribution = _ATTRIBUTION.search(above, max(0, len(above) - 400))
    return above[: attribution.start()].rstrip() if attribution else above
