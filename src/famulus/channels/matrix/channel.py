"""Matrix's adapter."""

import asyncio
import hashlib
import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp
import msgspec
import nio
from msgspec import Struct
from msgspec.structs import replace
from nio.crypto.attachments import decrypt_attachment, encrypt_attachment
from nio.store import SqliteStore

from famulus.channels.dialects import HTML_PAGE
from famulus.channels.files import upload_of
from famulus.channels.matrix import events
from famulus.channels.matrix.events import BOT_MARK, VOICE, File
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Inbox, Media, Post
from famulus.core.host import HostState
from famulus.core.messages import Attachment
from famulus.core.people import Address
from famulus.support.api import Faults, Json, JsonApi, Rule, fault_of
from famulus.support.http import proxy_for, tls_context
from famulus.support.text import one_line

logger = logging.getLogger(__name__)

CLIENT = "/_matrix/client/v3"


class Login(Struct, frozen=True):
    user_id: str
    access_token: str
    device_id: str = ""


_FAULTS = Faults(
    reason=("error",),
    wait="retry_after_ms",
    wait_unit=0.001,
    by_status={401: Rule("auth", "It refuses the access token.")},
    wrong_address="Is MATRIX_HOMESERVER the client API's address?",
)


class Account(JsonApi):
    def __init__(self, spec: ChannelSpec) -> None:
        address = spec.variable("MATRIX_HOMESERVER")
        origin = spec.base_url(address if "://" in address else f"https://{address}")
        super().__init__("The homeserver", origin, spec.config.env, _FAULTS)
        self._spec = spec
        self._key = f"login {origin} {spec.variable('MATRIX_USER_ID')}"

    async def log_in(self) -> Login:
        """A password is used once. Each use would make a new device, which cannot read what the last one could."""
        if token := self._spec.variable("MATRIX_ACCESS_TOKEN"):
            return await self._resume(token)
        if token := await self._spec.state.get(self._key) or "":
            try:
                return await self._resume(token)
            except ChannelError as error:
                if error.fault != "auth":
                    raise
        user, password = self._spec.variable("MATRIX_USER_ID"), self._spec.variable("MATRIX_PASSWORD")
        if not (user and password):
            raise ChannelError("auth", "Matrix needs MATRIX_USER_ID and MATRIX_PASSWORD, or MATRIX_ACCESS_TOKEN.")
        body = {"type": "m.login.password", "identifier": {"type": "m.id.user", "user": user}, "password": password}
        try:
            answer = await self.call("POST", f"{CLIENT}/login", json=body | {"initial_device_display_name": "Famulus"})
        except ChannelError as error:
            if error.fault != "rejected":
                raise
            raise ChannelError("auth", f"Check MATRIX_USER_ID and MATRIX_PASSWORD. {error}") from None
        await self._spec.state.put(self._key, answer["access_token"])
        return await self._resume(answer["access_token"])

    async def _resume(self, token: str) -> Login:
        self.headers["Authorization"] = f"Bearer {quote(token, safe='/+=')}"
        return msgspec.convert(await self.call("GET", f"{CLIENT}/account/whoami") | {"access_token": token}, Login)

    async def forget(self) -> None:
        await self._spec.state.delete(self._key)

    async def has_keys(self, login: Login) -> bool:
        found = await self.call("POST", f"{CLIENT}/keys/query", json={"device_keys": {login.user_id: []}})
        return login.device_id in found.get("device_keys", {}).get(login.user_id, {})

    async def upload(self, data: bytes, media_type: str) -> str:
        options = {"content": data, "headers": {"Content-Type": media_type}, "timeout": 240}
        return str((await self.call("POST", "/_matrix/media/v3/upload", **options))["content_uri"])

    def content(self, uri: str) -> AsyncIterator[bytes]:
        server, _, id = uri.removeprefix("mxc://").partition("/")
        if not (server.strip(".") and id.strip(".")):
            raise ChannelError("rejected", "The file has no address.")
        path = f"/_matrix/client/v1/media/download/{quote(server, safe='')}/{quote(id, safe='')}"
        return self.download(path, follow_redirects=True)


_PATIENCE = 240


async def call(request: Awaitable[Any]) -> Any:
    try:
        async with asyncio.timeout(_PATIENCE):
            response = await request
    except (aiohttp.ClientError, TimeoutError) as error:  # every call may be repeated, so none is unsure
        raise ChannelError("outage", f"No answer from the homeserver: {str(error) or 'timed out'}.") from None
    if isinstance(response, nio.ErrorResponse):
        status = response.transport_response.status
        fault = fault_of(status) if 400 <= status < 500 else "outage"
        pause = (response.retry_after_ms or 0) / 1000
        raise ChannelError(fault, f"The homeserver answered {status}: {response.message}", retry_after=pause)
    return response


class Device:
    def __init__(self, spec: ChannelSpec, origin: str, login: Login) -> None:
        if not login.device_id:
            raise ChannelError("auth", "MATRIX_ACCESS_TOKEN belongs to no device. Use MATRIX_PASSWORD instead.")
        env, folder = spec.config.env, spec.config.home.root / "platforms" / "matrix"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.name = hashlib.sha256(f"{login.user_id} {login.device_id}".encode()).hexdigest()[:16]
        # Trying again is the gateway's business.
        config = nio.AsyncClientConfig(SqliteStore, store_name=f"{self.name}.db", max_limit_exceeded=0, max_timeouts=0)
        self.client = nio.AsyncClient(
            origin, store_path=str(folder), config=config, ssl=tls_context(env), proxy=proxy_for(origin, env)
        )
        self.client.restore_login(login.user_id, login.device_id, login.access_token)
        self._keys = asyncio.Lock()

    @property
    def is_new(self) -> bool:
        return not self.client.olm.account.shared

    async def tend_keys(self) -> None:
        client = self.client
        async with self._keys:
            if client.should_upload_keys:
                await call(client.keys_upload())
            if client.should_query_keys:
                await call(client.keys_query())
            if client.should_claim_keys:
                await call(client.keys_claim(client.get_users_for_key_claiming()))
            await call(client.send_to_device_messages())

    def room(self, id: str) -> nio.MatrixRoom:
        if id not in self.client.rooms:
            raise ChannelError("rejected", f"The bot is not in the room {id}. Invite it.")
        return self.client.rooms[id]

    async def send(self, room_id: str, content: dict[str, Any], key: str) -> str:
        client, room = self.client, self.room(room_id)
        async with self._keys:
            # The library goes on after these have failed, and then encrypts for nobody.
            if room.encrypted and not room.members_synced:
                await call(client.joined_members(room_id))
            if room.encrypted and client.should_query_keys:
                await call(client.keys_query())
            if room.encrypted and (missing := client.get_missing_sessions(room_id)):
                await call(client.keys_claim(missing))
            client.sharing_session.pop(room_id, None)  # left by a failure, and waited on for ever
            sending = client.room_send(room_id, "m.room.message", content, key, ignore_unverified_devices=True)
            return str((await call(sending)).event_id)

    async def aclose(self) -> None:
        await self.client.close()
        self.client.store.database.close()


KEY_SECONDS = 60
"""How long a message waits for its key, which may travel more slowly."""
_POLL_MILLISECONDS = 30_000
_PAGE, _PAGES = 100, 20
_NOTHING = {"not_types": ["*"]}
_FILTER = {
    "presence": _NOTHING,
    "account_data": _NOTHING,
    "room": {"ephemeral": _NOTHING, "account_data": _NOTHING, "timeline": {"limit": 30}},
}


class _Locked(NamedTuple):
    until: float
    room: str
    source: dict[str, Any]


class Receiver:
    def __init__(self, device: Device, state: HostState, inbox: Inbox) -> None:
        self._device, self._client, self._state, self._inbox = device, device.client, state, inbox
        self._key = f"position {device.name}"
        self._since = ""
        self._locked: list[_Locked] = []
        self._direct: set[str] = set()
        self._client.add_event_callback(self._note_invitation, nio.InviteMemberEvent)

    def _note_invitation(self, room: nio.MatrixRoom, event: nio.InviteMemberEvent) -> None:
        if event.state_key == self._client.user_id and event.content.get("is_direct"):
            self._direct.add(room.room_id)

    async def run(self) -> None:
        if saved := await self._state.get(self._key):
            self._since, self._locked = msgspec.json.decode(saved, type=tuple[str, list[_Locked]])
        # The library keeps the rooms' members in memory only, so it is told everything once.
        await self._take(await call(self._client.sync(0, _FILTER, self._since or None, full_state=True)))
        self._inbox.connected(self._client.user_id)
        while True:
            await self._take(await call(self._client.sync(_POLL_MILLISECONDS, _FILTER, self._since)))

    async def _take(self, batch: nio.SyncResponse) -> None:
        await self._device.tend_keys()
        for room_id in batch.rooms.leave:
            if room_id not in batch.rooms.invite:
                self._client.invited_rooms.pop(room_id, None)
            if room_id not in batch.rooms.join:
                self._client.rooms.pop(room_id, None)
        waiting, self._locked = self._locked, []
        for until, room_id, source in waiting:
            event = nio.Event.parse_event(source)
            event.room_id = room_id
            with suppress(nio.EncryptionError):
                event = self._client.decrypt_event(event)
            await self._pass_on(room_id, event, until)
        for room_id, joined in batch.rooms.join.items() if self._since else ():
            for event in await self._news(room_id, joined.timeline):
                await self._pass_on(room_id, event, time.time() + KEY_SECONDS)
        await self._accept_invitations()
        if batch.next_batch != self._since or self._locked != waiting:
            self._since = batch.next_batch
            await self._state.put(self._key, msgspec.json.encode((self._since, self._locked)).decode())

    async def _news(self, room_id: str, timeline: nio.Timeline) -> list[nio.Event]:
        """A sync holds only the last few events of each room. The gap before them is fetched."""
        newest_first, start = timeline.events[::-1], timeline.limited and timeline.prev_batch
        for _ in range(_PAGES):
            if not start or any(events.brings_in(event, self._client.user_id) for event in newest_first):
                break
            try:
                page = await call(self._client.room_messages(room_id, start, self._since, limit=_PAGE))
            except ChannelError as error:
                if error.fault != "rejected":
                    raise
                break
            newest_first, start = newest_first + page.chunk, page.chunk and page.end
        else:
            logger.warning("Only the last %d events that were missed in %s are read.", _PAGE * _PAGES, room_id)
        return list(takewhile(lambda event: not events.brings_in(event, self._client.user_id), newest_first))[::-1]

    async def _pass_on(self, room_id: str, event: nio.Event, patience: float) -> None:
        if not (room := self._client.rooms.get(room_id)) or not (message := events.read(event, room)):
            return
        admitted = await self._inbox.admits(message.user)
        if admitted and isinstance(event, nio.MegolmEvent) and time.time() < patience:
            self._locked.append(_Locked(patience, room_id, event.source))
            return
        if admitted and message.reply_to:
            parent = await self._event(room_id, message.reply_to)
            message = replace(message, quoted=str(getattr(parent, "body", "")))
            if parent and (original := events.read(parent, room)):
                author = "" if original.user == message.user else f"{original.user_name or original.user}: "
                files = tuple(replace(file, voice=False) for file in original.media)
                message = replace(message, quoted=author + original.text, media=message.media or files)
        if admitted and (edited := events.edited_by(event)):  # an edit does not name its thread
            parent = await self._event(room_id, edited)
            if parent and (original := events.read(parent, room)):
                message = replace(message, thread=original.thread)
        await self._inbox.receive(message)

    async def _event(self, room_id: str, event_id: str) -> nio.Event | None:
        with suppress(ChannelError):
            return (await call(self._client.room_get_event(room_id, event_id))).event
        return None

    async def _accept_invitations(self) -> None:
        """Anyone may start a direct chat, where they get a pairing code. Only those who are let in can add a group."""
        for room_id, room in list(self._client.invited_rooms.items()):
            if room_id in self._direct or (room.inviter and await self._inbox.admits(room.inviter)):
                try:
                    await call(self._client.join(room_id))
                except ChannelError as error:
                    logger.warning("Could not join %s: %s", room_id, error)
                    if error.fault != "rejected":
                        continue
                self._client.invited_rooms.pop(room_id, None)
                self._direct.discard(room_id)


# An empty list of mentions overrides whatever names the text holds.
_QUIET = {"m.mentions": {}, BOT_MARK: True}
_TYPING_MILLISECONDS = 8000


class Matrix(Channel):
    dialect = HTML_PAGE

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._account = Account(spec)
        self._opened: Device | None = None

    @property
    def _device(self) -> Device:
        if not self._opened:
            raise ChannelError("outage", "Matrix is not connected.")
        return self._opened

    async def check(self) -> str:
        login = await self._account.log_in()
        self._opened = Device(self.spec, self._account.root, login)
        if self._device.is_new and await self._account.has_keys(login):
            if not self.spec.variable("MATRIX_ACCESS_TOKEN"):  # the keys were deleted, so it needs a new device
                await self._account.forget()
                raise ChannelError("outage", "The keys of the bot's Matrix device are gone. It will log in anew.")
            advice = "Remove it, and set MATRIX_USER_ID and MATRIX_PASSWORD."
            raise ChannelError("auth", f"Another app holds the encryption keys of MATRIX_ACCESS_TOKEN. {advice}")
        return login.user_id

    async def run(self, inbox: Inbox) -> None:
        await self.check()
        await Receiver(self._device, self.spec.state, inbox).run()

    async def send(self, post: Post) -> str:
        content = await self._upload(post.file, post.to.chat) if post.file else _text(post)
        if thread := post.to.thread:
            fallback = {"is_falling_back": True, "m.in_reply_to": {"event_id": post.reply_to or thread}}
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": thread, **fallback}
        elif post.reply_to and not post.part and len(self._device.room(post.to.chat).users) > 2:
            content["m.relates_to"] = {"m.in_reply_to": {"event_id": post.reply_to}}
        return await self._device.send(post.to.chat, content | _QUIET, post.key or os.urandom(16).hex())

    async def edit(self, message_id: str, post: Post) -> None:
        content = {
            "msgtype": "m.text",
            "body": f"* {one_line(post.plain, 200)}",
            "m.new_content": _text(post) | _QUIET,
            "m.relates_to": {"rel_type": "m.replace", "event_id": message_id},
        }
        await self._device.send(post.to.chat, content | _QUIET, os.urandom(16).hex())

    async def _upload(self, file: Attachment, room: str) -> Json:
        (name, data, _), kind = await upload_of(file), file.media_type.partition("/")[0]
        content: Json = {
            "msgtype": f"m.{kind}" if kind in ("image", "audio", "video") else "m.file",
            "body": name,
            "info": {"mimetype": file.media_type, "size": len(data)},
        }
        if file.media_type == "audio/ogg":
            content |= {VOICE: {}, "org.matrix.msc1767.audio": {}}
        if not self._device.room(room).encrypted:
            return content | {"url": await self._account.upload(data, file.media_type)}
        sealed, keys = await asyncio.to_thread(encrypt_attachment, data)
        return content | {"file": keys | {"url": await self._account.upload(sealed, "application/octet-stream")}}

    async def fetch(self, media: Media) -> AsyncIterator[bytes]:
        file, data = msgspec.json.decode(media.ref, type=File), bytearray()
        async for chunk in self._account.content(file.url):
            data += chunk
            if len(data) > self.spec.manifest.limits.download_bytes:
                yield bytes(data)  # for the caller to refuse
        if not file.key:
            yield bytes(data)
            return
        try:
            yield await asyncio.to_thread(decrypt_attachment, data, file.key.k, file.hashes["sha256"], file.iv)
        except (nio.EncryptionError, ValueError, KeyError):
            raise ChannelError("rejected", "It could not be decrypted.") from None

    async def typing(self, to: Address) -> None:
        await call(self._device.client.room_typing(to.chat, timeout=_TYPING_MILLISECONDS))

    async def locate(self, chat: str) -> str:
        if not chat.startswith("#"):
            return chat
        return str((await self._account.call("GET", f"{CLIENT}/directory/room/{quote(chat, safe='')}"))["room_id"])

    async def aclose(self) -> None:
        await self._account.aclose()
        if self._opened:
            await self._opened.aclose()


def _text(post: Post) -> Json:
    styled = {"format": "org.matrix.custom.html", "formatted_body": post.text}
    return {"msgtype": "m.text", "body": post.plain, **(styled if post.formatted and post.text != post.plain else {})}
