"""Writing a mail, keeping it as a draft, and sending it."""

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import format_datetime, getaddresses, make_msgid
from hashlib import sha256

from famulus.channels.email import ADDRESS, letters, servers
from famulus.core.channel import ChannelError
from famulus.core.errors import BadInput, FamulusError, NotFound, OutcomeUnknown
from famulus.engine.engine import Engine
from famulus.features.accounts.account import Account
from famulus.features.mail import ids, reading
from famulus.features.mail.content import File, Letter, Person
from famulus.features.mail.drafts import DRAFTS, Draft
from famulus.features.mail.mailbox import Mail, Mailbox, Place, within
from famulus.journal.records import NOBODYS, Space
from famulus.support.clock import user_zone
from famulus.support.text import one_line
from famulus.tools.files.places import size_in_words

FILE_BYTES = 25 * 2**20
_MOST_RECIPIENTS = 100
_UNSETTLED = Space("mail-unsettled", float, NOBODYS)
"""When each mail was handed to a server that has not said what became of it, by its digest."""
_HEAD_END = re.compile(rb"\r?\n\r?\n")
_SET_ANEW = re.compile(
    rb"^(?:bcc|date|message-id|x-mozilla-[\w-]+|x-identity-key|fcc)[ \t]*:.*\n(?:[ \t].*\n)*", re.I | re.M
)


@dataclass
class Wording:
    to: Sequence[str] = ()
    cc: Sequence[str] = ()
    bcc: Sequence[str] = ()
    subject: str = ""
    body: str = ""
    files: list[File] = field(default_factory=list)
    reply_all: bool = False
    forward: bool = False


@dataclass(frozen=True)
class Outgoing:
    """What is shown for approval is read back from the very bytes that will be sent."""

    account: Account
    data: bytes
    answers: Mail | None = None
    draft: Mail | None = None

    @property
    def recipients(self) -> list[str]:
        people = Letter(self.data).people("To", "Cc", "Bcc")
        return list({person.address.lower(): _checked(person).address for person in people}.values())

    @property
    def shown(self) -> str:
        letter = Letter(self.data)
        lines = [f"From: {letter.sender}"]
        lines += [f"{name}: {', '.join(map(str, to))}" for name in ("To", "Cc", "Bcc") if (to := letter.people(name))]
        lines.append(f"Subject: {letter.header('Subject')}")
        lines += [f"Attachment: {file.name} ({size_in_words(len(file.data))})" for file in letter.files]
        return "\n".join([*lines, "", letter.text])

    @property
    def digest(self) -> str:
        """A model that tries again seldom finds the same words."""
        return sha256(ascii((sorted(self.recipients), Letter(self.data).header("Subject"))).encode()).hexdigest()[:16]


def compose(account: Account, wording: Wording, original: Mail | None) -> Outgoing:
    """With an `original`, it is an answer to that, or forwards it."""
    if not account.address:
        raise BadInput(f"The account has no address. To give it one: famulus accounts add {account.name} --address ...")
    to, cc, bcc = (_people(each) for each in (wording.to, wording.cc, wording.bcc))
    subject, body, files, mail = wording.subject, wording.body, list(wording.files), letters.blank()
    if original and wording.forward:
        letter = reading.whole(original)
        subject = subject or f"Fwd: {letter.header('Subject')}"
        head = [
            f"{name}: {letter.header(name)}" for name in ("From", "Date", "Subject", "To", "Cc") if letter.raw(name)
        ]
        body = "\n".join([body, "", "---------- Forwarded message ----------", *head, "", letter.text])
        files += letter.files
    elif original:
        letter = Letter(original.data)
        subject = subject or re.sub(r"^(re: *)*", "Re: ", letter.header("Subject"), count=1, flags=re.IGNORECASE)
        to = to or _answered(letter, account)
        if wording.reply_all:
            known = {account.address, *(person.address.lower() for person in (*to, *cc))}
            cc += [person for person in letter.people("To", "Cc") if person.address.lower() not in known]
        earlier = letter.ids("References") or letter.ids("In-Reply-To")[:1]
        letters.join_thread(mail, [*earlier[:1], *earlier[-10:], *letter.ids("Message-ID")[:1]])
    elif wording.forward or wording.reply_all:
        raise BadInput("Give the id of the mail to answer or forward.")
    if not (body.strip() or files):
        raise BadInput("Give the mail's body.")
    sender = [Person(account.settings.full_name, account.address)]
    for name, people in (("From", sender), ("To", to), ("Cc", cc), ("Bcc", bcc)):
        if people:
            mail[name] = [_header_address(person) for person in people]
    mail["Subject"] = letters.header_text(subject, 500)
    _stamp(mail, account)
    mail.set_content(letters.encodable(body.strip()))
    for file in files:
        letters.attach(mail, file.name, file.media_type, file.data)
    return Outgoing(account, mail.as_bytes(), answers=None if wording.forward else original)


def from_draft(account: Account, draft: Mail) -> Outgoing:
    reading.whole(draft)
    return Outgoing(account, draft.data, draft=draft)


def _answered(letter: Letter, account: Account) -> list[Person]:
    """An answer to one's own mail goes to those who got it."""
    if letter.is_from(account.address):
        return letter.people("To")
    return letter.people("Reply-To") or letter.people("From")


def _people(given: Sequence[str]) -> list[Person]:
    people = []
    for text in filter(str.strip, given):
        pairs = getaddresses([text.replace(";", ",").strip(", ")]) if text.isprintable() else []
        if not pairs or not all("@" in address for _, address in pairs):
            raise BadInput(f"{one_line(text, 80)!r} is not a mail address. Look the person up, or ask the user.")
        people += [Person(*pair) for pair in pairs]
    return people


def _checked(person: Person) -> Person:
    """A domain in another script is spelled in ASCII, so that it cannot pass for one that it looks like."""
    local, _, domain = person.address.rpartition("@")
    with suppress(UnicodeError):
        address = f"{local}@{domain.encode('idna').decode()}"
        if re.fullmatch(ADDRESS, address) and "=?" not in address:
            return Person(person.name, address)
    raise BadInput(f"{one_line(person.address, 80)!r} is not an address that mail can be sent to.")


def _header_address(person: Person) -> Address:
    local, _, domain = _checked(person).address.rpartition("@")
    # The library leaves a comma unquoted in a name that it has to encode, which makes two addresses of one.
    return Address(re.sub(r'[,;:<>@"()\[\]\\]', "", letters.header_text(person.name, 60)), local, domain)


def _stamp(mail: EmailMessage, account: Account) -> None:
    mail["Date"] = format_datetime(datetime.now(user_zone(account.config)))
    mail.set_raw("Message-ID", make_msgid(domain=account.address.partition("@")[2]))


async def keep_draft(engine: Engine, outgoing: Outgoing) -> str:
    def append(box: Mailbox) -> list[Mail]:
        box.append(folder := box.named("drafts", create=True), outgoing.data, "\\Draft", "\\Seen")
        box.open(folder)
        return box.previews(box.search(["HEADER", "Message-ID", Letter(outgoing.data).raw("Message-ID")]))

    saved = await within(outgoing.account, append)
    await ids.remember(engine.journal, saved)
    for id in map(ids.id_of, saved[:1]):
        await engine.journal.space(DRAFTS).put(id, Draft(id, outgoing.account.name, outgoing.shown, time.time()))
    id = f" Its id is {ids.id_of(saved[0])}." if saved else ""
    return f"Saved in Drafts, to {', '.join(outgoing.recipients) or 'nobody yet'}. Nothing was sent.{id}"


async def forget_gone_drafts(engine: Engine, box: Mailbox) -> bool:
    """Whether any of this account's are left."""

    def still_in(place: Place, uids: list[int]) -> list[str]:
        try:
            box.return_to(place)
        except NotFound:
            return []
        return [ids.id_at(place, uid) for uid, labels in box.labels(uids).items() if "\\Deleted" not in labels]

    drafts = engine.journal.space(DRAFTS)
    known = {id for id, draft in (await drafts.all()).items() if draft.account == box.account.name}
    if not known:
        return False
    left = set[str]()
    for place, uids in (await ids.resolve(engine.journal, known)).items():
        left.update(await asyncio.to_thread(still_in, place, uids))
    for id in known - left:
        await drafts.delete(id)
    return bool(left)


def check(outgoing: Outgoing) -> None:
    """So that nobody is asked about a mail that cannot go."""
    if not outgoing.account.settings.smtp:
        raise BadInput(f"The account '{outgoing.account.name}' has no SMTP server, so it can only keep drafts.")
    if not 0 < len(outgoing.recipients) <= _MOST_RECIPIENTS:
        raise BadInput(f"A mail needs from 1 to {_MOST_RECIPIENTS} recipients.")


async def may_have_gone(engine: Engine, outgoing: Outgoing) -> bool:
    return bool(await engine.journal.space(_UNSETTLED).get(outgoing.digest))


async def send(engine: Engine, outgoing: Outgoing, *, with_id: bool = True) -> str:
    """The id is for a model, which may go on to wait for an answer."""
    account, unsettled = outgoing.account, engine.journal.space(_UNSETTLED)
    head, body = _HEAD_END.split(outgoing.data, 1) if _HEAD_END.search(outgoing.data) else (outgoing.data, b"")
    _stamp(stamps := letters.blank(), account)
    data = stamps.as_bytes().removesuffix(b"\r\n") + _SET_ANEW.sub(b"", head + b"\r\n") + b"\r\n" + body
    try:
        async with servers.smtp(await account.login("smtp"), account.address) as server:
            await unsettled.put(outgoing.digest, time.time())
            refused, _ = await server.sendmail(account.address, outgoing.recipients, data)
    except ChannelError as error:
        if error.fault == "unsure":
            raise OutcomeUnknown(f"{error}.") from None
        await unsettled.delete(outgoing.digest)
        raise FamulusError(f"Nothing was sent. {error}") from None
    if outgoing.draft:
        await engine.journal.space(DRAFTS).delete(ids.id_of(outgoing.draft))
    await unsettled.delete(outgoing.digest)
    lines = [f"Sent to {', '.join(address for address in outgoing.recipients if address not in refused)}."]
    lines += [f"The server refused {address}: {reply.message}" for address, reply in refused.items()]
    try:
        filed = await within(account, lambda box: _file(box, outgoing, data))
    except FamulusError as error:
        return "\n".join([*lines, f"Do not send it again, although it could not be put in Sent: {error}"])
    await ids.remember(engine.journal, filed)
    return "\n".join([*lines, *(f"Its id is {ids.id_of(mail)}." for mail in filed[:1] if with_id)])


def _file(box: Mailbox, outgoing: Outgoing, data: bytes) -> list[Mail]:
    """What a mail program does after sending. Only the user's own copy names the Bcc."""
    with suppress(FamulusError):  # It may have been moved meanwhile.
        if original := outgoing.answers:
            box.return_to(original.place, writing=True)
            box.relabel([original.uid], "\\Answered", on=True)
        if draft := outgoing.draft:
            box.return_to(draft.place, writing=True)
            box.move([draft.uid], box.named("trash", create=True))
    this = ["HEADER", "Message-ID", Letter(data).raw("Message-ID")]
    box.open(folder := box.named("sent", create=True))
    if not box.files_sent_mail and not box.search([*this]):
        hidden = ", ".join(_checked(person).address for person in Letter(outgoing.data).people("Bcc"))
        box.append(folder, (f"Bcc: {hidden}\r\n".encode() if hidden else b"") + data, "\\Seen")
        box.open(folder)
    return box.previews(box.search([*this]))
