"""Weixin's adapter. Tencent publishes a client only in TypeScript."""

import asyncio
import base64
import hashlib
import os
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlencode

from cachetools import LRUCache
from msgspec import Struct

from famulus.channels import ciphers, notes, payloads
from famulus.channels.dialects import MARKDOWN
from famulus.channels.files import Upload, upload_of
from famulus.channels.weixin.api import Api, NotNow
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Inbox, Incoming, Media, Post
from famulus.core.people import Address
from famulus.support.api import Json

_FROM_BOT = 2


class Stored(Struct, frozen=True):
    encrypt_query_param: str = ""
    full_url: str = ""
    aes_key: str = ""

    def key(self) -> str:
        """In hex. It comes as Base64, of either the bytes or their hex digits."""
        with suppress(ValueError):
            key = base64.b64decode(self.aes_key)
            return key.hex() if len(key) == 16 else bytes.fromhex(key.decode()).hex()
        return ""


class Part(Struct, frozen=True):
    text: str = ""
    media: Stored | None = None
    aeskey: str = ""
    file_name: str = ""
    len: int = 0


class Quote(Struct, frozen=True):
    title: str = ""
    svr_id: str | int = ""
    message_item: "Item | None" = None


class Item(Struct, frozen=True):
    text_item: Part = Part()
    image_item: Part = Part()
    voice_item: Part = Part()
    file_item: Part = Part()
    video_item: Part = Part()
    ref_msg: Quote | None = None

    def words(self) -> str:
        return self.text_item.text or self.voice_item.text

    def media(self, cdn: str) -> tuple[Media, ...]:
        found = []
        for part, name, media_type in (
            (self.image_item, "image", "image/jpeg"),
            (self.voice_item, "voice.silk", "audio/silk"),
            (self.video_item, "video", "video/mp4"),
            (self.file_item, self.file_item.file_name, ""),
        ):
            if (stored := part.media) and not part.text:  # a voice note that Weixin has transcribed is just text
                query = urlencode({"encrypted_query_param": stored.encrypt_query_param})
                url = stored.full_url or f"{cdn}/download?{query}"
                found.append(Media(f"{part.aeskey or stored.key()} {url}", name, media_type, part.len))
        return tuple(found)


class Message(Struct, frozen=True):
    from_user_id: str
    message_id: str | int = ""
    client_id: str = ""
    group_id: str = ""
    message_type: int = 0
    context_token: str = ""
    item_list: tuple[Item, ...] = ()

    def incoming(self, cdn: str) -> Incoming | None:
        if self.message_type == _FROM_BOT or self.group_id:
            return None
        quote = next((item.ref_msg for item in self.item_list if item.ref_msg), Quote())
        quoted = quote.message_item or Item()
        text = notes.lines(*(item.words() for item in self.item_list))
        media = tuple(media for item in self.item_list for media in item.media(cdn)) or quoted.media(cdn)
        return Incoming(
            str(self.message_id or self.client_id),
            self.from_user_id,
            self.from_user_id,
            text if text or media else notes.unreadable(),
            reply_to=str(quote.svr_id or ""),
            quoted=quoted.words() or quote.title,
            media=media,
        )


POLL_SECONDS = 50
CHECK_SECONDS = 2
_TEXT, _IMAGE, _FILE = 1, 2, 4
_IMAGE_UPLOAD, _FILE_UPLOAD = 1, 3
_FINISHED, _TYPING, _NOT_TYPING = 2, 1, 2


class _Refusal(NamedTuple):
    post: str
    context: str | None
    until: float
    """Before this, the post is offered again only if the user has written."""


class Weixin(Channel):
    # Weixin shows the stars around italic Chinese.
    dialect = replace(MARKDOWN, styles={s: MARKDOWN.styles[s] for s in ("bold", "code", "pre")}, mass_mentions="")

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._account = spec.variable("WEIXIN_ACCOUNT_ID")
        self._api = Api(spec.base_url(spec.variable("WEIXIN_BASE_URL")), spec.config.env, spec.variable("WEIXIN_TOKEN"))
        self._cdn = spec.base_url("https://novac2c.cdn.weixin.qq.com/c2c")
        self._cursor = f"cursor {self._account}"
        self._typing_tickets: LRUCache[str, str] = LRUCache(1000)
        self._refused: LRUCache[str, _Refusal] = LRUCache(1000)

    async def check(self) -> str:
        """Only a poll is known to test the token. It takes nothing away while the cursor stays put."""
        await self._announce()
        await self._poll(CHECK_SECONDS)
        return self._account

    async def run(self, inbox: Inbox) -> None:
        await self._announce()
        inbox.connected(self._account)
        while True:
            batch = await self._poll(POLL_SECONDS)
            for message in filter(None, (payloads.read(raw, Message) for raw in batch.get("msgs") or ())):
                if incoming := message.incoming(self._cdn):
                    if message.context_token:
                        await self.spec.state.put(self._context_key(incoming.chat), message.context_token)
                    await inbox.receive(incoming)
            if cursor := batch.get("get_updates_buf"):
                await self.spec.state.put(self._cursor, cursor)

    async def _announce(self) -> None:
        try:
            await self._api.post("msg/notifystart")
        except ChannelError as error:
            if error.fault != "rejected":  # messages flow without it
                raise

    async def _poll(self, seconds: float) -> Json:
        cursor = await self.spec.state.get(self._cursor) or ""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._api.post("getupdates", get_updates_buf=cursor)
        return {}

    def _context_key(self, chat: str) -> str:
        """Where the token of their latest message is kept. Each post must carry it."""
        return f"context {self._account} {chat}"

    async def send(self, post: Post) -> str:
        chat = post.to.chat
        context = await self.spec.state.get(self._context_key(chat))
        refusal = self._refused.get(chat)
        if refusal and (refusal.post, refusal.context) == (post.key, context) and time.time() < refusal.until:
            raise NotNow
        item: Json = {"type": _TEXT, "text_item": {"text": post.text}}
        if post.file:
            item = await self._upload(await upload_of(post.file), chat)
        message = {
            "from_user_id": "",
            "to_user_id": chat,
            "client_id": post.key or os.urandom(16).hex(),
            "message_type": _FROM_BOT,
            "message_state": _FINISHED,
            "item_list": [item],
        }
        try:
            sent = await self._api.post("sendmessage", msg=message | ({"context_token": context} if context else {}))
        except NotNow:
            if refusal and refusal.post == post.key and refusal.context != context:  # it would hold up the rest
                raise ChannelError("rejected", "Weixin refuses this message, though the user has written.") from None
            self._refused[chat] = _Refusal(post.key, context, time.time() + (3600 if post.file else 60))
            raise
        if ticket := self._typing_tickets.pop(chat, ""):
            with suppress(ChannelError):
                await self._api.post("sendtyping", ilink_user_id=chat, typing_ticket=ticket, status=_NOT_TYPING)
        return str(sent.get("message_id") or "")

    async def _upload(self, file: Upload, chat: str) -> Json:
        key, name = os.urandom(16), os.urandom(16).hex()
        sealed = ciphers.encrypt(file.data, key)
        place = await self._api.post(
            "getuploadurl",
            filekey=name,
            media_type=_IMAGE_UPLOAD if file.is_picture else _FILE_UPLOAD,
            to_user_id=chat,
            rawsize=len(file.data),
            rawfilemd5=hashlib.md5(file.data, usedforsecurity=False).hexdigest(),
            filesize=len(sealed),
            no_need_thumb=True,
            aeskey=key.hex(),
        )
        query = urlencode({"encrypted_query_param": place.get("upload_param", ""), "filekey": name})
        url, headers = place.get("upload_full_url"), {"Content-Type": "application/octet-stream"}
        response = await self._api.request(
            "POST", url or f"{self._cdn}/upload?{query}", content=sealed, headers=headers, timeout=120
        )
        if not (receipt := response.headers.get("x-encrypted-param")):
            raise self._api.failure(response)
        written_key = base64.b64encode(key.hex().encode()).decode()
        media = {"encrypt_query_param": receipt, "aes_key": written_key, "encrypt_type": 1}
        if file.is_picture:
            return {"type": _IMAGE, "image_item": {"media": media, "mid_size": len(sealed)}}
        return {"type": _FILE, "file_item": {"media": media, "file_name": file.name, "len": str(len(file.data))}}

    async def typing(self, to: Address) -> None:
        if not (ticket := self._typing_tickets.get(to.chat)):
            context = await self.spec.state.get(self._context_key(to.chat))
            settings = await self._api.post("getconfig", ilink_user_id=to.chat, context_token=context)
            ticket = self._typing_tickets[to.chat] = settings.get("typing_ticket", "")
        if ticket:
            await self._api.post("sendtyping", ilink_user_id=to.chat, typing_ticket=ticket, status=_TYPING)

    def fetch(self, media: Media) -> AsyncIterator[bytes]:
        key, _, url = media.ref.partition(" ")
        chunks = self._api.download(url)
        return ciphers.decrypting(chunks, bytes.fromhex(key)) if key else chunks

    async def aclose(self) -> None:
        await self._api.aclose()
