"""Yuanbao's frames, in Protocol Buffers. Each enumeration names the fields of one kind of message."""

import hashlib
import logging
import sys
from enum import IntEnum
from typing import Any, NamedTuple

from famulus.channels import protobuf
from famulus.channels.files import Upload
from famulus.core.version import __version__

logger = logging.getLogger(__name__)

Fields = dict[int, Any]

INSTANCE = "16"  # what Tencent's own client sends
CONNECTION, MESSAGING = "conn_access", "yuanbao_openclaw_proxy"
REQUEST, RESPONSE, PUSH, RECEIPT = range(4)
_ANY_FORMAT, _ORIGINAL_SIZE = 255, 1


class Envelope(IntEnum):
    HEAD = 1
    DATA = 2


class Head(IntEnum):
    KIND = 1
    COMMAND = 2
    SEQUENCE = 3
    ID = 4
    MODULE = 5
    WANTS_RECEIPT = 6
    STATUS = 10


class Outcome(IntEnum):
    CODE = 1
    MESSAGE = 2


class Pong(IntEnum):
    INTERVAL = 1


class Binding(IntEnum):
    BUSINESS = 1
    LOGIN = 2
    DEVICE = 3


class Login(IntEnum):
    BOT = 1
    SOURCE = 2
    TOKEN = 3


class Device(IntEnum):
    APP_VERSION = 1
    SYSTEM = 2
    INSTANCE = 10
    BOT_VERSION = 24


class ToPerson(IntEnum):
    RECIPIENT = 2
    SENDER = 3
    NONCE = 4
    BODY = 5


class ToGroup(IntEnum):
    ID = 1
    GROUP = 2
    SENDER = 3
    NONCE = 5
    BODY = 6
    REPLY_TO = 7


class Element(IntEnum):
    TYPE = 1
    CONTENT = 2


class Content(IntEnum):
    TEXT = 1
    ID = 2
    IMAGE_FORMAT = 3
    DATA = 4
    IMAGES = 8
    URL = 10
    FILE_SIZE = 11
    FILE_NAME = 12


class Image(IntEnum):
    TYPE = 1
    SIZE = 2
    URL = 5


class Wrapper(IntEnum):
    DATA = 4


class Pushed(IntEnum):
    """In lower case, these are the names that the same message has in JSON."""

    CALLBACK_COMMAND = 1
    FROM_ACCOUNT = 2
    SENDER_NICKNAME = 4
    GROUP_CODE = 6
    MSG_KEY = 11
    MSG_ID = 12
    MSG_BODY = 13
    CLOUD_CUSTOM_DATA = 14


class Frame(NamedTuple):
    kind: int
    command: str
    id: str
    module: str
    data: bytes = b""
    wants_receipt: bool = False
    status: int = 0

    def encode(self, sequence: int) -> bytes:
        head = {
            Head.KIND: self.kind,
            Head.COMMAND: self.command,
            Head.SEQUENCE: sequence,
            Head.ID: self.id,
            Head.MODULE: self.module,
        }
        return protobuf.encode({Envelope.HEAD: head, Envelope.DATA: self.data})


def read(data: bytes) -> tuple[str, Frame] | None:
    try:
        envelope = protobuf.Message(data)
        head = envelope.child(Envelope.HEAD)
    except ValueError as error:
        logger.error("Skipped an unreadable frame from Yuanbao: %s", error)
        return None
    frame = Frame(
        head.integer(Head.KIND),
        head.text(Head.COMMAND),
        head.text(Head.ID),
        head.text(Head.MODULE),
        envelope.data(Envelope.DATA),
        bool(head.integer(Head.WANTS_RECEIPT)),
        head.integer(Head.STATUS),
    )
    return "" if frame.kind == PUSH else frame.id, frame


def binding(bot: str, source: str, token: str) -> Fields:
    device = {
        Device.APP_VERSION: __version__,
        Device.SYSTEM: sys.platform,
        Device.INSTANCE: INSTANCE,
        Device.BOT_VERSION: __version__,
    }
    login = {Login.BOT: bot, Login.SOURCE: source, Login.TOKEN: token}
    return {Binding.BUSINESS: "ybBot", Binding.LOGIN: login, Binding.DEVICE: device}


def to_person(bot: str, person: str, element: Fields, nonce: int) -> Fields:
    return {ToPerson.RECIPIENT: person, ToPerson.SENDER: bot, ToPerson.NONCE: nonce, ToPerson.BODY: element}


def to_group(bot: str, group: str, element: Fields, nonce: int, reply_to: str) -> Fields:
    return {
        ToGroup.ID: reply_to,
        ToGroup.GROUP: group,
        ToGroup.SENDER: bot,
        ToGroup.NONCE: str(nonce),
        ToGroup.BODY: element,
        ToGroup.REPLY_TO: reply_to,
    }


def text_element(text: str) -> Fields:
    return {Element.TYPE: "TIMTextElem", Element.CONTENT: {Content.TEXT: text}}


def file_element(file: Upload, url: str) -> Fields:
    id, size = hashlib.md5(file.data, usedforsecurity=False).hexdigest(), len(file.data)
    if file.is_picture:
        image = {Image.TYPE: _ORIGINAL_SIZE, Image.SIZE: size, Image.URL: url}
        content = {Content.ID: id, Content.IMAGE_FORMAT: _ANY_FORMAT, Content.IMAGES: image}
        return {Element.TYPE: "TIMImageElem", Element.CONTENT: content}
    content = {Content.ID: id, Content.URL: url, Content.FILE_SIZE: size, Content.FILE_NAME: file.name}
    return {Element.TYPE: "TIMFileElem", Element.CONTENT: content}


def message_in(data: bytes) -> dict[str, Any] | bytes:
    """A pushed message is JSON, bare or wrapped, or else Protocol Buffers, which this lays out as the JSON is."""
    if data.startswith(b"{"):
        return data
    push = protobuf.Message(data)
    if "." not in push.text(Pushed.CALLBACK_COMMAND):  # a wrapper: a message has `C2C.…` or `Group.…` there
        return message_in(push.data(Wrapper.DATA)) if push.data(Wrapper.DATA) else {}
    body = [
        {"msg_type": part.text(Element.TYPE), "msg_content": _content(part.child(Element.CONTENT))}
        for part in push.children(Pushed.MSG_BODY)
    ]
    return {field.name.lower(): push.text(field) for field in Pushed} | {"msg_body": body}


def _content(content: protobuf.Message) -> dict[str, Any]:
    return {
        "text": content.text(Content.TEXT),
        "data": content.text(Content.DATA),
        "url": content.text(Content.URL),
        "file_name": content.text(Content.FILE_NAME),
        "file_size": content.integer(Content.FILE_SIZE),
        "image_info_array": [{"url": image.text(Image.URL)} for image in content.children(Content.IMAGES)],
    }
