"""Passing on Feishu's events, and finding what was said while there were none."""

import asyncio
import logging
from contextlib import suppress
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from famulus.channels import notes, payloads
from famulus.channels.backlog import EDITS_REACH
from famulus.channels.feishu.api import Api
from famulus.channels.feishu.events import Envelope, Press, Received, edited_id, from_history
from famulus.core.channel import ChannelError, Inbox, Incoming
from famulus.core.host import HostState

logger = logging.getLogger(__name__)

_CHATS_KEPT = 50
_LOOK_UP_SECONDS = 2  # Feishu waits three for an acknowledgement


class Chat(msgspec.Struct, frozen=True):
    direct: bool = False
    heard: int = 0
    """The time of its latest message, in milliseconds."""


class Receiver:
    def __init__(self, api: Api, state: HostState, inbox: Inbox, bot: str) -> None:
        self._api, self._state, self._inbox, self._bot = api, state, inbox, bot
        self._chats: dict[str, Chat] = {}

    async def catch_up(self) -> None:
        """Comes before `take`."""
        self._chats = msgspec.json.decode(await self._state.get(self._bot) or "{}", type=dict[str, Chat])
        for id, chat in list(self._chats.items()):
            try:
                await self._read_history(id, chat)
            except ChannelError as error:
                if error.fault not in ("auth", "rejected"):
                    raise
                logger.info("Feishu does not show what was missed in %s. %s", id, error)

    async def take(self, envelope: Envelope) -> None:
        kind = envelope.header.event_type
        if kind == "im.message.receive_v1" and (received := payloads.read(envelope.event, Received)):
            await self._pass_on(received)
        elif kind == "im.message.updated_v1" and (id := edited_id(envelope.event)):
            await self._pass_on_edit(id)
        elif kind == "card.action.trigger" and (press := payloads.read(envelope.event, Press)):
            chat = self._chats.get(press.context.open_chat_id, Chat())
            await self._inbox.receive(press.incoming(envelope.header.event_id, direct=chat.direct))

    async def _read_history(self, id: str, chat: Chat) -> None:
        start = chat.heard // 1000 - EDITS_REACH
        query = {"container_id_type": "chat", "container_id": id, "start_time": start, "page_size": 50}
        while True:
            page = await self._api.call("GET", "/im/v1/messages", params=query)
            for received in filter(None, (from_history(item, direct=chat.direct) for item in page.get("items") or ())):
                changed_at = max(received.message.create_time, received.message.edited_at)
                if received.sender.sender_type == "user" and changed_at > chat.heard:
                    await self._pass_on(received)
            if not page.get("has_more"):
                return
            query["page_token"] = page["page_token"]

    async def _pass_on(self, received: Received) -> None:
        message = received.incoming(self._bot)
        if message.user != self._bot:
            await self._inbox.receive(await self._with_quote(message))
        heard = max(received.message.create_time, self._chats.pop(message.chat, Chat()).heard)
        self._chats = dict([*self._chats.items(), (message.chat, Chat(message.direct, heard))][-_CHATS_KEPT:])
        await self._state.put(self._bot, msgspec.json.encode(self._chats).decode())

    async def _pass_on_edit(self, id: str) -> None:
        """The event need not hold the new text, so the message is read again."""
        if received := await self._written_by_a_person(id):
            direct = self._chats.get(received.message.chat_id, Chat()).direct
            message = replace(received.incoming(self._bot), direct=direct)
            if edit := notes.edit_of(message, received.message.update_time):
                await self._inbox.receive(edit)

    async def _with_quote(self, message: Incoming) -> Incoming:
        """A file cannot mention the bot, so in a group it is handed over by replying to it."""
        if message.reply_to and (parent := await self._written_by_a_person(message.reply_to)):
            text, media = parent.message.said(self._bot)
            return replace(message, quoted=text, media=message.media or media)
        return message

    async def _written_by_a_person(self, id: str) -> Received | None:
        with suppress(ChannelError, TimeoutError):
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                found = await self._api.call("GET", f"/im/v1/messages/{quote(id, safe='')}")
            for item in (found.get("items") or ())[:1]:
                if (received := from_history(item, direct=False)) and received.sender.sender_type == "user":
                    return received
        return None
