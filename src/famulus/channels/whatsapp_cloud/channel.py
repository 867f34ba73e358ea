"""The adapter for WhatsApp's Cloud API. Meta has no Python SDK for it."""

import asyncio
import hmac
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any

from msgspec import Struct, field

from famulus.channels import notes, payloads
from famulus.channels.files import opus_seconds, upload_of
from famulus.channels.whatsapp.markup import WHATSAPP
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
from famulus.core.messages import Attachment
from famulus.core.people import Address
from famulus.core.platforms import phone_digits
from famulus.support.api import Faults, Json, JsonApi, Rule
from famulus.support.text import one_line

logger = logging.getLogger(__name__)

VERSION = "v26.0"
_BAD_TOKEN = Rule("auth", "Meta refuses WHATSAPP_CLOUD_ACCESS_TOKEN.")
_FAULTS = Faults(
    code=("error.code",),
    reason=("error.error_data.details", "error.error_data", "error.message", "error.title"),
    by_words={"appsecret_proof": Rule("auth", "WHATSAPP_CLOUD_APP_SECRET is not the secret of the token's app.")},
    by_code={
        **dict.fromkeys((3, 10, 190, *range(200, 300)), _BAD_TOKEN),
        **dict.fromkeys((4, 80007, 130429, 131048, 131056), "rate"),
        **dict.fromkeys((131016, 131057), "outage"),
    },
    by_status={401: _BAD_TOKEN},
)


class Graph(JsonApi):
    def __init__(self, spec: ChannelSpec) -> None:
        token, self._secret = spec.variable("WHATSAPP_CLOUD_ACCESS_TOKEN"), spec.variable("WHATSAPP_CLOUD_APP_SECRET")
        root = f"{spec.base_url('https://graph.facebook.com')}/{VERSION}"
        super().__init__("Meta", root, spec.config.env, _FAULTS, {"Authorization": f"Bearer {token}"})
        self._proof = self.sign(token.encode())

    def sign(self, data: bytes) -> str:
        return hmac.digest(self._secret.encode(), data, "sha256").hex()

    async def call(self, method: str, target: str, *, fields: str = "", **options: Any) -> Any:
        """With a proof of the app secret, so that a wrong one shows here and not as webhooks that never count."""
        query = {"appsecret_proof": self._proof} | ({"fields": fields} if fields else {})
        return await super().call(method, f"/{target}", params=query, **options)

    async def content(self, media_id: str) -> AsyncIterator[bytes]:
        url = (await self.call("GET", media_id))["url"]
        async for chunk in self.download(url, headers=self.headers, follow_redirects=True):
            yield chunk


def explain(error: dict[str, Any]) -> str:
    details = data.get("details") if isinstance(data := error.get("error_data"), dict) else data
    return f"{details or error.get('message') or error.get('title')} (error {error.get('code')})"


class File(Struct, frozen=True):
    id: str
    mime_type: str = ""
    filename: str = ""
    caption: str = ""
    voice: bool = False


class Name(Struct, frozen=True):
    formatted_name: str = ""


class Detail(Struct, frozen=True):
    phone: str = ""
    email: str = ""


class Card(Struct, frozen=True):
    name: Name = Name()
    phones: tuple[Detail, ...] = ()
    emails: tuple[Detail, ...] = ()

    def words(self) -> str:
        details = (detail.phone or detail.email for detail in (*self.phones, *self.emails))
        return notes.describe("Contact", self.name.formatted_name, *details)


class Context(Struct, frozen=True):
    id: str = ""
    forwarded: bool = False
    frequently_forwarded: bool = False


class Message(Struct, frozen=True):
    id: str
    timestamp: int
    type: str
    sender: str = field(name="from", default="")
    group_id: str = ""
    context: Context = Context()


class Profile(Struct, frozen=True):
    name: str = ""


class Contact(Struct, frozen=True):
    wa_id: str = ""
    user_id: str = ""
    """All that is known of someone who hides their number behind a user name."""
    profile: Profile = Profile()


class Status(Struct, frozen=True):
    recipient_id: str = ""
    errors: tuple[dict[str, Any], ...] = ()


class Metadata(Struct, frozen=True):
    phone_number_id: str = ""


class News(Struct, frozen=True):
    """About one business number. An app's numbers share its webhook."""

    metadata: Metadata = Metadata()
    contacts: tuple[Contact, ...] = ()
    messages: tuple[dict[str, Any], ...] = ()
    statuses: tuple[Status, ...] = ()

    def incoming(self) -> Iterator[tuple[int, Incoming]]:
        """Each with the time at which it was sent."""
        for data in self.messages:
            if not (message := payloads.read(data, Message)) or message.group_id:
                continue
            senders = [contact for contact in self.contacts if contact.wa_id == message.sender]
            contact, context = senders[0] if len(senders) == 1 else Contact(), message.context
            content = _content(message.type, data.get(message.type))
            if content and (user := message.sender or contact.user_id):
                content |= {"reply_to": context.id, "untrusted": context.forwarded or context.frequently_forwarded}
                if content["untrusted"]:  # so that it cannot be a command or an approval
                    content["text"] = notes.forwarded(content.get("text", ""))
                incoming = Incoming(message.id, user, user, user_name=contact.profile.name, **content)
                if news := notes.edit_of(incoming) if message.type == "edit" else incoming:
                    yield message.timestamp, news


class Change(Struct, frozen=True):
    value: News


class Entry(Struct, frozen=True):
    changes: tuple[Change, ...] = ()


class Notification(Struct, frozen=True):
    entry: tuple[Entry, ...] = ()

    def about(self, phone_id: str) -> list[News]:
        every = (change.value for entry in self.entry for change in entry.changes)
        return [news for news in every if news.metadata.phone_number_id == phone_id]


def _content(kind: str, body: Any) -> dict[str, Any]:
    """Empty for what is no message."""
    match kind, body:
        case "text", {"body": str(text)}:
            return {"text": text}
        case "interactive", {"button_reply": {"id": str(id)}} | {"list_reply": {"id": str(id)}}:
            return {"button": id}
        case "button", {"text": str(text)}:
            return {"text": text}
        case "location", {"latitude": latitude, "longitude": longitude, **more}:
            return {"text": notes.location(latitude, longitude, more.get("name"), more.get("address"))}
        case "contacts", _ if cards := payloads.read(body, list[Card]):
            return {"text": notes.lines(*(card.words() for card in cards))}
        case "edit", {"message": {"type": str(new_kind)} as new}:
            return _content(new_kind, new.get(new_kind))
        case "reaction" | "revoke" | "system" | "request_welcome", _:
            return {}
        case "image" | "audio" | "video" | "document" | "sticker", _ if file := payloads.read(body, File):
            media = Media(file.id, file.filename, file.mime_type.partition(";")[0], voice=file.voice)
            return {"text": file.caption, "media": (media,)}
    return {"text": notes.unreadable(kind)}


WINDOW_SECONDS = 24 * 3600
_PLAYED = {
    **dict.fromkeys(("image/jpeg", "image/png"), 5_000_000),
    **dict.fromkeys(("audio/aac", "audio/amr", "audio/mpeg", "audio/mp4", "video/mp4"), 16_000_000),
}
_DOCUMENTS = ("application/pdf", "application/msword", "application/vnd.ms-", "application/vnd.openxmlformats-")


class WhatsAppCloud(Channel):
    dialect = WHATSAPP

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._graph, self._phone = Graph(spec), spec.variable("WHATSAPP_CLOUD_PHONE_NUMBER_ID")

    async def prepare(self, show: Callable[[str], None]) -> None:
        public = self.spec.config.settings.gateway.callback_url.rstrip("/") or "https://YOUR-PUBLIC-ADDRESS"
        show(f"Once the gateway runs, give the app the webhook {public}/whatsapp_cloud and your verify token.")
        show("Then subscribe it to the field `messages`.")

    async def check(self) -> str:
        try:
            number = await self._graph.call("GET", self._phone, fields="display_phone_number")
        except ChannelError as error:
            if error.fault != "rejected":
                raise
            raise ChannelError("auth", f"Check WHATSAPP_CLOUD_PHONE_NUMBER_ID. {error}") from None
        return str(number["display_phone_number"])

    async def run(self, inbox: Inbox) -> None:
        identity = await self.check()
        async with inbox.callbacks(partial(self._answer, inbox)):
            inbox.connected(identity)
            await asyncio.Event().wait()

    async def _answer(self, inbox: Inbox, callback: Callback) -> CallbackReply:
        if callback.method != "POST":
            known = _same(callback.query.get("hub.verify_token", ""), self.spec.variable("WHATSAPP_CLOUD_VERIFY_TOKEN"))
            return CallbackReply(200, callback.query.get("hub.challenge", "").encode()) if known else CallbackReply(403)
        if not _same(callback.headers.get("x-hub-signature-256", ""), f"sha256={self._graph.sign(callback.body)}"):
            return CallbackReply(403)
        for news in (payloads.read(callback.body, Notification) or Notification()).about(self._phone):
            for sent_at, message in news.incoming():
                if sent_at >= (await self._latest(message.chat))[0]:
                    await self.spec.state.put(f"latest:{message.chat}", f"{sent_at} {message.id}")
                await inbox.receive(message)
            for status in news.statuses:
                for error in status.errors:
                    logger.error("WhatsApp did not deliver a message to %s: %s", status.recipient_id, explain(error))
        return CallbackReply()

    async def _latest(self, chat: str) -> tuple[int, str]:
        """When the person last wrote, and that message's id."""
        sent_at, _, id = (await self.spec.state.get(f"latest:{chat}") or "0").partition(" ")
        return int(sent_at), id

    async def send(self, post: Post) -> str:
        # Meta would accept it, and then drop it. This way it waits in the outbox.
        if time.time() - (await self._latest(post.to.chat))[0] > WINDOW_SECONDS:
            why = "WhatsApp delivers only within 24 hours of the person's last message. It waits until they write."
            raise ChannelError("outage", why, retry_after=60)
        kind, content = await self._upload(post.file) if post.file else _words(post)
        recipient = {"to" if post.to.chat.isdecimal() else "recipient": post.to.chat}
        sent = await self._post({"recipient_type": "individual", **recipient, "type": kind, kind: content})
        return str(sent["messages"][0]["id"])

    async def _upload(self, file: Attachment) -> tuple[str, Json]:
        """Meta takes few types. Any other goes as a document that is declared to be text."""
        name, data, mime = await upload_of(file)
        content: Json = {}
        if opus_seconds(data) and len(data) <= _PLAYED["audio/mpeg"]:
            kind, mime, content = "audio", "audio/ogg", {"voice": True}
        elif len(data) <= _PLAYED.get(mime, 0):
            kind = mime.partition("/")[0]
        else:
            kind, mime, content = "document", mime if mime.startswith(_DOCUMENTS) else "text/plain", {"filename": name}
        form = {"messaging_product": "whatsapp", "type": mime}
        stored = await self._graph.call("POST", f"{self._phone}/media", data=form, files={"file": (name, data, mime)})
        return kind, {"id": stored["id"], **content}

    async def typing(self, to: Address) -> None:
        if id := (await self._latest(to.chat))[1]:
            await self._post({"status": "read", "message_id": id, "typing_indicator": {"type": "text"}})

    async def _post(self, body: Json) -> Any:
        return await self._graph.call("POST", f"{self._phone}/messages", json={"messaging_product": "whatsapp", **body})

    def fetch(self, media: Media) -> AsyncIterator[bytes]:
        return self._graph.content(media.ref)

    async def locate(self, chat: str) -> str:
        return phone_digits(chat)

    async def aclose(self) -> None:
        await self._graph.aclose()


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def _words(post: Post) -> tuple[str, Json]:
    """Up to three short and different choices are buttons. Others are a list."""
    if not post.buttons:
        return "text", {"body": post.text, "preview_url": False}
    action: Json
    if len(post.buttons) == len({button.label for button in post.buttons if len(button.label) <= 20}) <= 3:
        replies = [{"type": "reply", "reply": {"id": b.data, "title": b.label}} for b in post.buttons]
        kind, action = "button", {"buttons": replies}
    else:
        rows = [
            {"id": b.data, "title": one_line(b.label, 24)} | ({"description": b.label} if len(b.label) > 24 else {})
            for b in post.buttons
        ]
        kind, action = "list", {"button": "Answer", "sections": [{"title": "Choices", "rows": rows}]}
    return "interactive", {"type": kind, "body": {"text": post.text}, "action": action}
