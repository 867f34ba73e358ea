"""Signal's adapter: JSON-RPC calls to signal-cli's HTTP daemon, and its stream of events."""

import base64
import logging
import re
import time
from collections.abc import AsyncIterator
from typing import Any

import httpx2
from msgspec import Struct

from famulus.channels import notes, payloads
from famulus.channels.backlog import hand_over
from famulus.channels.files import upload_of
from famulus.channels.signal import spelled
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Fault, Inbox, Incoming, Media, Post
from famulus.core.people import Address
from famulus.core.platforms import Dialect, Span
from famulus.support.api import ApiError, Faults, Json, JsonApi, Rule

logger = logging.getLogger(__name__)

GROUP = "group:"
_MENTION = "\ufffc"


class _Camel(Struct, frozen=True, rename="camel"):
    pass


class _Attachment(_Camel, frozen=True):
    id: str
    content_type: str | None = None
    filename: str | None = None
    size: int | None = None


class _Mention(_Camel, frozen=True):
    start: int
    name: str | None = None
    number: str | None = None
    uuid: str | None = None


class _Quote(_Camel, frozen=True):
    id: int
    author_number: str | None = None
    author_uuid: str | None = None
    text: str | None = None


class _Group(_Camel, frozen=True):
    group_id: str


class _Name(_Camel, frozen=True):
    given: str | None = None
    family: str | None = None
    nickname: str | None = None


class _Detail(_Camel, frozen=True):
    value: str | None = None


class _Contact(_Camel, frozen=True):
    name: _Name = _Name()
    phone: tuple[_Detail, ...] | None = None
    email: tuple[_Detail, ...] | None = None

    def words(self) -> str:
        name = " ".join(filter(None, (self.name.given, self.name.family))) or self.name.nickname
        return notes.describe("Contact", name, *(detail.value for detail in (*(self.phone or ()), *(self.email or ()))))


class _Poll(_Camel, frozen=True):
    question: str = ""
    options: tuple[str, ...] = ()


class _Data(_Camel, frozen=True):
    timestamp: int = 0
    message: str | None = None
    attachments: tuple[_Attachment, ...] = ()
    mentions: tuple[_Mention, ...] = ()
    quote: _Quote | None = None
    group_info: _Group | None = None
    destination_number: str | None = None
    contacts: tuple[_Contact, ...] = ()
    poll_create: _Poll | None = None
    sticker: Json | None = None
    payment: Json | None = None
    edit_message: "_Edit | None" = None
    """Only in what a linked phone sent."""

    def extras(self) -> str:
        return notes.lines(
            *(contact.words() for contact in self.contacts),
            notes.poll(self.poll_create.question, self.poll_create.options) if self.poll_create else "",
            notes.describe("Sticker") if self.sticker else "",
            notes.unreadable("payment") if self.payment else "",
        )


class _Edit(_Camel, frozen=True):
    data_message: _Data


class _Sync(_Camel, frozen=True):
    sent_message: _Data | None = None


class _Envelope(_Camel, frozen=True):
    source_number: str | None = None
    source_uuid: str | None = None
    source_name: str | None = None
    data_message: _Data | None = None
    edit_message: _Edit | None = None
    sync_message: _Sync | None = None


class Received(_Camel, frozen=True):
    envelope: _Envelope = _Envelope()


def read(received: Received, account: str) -> Incoming | None:
    """Signal names a message by its time and its author. Of what a linked phone sends, only Note to Self is for us."""
    envelope = received.envelope
    data, user = envelope.data_message, envelope.source_number or envelope.source_uuid
    if envelope.sync_message and (sent := envelope.sync_message.sent_message) and sent.destination_number == account:
        data = sent
    if edit := envelope.edit_message or (data and data.edit_message):
        data = edit.data_message
    if not (data and user and (data.message or data.attachments or data.extras())):
        return None
    mentions = sorted(data.mentions, key=lambda mention: mention.start)
    names = (
        "" if mention.number == account else f"@{mention.name or mention.number or mention.uuid}"
        for mention in mentions
    )
    text, quote = re.sub(_MENTION, lambda _: next(names, ""), data.message or "").strip(), data.quote
    message = Incoming(
        f"{data.timestamp} {user}",
        GROUP + data.group_info.group_id if data.group_info else user,
        user,
        notes.lines(text, data.extras()) or ("" if data.attachments else f"@{account}"),
        user_name=envelope.source_name or "",
        direct=not data.group_info,
        mentioned=any(mention.number == account for mention in mentions),
        reply_to=f"{quote.id} {quote.author_number or quote.author_uuid}" if quote else "",
        quoted=(quote and quote.text) or "",
        media=tuple(map(_media, data.attachments)),
        lasting_id=envelope.source_uuid or "",
    )
    return notes.edit_of(message) if edit else message


def _media(file: _Attachment) -> Media:
    kind = file.content_type or ""
    return Media(file.id, file.filename or "", kind, file.size or 0, kind.startswith("audio/") and not file.filename)


_STYLES = {
    "bold": "BOLD",
    "heading": "BOLD",
    "italic": "ITALIC",
    "strike": "STRIKETHROUGH",
    "code": "MONOSPACE",
    "pre": "MONOSPACE",
}
_BY_RESULT: dict[str, Fault] = {"RATE_LIMIT_FAILURE": "rate", "NETWORK_FAILURE": "unsure"}
_FAULTS = Faults(
    code=("error.code",),
    reason=("error.message",),
    by_code={**dict.fromkeys((-1, -4, -32600), "rejected"), -32602: Rule("auth", "Check SIGNAL_ACCOUNT.")},
    by_status={200: "unsure"},
    wrong_address="SIGNAL_HTTP_URL must be the address of `signal-cli daemon --http`.",
)


class Signal(Channel):
    dialect = Dialect(mass_mentions="")

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        origin = spec.base_url(spec.variable("SIGNAL_HTTP_URL"))
        self._account = spelled(spec.variable("SIGNAL_ACCOUNT"))
        self._api = JsonApi("signal-cli", f"{origin}/api/v1", spec.config.env, _FAULTS)
        self._devices: tuple[float, int] | None = None
        """Until when the count holds, and the count."""

    async def check(self) -> str:
        await self._call("listGroups")
        return self._account

    async def run(self, inbox: Inbox) -> None:
        await self.check()
        # A daemon that keeps its recent events sends those after this one again.
        headers = {"Last-Event-ID": last} if (last := await self.spec.state.get("event")) else {}
        async with self._api.stream("/events", params={"account": self._account}, headers=headers) as response:
            inbox.connected(self._account)
            async for event in httpx2.EventSource(response):
                received = payloads.read(event.data, Received) if event.data else None
                if received and (message := read(received, self._account)):
                    await hand_over(inbox, message)
                    if event.id:
                        await self.spec.state.put("event", event.id)

    async def send(self, post: Post) -> str:
        styles = [_text_style(post.plain, span) for span in post.spans if span.style in _STYLES]
        params = _place(post.to) | {"message": post.plain, "textStyle": styles}
        sent_at, _, author = post.reply_to.partition(" ")
        if "groupId" in params and sent_at.isdecimal() and author and not post.part:
            params |= {"quoteTimestamp": int(sent_at), "quoteAuthor": author}
        if post.file:  # not as a path, since the daemon may be on another machine
            file = await upload_of(post.file)
            name, data = re.sub(r"[;,:=%+/\\]", "_", file.name), base64.b64encode(file.data).decode()
            params["attachments"] = [f"data:{file.media_type};filename={name};base64,{data}"]
        return f"{(await self._call('send', **params))['timestamp']} {self._account}"

    async def typing(self, to: Address) -> None:
        await self._call("sendTyping", **_place(to))

    async def is_personal(self) -> bool:
        """A number that was registered for the bot has no other device. Signal is asked at most once an hour."""
        if not self._devices or time.monotonic() > self._devices[0]:
            try:
                self._devices = time.monotonic() + 3600, len(await self._call("listDevices"))
            except ChannelError as error:
                logger.warning("Not answering a stranger, since Signal did not say whose number this is: %s", error)
                return True
        return self._devices[1] != 1

    async def fetch(self, media: Media) -> AsyncIterator[bytes]:
        yield base64.b64decode((await self._call("getAttachment", id=media.ref))["data"])

    async def aclose(self) -> None:
        await self._api.aclose()

    async def _call(self, method: str, **params: Any) -> Any:
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"account": self._account, **params}}
        try:
            return (await self._api.call("POST", "/rpc", json=body, timeout=120))["result"]
        except ApiError as error:
            match error.answer:
                case {"error": {"data": {"response": {"results": list(results)}}}}:
                    for result in results:
                        if fault := _BY_RESULT.get(result.get("type")):
                            raise ChannelError(fault, str(error), retry_after=result.get("retryAfterSeconds")) from None
            raise


def _place(to: Address) -> dict[str, Any]:
    group = to.chat.removeprefix(GROUP)
    return {"recipient": [to.chat]} if group == to.chat else {"groupId": group}


def _text_style(text: str, span: Span) -> str:
    """Signal limits a message in bytes, but places a style in UTF-16 units."""
    data = text.encode()
    before, inside = data[: span.start], data[span.start : span.start + span.length]
    start, length = (len(part.decode().encode("utf-16-le")) // 2 for part in (before, inside))
    return f"{start}:{length}:{_STYLES[span.style]}"
