"""Reading a room's events."""

import re
from typing import Any
from urllib.parse import unquote

import msgspec
import nio
from msgspec import Struct, field

from famulus.channels import notes, payloads
from famulus.channels.commands import from_bang
from famulus.core.channel import Incoming, Media

BOT_MARK = "famulus.bot"
"""Ours are not sent as notices, which is how bots know each other, because phones do not announce notices."""
VOICE = "org.matrix.msc3245.voice"
_POLLS = ("m.poll.start", "org.matrix.msc3381.poll.start")
_UNREADABLE = "[An encrypted message whose key never came. Ask the user to send it again.]"


class _Reference(Struct, frozen=True):
    event_id: str = ""


class _Relation(_Reference, frozen=True):
    rel_type: str = ""
    is_falling_back: bool = False
    parent: _Reference = field(default=_Reference(), name="m.in_reply_to")


class _Mentions(Struct, frozen=True):
    user_ids: tuple[str, ...] = ()


class _Info(Struct, frozen=True):
    mimetype: str = ""
    size: int = 0


class _Key(Struct, frozen=True):
    k: str


class File(Struct, frozen=True):
    url: str
    key: _Key | None = None
    iv: str = ""
    hashes: dict[str, str] = {}


class Content(Struct, frozen=True):
    msgtype: str = ""
    body: str = ""
    formatted_body: str = ""
    filename: str = ""
    url: str = ""
    file: File | None = None
    info: _Info | None = None
    geo_uri: str = ""
    voice: dict[str, Any] | None = field(default=None, name=VOICE)
    from_bot: bool = field(default=False, name=BOT_MARK)
    relation: _Relation | None = field(default=None, name="m.relates_to")
    mentions: _Mentions | None = field(default=None, name="m.mentions")
    new_content: "Content | None" = field(default=None, name="m.new_content")


def read(event: nio.Event, room: nio.MatrixRoom) -> Incoming | None:
    """An event that is still encrypted becomes a note that says so."""
    me, locked = room.own_user_id, isinstance(event, nio.MegolmEvent)
    kind = event.source.get("type")
    is_message = locked or isinstance(event, nio.RoomMessage) or kind in ("m.room.message", "m.sticker", *_POLLS)
    if not is_message or getattr(event, "sender", me) == me or not event.source.get("content"):
        return None
    content = payloads.read(event.source["content"], Content) or Content()
    relation = content.relation or _Relation()
    if relation.rel_type == "m.annotation":  # a reaction, still encrypted
        return None
    is_edit = relation.rel_type == "m.replace"
    if is_edit and content.new_content:
        content = content.new_content
    text, media = _UNREADABLE if locked else _words(event, content), []
    if relation.parent.event_id:
        text = re.sub(r"\A> (\* )?<@.*\n(>.*\n)*\n", "", text)  # older apps put the original above a reply
    if kind != "m.sticker" and (file := content.file or (content.url and File(content.url))):
        info, name = content.info or _Info(), content.filename or content.body
        media = [Media(msgspec.json.encode(file).decode(), name, info.mimetype, info.size, content.voice is not None)]
        text = "" if text == name else text
    if content.mentions is None:
        mentioned = me in text or f"matrix.to/#/{me}" in unquote(content.formatted_body)
    else:
        mentioned = me in content.mentions.user_ids or me in text
    if mentioned:
        names = "|".join(map(re.escape, filter(None, (me, room.user_name(me)))))
        text = re.sub(rf"^@?({names})(?a:(?!\w))[:,：，]?\s*", "", text) or text
    message = Incoming(
        event.event_id,
        room.room_id,
        event.sender,
        from_bang(text),
        user_name=room.user_name(event.sender) or "",
        thread=relation.event_id if relation.rel_type == "m.thread" else "",
        direct=_is_private(room, event.sender),
        mentioned=mentioned,
        from_bot=content.msgtype == "m.notice" or content.from_bot,
        reply_to="" if relation.is_falling_back else relation.parent.event_id,
        media=tuple(media),
    )
    return notes.edit_of(message) if is_edit else message


def edited_by(event: nio.Event) -> str:
    """The id of the message that this event edits, if it does."""
    match event.source.get("content"):
        case {"m.relates_to": {"rel_type": "m.replace", "event_id": str(id)}}:
            return id
    return ""


def _words(event: nio.Event, content: Content) -> str:
    if event.source.get("type") == "m.sticker":
        return notes.describe("Sticker", content.body)
    if event.source.get("type") in _POLLS:
        match event.source["content"]:
            case {"m.poll": {"question": question, "answers": list(answers)}} | {
                "org.matrix.msc3381.poll.start": {"question": question, "answers": list(answers)}
            }:
                return notes.poll(_poll_text(question), map(_poll_text, answers))
    if content.geo_uri:
        return notes.describe("Location", content.body, content.geo_uri)
    return content.body.strip() or ("" if content.url or content.file else notes.unreadable(content.msgtype))


def _poll_text(part: object) -> str:
    match part:
        case {"org.matrix.msc1767.text": str(text)} | {"m.text": [{"body": str(text)}, *_]}:
            return text
    return ""


def _is_private(room: nio.MatrixRoom, sender: str) -> bool:
    """Those who are invited count as members."""
    closed = room.join_rule in ("invite", "knock") and room.history_visibility != "world_readable"
    return closed and set(room.users) == {room.own_user_id, sender}


def brings_in(event: nio.Event, user: str) -> bool:
    """What was said before this was not said to the user."""
    if not isinstance(event, nio.RoomMemberEvent) or event.state_key != user:
        return False
    joined_unasked = event.membership == "join" and event.prev_membership not in ("invite", "join")
    return bool(event.membership == "invite" or joined_unasked)
