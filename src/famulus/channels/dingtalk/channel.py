"""DingTalk's adapter. The maker's SDK blocks the event loop and swallows cancellation, so it is not used."""

import json
import logging
import re
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import httpx2
from msgspec import Struct

from famulus.channels import notes, payloads, sockets
from famulus.channels.dialects import MARKDOWN
from famulus.channels.files import Upload, upload_of
from famulus.channels.tokens import TokenApi, signing_in
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Inbox, Incoming, Media, Post
from famulus.support.api import STALE_TOKEN, Faults, Json, Rule
from famulus.support.text import one_line

logger = logging.getLogger(__name__)

_MEDIA_TYPES = {"picture": "image/jpeg", "audio": "audio/amr", "video": "video/mp4"}


class Content(Struct, frozen=True, rename="camel"):
    """What a message of any type says, and also one element of a rich text."""

    content: str = ""
    text: str = ""
    recognition: str = ""
    download_code: str = ""
    file_name: str = ""
    type: str = "picture"
    rich_text: tuple["Content", ...] = ()
    replied_msg: "Quote | None" = None

    def words(self) -> str:
        return self.content or self.text or self.recognition or "".join(part.words() for part in self.rich_text)

    def media(self, kind: str) -> tuple[Media, ...]:
        if self.download_code and not self.recognition:  # a voice note that DingTalk has transcribed is just text
            return (Media(self.download_code, self.file_name or kind, _MEDIA_TYPES.get(kind, ""), 0, kind == "audio"),)
        return tuple(media for part in self.rich_text for media in part.media(part.type))


class Quote(Struct, frozen=True, rename="camel"):
    msg_id: str = ""
    msg_type: str = ""
    content: Content | str = Content()


def _parsed(content: Content | str) -> Content:
    """Some versions send it as JSON in a string."""
    return payloads.read(content, Content) or Content(content) if isinstance(content, str) else content


class Message(Struct, frozen=True, rename="camel"):
    msg_id: str
    msgtype: str
    conversation_id: str
    conversation_type: str
    sender_id: str
    sender_staff_id: str = ""
    sender_nick: str = ""
    sender_corp_id: str = ""
    chatbot_corp_id: str = ""
    is_in_at_list: bool = False
    text: Content | None = None
    content: Content | str = Content()

    def incoming(self) -> Incoming | None:
        # Each organisation picks its own staff ids, so another's proves nothing.
        staff = self.sender_staff_id if self.sender_corp_id == self.chatbot_corp_id else ""
        direct = self.conversation_type == "1"
        if direct and not staff:
            logger.warning("A DingTalk DM cannot be answered: its sender is an outsider, or the app is unpublished.")
            return None
        content = self.text or _parsed(self.content)
        quote = content.replied_msg or Quote()
        quoted, text, media = _parsed(quote.content), content.words().strip(), content.media(self.msgtype)
        return Incoming(
            self.msg_id,
            staff if direct else self.conversation_id,
            staff or self.sender_id,
            text if text or media else notes.unreadable(self.msgtype),
            self.sender_nick,
            direct=direct,
            mentioned=self.is_in_at_list,
            reply_to=quote.msg_id,
            quoted=quoted.words(),
            media=media or quoted.media(quote.msg_type),
        )


_TOPIC = "/v1.0/im/bot/messages/get"
_GROUP = re.compile(r"cid[\w+/=-]{16,}")
_FAULTS = Faults(
    code=("code", "errcode"),  # uploads go to an older API, which has numbers
    reason=("message", "errmsg"),
    by_words={
        r"(?i)QpsLimit|too\.?fast": "rate",
        "ApiCountLimit": Rule("quota", "The organisation's quota of calls is used up."),
        "AccessTokenPermissionDenied": "auth",  # the message names the permission, and the post can wait for it
    },
    by_code={**dict.fromkeys(("InvalidAuthentication", 40014, 42001), STALE_TOKEN), 90020: "quota"},
    by_status={401: STALE_TOKEN},
)


class Api(TokenApi):
    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__("DingTalk", spec.base_url("https://api.dingtalk.com"), spec.config.env, _FAULTS)
        self.id, self.secret = spec.variable("DINGTALK_CLIENT_ID"), spec.variable("DINGTALK_CLIENT_SECRET")

    async def buy_token(self) -> tuple[str, float]:
        credentials = {"appKey": self.id, "appSecret": self.secret}
        with signing_in("Check DINGTALK_CLIENT_ID and DINGTALK_CLIENT_SECRET."):
            answer = await self.call_unsigned("POST", "/v1.0/oauth2/accessToken", json=credentials)
        return answer["accessToken"], answer["expireIn"]

    def signed(self, token: str, options: Json) -> Json:
        if "files" in options:
            return options | {"params": {"access_token": token}}
        return options | {"headers": {"x-acs-dingtalk-access-token": token}}


def _escape(text: str) -> str:
    """A bare line break would be shown as a space."""
    return re.sub(r"(?<!\n)\n(?!\n)", "  \n", MARKDOWN.escape(text))


class DingTalk(Channel):
    # Only a field that is never sent can ping.
    dialect = replace(MARKDOWN, escape=_escape, has_plain_mode=True, mass_mentions="")

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._api = Api(spec)

    async def check(self) -> str:
        await self._api.token()
        return self._api.id

    async def run(self, inbox: Inbox) -> None:
        identity = await self.check()
        topics = [{"type": "CALLBACK", "topic": _TOPIC}]
        request = {"clientId": self._api.id, "clientSecret": self._api.secret, "subscriptions": topics, "ua": "famulus"}
        entrance = await self._api.call_unsigned("POST", "/v1.0/gateway/connections/open", json=request)
        url = httpx2.URL(entrance["endpoint"], params={"ticket": entrance["ticket"]})
        async with sockets.connect(self._api.client, str(url)) as socket:
            inbox.connected(identity)
            while (frame := await socket.receive_json())["headers"].get("topic") != "disconnect":
                reply = frame.get("data")  # a ping wants its own data back
                if frame["headers"].get("topic") == _TOPIC:
                    reply = '{"response": null}'
                    if (message := payloads.read(frame["data"], Message)) and (incoming := message.incoming()):
                        await inbox.receive(incoming)
                headers = {"messageId": frame["headers"].get("messageId"), "contentType": "application/json"}
                await socket.send_json({"code": 200, "headers": headers, "message": "OK", "data": reply})

    async def send(self, post: Post) -> str:
        if post.file:
            template, values = await self._upload(await upload_of(post.file))
        elif post.formatted:
            template, values = "sampleMarkdown", {"title": one_line(post.plain, 30), "text": post.text}
        else:
            template, values = "sampleText", {"content": post.text}
        chat, body = post.to.chat, {"msgKey": template, "msgParam": json.dumps(values, ensure_ascii=False)}
        if _GROUP.fullmatch(chat):
            await self._call("groupMessages/send", openConversationId=chat, **body)
            return ""
        outcome = await self._call("oToMessages/batchSend", userIds=[chat], **body)
        if outcome.get("flowControlledStaffIdList"):
            raise ChannelError("rate", f"DingTalk is holding back messages to {chat}.")
        if outcome.get("invalidStaffIdList") or outcome.get("filteredStaffIdList"):
            raise ChannelError("rejected", f"DingTalk has no user {chat} whom this robot may write to.")
        return ""

    async def _upload(self, file: Upload) -> tuple[str, Json]:
        url = f"{self.spec.base_url('https://oapi.dingtalk.com')}/media/upload"
        kind = "image" if file.is_picture else "file"
        stored = await self._api.call("POST", url, data={"type": kind}, files={"media": file}, timeout=120)
        id = stored["media_id"]
        if file.is_picture:
            return "sampleImageMsg", {"photoURL": id}
        return "sampleFile", {
            "mediaId": id,
            "fileName": file.name,
            "fileType": PurePath(file.name).suffix[1:] or "file",
        }

    async def fetch(self, media: Media) -> AsyncIterator[bytes]:
        found = await self._call("messageFiles/download", downloadCode=media.ref)
        async for chunk in self._api.download(found["downloadUrl"]):
            yield chunk

    async def aclose(self) -> None:
        await self._api.aclose()

    async def _call(self, action: str, **fields: Any) -> Any:
        return await self._api.call("POST", f"/v1.0/robot/{action}", json={"robotCode": self._api.id, **fields})
