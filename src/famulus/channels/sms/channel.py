"""The SMS adapter. It does without Twilio's SDK, which is very large for the four calls that it needs."""

import asyncio
import base64
import hmac
import logging
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import parse_qsl, quote, urlsplit

from famulus.channels.backlog import Watermark
from famulus.core.channel import (
    Callback,
    CallbackReply,
    Channel,
    ChannelError,
    ChannelSpec,
    Inbox,
    Incoming,
    Media,
    Post,
)
from famulus.core.host import HostState
from famulus.core.messages import Attachment
from famulus.core.platforms import Dialect, phone_digits
from famulus.support.api import Faults, JsonApi, Rule

logger = logging.getLogger(__name__)

_BAD_LOGIN = Rule("auth", "Twilio refuses TWILIO_ACCOUNT_SID or TWILIO_AUTH_TOKEN. Copy both again.")
_FAULTS = Faults(code=("code",), by_status={401: _BAD_LOGIN})


class Twilio(JsonApi):
    def __init__(self, spec: ChannelSpec) -> None:
        account, self._token = spec.variable("TWILIO_ACCOUNT_SID"), spec.variable("TWILIO_AUTH_TOKEN")
        self._origin = spec.base_url("https://api.twilio.com")
        root = f"{self._origin}/2010-04-01/Accounts/{quote(account, safe='')}"
        super().__init__("Twilio", root, spec.config.env, _FAULTS, auth=(account, self._token))

    async def each(self, resource: str, key: str, query: dict[str, str] | None = None) -> AsyncIterator[Any]:
        page = await self.call("GET", f"/{resource}.json", params=query)
        while True:
            for item in page[key]:
                yield item
            if not page.get("next_page_uri"):
                return
            page = await self.call("GET", f"{self._origin}/{page['next_page_uri'].lstrip('/')}")

    def signed_form(self, callback: Callback) -> dict[str, str] | None:
        """None unless Twilio sent it. Twilio signs the URL sometimes with its port and sometimes without."""
        fields = sorted(set(parse_qsl(callback.body.decode(errors="replace"), keep_blank_values=True)))
        url, given = urlsplit(callback.url), callback.headers.get("x-twilio-signature", "").encode()
        host = re.sub(r":\d+$", "", url.netloc)
        for netloc in (host, f"{host}:{url.port or (443 if url.scheme == 'https' else 80)}"):
            signed = url._replace(netloc=netloc).geturl() + "".join(name + value for name, value in fields)
            if hmac.compare_digest(base64.b64encode(hmac.digest(self._token.encode(), signed.encode(), "sha1")), given):
                return dict(fields)
        return None


# Texts from Twilio's webhook and from its log. A webhook that fails is not repeated, but the log misses nothing.


_LATE_SECONDS = 300  # a long text is logged when its last part has come, under an earlier time
_NO_ANSWER = CallbackReply(200, b"<Response/>", "text/xml")


class Receiver:
    def __init__(self, twilio: Twilio, number: str, state: HostState, inbox: Inbox) -> None:
        self._twilio, self._number, self._inbox = twilio, number, inbox
        self._watermark = Watermark(state, _LATE_SECONDS)
        self._passed: set[str] = set()
        """The log shows a text many times, and each time would count towards the hourly limit."""

    async def webhook(self, callback: Callback) -> CallbackReply:
        if (form := self._twilio.signed_form(callback)) is None:
            logger.warning("An SMS webhook had a wrong signature. Twilio must call exactly gateway.callback_url/sms.")
            return CallbackReply(403)
        if form.get("To") == self._number and (sid := form["MessageSid"]) not in self._passed:
            numbers = range(int(form.get("NumMedia", 0)))
            files = [(form[f"MediaUrl{n}"].rpartition("/")[2], form[f"MediaContentType{n}"]) for n in numbers]
            await self._take(sid, form["From"], form.get("Body", ""), files)
        return _NO_ANSWER

    async def follow_log(self, identity: str, interval: float) -> NoReturn:
        await self._watermark.since()  # at the very first start, this sets it
        self._inbox.connected(identity)
        while True:
            await self._read_log(int(await self._watermark.since()))
            await asyncio.sleep(interval)

    async def _read_log(self, since: int) -> None:
        query, texts = {"To": self._number, "DateSent>": time.strftime("%Y-%m-%d", time.gmtime(since))}, []
        async for text in self._twilio.each("Messages", "messages", query):
            if text["status"] == "received":
                if (sent := parsedate_to_datetime(text["date_sent"]).timestamp()) < since:
                    break
                texts.append((sent, text))
        for sent, text in reversed(texts):
            if (sid := text["sid"]) not in self._passed:
                listed = self._twilio.each(f"Messages/{sid}/Media", "media_list")
                files = [(file["sid"], file["content_type"]) async for file in listed] if int(text["num_media"]) else []
                await self._take(sid, text["from"], text["body"] or "", files)
            await self._watermark.passed(sent)

    async def _take(self, sid: str, sender: str, text: str, files: list[tuple[str, str]]) -> None:
        media = tuple(Media(f"Messages/{sid}/Media/{id}", "", kind, voice="audio/" in kind) for id, kind in files)
        # A sender's name or a short code could be anyone's, and cannot be answered.
        if sender.startswith("+") and (text.strip() or media):
            number = phone_digits(sender)
            message = Incoming(sid, number, number, text, media=media, forgeable=True, answer_is_private=True)
            await self._inbox.receive(message)
        self._passed.add(sid)


POLL_SECONDS, POLL_SECONDS_WITH_WEBHOOK = 5.0, 60.0
OFFER_SECONDS = 3600


class Sms(Channel):
    dialect = Dialect(mass_mentions="")

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._twilio, self._number = Twilio(spec), f"+{phone_digits(spec.variable('TWILIO_PHONE_NUMBER'))}"
        self._public = spec.config.settings.gateway.callback_url.rstrip("/")
        self._serving_at = ""
        self._offered: dict[str, tuple[float, Attachment]] = {}

    async def prepare(self, show: Callable[[str], None]) -> None:
        advice = f"set it to {self._public}/sms, with POST" if self._public else "leave it empty"
        show(f'In the number\'s settings, find the webhook for "A message comes in", and {advice}.')

    async def check(self) -> str:
        query = {"PhoneNumber": self._number}
        owned = [n async for n in self._twilio.each("IncomingPhoneNumbers", "incoming_phone_numbers", query)]
        if not any(n["phone_number"] == self._number and n["capabilities"]["sms"] for n in owned):
            problem = f"This Twilio account has no SMS number {self._number}."
            raise ChannelError("auth", f"{problem} Check TWILIO_PHONE_NUMBER and its country code.")
        return self._number

    async def run(self, inbox: Inbox) -> None:
        receiver, identity = Receiver(self._twilio, self._number, self.spec.state, inbox), await self.check()
        if not self._public:
            await receiver.follow_log(identity, POLL_SECONDS)
        async with inbox.callbacks(partial(self._answer, receiver)) as self._serving_at:
            await receiver.follow_log(identity, POLL_SECONDS_WITH_WEBHOOK)

    async def send(self, post: Post) -> str:
        content = {"MediaUrl": self._offer(post.file)} if post.file else {"Body": post.text}
        fields = {"From": self._number, "To": f"+{post.to.chat}", **content}
        return str((await self._twilio.call("POST", "/Messages.json", data=fields))["sid"])

    def _offer(self, file: Attachment) -> str:
        """Twilio takes no uploads. It fetches the file, from an address that cannot be guessed."""
        if not self._serving_at:
            raise ChannelError("rejected", "Files by SMS need a running gateway with gateway.callback_url set.")
        self._offered = {key: offer for key, offer in self._offered.items() if offer[0] > time.time()}
        self._offered[key := secrets.token_hex(16)] = (time.time() + OFFER_SECONDS, file)
        return f"{self._serving_at}?file={key}"

    async def _answer(self, receiver: Receiver, callback: Callback) -> CallbackReply:
        if callback.method == "POST":
            return await receiver.webhook(callback)
        with suppress(KeyError, OSError):
            until, file = self._offered[callback.query["file"]]
            if time.time() < until:
                return CallbackReply(200, await asyncio.to_thread(Path(file.path).read_bytes), file.media_type)
        return CallbackReply(404)

    def fetch(self, media: Media) -> AsyncIterator[bytes]:
        """It redirects to another host, to which the client does not take the credentials."""
        return self._twilio.download(f"/{media.ref}", follow_redirects=True)

    async def locate(self, chat: str) -> str:
        return phone_digits(chat)

    async def aclose(self) -> None:
        await self._twilio.aclose()
