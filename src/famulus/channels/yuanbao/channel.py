"""Yuanbao's adapter. Tencent publishes a client only in TypeScript."""

import hashlib
import hmac
import itertools
import logging
import os
import sys
from collections.abc import AsyncIterator
from datetime import datetime, timedelta, timezone
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from msgspec import Struct

from famulus.channels import notes, payloads, protobuf, sockets
from famulus.channels.dialects import MARKDOWN
from famulus.channels.files import Upload, upload_of
from famulus.channels.tokens import TokenApi, signing_in
from famulus.channels.yuanbao import frames
from famulus.channels.yuanbao.frames import (
    CONNECTION,
    INSTANCE,
    MESSAGING,
    RECEIPT,
    REQUEST,
    Fields,
    Frame,
    Outcome,
    Pong,
)
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Inbox, Incoming, Media, Post
from famulus.core.version import __version__
from famulus.support.api import STALE_TOKEN, Faults, Json

logger = logging.getLogger(__name__)

_DEVICE = {
    "X-AppVersion": __version__,
    "X-Bot-Version": __version__,
    "X-OperationSystem": sys.platform,
    "X-Instance-Id": INSTANCE,
}
_FAULTS = Faults(code=("code",), reason=("msg",), by_code={10099: "outage"}, by_status={401: STALE_TOKEN})
_BEIJING = timezone(timedelta(hours=8))
_FILE_HOSTS = (".myqcloud.com", ".tencent.com", ".qq.com")


class Api(TokenApi):
    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__("Yuanbao", spec.base_url("https://bot.yuanbao.tencent.com"), spec.config.env, _FAULTS)
        self.headers |= _DEVICE
        self._spec = spec
        self.bot = self.source = ""
        """Known once there is a token."""

    async def upload(self, file: Upload) -> str:
        """Puts it in Tencent's object store, and gives its URL."""
        request = {"fileName": file.name, "fileId": os.urandom(16).hex(), "docFrom": "localDoc", "docOpenId": ""}
        grant = await self.call("POST", "/api/resource/genUploadInfo", json=request)
        origin = self._spec.base_url(f"https://{grant['bucketName']}.cos.{grant['region']}.myqcloud.com")
        path = f"/{grant['location'].lstrip('/')}"
        signed = {"content-length": str(len(file.data)), "host": urlsplit(origin).netloc}
        if grant.get("encryptToken"):
            signed["x-cos-security-token"] = grant["encryptToken"]
        headers = signed | {"authorization": _store_signature(grant, path, signed), "content-type": file.media_type}
        url = origin + quote(path)
        response = await self.request("PUT", url, content=file.data, headers=headers, timeout=120)
        if not response.is_success:
            raise self.failure(response)
        return str(grant["resourceUrl"])

    async def content(self, url: str) -> AsyncIterator[bytes]:
        """The sender's app wrote the URL, so it is not followed to just anywhere."""
        parts = urlsplit(url)
        if resource := parse_qs(parts.query).get("resourceId"):
            found = await self.call("GET", "/api/resource/v1/download", params={"resourceId": resource[0]})
            url = found.get("url") or found["realUrl"]
        elif parts.scheme != "https" or not (parts.hostname or "").endswith(_FILE_HOSTS):
            raise ChannelError("rejected", "It is not on Tencent's servers.")
        async for chunk in self.download(url):
            yield chunk

    async def buy_token(self) -> tuple[str, float]:
        key, secret = self._spec.variable("YUANBAO_APP_ID"), self._spec.variable("YUANBAO_APP_SECRET")
        nonce, now = os.urandom(16).hex(), datetime.now(_BEIJING).isoformat(timespec="seconds")
        signature = hmac.new(secret.encode(), f"{nonce}{now}{key}{secret}".encode(), "sha256").hexdigest()
        request = {"app_key": key, "nonce": nonce, "timestamp": now, "signature": signature}
        with signing_in("Check YUANBAO_APP_ID, YUANBAO_APP_SECRET and this machine's clock."):
            answer = await self.call_unsigned("POST", "/api/v5/robotLogic/sign-token", json=request)
        self.bot, self.source = answer["bot_id"], answer.get("source") or "bot"
        return answer["token"], answer.get("duration", 0)

    def signed(self, token: str, options: Json) -> Json:
        return options | {"headers": {"X-ID": self.bot, "X-Token": token, "X-Source": self.source}}

    async def call_unsigned(self, method: str, target: str, **options: Any) -> Json:
        answer: Json = await super().call_unsigned(method, target, **options)
        return answer.get("data") or answer


def _store_signature(grant: Json, path: str, headers: dict[str, str]) -> str:
    """For a PUT to Tencent Cloud Object Storage. `headers` are in lower case and in order."""

    def mac(key: str, text: str) -> str:
        return hmac.new(key.encode(), text.encode(), "sha1").hexdigest()

    period = f"{grant['startTime']};{grant['expiredTime']}"
    listed = "&".join(f"{name}={quote(value, safe='')}" for name, value in headers.items())
    digest = hashlib.sha1(f"put\n{path}\n\n{listed}\n".encode()).hexdigest()
    fields = {
        "sign-algorithm": "sha1",
        "ak": grant["encryptTmpSecretId"],
        "sign-time": period,
        "key-time": period,
        "header-list": ";".join(headers),
        "url-param-list": "",
        "signature": mac(mac(grant["encryptTmpSecretKey"], period), f"sha1\n{period}\n{digest}\n"),
    }
    return "&".join(f"q-{name}={value}" for name, value in fields.items())


GROUP = "group-"
"""Before a group's code, to tell it from a person's id."""
_MENTION = 1002


class Custom(Struct, frozen=True):
    elem_type: int = 0
    text: str = ""
    user_id: str = ""


class Content(Struct, frozen=True):
    text: str = ""
    data: str = ""
    url: str = ""
    file_name: str = ""
    file_size: int = 0
    image_info_array: tuple["Content", ...] = ()

    def media(self) -> Media | None:
        if self.image_info_array:
            return Media(self.image_info_array[0].url, "image", "image/jpeg")
        return Media(self.url, self.file_name, size=self.file_size) if self.url else None


class Element(Struct, frozen=True):
    msg_type: str
    msg_content: Content = Content()

    def custom(self) -> Custom | None:
        return payloads.read(self.msg_content.data, Custom) if self.msg_type == "TIMCustomElem" else None


class Quote(Struct, frozen=True):
    desc: str = ""


class Extras(Struct, frozen=True):
    quote: Quote = Quote()


class Message(Struct, frozen=True):
    callback_command: str = ""
    from_account: str = ""
    sender_nickname: str = ""
    group_code: str = ""
    msg_id: str = ""
    msg_key: str = ""
    msg_body: tuple[Element, ...] = ()
    cloud_custom_data: str = ""

    def incoming(self, bot: str) -> Incoming | None:
        if not self.callback_command.endswith(".CallbackAfterSendMsg") or self.from_account in ("", bot):
            return None
        words, mentioned, passed_on = [], False, False
        for element in self.msg_body:
            if not (custom := element.custom()):
                is_known = element.msg_type == "TIMTextElem" or element.msg_content.media()
                words.append(element.msg_content.text if is_known else notes.unreadable(element.msg_type))
            elif custom.elem_type == _MENTION and custom.user_id == bot:
                mentioned = True
            else:
                words.append(custom.text or notes.unreadable("card"))
                passed_on |= custom.elem_type != _MENTION
        direct = self.callback_command.startswith("C2C.")
        return Incoming(
            self.msg_id or self.msg_key,
            self.from_account if direct else GROUP + self.group_code,
            self.from_account,
            "".join(words).strip(),
            self.sender_nickname,
            direct=direct,
            mentioned=mentioned,
            quoted=(payloads.read(self.cloud_custom_data or "{}", Extras) or Extras()).quote.desc,
            media=tuple(filter(None, (element.msg_content.media() for element in self.msg_body))),
            untrusted=passed_on,
        )


_ALREADY_BOUND = 41101
_PASSING = (50400, 50503, 90001, 90003, 41103, 41104, 41108)  # the servers' troubles, and a token that has run out
_FATAL = {
    4012: "Yuanbao does not accept this client's version.",
    4013: "Yuanbao has banned this user.",
    4014: "Another program has connected as this Yuanbao bot.",
    4018: "Yuanbao has banned this account.",
    4019: "This Yuanbao account was deleted.",
    4021: "This device was removed from the Yuanbao account.",
}


class Yuanbao(Channel):
    dialect = MARKDOWN

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._api, self._sequence = Api(spec), itertools.count()

    async def check(self) -> str:
        await self._api.token()
        return self._api.bot

    async def run(self, inbox: Inbox) -> None:
        token, url = await self._api.token(), self.spec.base_url("wss://bot-wss.yuanbao.tencent.com")
        try:
            async with sockets.connect_rpc(self._api.client, f"{url}/wss/connection", frames.read) as self._line:
                await self._command(CONNECTION, "auth-bind", frames.binding(self._api.bot, self._api.source, token))
                self._line.keep_alive(self._ping)
                inbox.connected(self._api.bot)
                await self._listen(inbox)
        except sockets.Closed as closed:
            raise ChannelError("auth", _FATAL[closed.code]) if closed.code in _FATAL else closed from None

    async def _listen(self, inbox: Inbox) -> None:
        while (push := await self._line.push()).command != "kickout":
            if incoming := self._read(push):
                await inbox.receive(incoming)
            if push.wants_receipt:
                await self._line.send(push._replace(kind=RECEIPT, data=b"").encode(next(self._sequence)))
        reason = protobuf.Message(push.data).text(Outcome.MESSAGE)
        raise ChannelError("outage", f"Yuanbao ended the connection: {reason}", retry_after=10)

    def _read(self, push: Frame) -> Incoming | None:
        try:
            message = payloads.read(frames.message_in(push.data), Message)
        except ValueError as error:
            logger.error("Skipped an unreadable %s from Yuanbao: %s", push.command, error)
            return None
        return message.incoming(self._api.bot) if message else None

    async def _ping(self) -> float:
        interval = protobuf.Message((await self._call(CONNECTION, "ping", {})).data).integer(Pong.INTERVAL)
        return interval - 1 if interval > 1 else 4

    async def send(self, post: Post) -> str:
        element = frames.text_element(post.text)
        if post.file:
            file = await upload_of(post.file)
            element = frames.file_element(file, await self._api.upload(file))
        bot, chat, nonce = self._api.bot, post.to.chat, int(post.key[:8] or os.urandom(4).hex(), 16)
        if chat.startswith(GROUP):
            message = frames.to_group(bot, chat.removeprefix(GROUP), element, nonce, "" if post.part else post.reply_to)
            await self._command(MESSAGING, "send_group_message", message)
        else:
            await self._command(MESSAGING, "send_c2c_message", frames.to_person(bot, chat, element, nonce))
        return ""

    def fetch(self, media: Media) -> AsyncIterator[bytes]:
        return self._api.content(media.ref)

    async def aclose(self) -> None:
        await self._api.aclose()

    async def _command(self, module: str, command: str, fields: Fields) -> None:
        answer = await self._call(module, command, fields)
        outcome = protobuf.Message(answer.data)
        if (code := outcome.integer(Outcome.CODE) or answer.status) not in (0, _ALREADY_BOUND):
            passing = code in _PASSING or answer.status in _PASSING
            raise ChannelError(
                "outage" if passing else "rejected", f"Yuanbao answered {code}: {outcome.text(Outcome.MESSAGE)}"
            )

    async def _call(self, module: str, command: str, fields: Fields) -> Frame:
        request = Frame(REQUEST, command, os.urandom(16).hex(), module, protobuf.encode(fields))
        answer: Frame = await self._line.call(request.id, request.encode(next(self._sequence)))
        return answer
