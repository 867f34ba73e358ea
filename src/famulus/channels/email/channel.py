"""Email's adapter. A chat is a person's address, and a thread is the id of its first mail."""

import asyncio
import logging
import re
from contextlib import suppress
from datetime import date, timedelta
from email.message import EmailMessage

import msgspec
from msgspec import Struct

from famulus.channels import notes
from famulus.channels.dialects import HTML_PAGE
from famulus.channels.email import ADDRESS, letters, trust
from famulus.channels.email.servers import Mailbox, mailbox, submission
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Inbox, Incoming, Post

logger = logging.getLogger(__name__)

MAIL_BYTES = 35 * 2**20
_KNOWN_SERVERS = {"imap.gmail.com": "mx.google.com"}


class _Cursor(Struct, frozen=True):
    validity: int
    uid: int
    day: date


class Email(Channel):
    dialect = HTML_PAGE

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._address, host = spec.variable("EMAIL_ADDRESS").lower(), spec.variable("EMAIL_IMAP_HOST").lower()
        self._judge = spec.variable("EMAIL_AUTHSERV_ID").lower() or _KNOWN_SERVERS.get(host, "")
        self._cursor_key = f"cursor {self._address} {host}"

    async def check(self) -> str:
        async with mailbox(self.spec) as box, submission(self.spec):
            await self._check_settings(box)
        return self._address

    async def _check_settings(self, box: Mailbox) -> None:
        if not re.fullmatch(ADDRESS, self._address):
            raise ChannelError("auth", f"EMAIL_ADDRESS must be a bare address, not '{self._address}'.")
        if not self._judge:
            head, _ = await box.head(uid) if (uid := await box.newest()) else (b"", 0)
            name = next((author for author, _ in trust.verdicts(letters.parse(head))), "")
            hint = f"The newest mail says {name[:80]!r}" if name else "Send the mailbox a mail, and check again"
            raise ChannelError("auth", f"Set EMAIL_AUTHSERV_ID to the server that checks your mail's senders. {hint}.")

    async def run(self, inbox: Inbox) -> None:
        # One connection only waits and another reads, so no mail can slip in between reading and waiting.
        async with mailbox(self.spec) as watched:
            await self._check_settings(watched)
            while True:
                async with watched.until_news(), mailbox(self.spec) as box:
                    await self._catch_up(box, inbox)
                    inbox.connected(self._address)

    async def _catch_up(self, box: Mailbox, inbox: Inbox) -> None:
        saved, newest = await self.spec.state.get(self._cursor_key), await box.newest()
        cursor = msgspec.json.decode(saved, type=_Cursor) if saved else _Cursor(box.validity, newest, date.today())
        if cursor.validity == box.validity:
            found = await box.search("UID", f"{cursor.uid + 1}:*") if newest > cursor.uid else []
        else:  # the server has renumbered its mail
            found = await box.search("SINCE", cursor.day - timedelta(days=1))
        for uid in found:
            if message := await self._read(box, uid, inbox):
                await inbox.receive(message)
        now = msgspec.json.encode(_Cursor(box.validity, max([newest, *found]), date.today())).decode()
        if now != saved:
            await self.spec.state.put(self._cursor_key, now)

    async def _read(self, box: Mailbox, uid: int, inbox: Inbox) -> Incoming | None:
        head, size = await box.head(uid)
        try:
            sender = trust.sender(letters.parse(head), self._address, self._judge)
        except Exception as reason:  # noqa: BLE001 (the parser raises anything at a malformed header)
            logger.info("Mail %d gets no answer: %s.", uid, reason)
            return None
        if not await inbox.admits(sender):
            return Incoming(str(uid), sender, sender)  # for the gateway to turn away, unread
        note = f"[This mail was not read: it is over {MAIL_BYTES // 2**20} MB. Tell the user.]"
        too_big = note if size > MAIL_BYTES else ""
        data = head if too_big else await box.whole(uid)
        try:
            return await asyncio.to_thread(lambda: letters.read(letters.parse(data), sender, too_big)) if data else None
        except Exception:  # it would come again for ever, and hold up the rest
            logger.exception("Mail %d from %s could not be read", uid, sender)
            return Incoming(f"unreadable-{box.validity}-{uid}", sender, sender, notes.unreadable("damaged mail"))

    async def send(self, post: Post) -> str:
        if not re.fullmatch(ADDRESS, post.to.chat):
            raise ChannelError("rejected", f"{post.to.chat!r} is not a mail address.")
        mail = await asyncio.to_thread(letters.write, post, self._address, await self._original(post))
        async with submission(self.spec) as server:
            await server.sendmail(self._address, [post.to.chat], await asyncio.to_thread(mail.as_bytes))
        return str(mail["Message-ID"])

    async def _original(self, post: Post) -> EmailMessage | None:
        """The mail that it answers, for its subject. Asking the server means that nothing of strangers' is stored."""
        if letters.MESSAGE_ID.fullmatch(id := post.reply_to or post.to.thread):
            with suppress(ChannelError):
                async with mailbox(self.spec) as box:
                    if found := await box.search("HEADER", "Message-ID", id, "FROM", post.to.chat):
                        return letters.parse((await box.head(found[0]))[0])
        return None

    async def locate(self, chat: str) -> str:
        return chat.lower()

    async def aclose(self) -> None:
        """Each connection ends with its use."""
