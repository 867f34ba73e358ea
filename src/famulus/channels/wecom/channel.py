"""The adapter for WeCom's AI bot. The maker's Python SDK cannot upload files, so it is not used."""

import asyncio
import base64
import email.message
import hashlib
import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import unquote

from msgspec import Struct, field
from msgspec.structs import replace

from famulus.channels import ciphers, notes, payloads, sockets
from famulus.channels.dialects import MARKDOWN
from famulus.channels.files import Upload, upload_of
from famulus.channels.tokens import signing_in
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Fault, Inbox, Incoming, Media, Post
from famulus.support.api import Faults, Json, JsonApi


class Headers(Struct, frozen=True):
    req_id: str = ""


class Frame(Struct, frozen=True):
    cmd: str = ""
    headers: Headers = Headers()
    body: dict[str, Any] | None = None
    errcode: int = 0
    errmsg: str = ""


def read_frame(data: bytes) -> tuple[str, Frame] | None:
    if not (frame := payloads.read(data, Frame)):
        return None
    return "" if frame.cmd.endswith("_callback") else frame.headers.req_id, frame


class Words(Struct, frozen=True):
    content: str = ""


class File(Struct, frozen=True):
    url: str
    aeskey: str = ""

    def media(self, name: str = "", media_type: str = "") -> Media:
        return Media(f"{self.aeskey} {self.url}", name, media_type)


class Mixed(Struct, frozen=True):
    msg_item: tuple["Content", ...] = ()


class Content(Struct, frozen=True, kw_only=True):
    text: Words = Words()
    voice: Words = Words()
    """WeCom gives only the transcript."""
    image: File | None = None
    video: File | None = None
    file: File | None = None
    mixed: Mixed = Mixed()

    def words(self) -> str:
        parts = (self.text.content, self.voice.content, *(item.words() for item in self.mixed.msg_item))
        return "\n".join(filter(None, parts))

    def media(self) -> tuple[Media, ...]:
        kinds = ((self.image, "image", "image/jpeg"), (self.video, "video", "video/mp4"), (self.file, "", ""))
        own = (file.media(name, media_type) for file, name, media_type in kinds if file)
        return (*own, *(media for item in self.mixed.msg_item for media in item.media()))


class Event(Struct, frozen=True):
    event_key: str = ""
    template_card_event: "Event | None" = None


class Sender(Struct, frozen=True):
    userid: str


class Message(Content, frozen=True, kw_only=True):
    msgid: str
    sender: Sender = field(name="from")
    msgtype: str = "event"
    chattype: str = ""
    chatid: str = ""
    quote: Content = Content()
    event: Event = Event()

    def incoming(self) -> Incoming | None:
        direct = self.chattype == "single" or not self.chatid
        # In a group only mentions arrive, with the bot's name spelt out.
        text = self.words() if direct else re.sub(r"^@\S+\s+(?=\S)", "", self.words())
        button, media = (self.event.template_card_event or self.event).event_key, self.media() or self.quote.media()
        if not (text or media or button):
            if self.msgtype == "event":
                return None
            text = notes.unreadable(self.msgtype)
        user = self.sender.userid
        return Incoming(
            self.msgid,
            user if direct else self.chatid,
            user,
            text,
            direct=direct,
            mentioned=not direct,
            quoted=self.quote.words(),
            media=media,
            button=button,
            untrusted=bool(not direct and self.quote.media()),
        )


_PING_SECONDS = 30
_CHUNK_BYTES = 512 * 1024
_FAULTS: dict[int, Fault] = {-1: "outage", 45009: "rate", 846607: "rate"}


class WeCom(Channel):
    dialect = MARKDOWN

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._url, self._id = spec.base_url("wss://openws.work.weixin.qq.com"), spec.variable("WECOM_BOT_ID")
        self._files = JsonApi("WeCom", self._url, spec.config.env, Faults())
        self._latest_request: dict[str, str] = {}
        """By group. An id is good only on the connection that it came by."""

    async def check(self) -> str:
        async with self._subscribed():
            return self._id

    @asynccontextmanager
    async def _subscribed(self) -> AsyncIterator[None]:
        async with sockets.connect_rpc(self._files.client, self._url, read_frame) as self._line:
            with signing_in("Check WECOM_BOT_ID and WECOM_SECRET."):
                await self._call("aibot_subscribe", bot_id=self._id, secret=self.spec.variable("WECOM_SECRET"))
            yield

    async def run(self, inbox: Inbox) -> None:
        async with self._subscribed():
            self._line.keep_alive(self._ping)
            inbox.connected(self._id)
            while True:
                frame = await self._line.push()
                body = frame.body or {}
                if body.get("event", {}).get("eventtype") == "disconnected_event":
                    raise ChannelError("outage", "Another program has connected as this WeCom bot.", retry_after=10)
                if (message := payloads.read(body, Message)) and (incoming := message.incoming()):
                    if frame.cmd == "aibot_msg_callback" and not incoming.direct:
                        self._latest_request[incoming.chat] = frame.headers.req_id
                    if incoming.media and await inbox.admits(incoming.user):
                        incoming = replace(incoming, media=tuple([await self._named(m) for m in incoming.media]))
                    await inbox.receive(incoming)

    async def _ping(self) -> float:
        await self._call("ping")
        return _PING_SECONDS

    async def _named(self, media: Media) -> Media:
        """A file's name is only in the headers of its download. Its content is not read here."""
        with suppress(ChannelError, TimeoutError):
            if not media.name:
                async with asyncio.timeout(5), self._files.stream(media.ref.partition(" ")[2]) as response:
                    header = email.message.Message()
                    header["Content-Disposition"] = response.headers.get("Content-Disposition", "")
                    return replace(media, name=unquote(header.get_filename("")))
        return media

    async def send(self, post: Post) -> str:
        if post.file:
            await self._post(post, *await self._upload(await upload_of(post.file)))
        else:
            await self._post(post, "markdown", {"content": post.text})
        if post.buttons:  # in a card of their own, since a card has no room for what is being asked
            card = {
                "card_type": "button_interaction",
                "main_title": {"title": "Your answer"},
                "button_list": [{"text": button.label, "key": button.data} for button in post.buttons],
                "task_id": os.urandom(16).hex(),
            }
            with suppress(ChannelError):  # the question has arrived, and can be answered in words
                await self._post(post, "template_card", card)
        return ""

    async def _post(self, post: Post, kind: str, content: Json) -> None:
        """Some groups are reported to take nothing but replies."""
        body: Json = {"msgtype": kind, kind: content}
        try:
            await self._call("aibot_send_msg", chatid=post.to.chat, **body)
        except ChannelError as error:
            if error.fault != "rejected" or not (request := self._latest_request.get(post.to.chat)):
                raise
            await self._call("aibot_respond_msg", answering=request, **body)

    async def _upload(self, file: Upload) -> tuple[str, Json]:
        kind, starts = "image" if file.is_picture else "file", range(0, len(file.data), _CHUNK_BYTES)
        upload = await self._call(
            "aibot_upload_media_init",
            type=kind,
            filename=file.name,
            total_size=len(file.data),
            total_chunks=len(starts),
            md5=hashlib.md5(file.data, usedforsecurity=False).hexdigest(),
        )
        id = upload["upload_id"]
        for index, start in enumerate(starts):  # from 0, as the maker's SDK counts, though its comments say 1
            chunk = base64.b64encode(file.data[start : start + _CHUNK_BYTES]).decode()
            await self._call("aibot_upload_media_chunk", upload_id=id, chunk_index=index, base64_data=chunk)
        return kind, {"media_id": (await self._call("aibot_upload_media_finish", upload_id=id))["media_id"]}

    def fetch(self, media: Media) -> AsyncIterator[bytes]:
        written_key, _, url = media.ref.partition(" ")
        key, chunks = base64.b64decode(f"{written_key}=="), self._files.download(url)
        return ciphers.decrypting(chunks, key, key[:16]) if key else chunks

    async def aclose(self) -> None:
        await self._files.aclose()

    async def _call(self, command: str, *, answering: str = "", **body: Any) -> Json:
        id = answering or f"{command}_{os.urandom(8).hex()}"
        request = {"cmd": command, "headers": {"req_id": id}} | ({"body": body} if body else {})
        answer: Frame = await self._line.call(id, json.dumps(request, ensure_ascii=False))
        if answer.errcode:
            fault = _FAULTS.get(answer.errcode, "rejected")
            raise ChannelError(fault, f"WeCom answered {answer.errcode}: {answer.errmsg}")
        return answer.body or {}
