"""Discord's adapter. It does without discord.py, which moves past an event before it can be saved."""

import asyncio
import base64
import json
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import msgspec
from cachetools import LRUCache
from httpx2.websockets import AsyncWebSocketSession

from famulus.channels import notes, payloads, sockets
from famulus.channels.backlog import EDITS_REACH, Watermark, retry_rate_limited
from famulus.channels.commands import MENU
from famulus.channels.dialects import MARKDOWN, short_fence
from famulus.channels.discord.events import COMMAND, VOICE_FLAG, Interaction, Message, Room, snowflake_at, time_of
from famulus.channels.files import Upload, opus_seconds, upload_of
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Inbox, Media, Post
from famulus.core.host import HostState
from famulus.core.messages import Attachment
from famulus.core.people import Address
from famulus.core.version import __version__
from famulus.support.api import Faults, Json, JsonApi, Rule

BAD_TOKEN = "Discord refuses DISCORD_BOT_TOKEN. Choose Reset Token on the application's Bot page, and copy it."
NO_INTENT = "The bot cannot read messages. Turn on Message Content Intent on the application's Bot page."
_NO_ACCESS = "Give the bot's role access to that channel, or invite it again with `famulus gateway setup discord`."
_FAULTS = Faults(
    code=("code",),
    reason=(),  # the whole answer, which names the field that is wrong
    wait="retry_after",
    by_code={
        50001: Rule("rejected", _NO_ACCESS),
        50007: Rule("rejected", "That person has turned off DMs or shares no server with it."),
        50013: Rule("rejected", _NO_ACCESS),
    },
    by_status={401: Rule("auth", BAD_TOKEN)},
)


class Api(JsonApi):
    def __init__(self, spec: ChannelSpec) -> None:
        self.token = spec.variable("DISCORD_BOT_TOKEN").removeprefix("Bot ")
        root, headers = spec.base_url("https://discord.com") + "/api/v10", {"Authorization": f"Bot {self.token}"}
        super().__init__("Discord", root, spec.config.env, _FAULTS, headers)
        self.client.headers["User-Agent"] = f"DiscordBot (famulus, {__version__})"

    async def get(self, path: str, **query: str | int) -> Any:
        return await self.call("GET", path, params=query)


_DISPATCH, _HEARTBEAT, _IDENTIFY, _RESUME, _RECONNECT, _INVALID_SESSION, _HEARTBEAT_ACK = 0, 1, 2, 6, 7, 9, 11
_INTENTS = 1 << 0 | 1 << 9 | 1 << 12 | 1 << 15  # guilds, their messages, DMs, message content
_FATAL = {4004: BAD_TOKEN, 4014: NO_INTENT}
_KEEP_SESSION = 4000  # closing with 1000 would end it
_SPARE_LOGINS = 10
_HELLO_SECONDS = 30


class Stream:
    """One session, over as many connections as it can be resumed on. A resumed one replays what was missed."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.events: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()
        self._url, self._session = "", ""
        self._sequence: int | None = None
        self._established = self._acknowledged = False

    async def run(self) -> NoReturn:
        self._url = await self._entrance()
        while True:
            began, self._established = time.monotonic(), False
            try:
                async with sockets.connect(self._api.client, f"{self._url}?v=10&encoding=json") as socket:
                    await self._converse(socket)
            except sockets.Closed as closed:
                if closed.code in _FATAL:
                    raise ChannelError("auth", _FATAL[closed.code]) from None
                if not self._established:
                    raise
            if not self._established:
                raise ChannelError("outage", "Discord ended the session.")
            await asyncio.sleep(began + 1 - time.monotonic())

    async def _entrance(self) -> str:
        """Discord resets the token of a bot that uses up its logins."""
        gateway = await self._api.get("/gateway/bot")
        if (limit := gateway["session_start_limit"])["remaining"] < _SPARE_LOGINS:
            wait = limit["reset_after"] / 1000
            raise ChannelError("rate", f"Today's logins are used up, for {wait / 3600:.1f} hours.", retry_after=wait)
        return str(gateway["url"])

    async def _converse(self, socket: AsyncWebSocketSession) -> None:
        interval = (await socket.receive_json(_HELLO_SECONDS))["d"]["heartbeat_interval"] / 1000
        await socket.send_json(self._greeting())
        due, self._acknowledged = time.monotonic() + interval / 2, True
        while True:
            with suppress(TimeoutError):
                if not await self._follow(socket, await socket.receive_json(max(0, due - time.monotonic()))):
                    break
            if time.monotonic() >= due:
                if not self._acknowledged:
                    break
                due, self._acknowledged = time.monotonic() + interval, False
                await socket.send_json({"op": _HEARTBEAT, "d": self._sequence})
        await socket.close(_KEEP_SESSION)

    def _greeting(self) -> dict[str, Any]:
        token = self._api.token
        if self._session:
            return {"op": _RESUME, "d": {"token": token, "session_id": self._session, "seq": self._sequence}}
        properties = {"os": sys.platform, "browser": "famulus", "device": "famulus"}
        return {"op": _IDENTIFY, "d": {"token": token, "intents": _INTENTS, "properties": properties}}

    async def _follow(self, socket: AsyncWebSocketSession, frame: dict[str, Any]) -> bool:
        """Whether this connection goes on."""
        op, data = frame["op"], frame.get("d")
        if op == _DISPATCH:
            self._sequence = frame["s"]
            if frame["t"] == "READY":
                self._session, self._url = frame["d"]["session_id"], frame["d"]["resume_gateway_url"]
            self._established |= frame["t"] in ("READY", "RESUMED")
            if frame["t"] in ("READY", "MESSAGE_CREATE", "MESSAGE_UPDATE", "INTERACTION_CREATE"):
                self.events.put_nowait((frame["t"], data))
        elif op == _HEARTBEAT:
            await socket.send_json({"op": _HEARTBEAT, "d": self._sequence})
        elif op == _HEARTBEAT_ACK:
            self._acknowledged = True
        elif op == _INVALID_SESSION and not data:
            self._established = False
        return op not in (_RECONNECT, _INVALID_SESSION)


# Passing on Discord's events, after what was missed since the last session.


_PAGE = 100
_REMEMBERED_DMS = 100
_FORUMS = (15, 16)  # their messages are in their threads
_SHOW, _NO_CHANGE, _ONLY_TO_THEM = 4, 6, 1 << 6


async def server_rooms(api: Api) -> list[Room]:
    rooms: list[object] = []
    for guild in await api.get("/users/@me/guilds"):
        rooms += await retry_rate_limited(partial(api.get, f"/guilds/{guild['id']}/channels")) or []
        threads = await retry_rate_limited(partial(api.get, f"/guilds/{guild['id']}/threads/active"))
        rooms += threads["threads"] if threads else []
    return msgspec.convert(rooms, list[Room])


async def remember_dm(state: HostState, chat: str) -> None:
    """A bot cannot list its DMs."""
    known = (await state.get("dms") or "").split()
    if known[:1] != [chat]:
        await state.put("dms", " ".join([chat, *(other for other in known if other != chat)][:_REMEMBERED_DMS]))


class Receiver:
    def __init__(self, api: Api, state: HostState, inbox: Inbox) -> None:
        self._api, self._state, self._inbox = api, state, inbox
        self._watermark, self._bot = Watermark(state), ""
        self._rooms: LRUCache[str, Room] = LRUCache(1000)
        self._own_roles: dict[str, str] = {}

    async def run(self, stream: Stream) -> NoReturn:
        since = await self._watermark.since()
        while True:
            kind, data = await stream.events.get()
            if kind == "READY":
                self._bot = data["user"]["id"]
                self._inbox.connected(f"@{data['user']['username']}")
                await self._catch_up(since)
            elif kind == "INTERACTION_CREATE":
                await self._interact(data)
            elif kind == "MESSAGE_UPDATE":  # without the time of an edit, it is only a link's preview or a pin
                if data.get("edited_timestamp") and (message := payloads.read(data, Message)):
                    await self._take(message, edited=True)
            elif message := payloads.read(data, Message):
                await self._take(message)
                await self._watermark.passed(time_of(message.id))

    async def _catch_up(self, since: float) -> None:
        rooms, start = await server_rooms(self._api), snowflake_at(since - EDITS_REACH)
        self._rooms.update({room.id: room for room in rooms})
        active = [r.id for r in rooms if int(r.last_message_id or 0) > start and r.type not in _FORUMS]
        for chat in (*(await self._state.get("dms") or "").split(), *active):
            after, read = start, partial(self._api.get, f"/channels/{chat}/messages", limit=_PAGE)
            while page := await retry_rate_limited(partial(read, after=after)):
                for data in sorted(page, key=lambda data: int(data["id"])):
                    after = int(data["id"])
                    message = payloads.read(data, Message)
                    if message and max(time_of(message.id), message.edited_at) >= since:
                        await self._take(message)
                if len(page) < _PAGE:
                    break

    async def _take(self, message: Message, *, edited: bool = False) -> None:
        if message.author.id == self._bot or not (room := await self._room(message.channel_id)):
            return
        role = await self._own_role(room.guild_id) if room.guild_id and message.mention_roles else ""
        incoming = message.incoming(room, self._bot, role)
        if incoming and edited:
            incoming = notes.edit_of(incoming, incoming.edited)
        if incoming:
            if room.direct:
                await remember_dm(self._state, room.id)
            await self._inbox.receive(incoming)

    async def _interact(self, data: object) -> None:
        if not (interaction := payloads.read(data, Interaction)) or not (incoming := interaction.incoming()):
            return
        await self._inbox.receive(incoming)
        receipt = {"content": incoming.text[:100], "flags": _ONLY_TO_THEM, "allowed_mentions": {"parse": []}}
        answer = {"type": _SHOW, "data": receipt} if interaction.type == COMMAND else {"type": _NO_CHANGE}
        with suppress(ChannelError):  # this only stops the spinner, and fails after three seconds
            await self._api.call("POST", f"/interactions/{interaction.id}/{interaction.token}/callback", json=answer)

    async def _room(self, id: str) -> Room | None:
        if id not in self._rooms and (data := await retry_rate_limited(partial(self._api.get, f"/channels/{id}"))):
            self._rooms[id] = msgspec.convert(data, Room)
        return self._rooms.get(id)

    async def _own_role(self, guild: str) -> str:
        if guild not in self._own_roles:
            roles = await retry_rate_limited(partial(self._api.get, f"/guilds/{guild}/roles")) or ()
            own = (role["id"] for role in roles if role.get("tags", {}).get("bot_id") == self._bot)
            self._own_roles[guild] = next(own, "")
        return self._own_roles[guild]


# View channels, send messages, attach files, read history, send in threads, send voice messages.
PERMISSIONS = 1 << 10 | 1 << 11 | 1 << 15 | 1 << 16 | 1 << 38 | 1 << 46
_READS_CONTENT = 1 << 18 | 1 << 19
# A preview makes Discord fetch a URL that the model wrote, which could carry private text away unseen.
_NO_PREVIEWS = 1 << 2
_UNKNOWN_CHANNEL = "Unknown Channel"
_ARGUMENTS = {"type": 3, "name": "text", "description": "What follows the command"}
_COMMANDS = [
    {"name": name, "description": text, "options": [_ARGUMENTS], "integration_types": [0], "contexts": [0, 1]}
    for name, text in MENU.items()
]


class Discord(Channel):
    dialect = replace(MARKDOWN, styles={**MARKDOWN.styles, "pre": short_fence})

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._api = Api(spec)

    async def prepare(self, show: Callable[[str], None]) -> None:
        id = (await self._api.get("/applications/@me"))["id"]
        query = f"client_id={id}&scope=bot+applications.commands&permissions={PERMISSIONS}"
        show(f"Invite the bot to your server: https://discord.com/oauth2/authorize?{query}")

    async def check(self) -> str:
        return f"@{(await self._application())['name']}"

    async def _application(self) -> Json:
        application: Json = await self._api.get("/applications/@me")
        if not application["flags"] & _READS_CONTENT:
            raise ChannelError("auth", NO_INTENT)
        return application

    async def run(self, inbox: Inbox) -> None:
        id = (await self._application())["id"]
        with suppress(ChannelError):  # typed commands work without the menu
            await self._api.call("PUT", f"/applications/{id}/commands", json=_COMMANDS)
        stream = Stream(self._api)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(Receiver(self._api, self.spec.state, inbox).run(stream))
            tasks.create_task(stream.run())

    async def send(self, post: Post) -> str:
        body = _appearance(post)
        if post.key:  # Discord drops a repeat, but only within a few minutes
            body |= {"nonce": post.key[:25], "enforce_nonce": True}
        if post.reply_to.isdecimal() and not post.part:
            body["message_reference"] = {"message_id": post.reply_to, "fail_if_not_exists": False}
        try:
            return await self._post(_path(post.to), body, post.file)
        except ChannelError as error:
            if _UNKNOWN_CHANNEL not in str(error) or post.to.thread or post.reply_to:
                raise
        # A person's id stands for their DM.
        dm = (await self._api.call("POST", "/users/@me/channels", json={"recipient_id": post.to.chat}))["id"]
        await remember_dm(self.spec.state, dm)
        return await self._post(f"/channels/{dm}", body, post.file)

    async def _post(self, channel: str, body: Json, file: Attachment | None) -> str:
        path = f"{channel}/messages"
        if not file:
            return str((await self._api.call("POST", path, json=body))["id"])
        upload = await upload_of(file)
        attachment = {"id": "0", "filename": upload.name}
        if seconds := opus_seconds(upload.data):
            level = base64.b64encode(b"\x80" * 64).decode()  # the true waveform would take a decoder
            voice = {"flags": VOICE_FLAG, "attachments": [attachment | {"duration_secs": seconds, "waveform": level}]}
            try:
                return await self._upload(path, body | voice, upload)
            except ChannelError as error:
                if error.fault != "rejected":  # a server may forbid voice messages
                    raise
        return await self._upload(path, body | {"attachments": [attachment]}, upload)

    async def _upload(self, path: str, body: Json, file: Upload) -> str:
        sent = await self._api.call("POST", path, data={"payload_json": json.dumps(body)}, files={"files[0]": file})
        return str(sent["id"])

    async def edit(self, message_id: str, post: Post) -> None:
        await self._api.call("PATCH", f"{_path(post.to)}/messages/{message_id}", json=_appearance(post))

    async def typing(self, to: Address) -> None:
        await self._api.call("POST", f"{_path(to)}/typing")

    def fetch(self, media: Media) -> AsyncIterator[bytes]:
        return self._api.download(media.ref)

    async def locate(self, chat: str) -> str:
        if not chat.startswith("#"):
            return chat
        texts = (room for room in await server_rooms(self._api) if room.type in (0, 5))
        if len(found := [room.id for room in texts if room.name == chat[1:].lower()]) != 1:
            raise ChannelError("rejected", f"The bot sees {len(found)} channels called {chat}. Use the channel's id.")
        return found[0]

    async def aclose(self) -> None:
        await self._api.aclose()


def _path(to: Address) -> str:
    if not (id := to.thread or to.chat).isdecimal():
        raise ChannelError("rejected", f"'{id}' is not the id of a channel or a thread.")
    return f"/channels/{id}"


def _appearance(post: Post) -> Json:
    buttons = [{"type": 2, "style": 2, "label": button.label, "custom_id": button.data} for button in post.buttons]
    return {
        "content": post.text,
        "flags": _NO_PREVIEWS,
        "allowed_mentions": {"parse": [], "replied_user": False},
        "components": [{"type": 1, "components": buttons[at : at + 5]} for at in range(0, len(buttons), 5)],
    }
