"""Feishu's messages and presses."""

import re
from typing import Any
from urllib.parse import quote

from msgspec import Struct, field

from famulus.channels import notes, payloads
from famulus.core.channel import Incoming, Media


class Id(Struct, frozen=True):
    open_id: str = ""


class Mention(Struct, frozen=True):
    key: str
    id: Id | str
    name: str = ""

    def names(self, user: str) -> bool:
        return self.id in (user, Id(user))


class Content(Struct, frozen=True):
    """What a message of any type says, and also one element of a rich text."""

    text: str = ""
    title: str | None = None
    content: list[list["Content"]] = []
    tag: str = ""
    href: str = ""
    user_id: str = ""
    image_key: str = ""
    file_key: str = ""
    file_name: str = ""
    name: str = ""
    emoji_type: str = ""
    latitude: str | float = ""
    longitude: str | float = ""

    def words(self) -> str:
        if self.latitude:
            return notes.location(self.latitude, self.longitude, self.name)
        if self.emoji_type:
            return f"[{self.emoji_type}]"
        own = self.user_id if self.tag == "at" else f"{self.text} ({self.href})" if self.href else self.text
        lines = ("".join(element.words() for element in line) for line in self.content)
        return "\n".join([*filter(None, (self.title, own)), *lines])

    def media(self, message: str, kind: str = "") -> tuple[Media, ...]:
        path = f"/im/v1/messages/{message}/resources"
        if self.file_key:
            ref, voice = f"{path}/{quote(self.file_key, safe='')}?type=file", kind == "audio"
            return (Media(ref, self.file_name, "audio/ogg" if voice else "", voice=voice),)
        if self.image_key:
            return (Media(f"{path}/{quote(self.image_key, safe='')}?type=image", "image", "image/jpeg"),)
        return tuple(media for line in self.content for element in line for media in element.media(message))


class Message(Struct, frozen=True):
    message_id: str
    chat_id: str
    message_type: str
    content: str
    create_time: int
    update_time: int = 0
    updated: bool = False
    chat_type: str = ""
    root_id: str = ""
    parent_id: str = ""
    thread_id: str = ""
    mentions: tuple[Mention, ...] | None = None

    @property
    def edited_at(self) -> int:
        return self.update_time if self.updated else 0

    def said(self, bot: str) -> tuple[str, tuple[Media, ...]]:
        readable = self.message_type in ("text", "post", "image", "file", "audio", "media", "location")
        if not readable or not (content := payloads.read(self.content, Content)):
            return notes.unreadable(self.message_type), ()
        names = {mention.key: "" if mention.names(bot) else f"@{mention.name}" for mention in self.mentions or ()}
        words = content.words()
        if words.startswith("<p>") and words.endswith("</p>"):  # as the editor leaves a text
            words = words[3:-4].replace("</p><p>", "\n")
        text = re.sub(r"@_user_\d+", lambda key: names.get(key[0], key[0]), words)
        return text.strip(), content.media(self.message_id, self.message_type)


class Sender(Struct, frozen=True):
    sender_id: Id
    sender_type: str


class Received(Struct, frozen=True):
    sender: Sender
    message: Message

    def incoming(self, bot: str) -> Incoming:
        message = self.message
        text, media = message.said(bot)
        # A thread goes by its first message, since posts enter it as replies to that.
        thread = (message.root_id or message.message_id) if message.thread_id else ""
        return Incoming(
            message.message_id,
            message.chat_id,
            self.sender.sender_id.open_id,
            text,
            thread=thread,
            direct=message.chat_type == "p2p",
            mentioned=any(mention.names(bot) for mention in message.mentions or ()),
            from_bot=self.sender.sender_type != "user",
            reply_to="" if message.parent_id == thread else message.parent_id,
            media=media,
            edited=str(message.edited_at or ""),
        )


def from_history(item: dict[str, Any], *, direct: bool) -> Received | None:
    """The API lays a message out differently from an event."""
    if item.get("deleted") or item.get("msg_type") == "system":
        return None
    sender, content = item.get("sender", {}), item.get("body", {}).get("content")
    message = item | {
        "message_type": item.get("msg_type"),
        "content": content,
        "chat_type": "p2p" if direct else "group",
    }
    author = {"sender_id": {"open_id": sender.get("id")}, "sender_type": sender.get("sender_type")}
    return payloads.read({"sender": author, "message": message}, Received)


def edited_id(event: dict[str, Any]) -> str:
    """Empty for an app's edit, as when Famulus itself streams a reply."""
    match event:
        case {"sender": {"sender_type": kind}} if kind != "user":
            return ""
        case {"message": {"message_id": str(id)}} | {"message_id": str(id)}:
            return id
    return ""


class Value(Struct, frozen=True):
    data: str
    chat: str
    thread: str


class Action(Struct, frozen=True):
    value: Value


class Context(Struct, frozen=True):
    open_message_id: str
    open_chat_id: str


class Press(Struct, frozen=True):
    operator: Id
    action: Action
    context: Context

    def incoming(self, id: str, *, direct: bool) -> Incoming:
        user, value = self.operator.open_id, self.action.value
        chat, direct = (user, True) if value.chat == user else (self.context.open_chat_id, direct)
        card = self.context.open_message_id
        return Incoming(id, chat, user, thread=value.thread, direct=direct, reply_to=card, button=value.data)


class Header(Struct, frozen=True):
    event_id: str = ""
    event_type: str = ""


class Envelope(Struct, frozen=True):
    header: Header = field(default_factory=Header)
    event: dict[str, Any] = {}
    challenge: str = ""
