"""Feishu's adapter. The maker's SDK blocks, owns the event loop and cannot wait for a commit, so it is not used."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx2
from httpx2.websockets import AsyncWebSocketSession

from famulus.channels import payloads, protobuf, sockets
from famulus.channels.dialects import MARKDOWN
from famulus.channels.feishu.api import Api
from famulus.channels.feishu.events import Envelope
from famulus.channels.feishu.receiver import Receiver
from famulus.channels.files import Upload, opus_seconds, upload_of
from famulus.core.channel import CallbackHandler, Channel, ChannelError, ChannelSpec, Inbox, Media, Post
from famulus.support.api import Json
from famulus.support.text import one_line


def _escape(text: str) -> str:
    """Cards take HTML entities where Markdown takes backslashes."""
    pattern = r"(https?://[\w./?=&%#:~+-]+)|[\\*`~\[\]<>|]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(pattern, lambda match: match[1] or f"&#{ord(match[0])};", text)


DIALECT = replace(MARKDOWN, escape=_escape, escape_verbatim=None, has_plain_mode=True, mass_mentions=r"<(?=at[\s>])")


def card(post: Post) -> dict[str, Any]:
    text = {"tag": "markdown", "content": post.text} if post.formatted else {"tag": "div", "text": _plain(post.text)}
    place = {"chat": post.to.chat, "thread": post.to.thread}  # a press names neither the thread nor an open id's DM
    buttons = [
        {
            "tag": "button",
            "text": _plain(b.label),
            "behaviors": [{"type": "callback", "value": place | {"data": b.data}}],
        }
        for b in post.buttons
    ]
    config = {"update_multi": True, "summary": {"content": one_line(post.plain, 60)}}
    return {"schema": "2.0", "config": config, "body": {"elements": [text, *buttons]}}


def _plain(text: str) -> dict[str, str]:
    return {"tag": "plain_text", "content": text}


_SEQUENCE, _LOG, _SERVICE, _METHOD, _HEADERS, _PAYLOAD = 1, 2, 3, 4, 5, 8
_CONTROL, _DATA = 0, 1


@asynccontextmanager
async def connect(api: Api) -> AsyncIterator[AsyncWebSocketSession]:
    url, interval = await api.endpoint()
    service = int(httpx2.URL(url).params["service_id"])
    ping = protobuf.encode(
        {_SEQUENCE: 0, _LOG: 0, _SERVICE: service, _METHOD: _CONTROL, _HEADERS: {1: "type", 2: "ping"}}
    )

    async def keep_alive() -> None:
        while True:
            await socket.send_bytes(ping)
            await asyncio.sleep(interval)

    async with sockets.connect(api.client, url) as socket, asyncio.TaskGroup() as tasks:
        pinging = tasks.create_task(keep_alive())
        yield socket
        pinging.cancel()


async def listen(socket: AsyncWebSocketSession, receiver: Receiver) -> None:
    unfinished: dict[str, dict[int, bytes]] = {}  # a large event comes in several frames
    while True:
        frame = protobuf.Message(await socket.receive_bytes())
        headers = {header.text(1): header.text(2) for header in frame.children(_HEADERS)}
        if frame.integer(_METHOD) != _DATA or headers.get("type") != "event":
            continue
        parts = unfinished.setdefault(headers["message_id"], {})
        parts[int(headers["seq"])] = frame.data(_PAYLOAD)
        if len(parts) < int(headers["sum"]):
            continue
        del unfinished[headers["message_id"]]
        if envelope := payloads.read(b"".join(parts[place] for place in sorted(parts)), Envelope):
            await receiver.take(envelope)
        await socket.send_bytes(protobuf.encode({**frame.fields, _PAYLOAD: b'{"code": 200}'}))


class Feishu(Channel):
    dialect = DIALECT

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        mode = spec.variable("FEISHU_CONNECTION_MODE").lower()
        if mode not in ("websocket", "webhook"):
            raise ChannelError("auth", f"FEISHU_CONNECTION_MODE is '{mode}'. It must be websocket or webhook.")
        self._webhook = None
        if mode == "webhook":
            if not (key := spec.variable("FEISHU_ENCRYPT_KEY")):
                raise ChannelError("auth", "A webhook needs FEISHU_ENCRYPT_KEY: without one, Feishu signs nothing.")
            from famulus.channels.feishu import webhook

            self._webhook = partial(webhook.handle, key)
        self._api = Api(spec)

    async def check(self) -> str:
        return str((await self._bot())["app_name"])

    async def _bot(self) -> Json:
        bot: Json = (await self._api.call("GET", "/bot/v3/info")).get("bot") or {}
        if not bot.get("open_id"):
            raise ChannelError("auth", "This Feishu app has no bot. Add one to it, and publish a version.")
        return bot

    async def run(self, inbox: Inbox) -> None:
        bot = await self._bot()
        receiver = Receiver(self._api, self.spec.state, inbox, bot["open_id"])
        if self._webhook:
            await receiver.catch_up()
            handler: CallbackHandler = partial(self._webhook, receiver)
            async with inbox.callbacks(handler):
                inbox.connected(bot["app_name"])
                await asyncio.Future()
        async with connect(self._api) as socket:
            await receiver.catch_up()
            inbox.connected(bot["app_name"])
            await listen(socket, receiver)

    async def send(self, post: Post) -> str:
        kind, content = await self._upload(await upload_of(post.file)) if post.file else ("interactive", card(post))
        body = {"msg_type": kind, "content": json.dumps(content, ensure_ascii=False), "uuid": post.key or None}
        if post.to.thread:
            path = f"/im/v1/messages/{quote(post.to.thread, safe='')}/reply"
            sent = await self._api.call("POST", path, json=body | {"reply_in_thread": True})
        else:
            query = {"receive_id_type": "open_id" if post.to.chat.startswith("ou_") else "chat_id"}
            sent = await self._api.call(
                "POST", "/im/v1/messages", params=query, json=body | {"receive_id": post.to.chat}
            )
        return str(sent["message_id"])

    async def _upload(self, file: Upload) -> tuple[str, Json]:
        if file.is_picture:
            form = {"image_type": "message"}
            return "image", await self._api.call("POST", "/im/v1/images", data=form, files={"image": file}, timeout=120)
        voice = opus_seconds(file.data) > 0
        form = {"file_type": "opus" if voice else "stream", "file_name": file.name}
        key = await self._api.call("POST", "/im/v1/files", data=form, files={"file": file}, timeout=120)
        return "audio" if voice else "file", key

    async def edit(self, message_id: str, post: Post) -> None:
        content = json.dumps(card(post), ensure_ascii=False)
        await self._api.call("PATCH", f"/im/v1/messages/{message_id}", json={"content": content})

    async def fetch(self, media: Media) -> AsyncIterator[bytes]:
        async for chunk in self._api.download(media.ref, **self._api.signed(await self._api.token(), {})):
            yield chunk

    async def aclose(self) -> None:
        await self._api.aclose()
