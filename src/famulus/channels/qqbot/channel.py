"""QQ's adapter. The maker's SDKs move past an event before it can be saved, so they are not used."""

import asyncio
import hashlib
import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from httpx2.websockets import AsyncWebSocketSession
from msgspec import Struct

from famulus.channels import notes, payloads, sockets
from famulus.channels.dialects import MARKDOWN
from famulus.channels.files import Upload, upload_of
from famulus.channels.tokens import TokenApi, signing_in
from famulus.core.channel import Button, Channel, ChannelError, ChannelSpec, Inbox, Incoming, Media, Post
from famulus.support.api import STALE_TOKEN, Faults, Json

_FAULTS = Faults(
    code=("code",),
    by_code={11244: STALE_TOKEN, 22009: "rate", 40093001: "outage", 40093002: "rejected"},
    by_status={401: STALE_TOKEN},
)


class Api(TokenApi):
    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__("QQ", spec.base_url("https://api.sgroup.qq.com"), spec.config.env, _FAULTS)
        self._spec = spec

    async def buy_token(self) -> tuple[str, float]:
        url = f"{self._spec.base_url('https://bots.qq.com')}/app/getAppAccessToken"
        body = {"appId": self._spec.variable("QQ_APP_ID"), "clientSecret": self._spec.variable("QQ_CLIENT_SECRET")}
        with signing_in("Check QQ_APP_ID and QQ_CLIENT_SECRET."):
            answer = await self.call_unsigned("POST", url, json=body)
        return answer["access_token"], float(answer["expires_in"])

    def signed(self, token: str, options: Json) -> Json:
        return options | {"headers": {"Authorization": f"QQBot {token}"}}


KINDS = ("C2C_MESSAGE_CREATE", "GROUP_AT_MESSAGE_CREATE")
GROUP = "group-"
"""Before a group's id, which otherwise looks just like a person's."""
_QUOTING = 103


class File(Struct, frozen=True):
    url: str = ""
    filename: str = ""
    content_type: str = ""
    size: int = 0
    voice_wav_url: str = ""
    asr_refer_text: str = ""

    def media(self) -> Media:
        url = re.sub("^//", "https://", self.voice_wav_url or self.url)
        if self.voice_wav_url:
            return Media(url, "voice.wav", "audio/wav", voice=True)
        return Media(url, self.filename, self.content_type if "/" in self.content_type else "", self.size)


class Content(Struct, frozen=True, kw_only=True):
    content: str = ""
    attachments: tuple[File, ...] | None = None

    def words(self) -> str:
        return "\n".join([self.content, *(file.asr_refer_text for file in self.attachments or ())]).strip()

    def media(self) -> tuple[Media, ...]:
        """A voice note that QQ has transcribed is just text."""
        return tuple(file.media() for file in self.attachments or () if not file.asr_refer_text)


class Author(Struct, frozen=True):
    user_openid: str = ""
    member_openid: str = ""
    username: str = ""
    bot: bool = False


class Message(Content, frozen=True, kw_only=True):
    id: str
    author: Author
    group_openid: str = ""
    message_type: int = 0
    msg_elements: tuple[Content, ...] | None = None

    def incoming(self) -> Incoming:
        group, author = self.group_openid, self.author
        quote = self.msg_elements[0] if self.msg_elements and self.message_type == _QUOTING else Content()
        text = re.sub(r"^(@\S+|<@!?\w+>)\s+", "", self.words()) if group else self.words()
        empty = notes.describe("A mention without words") if group and not self.message_type else notes.unreadable()
        return Incoming(
            self.id,
            GROUP + group if group else author.user_openid,
            author.member_openid if group else author.user_openid,
            text if text or self.media() or quote.words() or quote.media() else empty,
            author.username,
            direct=not group,
            mentioned=bool(group),
            from_bot=author.bot,
            quoted=quote.words(),
            media=self.media() or quote.media(),
            untrusted=bool(group and quote.media()),
        )


class Resolved(Struct, frozen=True):
    button_data: str = ""


class Choice(Struct, frozen=True):
    resolved: Resolved = Resolved()


class Press(Struct, frozen=True):
    id: str
    data: Choice = Choice()
    user_openid: str = ""
    group_openid: str = ""
    group_member_openid: str = ""

    def incoming(self) -> Incoming | None:
        group, button = self.group_openid, self.data.resolved.button_data
        chat, user = (GROUP + group, self.group_member_openid) if group else (self.user_openid, self.user_openid)
        return Incoming(self.id, chat, user, direct=not group, button=button) if user and button else None


# QQ's WebSocket. Its session is saved, so that a restart soon enough is sent what it missed.


_DISPATCH, _HEARTBEAT, _IDENTIFY, _RESUME, _RECONNECT, _INVALID_SESSION = 0, 1, 2, 6, 7, 9
_DMS_AND_GROUPS, _PRESSES = 1 << 25, 1 << 26
_SESSION_GONE = (4006, 4007, *range(4900, 4914))
_FATAL = {
    4014: "QQ does not let this bot have DMs and groups. Turn them on at q.qq.com.",
    4914: "This QQ bot is delisted, or works only in the sandbox.",
    4915: "QQ has banned this bot.",
}


class Stream:
    def __init__(self, api: Api, spec: ChannelSpec, inbox: Inbox) -> None:
        self._api, self._state, self._inbox = api, spec.state, inbox
        self._app = spec.variable("QQ_APP_ID")
        self._session: dict[str, Any] = {}

    async def run(self, url: str) -> None:
        self._session = json.loads(await self._state.get(self._app) or "{}")
        try:
            async with sockets.connect(self._api.client, url) as socket, asyncio.TaskGroup() as tasks:
                interval = (await socket.receive_json(30))["d"]["heartbeat_interval"] / 1000
                await socket.send_json(await self._greeting())
                beating = tasks.create_task(self._beat(socket, interval))
                await self._listen(socket)
                beating.cancel()
        except sockets.Closed as closed:
            if closed.code in _FATAL:
                raise ChannelError("auth", _FATAL[closed.code]) from None
            if closed.code in _SESSION_GONE:
                await self._state.delete(self._app)
            raise

    async def _greeting(self) -> dict[str, Any]:
        token = {"token": f"QQBot {await self._api.token()}"}
        if self._session:
            return {"op": _RESUME, "d": token | self._session}
        return {"op": _IDENTIFY, "d": {**token, "intents": _DMS_AND_GROUPS | _PRESSES, "shard": [0, 1]}}

    async def _beat(self, socket: AsyncWebSocketSession, interval: float) -> None:
        while True:
            await asyncio.sleep(interval * 0.8)
            await socket.send_json({"op": _HEARTBEAT, "d": self._session.get("seq")})

    async def _take(self, press: Press) -> None:
        if incoming := press.incoming():
            await self._inbox.receive(incoming)
        with suppress(ChannelError):  # this only stops the spinner
            await self._api.call("PUT", f"/interactions/{press.id}", json={"code": 0})

    async def _listen(self, socket: AsyncWebSocketSession) -> None:
        while (frame := await socket.receive_json())["op"] != _RECONNECT:
            if frame["op"] == _INVALID_SESSION:
                return await self._state.delete(self._app)
            if frame["op"] != _DISPATCH:
                continue
            if frame["t"] in KINDS and (message := payloads.read(frame["d"], Message)):
                await self._inbox.receive(message.incoming())
            elif frame["t"] == "INTERACTION_CREATE" and (press := payloads.read(frame["d"], Press)):
                await self._take(press)
            elif frame["t"] == "READY":
                self._session["session_id"] = frame["d"]["session_id"]
            self._session["seq"] = frame.get("s") or self._session.get("seq", 0)
            await self._state.put(self._app, json.dumps(self._session))
            if frame["t"] in ("READY", "RESUMED"):
                self._inbox.connected(f"bot {self._app}")
        return None


_TEXT, _MARKDOWN, _MEDIA = 0, 2, 7
_IMAGE, _FILE = 1, 4
_CALLS_BACK, _ANYONE = 1, 2
_HEAD_BYTES = 10_002_432


class QQ(Channel):
    dialect = replace(MARKDOWN, has_plain_mode=True, mass_mentions=rf"<(?=qqbot-|@)|{MARKDOWN.mass_mentions}")

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._api = Api(spec)

    async def check(self) -> str:
        await self._api.call("GET", "/gateway")
        return f"bot {self.spec.variable('QQ_APP_ID')}"

    async def run(self, inbox: Inbox) -> None:
        gateway = await self._api.call("GET", "/gateway")
        await Stream(self._api, self.spec, inbox).run(gateway["url"])

    async def send(self, post: Post) -> str:
        chat = post.to.chat
        place = f"/v2/groups/{chat.removeprefix(GROUP)}" if chat.startswith(GROUP) else f"/v2/users/{chat}"
        if post.file:
            media = {"file_info": await self._upload(await upload_of(post.file), place)}
            return await self._post(post, place, {"msg_type": _MEDIA, "media": media, "content": " "})
        if not post.formatted:
            return await self._post(post, place, {"msg_type": _TEXT, "content": post.text})
        body = {"msg_type": _MARKDOWN, "markdown": {"content": post.text}}
        if post.buttons:
            try:
                return await self._post(post, place, body | {"keyboard": _keyboard(post.buttons)})
            except ChannelError as error:
                if error.fault != "rejected":  # not every bot may have buttons
                    raise
        try:
            return await self._post(post, place, body)
        except ChannelError as error:
            # Not every bot may write Markdown.
            raise ChannelError("markup", str(error)) if error.fault == "rejected" else error from None

    async def _post(self, post: Post, place: str, body: Json) -> str:
        """A message takes only a few replies, and only for a while. Past that, a post goes as an unprompted one."""
        if post.reply_to:
            reply = {"msg_id": post.reply_to, "msg_seq": int(post.key[:4] or "0", 16) or 1}
            try:
                return str((await self._api.call("POST", f"{place}/messages", json=body | reply)).get("id", ""))
            except ChannelError as error:
                if error.fault not in ("rejected", "rate"):
                    raise
        return str((await self._api.call("POST", f"{place}/messages", json=body)).get("id", ""))

    async def _upload(self, file: Upload, place: str) -> str:
        description = {
            "file_type": _IMAGE if file.is_picture else _FILE,
            "file_name": file.name,
            "file_size": len(file.data),
            "md5": _md5(file.data),
            "md5_10m": _md5(file.data[:_HEAD_BYTES]),
            "sha1": hashlib.sha1(file.data, usedforsecurity=False).hexdigest(),
        }
        plan = await self._api.call("POST", f"{place}/upload_prepare", json=description)
        upload, size = {"upload_id": plan["upload_id"]}, int(plan["block_size"])
        for part in plan["parts"]:
            index = int(part["index"])
            block = file.data[(index - 1) * size : index * size]
            response = await self._api.request("PUT", part["presigned_url"], content=block, timeout=120)
            if not response.is_success:
                raise self._api.failure(response)
            receipt = {"part_index": index, "block_size": len(block), "md5": _md5(block)}
            await self._api.call("POST", f"{place}/upload_part_finish", json=upload | receipt)
        return str((await self._api.call("POST", f"{place}/files", json=upload))["file_info"])

    def fetch(self, media: Media) -> AsyncIterator[bytes]:
        return self._api.download(media.ref)

    async def aclose(self) -> None:
        await self._api.aclose()


def _keyboard(buttons: tuple[Button, ...]) -> Json:
    def key(button: Button) -> Json:
        look = {"label": button.label, "visited_label": button.label, "style": 1}
        action = {"type": _CALLS_BACK, "data": button.data, "permission": {"type": _ANYONE}}
        return {"id": button.data, "render_data": look, "action": action}

    return {"content": {"rows": [{"buttons": [key(button)]} for button in buttons]}}


def _md5(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()
