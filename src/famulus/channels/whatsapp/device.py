"""The linked device: neonize's client. Only the bridge imports this."""

import base64
import io
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import segno
from neonize import NewClient, events
from neonize.exc import NeonizeError
from neonize.proto.waE2E import WAWebProtobufsE2E_pb2 as e2e
from neonize.utils.enum import ChatPresence, ChatPresenceMedia, MediaType
from neonize.utils.jid import build_jid

from famulus.channels import notes
from famulus.channels.files import opus_seconds
from famulus.channels.whatsapp.wire import Answer, Code, Connected, Ended, Event, Received, Request
from famulus.core.channel import Fault, Incoming, Media
from famulus.core.messages import Attachment

logger = logging.getLogger(__name__)

PHONES, HIDDEN, GROUPS = "s.whatsapp.net", "lid", "g.us"
_FILES = ("imageMessage", "audioMessage", "videoMessage", "documentMessage", "stickerMessage", "ptvMessage")
# The parts of a message in which nobody says anything: keys, reactions, votes, pins, and the heading of an album.
_HOUSEKEEPING = re.compile(
    r"(?i)protocolMessage|messageContextInfo|albumMessage|.*(KeyDistribution|KeyShare|SecretDistribute|InChat).*"
    r"|.*(reaction|pollUpdate|EventResponse|Sync|History|callLog|Setting|limitSharing|Notification).*"
)


def incoming(event: Any, phone: str, hidden_id: str, phone_behind: Callable[[Any], str]) -> Incoming | None:
    """`phone` and `hidden_id` are the account's. What it writes itself counts only in its chat with itself."""
    source, own = event.Info.MessageSource, {f"{phone}@{PHONES}", f"{hidden_id}@{HIDDEN}"}
    chat, direct = f"{source.Chat.User}@{source.Chat.Server}", source.Chat.Server != GROUPS
    if source.Chat.Server not in (PHONES, HIDDEN, GROUPS) or (source.IsFromMe and chat not in own):
        return None
    is_edit = event.Message.protocolMessage.HasField("editedMessage")
    text, media, context = _content(event.Message.protocolMessage.editedMessage if is_edit else event.Message)
    if not text and not media:
        return None
    text = re.sub(rf"^\s*@({phone}|{hidden_id or phone})(?!\d)[\s,:]*", "", text) or text
    forwarded = bool(context and context.isForwarded)
    quoted, quoted_media, _ = _content(context.quotedMessage) if context else ("", (), None)
    user = phone if source.IsFromMe else _sender(source, phone_behind)
    message = Incoming(
        event.Info.ID,
        user if direct else chat,
        user,
        notes.forwarded(text) if forwarded else text,
        event.Info.Pushname,
        direct=direct,
        mentioned=bool(context and own & set(context.mentionedJID)),
        reply_to=context.stanzaID if context else "",
        quoted=quoted,
        media=media or quoted_media,
        untrusted=forwarded,
    )
    return notes.edit_of(message) if is_edit or event.IsEdit else message


def _sender(source: Any, phone_behind: Callable[[Any], str]) -> str:
    """A phone number where it is known. A hidden id keeps its ending, so it can never pass for one."""
    for address in (source.Sender, source.SenderAlt):
        if address.Server == PHONES:
            return str(address.User)
    return phone_behind(source.Sender) or f"{source.Sender.User}@{source.Sender.Server}"


def _content(message: Any) -> tuple[str, tuple[Media, ...], Any]:
    """Its words, its file, and the context that holds its mentions and its quote, if it has one."""
    if message.HasField("extendedTextMessage"):
        return message.extendedTextMessage.text, (), message.extendedTextMessage.contextInfo
    for name in filter(message.HasField, _FILES):
        part, stored_as = getattr(message, name), name.replace("ptv", "video")  # a round video is fetched as any other
        keys = type(message)(**{stored_as: part})
        getattr(keys, stored_as).ClearField("contextInfo")
        ref, kind = base64.b64encode(keys.SerializeToString()).decode(), part.mimetype.partition(";")[0]
        media = Media(ref, getattr(part, "fileName", ""), kind, part.fileLength, getattr(part, "PTT", False))
        return getattr(part, "caption", ""), (media,), part.contextInfo
    if message.conversation:
        return message.conversation, (), None
    for field, part in message.ListFields():
        if field.message_type and not _HOUSEKEEPING.fullmatch(field.name):
            if field.message_type.name == "FutureProofMessage":  # a wrapper, as around a spoiler
                return _content(part.message)
            return _description(field.name, part), (), getattr(part, "contextInfo", None)
    return "", (), None


def _description(kind: str, part: Any) -> str:
    match kind:
        case "locationMessage":
            return notes.location(part.degreesLatitude, part.degreesLongitude, part.name, part.address, part.comment)
        case "liveLocationMessage":
            return notes.location(part.degreesLatitude, part.degreesLongitude, part.caption)
        case "contactMessage":
            return notes.describe("Contact", part.displayName, part.vcard)
        case "contactsArrayMessage":
            return notes.lines(*(_description("contactMessage", contact) for contact in part.contacts))
        case "eventMessage":
            start = datetime.fromtimestamp(part.startTime, UTC).isoformat()
            return notes.describe("Event", part.name, start, part.location.name, part.description)
        case _ if part.DESCRIPTOR.name == "PollCreationMessage":
            return notes.poll(part.name, (option.optionName for option in part.options))
    return notes.unreadable(kind.removesuffix("Message"))


_ENDINGS = {
    events.LoggedOutEv: Ended("auth", "The device was unlinked.", unlinked=True),
    events.StreamReplacedEv: Ended("auth", "Another program connected with this device's keys."),
    events.TemporaryBanEv: Ended("auth", "WhatsApp has banned this number for a while."),
    events.ClientOutdatedEv: Ended("auth", "WhatsApp refuses this version of neonize. Update it."),
    events.ConnectFailureEv: Ended("outage", "WhatsApp refused the connection."),
}
# The Go core's errors arrive only as text.
_FAULTS: dict[str, Fault] = {
    **dict.fromkeys(("not connected", "doesn't contain a device JID"), "outage"),
    "returned error 429": "rate",
    **dict.fromkeys(("returned error 4", "status code 4", "not participating", "does not exist", "no LID"), "rejected"),
}


class Device:
    def __init__(self, tell: Callable[[Answer | Event], None]) -> None:
        self._tell, self._client = tell, NewClient("session.db")
        self._client.qr(self._show_code)
        self._client.event(events.ConnectedEv)(lambda client, _: tell(Connected(client.get_me().JID.User)))
        self._client.event(events.MessageEv)(self._receive)
        for kind in _ENDINGS:
            self._client.event(kind)(lambda _, event: tell(_ENDINGS[type(event)]))

    def run(self) -> None:
        """After a drop, the core reconnects by itself. It reads HTTPS_PROXY."""
        try:
            self._client.connect()
        except NeonizeError as error:
            self._tell(Ended("outage", f"No connection to WhatsApp: {error}"))

    def obey(self, request: Request) -> None:
        try:
            self._tell(Answer(request.number, self._do(request)))
        except Exception as error:
            logger.exception("Could not %s", request.verb)
            known = [fault for words, fault in _FAULTS.items() if words in str(error)]
            self._tell(
                Answer(request.number, fault=known[0] if known else "unsure", problem=f"WhatsApp failed: {error}")
            )

    def _do(self, request: Request) -> bytes:
        if request.verb == "fetch":
            return bytes(self._client.download_any(e2e.Message.FromString(base64.b64decode(request.target))))
        user, _, server = request.target.partition("@")
        chat = build_jid(user, server or PHONES)
        if request.verb == "typing":
            composing = ChatPresence.CHAT_PRESENCE_COMPOSING, ChatPresenceMedia.CHAT_PRESENCE_MEDIA_TEXT
            self._client.send_chat_presence(chat, *composing)
            return b""
        # Given a string, neonize would ping each @number in it.
        message = self._upload(request.file) if request.file else e2e.Message(conversation=request.text)
        return str(self._client.send_message(chat, message).ID).encode()

    def _upload(self, file: Attachment) -> Any:
        data, about = Path(file.path).read_bytes(), dict[str, Any](mimetype=file.media_type)
        if seconds := opus_seconds(data):
            part, kind = "audioMessage", MediaType.MediaAudio
            about = {"mimetype": "audio/ogg; codecs=opus", "seconds": round(seconds), "PTT": True}
        elif file.media_type in ("image/jpeg", "image/png"):
            part, kind = "imageMessage", MediaType.MediaImage
        else:
            part, kind = "documentMessage", MediaType.MediaDocument
            about["fileName"] = file.name or Path(file.path).name
        stored = self._client.upload(data, kind)
        about |= {"URL": stored.url, "directPath": stored.DirectPath, "mediaKey": stored.MediaKey}
        about |= {"fileSHA256": stored.FileSHA256, "fileEncSHA256": stored.FileEncSHA256, "fileLength": len(data)}
        return e2e.Message(**{part: about})

    def _show_code(self, _: object, code: bytes) -> None:
        segno.make_qr(code).terminal(picture := io.StringIO(), compact=True)
        self._tell(Code(picture.getvalue()))

    def _receive(self, _: object, event: Any) -> None:
        me = self._client.get_me()
        if message := incoming(event, me.JID.User, me.LID.User, self._phone_behind):
            self._tell(Received(message))

    def _phone_behind(self, hidden: Any) -> str:
        with suppress(NeonizeError):
            return str(self._client.get_pn_from_lid(hidden).User)
        return ""
