"""Telegram's adapter. It uses plain HTTP, because the SDKs confirm an update before it can be saved."""

import asyncio
import hashlib
import hmac
import json
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx2

from famulus.channels import payloads, rest
from famulus.channels.commands import MENU
from famulus.channels.dialects import HTML
from famulus.channels.telegram import updates
from famulus.channels.telegram.updates import Bot, Json
from famulus.channels.uploads import upload_of
from famulus.core.channel import Callback, CallbackReply, Channel, ChannelError, ChannelSpec, Inbox, Media, Post
from famulus.core.people import Address
from famulus.support.http import client_for

logger = logging.getLogger(__name__)

POLL_SECONDS = 50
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
    dialect = replace(HTML, mass_mentions="")

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._token = spec.variable("TELEGRAM_BOT_TOKEN")
        self._origin = spec.base_url("https://api.telegram.org")
        # Kept for a while, so that a reply seldom waits for a handshake.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=45)
        self._client = client_for(self._origin, spec.config.env, limits=limits)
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
            batch = await self._call("getUpdates", offset=offset, timeout=patience, allowed_updates=updates.KINDS)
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
            await self._call(
                "setWebhook", url=url, secret_token=secret, allowed_updates=updates.KINDS, max_connections=1
            )
            inbox.connected(identity)
            await asyncio.Future()

    async def _take(self, inbox: Inbox, batch: list[Json]) -> None:
        messages = []
        for update in batch:
            try:
                messages.append(updates.read(update, self._bot))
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
        async for chunk in rest.download(self._client, f"{self._origin}/file/bot{self._token}/{file['file_path']}"):
            yield chunk

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _call(self, method: str, files: Json | None = None, /, **fields: Any) -> Any:
        fields = {name: value for name, value in fields.items() if value is not None}
        body: Json = {"json": fields, "timeout": fields.get("timeout", 0) + 20}
        if files:
            form = {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}
            body = {"data": form, "files": files, "timeout": 120}
        response = await rest.request(self._client, "POST", f"{self._origin}/bot{self._token}/{method}", **body)
        answer = payloads.json_object(response)
        if answer.get("ok"):
            return answer["result"]
        reason = answer.get("description", "")
        if response.status_code in (401, 404):
            raise ChannelError("auth", "Telegram refuses TELEGRAM_BOT_TOKEN. Copy it again from @BotFather.")
        if response.status_code == 409:
            raise ChannelError("outage", f"Another program uses this bot's token. Stop it. ({reason})", retry_after=5)
        if "can't parse entities" in reason or "ENTIT" in reason:
            raise ChannelError("markup", reason)
        raise rest.failure(response, reason, retry_after=answer.get("parameters", {}).get("retry_after"))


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
