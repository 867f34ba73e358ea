"""Finding mail, and showing it to a model or a person."""

import asyncio
import re
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from imapclient.imap_utf7 import decode as from_utf7

from famulus.channels.email.letters import without_history
from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError, NotFound
from famulus.engine.engine import Engine
from famulus.features.accounts.account import Account, required
from famulus.features.mail import ids, query
from famulus.features.mail.content import Letter
from famulus.features.mail.mailbox import Mail, Mailbox, Place, within
from famulus.support.clock import user_zone
from famulus.support.text import one_line
from famulus.tools.files.places import size_in_words

MAIL_BYTES = 50 * 2**20
_IN_THREAD, _THREAD_BYTES = 30, 2**18
_STATES = {"\\Flagged": "flagged", "\\Answered": "answered", "\\Draft": "draft", "\\Inbox": "inbox", "\\Sent": "sent"}


class Found(NamedTuple):
    total: int
    mails: list[Mail]
    problems: list[str]


def parsed(config: Config, text: str, *, gmail: bool = False) -> query.Query:
    return query.parse(text, datetime.now(user_zone(config)).date(), gmail=gmail)


async def search(engine: Engine, text: str, *, account: str = "", limit: int, offset: int = 0) -> Found:
    """The latest first, from every account. Only those that are shown are fetched, and only their beginnings."""
    text = text.strip() or "in:inbox"
    chosen = required(engine.config, "mail", account or parsed(engine.config, text).account)
    skip = offset if len(chosen) == 1 else 0
    total, mails, failures = 0, list[Mail](), dict[str, FamulusError]()

    async def ask(each: Account) -> None:
        nonlocal total
        try:
            count, latest = await within(each, lambda box: _latest(box, text, skip, offset + limit))
        except FamulusError as error:
            failures[each.name] = error
        else:
            total += count
            mails.extend(latest)

    await asyncio.gather(*map(ask, chosen))
    if len(failures) == len(chosen):
        raise failures[chosen[0].name]
    mails = sorted(mails, key=lambda mail: (mail.received, mail.uid), reverse=True)[offset - skip :][:limit]
    await ids.remember(engine.journal, mails)
    return Found(total, mails, [f"The account '{name}' was not searched: {error}" for name, error in failures.items()])


def _latest(box: Mailbox, text: str, start: int, end: int) -> tuple[int, list[Mail]]:
    wanted, total, hits = parsed(box.account.config, text, gmail=box.gmail), 0, []
    for folder, more in box.scope(wanted.folder):
        place = box.open(folder)
        count, arrivals = box.latest([*more, *wanted.criteria], end)
        total += count
        hits += [(when, uid, place) for uid, when in arrivals.items()]
    page, mails = sorted(hits, reverse=True)[start:end], []
    for place in {place for _, _, place in page}:
        box.return_to(place)
        mails += box.previews([uid for _, uid, its_place in page if its_place == place])
    return total, mails


def account_of(config: Config, place: Place) -> Account:
    return required(config, "mail", place.account)[0]


def fetch(box: Mailbox, place: Place, uid: int, most_bytes: int = MAIL_BYTES) -> Mail:
    box.return_to(place)
    if found := box.contents([uid], most_bytes):
        return found[0]
    raise NotFound(f"That mail is no longer in {place.folder}. A mail's id changes when it moves: search again.")


def thread(box: Mailbox, place: Place, uid: int) -> list[Mail]:
    """The oldest first, with the user's own answers."""
    start = fetch(box, place, uid, _THREAD_BYTES)
    letter = Letter(start.data)
    own, earlier = letter.ids("Message-ID")[:1], letter.ids("References") or letter.ids("In-Reply-To")
    terms = [["HEADER", "Message-ID", id] for id in dict.fromkeys([*earlier[:1], *earlier[-5:]])]
    terms += [["HEADER", "References", id] for id in (earlier or own)[:1]]
    terms += [["HEADER", "In-Reply-To", id] for id in own]
    criteria: query.Criteria = [*["OR"] * (len(terms) - 1), *(query.searchable(w) for term in terms for w in term)]
    found = {"".join(own): start}
    for folder, _ in box.scope("") if terms else ():
        box.open(folder)
        for mail in box.contents(box.search(criteria)[-_IN_THREAD:], _THREAD_BYTES):
            found.setdefault("".join(Letter(mail.data).ids("Message-ID")[:1]) or ids.id_of(mail), mail)
    return sorted(found.values(), key=lambda mail: mail.received)[-_IN_THREAD:]


def folders(box: Mailbox) -> str:
    lines = [f"Folders of '{box.account.name}' ({box.account.address}):"]
    for name, role in box.folders:
        counts = " {:,} mails, {:,} unread".format(*box.counts(name)) if role else ""
        lines.append(f"- {name}" + (f" ({role}):{counts}" if role else ""))
    return "\n".join(lines)


def line(mail: Mail, config: Config) -> str:
    """One line, which nothing in the mail can break."""
    letter, several = Letter(mail.data), len(required(config, "mail")) > 1
    is_own = letter.is_from(account_of(config, mail.place).address)
    who = f"to {', '.join(map(str, letter.people('To')[:3]))}" if is_own else letter.sender
    marks = [f"{mail.place.account}:{mail.place.folder}" if several else mail.place.folder, *_marks(mail)]
    if "multipart/mixed" in letter.raw("Content-Type").lower():
        marks.append("attachment")
    if letter.raw("List-Unsubscribe"):
        marks.append("bulk")
    start = one_line(re.sub(r"\(?https?://\S+", "", without_history(letter.text)), 110)
    fields = (
        _when(mail, user_zone(config)),
        ", ".join(marks),
        who,
        letter.header("Subject", 120) or "(no subject)",
        start,
    )
    return " | ".join([ids.id_of(mail), *(field.replace("|", "/") for field in fields)])


def in_full(mail: Mail, config: Config, *, with_history: bool = True) -> str:
    letter = Letter(mail.data)
    lines = [f"Id: {ids.id_of(mail)} ({', '.join([mail.place.folder, *_marks(mail)])})", f"From: {letter.sender}"]
    for name in ("To", "Cc", "Bcc", "Reply-To"):
        if people := letter.people(name):
            lines.append(f"{name}: {one_line(', '.join(map(str, people)), 2000)}")
    lines += [f"Received: {_when(mail, user_zone(config))}", f"Subject: {letter.header('Subject')}"]
    is_cut = len(mail.data) < mail.size and len(mail.data) >= _THREAD_BYTES
    for number, file in enumerate(letter.files, 1):
        lines.append(f"Attachment {number}: {file.name}" + ("" if is_cut else f" ({size_in_words(len(file.data))})"))
    if is_cut:
        lines.append(f"[Only the first {size_in_words(len(mail.data))} of {size_in_words(mail.size)} were fetched.]")
    return "\n".join([*lines, "", letter.text if with_history else without_history(letter.text)])


def conversation(mails: list[Mail], config: Config) -> str:
    """What a mail quotes is left out where the mail that it answers is shown."""
    shown = {id for mail in mails for id in Letter(mail.data).ids("Message-ID")}
    answers = [bool(shown & set(Letter(mail.data).ids("In-Reply-To"))) for mail in mails]
    texts = (in_full(mail, config, with_history=not known) for mail, known in zip(mails, answers, strict=True))
    return "\n\n".join(f"=== Mail {number} of {len(mails)} ===\n{text}" for number, text in enumerate(texts, 1))


def whole(mail: Mail) -> Letter:
    if len(mail.data) >= MAIL_BYTES:
        raise BadInput(f"That mail is over the limit of {size_in_words(MAIL_BYTES)}. Use a mail program for it.")
    return Letter(mail.data)


def _marks(mail: Mail) -> list[str]:
    own = [label for label in mail.labels if not label.startswith(("\\", "$"))]
    own = [from_utf7(label.encode()) if re.search(r"&[\w+,]*-", label) and label.isascii() else label for label in own]
    states = [_STATES[label] for label in mail.labels if label in _STATES]
    unread = [] if "\\Seen" in mail.labels else ["unread"]
    return unread + states + [f"label:{label}" for label in own]


def _when(mail: Mail, zone: ZoneInfo) -> str:
    return f"{mail.received.astimezone(zone):%a %Y-%m-%d %H:%M}"
