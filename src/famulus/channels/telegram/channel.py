"""Telegram's adapter. It uses plain HTTP, because the SDKs confirm an update before it can be saved."""

import asyncio
import dataclasses
import hashlib
import hmac
import json
import logging
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import httpx2

from famulus.channels.commands import MENU
from famulus.channels.dialects import HTML
from famulus.channels.files import upload_of
from famulus.channels.telegram.updates import CHANNEL_DM, MESSAGES, Bot, read
from famulus.core.channel import (
    Callback,
    CallbackReply,
    Channel,
    ChannelError,
    ChannelSpec,
    Inbox,
    Media,
    Post,
)
from famulus.core.people import Address
from famulus.support.api import ApiError, Faults, Json, JsonApi, Rule

logger = logging.getLogger(__name__)

KINDS = (*MESSAGES, "callback_query", "guest_message", "inline_query")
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
_NOT_HERE = "I can only answer in our own chat, or in a group that I have been added to."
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
        for update in batch:
            with suppress(ChannelError):  # a query can be answered only for a few seconds
                await self._answer_query(inbox, update)

    async def _answer_query(self, inbox: Inbox, update: Json) -> None:
        """A call from a chat that the bot is not in allows one quick answer, which is too little for a turn."""
        match update:
            case {"callback_query": {"id": id}}:  # this stops the button's spinner
                await self._call("answerCallbackQuery", callback_query_id=id)
            case {"guest_message": {"guest_query_id": id, "from": {"id": user}}} if await inbox.admits(str(user)):
                content = {"message_text": _NOT_HERE}
                note = {"type": "article", "id": "note", "title": "Famulus", "input_message_content": content}
                await self._call("answerGuestQuery", guest_query_id=id, result=note)
            case {"inline_query": {"id": id}}:
                button = {"text": "Ask me in our own chat", "start_parameter": "inline"}
                await self._call("answerInlineQuery", inline_query_id=id, results=[], button=button)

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
        if not to.thread.startswith(CHANNEL_DM):
            await self._call("sendChatAction", action="typing", **_place(to))

    async def fetch(self, media: Media) -> AsyncIterator[bytes]:
        file = await self._call("getFile", file_id=media.ref)
        async for chunk in self._api.download(f"/file/bot{self._token}/{file['file_path']}"):
            yield chunk

    async def locate(self, chat: str) -> str:
        return await self.spec.state.get(f"moved {chat}") or chat

    async def aclose(self) -> None:
        await self._api.aclose()

    async def _call(self, method: str, files: Json | None = None, /, **fields: Any) -> Any:
        fields = {name: value for name, value in fields.items() if value is not None}
        body: Json = {"json": fields, "timeout": fields.get("timeout", 0) + 20}
        if files:
            form = {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}
            body = {"data": form, "files": files, "timeout": 120}
        try:
            return (await self._api.call("POST", f"/bot{self._token}/{method}", **body))["result"]
        except ApiError as error:
            match error.answer:
                case {"parameters": {"migrate_to_chat_id": int(new_id)}}:  # `locate` gives it to the next try
                    await self.spec.state.put(f"moved {fields['chat_id']}", str(new_id))
                    raise ChannelError("outage", "The group has become a supergroup, with a new id.") from None
            raise


# A preview makes Telegram fetch a URL that the model wrote, which could carry private text away unseen.
_NO_PREVIEW = {"is_disabled": True}


def _place(to: Address) -> Json:
    if topic := re.fullmatch(rf"{CHANNEL_DM}(\d+)", to.thread):
        return {"chat_id": to.chat, "direct_messages_topic_id": int(topic[1])}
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
