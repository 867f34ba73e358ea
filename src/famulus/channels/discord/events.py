"""Discord's messages and interactions."""

import re
from datetime import datetime
from pathlib import PurePath
from typing import Any

from msgspec import Struct

from famulus.channels import notes
from famulus.core.channel import Incoming, Media

VOICE_FLAG = 1 << 13
COMMAND, PRESS = 2, 3
_EPOCH_MS = 1420070400000
_WRITTEN = (0, 19, 20, 23)  # plain messages, replies and apps' answers, unlike pins, joins and calls
_THREADS = (10, 11, 12)
_DM = 1


def time_of(snowflake: str) -> float:
    return ((int(snowflake) >> 22) + _EPOCH_MS) / 1000


def snowflake_at(time: float) -> int:
    return int(time * 1000 - _EPOCH_MS) << 22


class User(Struct, frozen=True):
    id: str
    username: str = ""
    global_name: str | None = None
    bot: bool = False

    @property
    def name(self) -> str:
        return self.global_name or self.username


class Room(Struct, frozen=True):
    """A channel, a thread or a DM."""

    id: str
    type: int
    name: str | None = None
    guild_id: str | None = None
    parent_id: str | None = None
    last_message_id: str | None = None

    @property
    def direct(self) -> bool:
        return self.type == _DM

    def origin(self, user: User, *, by_webhook: bool = False) -> dict[str, Any]:
        chat, thread = (self.parent_id, self.id) if self.type in _THREADS else (self.id, "")
        person = {"user": user.id, "user_name": user.name, "from_bot": user.bot or by_webhook}
        return {"chat": chat, "thread": thread, "direct": self.direct, **person}


class File(Struct, frozen=True):
    url: str
    filename: str
    size: int
    content_type: str = ""
    title: str | None = None
    """Its name as it was sent, without the ending. `filename` loses spaces and most letters that are not ASCII."""

    @property
    def name(self) -> str:
        ending = PurePath(self.filename).suffix
        return self.title.removesuffix(ending) + ending if self.title else self.filename


class Sticker(Struct, frozen=True):
    name: str


class Field(Struct, frozen=True):
    name: str
    value: str


class Embed(Struct, frozen=True):
    type: str = "rich"
    """Any other is the preview of a link that the text already holds."""
    title: str = ""
    description: str = ""
    url: str = ""
    fields: tuple[Field, ...] = ()

    def words(self) -> str:
        return notes.lines(self.title, self.url, self.description, *(f"{f.name}: {f.value}" for f in self.fields))


class Component(Struct, frozen=True):
    content: str = ""
    components: tuple["Component", ...] = ()

    def words(self) -> str:
        return notes.lines(self.content, *(part.words() for part in self.components))


class PollText(Struct, frozen=True):
    text: str | None = None


class PollAnswer(Struct, frozen=True):
    poll_media: PollText


class Poll(Struct, frozen=True):
    question: PollText
    answers: tuple[PollAnswer, ...] = ()

    def words(self) -> str:
        return notes.poll(self.question.text or "", (answer.poll_media.text or "" for answer in self.answers))


class Content(Struct, frozen=True, kw_only=True):
    content: str = ""
    attachments: tuple[File, ...] = ()
    sticker_items: tuple[Sticker, ...] = ()
    embeds: tuple[Embed, ...] = ()
    components: tuple[Component, ...] = ()
    poll: Poll | None = None
    mentions: tuple[User, ...] = ()
    flags: int = 0

    def words(self, address: str = "") -> str:
        """`address` is a pattern for the mention of the bot, which is left out at the start."""
        names = {user.id: f"@{user.name}" for user in self.mentions}
        text = (re.sub(rf"^\s*{address}[\s,:]*", "", self.content) if address else "") or self.content
        return notes.lines(
            re.sub(r"<@!?(\d+)>", lambda mention: names.get(mention[1], mention[0]), text),
            *(notes.describe("Sticker", sticker.name) for sticker in self.sticker_items),
            *(embed.words() for embed in self.embeds if embed.type == "rich"),
            *(component.words() for component in self.components),
            self.poll.words() if self.poll else "",
        )

    def media(self) -> tuple[Media, ...]:
        voice = bool(self.flags & VOICE_FLAG)
        return tuple(Media(f.url, f.name, f.content_type.partition(";")[0], f.size, voice) for f in self.attachments)


class Snapshot(Struct, frozen=True):
    message: Content


class Message(Content, frozen=True, kw_only=True):
    id: str
    channel_id: str
    author: User
    type: int = 0
    edited_timestamp: datetime | None = None
    mention_roles: tuple[str, ...] = ()
    webhook_id: str | None = None
    referenced_message: "Message | None" = None
    message_snapshots: tuple[Snapshot, ...] = ()

    @property
    def edited_at(self) -> int:
        """In whole seconds, so that an edit is the same however finely its time is given."""
        return int(self.edited_timestamp.timestamp()) if self.edited_timestamp else 0

    def incoming(self, room: Room, bot: str, role: str) -> Incoming | None:
        """`role` is the one that Discord names after the bot, which people often pick by mistake."""
        if self.author.id == bot or self.type not in _WRITTEN:
            return None
        text, media, answered = self.all_words(f"<@(!?{bot}|&{role})>"), self.all_media(), self.referenced_message
        quoted = answered.all_words() if answered else ""
        if answered and answered.author.id not in (bot, self.author.id):
            quoted = f"{answered.author.name}: {quoted}"
        return Incoming(
            self.id,
            text=text if text or media else notes.unreadable(),
            mentioned=role in self.mention_roles or any(user.id == bot for user in self.mentions),
            reply_to=answered.id if answered else "",
            quoted=quoted,
            media=media or (answered.all_media() if answered and answered.author.id != bot else ()),
            untrusted=bool(self.message_snapshots or (answered and answered.message_snapshots)),
            edited=str(self.edited_at or ""),
            **room.origin(self.author, by_webhook=bool(self.webhook_id)),
        )

    def all_words(self, address: str = "") -> str:
        """Discord does not say who wrote a forwarded message."""
        forwarded = (notes.forwarded(snapshot.message.words()) for snapshot in self.message_snapshots)
        return notes.lines(self.words(address), *forwarded)

    def all_media(self) -> tuple[Media, ...]:
        return (*self.media(), *(file for snapshot in self.message_snapshots for file in snapshot.message.media()))


class Member(Struct, frozen=True):
    user: User


class Option(Struct, frozen=True):
    value: str


class Choice(Struct, frozen=True):
    name: str = ""
    options: tuple[Option, ...] = ()
    custom_id: str = ""


class Interaction(Struct, frozen=True):
    id: str
    token: str
    type: int
    channel: Room
    data: Choice
    user: User | None = None
    member: Member | None = None
    message: Message | None = None

    def incoming(self) -> Incoming | None:
        if not (user := self.member.user if self.member else self.user) or self.type not in (COMMAND, PRESS):
            return None
        id, origin = f"interaction-{self.id}", self.channel.origin(user)
        if self.message:
            return Incoming(id, button=self.data.custom_id, reply_to=self.message.id, **origin)
        return Incoming(id, text=" ".join([f"/{self.data.name}", *(o.value for o in self.data.options)]), **origin)
