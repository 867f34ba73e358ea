"""Yuanbao's adapter. Tencent publishes a client only in TypeScript."""

import hashlib
import hmac
import itertools
import logging
import os
import sys
from collections.abc import AsyncIterator
from datetime import datetime, timedelta, timezone
from typing import Any, NamedTuple
from urllib.parse import parse_qs, quote, urlsplit

from msgspec import Struct

from famulus.channels import payloads, protobuf, rest, sockets
from famulus.channels.dialects import MARKDOWN
from famulus.channels.files import Upload, upload_of
from famulus.channels.tokens import StaleToken, Token, signing_in
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Inbox, Incoming, Media, Post
from famulus.core.version import __version__
from famulus.support.http import client_for

Json = dict[str, Any]

INSTANCE = "16"  # what Tencent's own client sends
_DEVICE = {
    "X-AppVersion": __version__,
    "X-Bot-Version": __version__,
    "X-OperationSystem": sys.platform,
    "X-Instance-Id": INSTANCE,
}
_BUSY = 10099
_BEIJING = timezone(timedelta(hours=8))
_FILE_HOSTS = (".myqcloud.com", ".tencent.com", ".qq.com")


class Api:
    def __init__(self, spec: ChannelSpec) -> None:
        origin = spec.base_url("https://bot.yuanbao.tencent.com")
        self._spec, self.client = spec, client_for(origin, spec.config.env, base_url=origin)
        self.token = Token(self._buy_token)
        self.bot = self.source = ""
        """Known once there is a token."""

    async def upload(self, file: Upload) -> str:
        """Puts it in Tencent's object store, and gives its URL."""
        request = {"fileName": file.name, "fileId": os.urandom(16).hex(), "docFrom": "localDoc", "docOpenId": ""}
        grant = await self._call("POST", "/api/resource/genUploadInfo", json=request)
        origin = self._spec.base_url(f"https://{grant['bucketName']}.cos.{grant['region']}.myqcloud.com")
        path = f"/{grant['location'].lstrip('/')}"
        signed = {"content-length": str(len(file.data)), "host": urlsplit(origin).netloc}
        if grant.get("encryptToken"):
            signed["x-cos-security-token"] = grant["encryptToken"]
        headers = signed | {"authorization": _store_signature(grant, path, signed), "content-type": file.media_type}
        url = origin + quote(path)
        response = await rest.request(self.client, "PUT", url, content=file.data, headers=headers, timeout=120)
        if not response.is_success:
            raise rest.failure(response)
        return str(grant["resourceUrl"])

    async def download(self, url: str) -> AsyncIterator[bytes]:
        """The sender's app wrote the URL, so it is not followed to just anywhere."""
        parts = urlsplit(url)
        if resource := parse_qs(parts.query).get("resourceId"):
            found = await self._call("GET", "/api/resource/v1/download", params={"resourceId": resource[0]})
            url = found.get("url") or found["realUrl"]
        elif parts.scheme != "https" or not (parts.hostname or "").endswith(_FILE_HOSTS):
            raise ChannelError("rejected", "It is not on Tencent's servers.")
        async for chunk in rest.download(self.client, url):
            yield chunk

    async def _buy_token(self) -> tuple[str, float]:
        key, secret = self._spec.variable("YUANBAO_APP_ID"), self._spec.variable("YUANBAO_APP_SECRET")
        nonce, now = os.urandom(16).hex(), datetime.now(_BEIJING).isoformat(timespec="seconds")
        signature = hmac.new(secret.encode(), f"{nonce}{now}{key}{secret}".encode(), "sha256").hexdigest()
        request = {"app_key": key, "nonce": nonce, "timestamp": now, "signature": signature}
        with signing_in("Check YUANBAO_APP_ID, YUANBAO_APP_SECRET and this machine's clock."):
            answer = await self._ask("POST", "/api/v5/robotLogic/sign-token", {}, json=request)
        self.bot, self.source = answer["bot_id"], answer.get("source") or "bot"
        return answer["token"], answer.get("duration", 0)

    async def _call(self, method: str, path: str, **options: Any) -> Json:
        return await self.token.use(
            lambda t: self._ask(method, path, {"X-ID": self.bot, "X-Token": t, "X-Source": self.source}, **options)
        )

    async def _ask(self, method: str, path: str, headers: dict[str, str], **options: Any) -> Json:
        response = await rest.request(self.client, method, path, headers=_DEVICE | headers, **options)
        if response.status_code == 401:
            raise StaleToken("Yuanbao refuses this bot's token.")
        if not response.is_success:
            raise rest.failure(response)
        answer = payloads.json_object(response)
        if code := answer.get("code"):
            raise ChannelError(
                "outage" if code == _BUSY else "rejected", f"Yuanbao answered {code}: {answer.get('msg')}"
            )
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


logger = logging.getLogger(__name__)

Fields = dict[int, Any]

CONNECTION, MESSAGING = "conn_access", "yuanbao_openclaw_proxy"
REQUEST, RESPONSE, PUSH, RECEIPT = range(4)


class Frame(NamedTuple):
    kind: int
    command: str
    id: str
    module: str
    data: bytes = b""
    wants_receipt: bool = False
    status: int = 0

    def encode(self, sequence: int) -> bytes:
        head = {1: self.kind, 2: self.command, 3: sequence, 4: self.id, 5: self.module}
        return protobuf.encode({1: head, 2: self.data})


def read(data: bytes) -> tuple[str, Frame] | None:
    try:
        head = (whole := protobuf.Message(data)).child(1)
    except ValueError as error:
        logger.error("Skipped an unreadable frame from Yuanbao: %s", error)
        return None
    names = head.text(2), head.text(4), head.text(5)
    frame = Frame(head.integer(1), *names, whole.data(2), bool(head.integer(6)), head.integer(10))
    return "" if frame.kind == PUSH else frame.id, frame


def binding(bot: str, source: str, token: str) -> Fields:
    device = {1: __version__, 2: sys.platform, 10: INSTANCE, 24: __version__}
    return {1: "ybBot", 2: {1: bot, 2: source, 3: token}, 3: device}


def to_person(bot: str, person: str, element: Fields, nonce: int) -> Fields:
    return {2: person, 3: bot, 4: nonce, 5: element}


def to_group(bot: str, group: str, element: Fields, nonce: int, reply_to: str) -> Fields:
    return {1: reply_to, 2: group, 3: bot, 5: str(nonce), 6: element, 7: reply_to}


def text_element(text: str) -> Fields:
    return {1: "TIMTextElem", 2: {1: text}}


def file_element(file: Upload, url: str) -> Fields:
    id, size = hashlib.md5(file.data, usedforsecurity=False).hexdigest(), len(file.data)
    if file.is_picture:
        return {1: "TIMImageElem", 2: {2: id, 3: 255, 8: {1: 1, 2: size, 5: url}}}  # in any format, and the original
    return {1: "TIMFileElem", 2: {2: id, 10: url, 11: size, 12: file.name}}


def message_in(data: bytes) -> dict[str, Any] | bytes:
    """A pushed message is JSON, bare or wrapped, or else Protocol Buffers, which this lays out as the JSON is."""
    if data.startswith(b"{"):
        return data
    push = protobuf.Message(data)
    if "." not in push.text(1):  # a wrapper, with a command where a message has `C2C.…` or `Group.…`
        return message_in(push.data(4)) if push.data(4) else {}
    names = {1: "callback_command", 2: "from_account", 4: "sender_nickname", 6: "group_code", 11: "msg_key"}
    names |= {12: "msg_id", 14: "cloud_custom_data"}
    body = [{"msg_type": part.text(1), "msg_content": _content(part.child(2))} for part in push.children(13)]
    return {name: push.text(number) for number, name in names.items()} | {"msg_body": body}


def _content(content: protobuf.Message) -> dict[str, Any]:
    texts = {name: content.text(number) for number, name in {1: "text", 4: "data", 10: "url", 12: "file_name"}.items()}
    images = [{"url": image.text(5)} for image in content.children(8)]
    return texts | {"file_size": content.integer(11), "image_info_array": images}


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
                words.append(element.msg_content.text)
            elif custom.elem_type == _MENTION and custom.user_id == bot:
                mentioned = True
            else:
                words.append(custom.text or "[A card, which cannot be read]")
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
        await self._api.token.get()
        return self._api.bot

    async def run(self, inbox: Inbox) -> None:
        token, url = await self._api.token.get(), self.spec.base_url("wss://bot-wss.yuanbao.tencent.com")
        try:
            async with sockets.connect_rpc(self._api.client, f"{url}/wss/connection", read) as self._line:
                await self._command(CONNECTION, "auth-bind", binding(self._api.bot, self._api.source, token))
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
        reason = protobuf.Message(push.data).text(2)
        raise ChannelError("outage", f"Yuanbao ended the connection: {reason}", retry_after=10)

    def _read(self, push: Frame) -> Incoming | None:
        try:
            message = payloads.read(message_in(push.data), Message)
        except ValueError as error:
            logger.error("Skipped an unreadable %s from Yuanbao: %s", push.command, error)
            return None
        return message.incoming(self._api.bot) if message else None

    async def _ping(self) -> float:
        interval = protobuf.Message((await self._call(CONNECTION, "ping", {})).data).integer(1)
        return interval - 1 if interval > 1 else 4

    async def send(self, post: Post) -> str:
        element = text_element(post.text)
        if post.file:
            file = await upload_of(post.file)
            element = file_element(file, await self._api.upload(file))
        bot, chat, nonce = self._api.bot, post.to.chat, int(post.key[:8] or os.urandom(4).hex(), 16)
        if chat.startswith(GROUP):
            message = to_group(bot, chat.removeprefix(GROUP), element, nonce, "" if post.part else post.reply_to)
            await self._command(MESSAGING, "send_group_message", message)
        else:
            await self._command(MESSAGING, "send_c2c_message", to_person(bot, chat, element, nonce))
        return ""

    def fetch(self, media: Media) -> AsyncIterator[bytes]:
        return self._api.download(media.ref)

    async def aclose(self) -> None:
        await self._api.client.aclose()

    async def _command(self, module: str, command: str, fields: Fields) -> None:
        answer = await self._call(module, command, fields)
        outcome = protobuf.Message(answer.data)
        if (code := outcome.integer(1) or answer.status) not in (0, _ALREADY_BOUND):
            passing = code in _PASSING or answer.status in _PASSING
            raise ChannelError("outage" if passing else "rejected", f"Yuanbao answered {code}: {outcome.text(2)}")

    async def _call(self, module: str, command: str, fields: Fields) -> Frame:
        request = Frame(REQUEST, command, os.urandom(16).hex(), module, protobuf.encode(fields))
        answer: Frame = await self._line.call(request.id, request.encode(next(self._sequence)))
        return answer
