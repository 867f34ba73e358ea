"""Telegram's adapter. It uses plain HTTP, because the SDKs confirm an update before it can be saved."""

import asyncio
import dataclasses
import hashlib
import hmac
import json
import logging
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import httpx2
from msgspec.structs import replace

from famulus.channels.commands import MENU
from famulus.channels.dialects import HTML
from famulus.channels.files import upload_of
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
from famulus.core.people import Address
from famulus.support.api import Faults, Json, JsonApi, Rule

KINDS = ("message", "callback_query")
_MEDIA_TYPES = {
    "voice": "audio/ogg",
    "audio": "audio/mpeg",
    "video": "video/mp4",
    "video_note": "video/mp4",
    "document": "",
}


class Bot(NamedTuple):
    id: int
    username: str


def read(update: Json, bot: Bot) -> Incoming | None:
    if (press := update.get("callback_query")) and "message" in press and press.get("data"):
        message = press["message"]
        fields = _origin(message, press["from"])
        return Incoming(f"press-{press['id']}", reply_to=str(message["message_id"]), button=press["data"], **fields)
    return _message(update["message"], bot) if "from" in update.get("message", ()) else None


def _message(message: Json, bot: Bot) -> Incoming | None:
    text, media = _text(message) or _description(message), tuple(_media(message))
    if command := re.match(r"(/\w+)@(\w+)", text):
        if command[2].lower() != bot.username.lower():
            return None
        text = command[1] + text[command.end() :]
    handle = rf"(?<!\w)@{re.escape(bot.username)}\b"
    mentioned = bool(command or re.search(handle, text, re.IGNORECASE))
    text = re.sub(rf"^\s*{handle}[\s,:]*", "", text, flags=re.IGNORECASE) or text
    if not (text or media):
        return None
    answered = message.get("reply_to_message", {})
    if "forum_topic_created" in answered:  # every message in a topic "replies" to its start
        answered = {}
    forwarded, answers_bot = "forward_origin" in message, answered.get("from", {}).get("id") == bot.id
    return Incoming(
        str(message["message_id"]),
        text=f"Forwarded message:\n{text}" if forwarded else text,
        mentioned=mentioned or answers_bot,
        reply_to=str(answered.get("message_id", "")),
        quoted=message.get("quote", {}).get("text") or _text(answered),
        media=media or tuple(replace(quoted, voice=False) for quoted in _media(answered) if not answers_bot),
        album=message.get("media_group_id", ""),
        untrusted=forwarded,
        account=str(bot.id),
        **_origin(message, message["from"]),
    )


def _origin(message: Json, user: Json) -> Json:
    return {
        "chat": str(message["chat"]["id"]),
        # Replies outside topics have a thread id too, which cannot be posted to.
        "thread": str(message.get("message_thread_id", "")) if message.get("is_topic_message") else "",
        "direct": message["chat"]["type"] == "private",
        "user": str(user["id"]),
        "user_name": " ".join(filter(None, (user.get("first_name"), user.get("last_name")))),
        "from_bot": user.get("is_bot", False),
    }


def _text(message: Json) -> str:
    """With the URLs that hide behind words."""
    units = (message.get("text") or message.get("caption", "")).encode("utf-16-le", "surrogatepass")
    entities = message.get("entities") or message.get("caption_entities", ())
    links = sorted((2 * (e["offset"] + e["length"]), e["url"]) for e in entities if e["type"] == "text_link")
    for end, url in reversed(links):
        units = units[:end] + f" ({url})".encode("utf-16-le") + units[end:]
    return str(units.decode("utf-16-le", "replace"))


def _description(message: Json) -> str:
    if place := message.get("location"):
        venue = message.get("venue", {})
        words = (venue.get("title"), venue.get("address"), f"{place['latitude']}, {place['longitude']}")
        return f"[Location: {'; '.join(filter(None, words))}]"
    if contact := message.get("contact"):
        return f"[Contact: {contact['first_name']} {contact.get('last_name', '')}, {contact['phone_number']}]"
    if poll := message.get("poll"):
        return f"[Poll: {poll['question']} {' / '.join(option['text'] for option in poll['options'])}]"
    if thing := message.get("sticker") or message.get("dice"):
        return f"[Sticker {thing.get('emoji', '')}]"
    return ""


def _media(message: Json) -> Iterator[Media]:
    if sizes := message.get("photo"):
        largest = max(sizes, key=lambda size: size["width"])
        yield Media(largest["file_id"], "photo.jpg", "image/jpeg", largest.get("file_size", 0))
    for kind, usual_type in _MEDIA_TYPES.items():
        if file := message.get(kind):
            name, media_type = file.get("file_name", kind), file.get("mime_type", usual_type)
            yield Media(file["file_id"], name, media_type, file.get("file_size", 0), voice=kind == "voice")


logger = logging.getLogger(__name__)

POLL_SECONDS = 50
_BAD_TOKEN = Rule("auth", "Telegram refuses TELEGRAM_BOT_TOKEN. Copy it again from @BotFather.")
_FAULTS = Faults(
    code=("error_code",),
    reason=("description",),
    wait="parameters.retry_after",
    by_words={"can't parse entities|ENTIT": "markup"},
    by_code={
        401: _BAD_TOKEN,
        404: _BAD_TOKEN,
        409: Rule("outage", "Another program uses this bot's token. Stop it.", retry_after=5),
    },
)
_GENERAL_TOPIC = "1"
_UPLOADS = {
    "image/jpeg": "photo",
    "image/png": "photo",
    "image/webp": "photo",
    "audio/ogg": "voice",
    "audio/mpeg": "audio",
    "audio/mp4": "audio",
    "video/mp4": "video",
}


class Telegram(Channel):
    dialect = dataclasses.replace(HTML, mass_mentions="")

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._token = spec.variable("TELEGRAM_BOT_TOKEN")
        origin = spec.base_url("https://api.telegram.org")
        # Kept for a while, so that a reply seldom waits for a handshake.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=45)
        self._api = JsonApi("Telegram", origin, spec.config.env, _FAULTS, limits=limits)
        self._bot = Bot(0, "")

    async def check(self) -> str:
        me = await self._call("getMe")
        self._bot = Bot(me["id"], me["username"])
        return f"@{self._bot.username}"

    async def run(self, inbox: Inbox) -> None:
        identity = await self.check()
        with suppress(ChannelError):
            await self._call("setMyCommands", commands=[{"command": c, "description": d} for c, d in MENU.items()])
        if url := self.spec.variable("TELEGRAM_WEBHOOK_URL"):
            await self._listen(inbox, identity, url)
        else:
            await self._poll(inbox, identity)

    async def _poll(self, inbox: Inbox, identity: str) -> None:
        """Telegram keeps each update until a later poll's offset passes it, so no cursor is stored here."""
        await self._call("deleteWebhook")
        offset, patience = None, 0
        while True:
            batch = await self._call("getUpdates", offset=offset, timeout=patience, allowed_updates=KINDS)
            await self._take(inbox, batch)
            inbox.connected(identity)
            # After a quiet week the ids start again at random, so an offset is used only once.
            offset, patience = batch[-1]["update_id"] + 1 if batch else None, POLL_SECONDS

    async def _listen(self, inbox: Inbox, identity: str, url: str) -> None:
        secret = hmac.new(self._token.encode(), b"webhook", hashlib.sha256).hexdigest()

        async def handle(callback: Callback) -> CallbackReply:
            given = callback.headers.get("x-telegram-bot-api-secret-token", "")
            if not hmac.compare_digest(given.encode(), secret.encode()):
                return CallbackReply(403)
            try:
                update = dict(json.loads(callback.body))
            except (ValueError, TypeError):
                return CallbackReply(400)
            await self._take(inbox, [update])
            return CallbackReply()

        async with inbox.callbacks(handle):
            # One connection, so that updates arrive in order.
            await self._call("setWebhook", url=url, secret_token=secret, allowed_updates=KINDS, max_connections=1)
            inbox.connected(identity)
            await asyncio.Future()

    async def _take(self, inbox: Inbox, batch: list[Json]) -> None:
        messages = []
        for update in batch:
            try:
                messages.append(read(update, self._bot))
            except (KeyError, TypeError, AttributeError):  # it would come again for ever, and hold up the rest
                logger.exception("Telegram's update %s could not be read", update.get("update_id"))
        await inbox.receive(*filter(None, messages))
        for press in filter(None, (update.get("callback_query") for update in batch)):
            with suppress(ChannelError):  # this only stops the button's spinner, and fails for an old press
                await self._call("answerCallbackQuery", callback_query_id=press.get("id"))

    async def send(self, post: Post) -> str:
        fields = _place(post.to) | _appearance(post)
        if post.reply_to.isdecimal() and not post.part and post.to.chat.startswith("-"):
            fields["reply_parameters"] = {"message_id": int(post.reply_to), "allow_sending_without_reply": True}
        if not post.file:
            sent = await self._call("sendMessage", text=post.text, link_preview_options=_NO_PREVIEW, **fields)
            return str(sent["message_id"])
        file, kind = await upload_of(post.file), _UPLOADS.get(post.file.media_type, "document")
        fields["caption"] = post.text or None
        try:
            sent = await self._call(f"send{kind.title()}", {kind: file}, **fields)
        except ChannelError as error:
            if error.fault != "rejected" or kind == "document":
                raise
            sent = await self._call("sendDocument", {"document": file}, **fields)  # too big or too long for a photo
        return str(sent["message_id"])

    async def edit(self, message_id: str, post: Post) -> None:
        fields = {"chat_id": post.to.chat, "message_id": int(message_id), **_appearance(post)}
        try:
            await self._call("editMessageText", text=post.text, link_preview_options=_NO_PREVIEW, **fields)
        except ChannelError as error:
            if "message is not modified" not in str(error):
                raise

    async def typing(self, to: Address) -> None:
        await self._call("sendChatAction", action="typing", **_place(to))

    async def fetch(self, media: Media) -> AsyncIterator[bytes]:
        file = await self._call("getFile", file_id=media.ref)
        async for chunk in self._api.download(f"/file/bot{self._token}/{file['file_path']}"):
            yield chunk

    async def aclose(self) -> None:
        await self._api.aclose()

    async def _call(self, method: str, files: Json | None = None, /, **fields: Any) -> Any:
        fields = {name: value for name, value in fields.items() if value is not None}
        body: Json = {"json": fields, "timeout": fields.get("timeout", 0) + 20}
        if files:
            form = {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}
            body = {"data": form, "files": files, "timeout": 120}
        return (await self._api.call("POST", f"/bot{self._token}/{method}", **body))["result"]


# A preview makes Telegram fetch a URL that the model wrote, which could carry private text away unseen.
_NO_PREVIEW = {"is_disabled": True}


def _place(to: Address) -> Json:
    if to.thread and not to.thread.isdecimal():
        raise ChannelError("rejected", f"'{to.thread}' is not a topic's number.")
    return {"chat_id": to.chat, "message_thread_id": None if to.thread in ("", _GENERAL_TOPIC) else int(to.thread)}


def _appearance(post: Post) -> Json:
    keys = [{"text": button.label, "callback_data": button.data} for button in post.buttons]
    width = 2 if all(len(button.label) <= 20 for button in post.buttons) else 1
    rows = [keys[start : start + width] for start in range(0, len(keys), width)]
    return {
        "parse_mode": "HTML" if post.formatted else None,
        "reply_markup": {"inline_keyboard": rows} if rows else None,
    }
