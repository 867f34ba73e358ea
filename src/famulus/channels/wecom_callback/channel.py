"""The adapter for a self-built WeCom app."""

import asyncio
import base64
import hashlib
import hmac
import logging
import re
from collections.abc import AsyncIterator
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError

from famulus.channels import ciphers, notes
from famulus.channels.files import upload_of
from famulus.channels.tokens import TokenApi, signing_in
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
from famulus.core.platforms import Dialect
from famulus.support.api import STALE_TOKEN, Faults, Json, Rule

logger = logging.getLogger(__name__)

# A pattern, so that no XML is parsed before its signature has been checked.
_SEALED = re.compile(rb"<Encrypt>\s*(?:<!\[CDATA\[)?([A-Za-z0-9+/=]+)")
_MEDIA_TYPES = {"image": "image/jpeg", "voice": "audio/amr", "video": "video/mp4"}


class Seal:
    def __init__(self, spec: ChannelSpec) -> None:
        if not re.fullmatch(r"[A-Za-z0-9+/]{43}=?", key := spec.variable("WECOM_CALLBACK_ENCODING_AES_KEY")):
            raise ChannelError("auth", "WECOM_CALLBACK_ENCODING_AES_KEY must be the 43 characters that WeCom shows.")
        self._key = base64.b64decode(f"{key}=")
        self._token, self._company = spec.variable("WECOM_CALLBACK_TOKEN"), spec.variable("WECOM_CALLBACK_CORP_ID")

    def open(self, callback: Callback) -> bytes:
        """Raises `ValueError` unless WeCom sent it, and for this company."""
        query = callback.query
        sealed = found[1].decode() if (found := _SEALED.search(callback.body)) else query.get("echostr", "")
        sealed = sealed.replace(" ", "+")  # a proxy may have decoded the query once already
        signed = "".join(sorted([self._token, query.get("timestamp", ""), query.get("nonce", ""), sealed]))
        expected = hashlib.sha1(signed.encode()).hexdigest()
        if not hmac.compare_digest(query.get("msg_signature", "").encode(), expected.encode()):
            raise ValueError("its signature does not fit WECOM_CALLBACK_TOKEN")
        plain = ciphers.decrypt(base64.b64decode(sealed), self._key, self._key[:16])
        end = 20 + int.from_bytes(plain[16:20])
        if plain[end:] != self._company.encode():
            raise ValueError("it is not for WECOM_CALLBACK_CORP_ID")
        return plain[20:end]


def read(xml: bytes) -> Incoming | None:
    fields = {element.tag: element.text or "" for element in ElementTree.fromstring(xml)}
    kind, user = fields.get("MsgType", ""), fields.get("FromUserName", "").lower()
    if kind == "event" or not user or "MsgId" not in fields:
        return None
    text = fields.get("Content") or fields.get("Recognition", "")
    if kind == "location":
        text = notes.location(fields.get("Location_X"), fields.get("Location_Y"), fields.get("Label"))
    elif kind == "link":
        text = "\n".join(fields.get(name, "") for name in ("Title", "Description", "Url"))
    file = Media(
        fields.get("MediaId", ""), fields.get("FileName", kind), _MEDIA_TYPES.get(kind, ""), 0, kind == "voice"
    )
    media = (file,) if file.ref and not text else ()
    if not (text or media):
        text = notes.unreadable(kind)
    return Incoming(fields["MsgId"], user, user, text, media=media, untrusted=kind == "link")


_FAULTS = Faults(
    code=("errcode",),
    reason=("errmsg",),
    by_code={
        -1: "outage",
        **dict.fromkeys((40014, 42001), STALE_TOKEN),
        **dict.fromkeys((45009, 45011), "rate"),
        60020: Rule("auth", "Add this machine's public IP address to the app's trusted ones."),
    },
)


class Api(TokenApi):
    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__("WeCom", f"{spec.base_url('https://qyapi.weixin.qq.com')}/cgi-bin", spec.config.env, _FAULTS)
        self._spec = spec

    async def buy_token(self) -> tuple[str, float]:
        names = {"corpid": "WECOM_CALLBACK_CORP_ID", "corpsecret": "WECOM_CALLBACK_CORP_SECRET"}
        query = {field: self._spec.variable(name) for field, name in names.items()}
        with signing_in(f"Check {' and '.join(names.values())}."):
            answer = await self.call_unsigned("GET", "/gettoken", params=query)
        return answer["access_token"], answer["expires_in"]

    def signed(self, token: str, options: Json) -> Json:
        return options | {"params": options.get("params", {}) | {"access_token": token}}


class WeComApp(Channel):
    dialect = Dialect(mass_mentions=r"<(?=[aA]\s)")  # nothing can ping, but this one tag would become a link

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._seal, self._agent = Seal(spec), spec.variable("WECOM_CALLBACK_AGENT_ID")
        if not self._agent.isdecimal():
            raise ChannelError("auth", "WECOM_CALLBACK_AGENT_ID must be a number, such as 1000002.")
        self._api = Api(spec)

    async def check(self) -> str:
        """It asks for no more than a token: WeCom lets an IP address be trusted only once callbacks work."""
        await self._api.token()
        return f"app {self._agent}"

    async def run(self, inbox: Inbox) -> None:
        async def handle(callback: Callback) -> CallbackReply:
            try:
                plain = self._seal.open(callback)
                # The test of a new address. A message that is replayed as one must not be read out.
                if callback.method == "GET" and not plain.startswith(b"<"):
                    return CallbackReply(body=plain)
                message = read(plain)
            except (ValueError, ParseError) as error:
                logger.info("Refused a WeCom callback: %s", error)
                return CallbackReply(403)
            if message:
                await inbox.receive(message)
            return CallbackReply()

        identity = await self.check()
        async with inbox.callbacks(handle):
            inbox.connected(identity)
            await asyncio.Future()

    async def send(self, post: Post) -> str:
        kind, content = "text", {"content": post.text}
        if post.file:
            file = await upload_of(post.file)
            kind = "image" if file.is_picture else "file"
            uploaded = await self._api.call(
                "POST", "/media/upload", params={"type": kind}, files={"media": file}, timeout=120
            )
            content = {"media_id": uploaded["media_id"]}
        body = {"touser": post.to.chat, "agentid": int(self._agent), "msgtype": kind, kind: content}
        if (await self._api.call("POST", "/message/send", json=body)).get("invaliduser"):
            raise ChannelError("rejected", f"WeCom has no user {post.to.chat} who can see this app.")
        return ""

    async def fetch(self, media: Media) -> AsyncIterator[bytes]:
        query, first = {"access_token": await self._api.token(), "media_id": media.ref}, True
        async for chunk in self._api.download("/media/get", params=query):
            if first and chunk.startswith(b'{"errcode"'):  # it comes with the status 200
                raise ChannelError("rejected", f"WeCom answered {chunk[:200].decode(errors='replace')}")
            first = False
            yield chunk

    async def aclose(self) -> None:
        await self._api.aclose()
