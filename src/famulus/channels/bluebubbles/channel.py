"""BlueBubbles' adapter. It polls, because the server's webhooks are unsigned and are not sent twice."""

import asyncio
import re
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from famulus.channels import notes, payloads
from famulus.channels.files import upload_of
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Inbox, Incoming, Media, Post
from famulus.core.platforms import Dialect
from famulus.support.api import ApiError, Faults, JsonApi, Rule

POLL_SECONDS = 2.0
PAGE = 200
_DIRECT_STYLE = 45
_LATENESS_MILLISECONDS = 2 * 86_400_000
_APPLE_EPOCH_MILLISECONDS = 978_307_200_000
_NAME = r"@?(?a:\bfamulus\b)[:,：，]?\s*"
_FAULTS = Faults(
    reason=(),
    by_words={"already queued": Rule("unsure", "It is still being sent.")},
    by_status={401: Rule("auth", "BlueBubbles refuses BLUEBUBBLES_PASSWORD. Copy it from the server's settings.")},
    wrong_address="Check BLUEBUBBLES_SERVER_URL.",
)


class _Camel(Struct, frozen=True, rename="camel"):
    pass


class _Handle(_Camel, frozen=True):
    address: str
    service: str = ""


class _Chat(_Camel, frozen=True):
    guid: str
    style: int


class _Attachment(_Camel, frozen=True):
    guid: str
    transfer_name: str | None = None
    mime_type: str | None = None
    total_bytes: int | None = None


class _Message(_Camel, frozen=True):
    guid: str
    is_from_me: bool
    text: str | None = None
    subject: str | None = None
    balloon_bundle_id: str | None = None
    """The iMessage app that made it, as for a poll or a payment."""
    handle: _Handle | None = None
    chats: tuple[_Chat, ...] = ()
    attachments: tuple[_Attachment, ...] = ()
    associated_message_guid: str | None = None
    thread_originator_guid: str | None = None
    is_audio_message: bool = False
    is_auto_reply: bool = False


class BlueBubbles(Channel):
    dialect = Dialect(mass_mentions="")

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        root = f"{spec.base_url(spec.variable('BLUEBUBBLES_SERVER_URL'))}/api/v1"
        password = {"password": spec.variable("BLUEBUBBLES_PASSWORD")}
        self._api = JsonApi("BlueBubbles", root, spec.config.env, _FAULTS, params=password)

    async def check(self) -> str:
        await self._call("GET", "ping")
        return "iMessage"

    async def run(self, inbox: Inbox) -> None:
        """Messages are followed by their row in the Mac's database. Their date keeps out old ones that iCloud adds."""
        newest = await self._call("POST", "message/query", json={"sort": "DESC", "limit": 1})
        row, after = (newest[0]["originalROWID"], newest[0]["dateCreated"]) if newest else (0, 0)
        if saved := await self.spec.state.get("cursor"):
            saved_row, after = msgspec.json.decode(saved, type=tuple[int, int])
            row = min(row, saved_row)  # a database that was rebuilt counts afresh
        # Before macOS 13 nothing can be edited, and the database has no column for it.
        has_edits = bool(newest) and "dateEdited" in newest[0]
        saved_edit = await self.spec.state.get("edited")
        edited = int(saved_edit or max(newest[0]["dateCreated"], newest[0]["dateEdited"] or 0)) if has_edits else 0
        while True:
            found = await self._since(row, after, edited)
            await inbox.receive(*filter(None, (_news(payload, row, edited) for payload in found)))
            if found and "dateEdited" in found[0]:
                edited = max(edited or found[0]["dateCreated"], *(payload["dateEdited"] or 0 for payload in found))
            if edited and str(edited) != saved_edit:
                await self.spec.state.put("edited", saved_edit := str(edited))
            row = max([row, *(payload["originalROWID"] for payload in found)])
            after = max([after, *(payload["dateCreated"] - _LATENESS_MILLISECONDS for payload in found)])
            if (cursor := msgspec.json.encode((row, after)).decode()) != saved:
                await self.spec.state.put("cursor", saved := cursor)
            inbox.connected("iMessage")
            await asyncio.sleep(POLL_SECONDS)

    async def _since(self, row: int, after: int, edited: int) -> list[dict[str, Any]]:
        statement, args = "message.ROWID > :row", {"row": row}
        if edited:  # An edit adds no row. The database counts in nanoseconds from 2001.
            statement = f"({statement} OR message.date_edited / 1000000 > :edited)"
            args["edited"] = edited - _APPLE_EPOCH_MILLISECONDS
        where = [{"statement": statement, "args": args}]
        query = {"with": ["chats", "attachments"], "where": where, "after": after, "sort": "ASC", "limit": PAGE}
        found: list[dict[str, Any]] = []
        while True:
            found += (page := await self._call("POST", "message/query", json=query | {"offset": len(found)}))
            if len(page) < PAGE:
                return found

    async def send(self, post: Post) -> str:
        fields = {"chatGuid": post.to.chat, "tempGuid": post.key}
        if not post.file:
            return str((await self._call("POST", "message/text", json=fields | {"message": post.plain}))["guid"])
        file = await upload_of(post.file)
        name = re.sub(r"[^\w. \u00a0-\u2027\u2030-\U0010ffff-]", "_", file.name)  # it ends up in an AppleScript
        files = {"attachment": file._replace(name=name)}
        return str((await self._call("POST", "message/attachment", data=fields | {"name": name}, files=files))["guid"])

    def fetch(self, media: Media) -> AsyncIterator[bytes]:
        return self._api.download(f"/attachment/{quote(media.ref, safe='')}/download")

    async def locate(self, chat: str) -> str:
        return chat if ";" in chat else f"iMessage;-;{chat}"

    async def is_personal(self) -> bool:
        """It cannot tell a spare account from the owner's own, unless this platform itself was opened to all."""
        return not self.spec.manifest.is_open_to_all(self.spec.config)

    async def aclose(self) -> None:
        await self._api.aclose()

    async def _call(self, method: str, path: str, **options: Any) -> Any:
        try:
            return (await self._api.call(method, f"/{path}", timeout=180, **options))["data"]
        except ApiError as error:
            match error.answer:
                case {"data": {"error": int(code)}} if code:
                    raise ChannelError("rejected", f"Messages could not deliver it (error {code}).") from None
            raise


def _news(payload: dict[str, Any], row: int, edited: int) -> Incoming | None:
    """A message after `row`, or an edit after the time `edited` to an earlier one."""
    incoming = _read(message) if (message := payloads.read(payload, _Message)) else None
    if not incoming or payload["originalROWID"] > row:
        return incoming
    return notes.edit_of(incoming, payload["dateEdited"]) if payload["dateEdited"] > edited else None


def _read(message: _Message) -> Incoming | None:
    """Not reactions, and not SMS, whose sender anyone can forge."""
    sender, text = message.handle, (message.text or "").replace("\ufffc", "").strip()
    if message.balloon_bundle_id and not text:
        text = notes.unreadable(message.balloon_bundle_id.rpartition(".")[2])
    text = notes.lines(message.subject, text)
    if message.is_from_me or message.is_auto_reply or message.associated_message_guid:
        return None
    if not (sender and sender.service == "iMessage" and message.chats and (text or message.attachments)):
        return None
    return Incoming(
        message.guid,
        message.chats[0].guid,
        sender.address.lower(),
        re.sub(f"^{_NAME}", "", text, flags=re.IGNORECASE) or text,
        direct=message.chats[0].style == _DIRECT_STYLE,
        mentioned=bool(re.search(_NAME, text, re.IGNORECASE)),
        reply_to=message.thread_originator_guid or "",
        media=tuple(
            Media(
                file.guid,
                file.transfer_name or "",
                file.mime_type or "",
                file.total_bytes or 0,
                message.is_audio_message,
            )
            for file in message.attachments
        ),
    )
