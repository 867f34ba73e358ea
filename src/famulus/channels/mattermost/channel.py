"""Mattermost's adapter. Its maker has no Python SDK."""

import hmac
import itertools
import re
from collections.abc import AsyncIterator
from contextlib import nullcontext
from functools import partial
from typing import Any, NoReturn

from cachetools import LRUCache
from httpx2.websockets import AsyncWebSocketSession
from msgspec import Struct

from famulus.channels import notes, payloads, sockets
from famulus.channels.backlog import EDITS_REACH, Watermark, retry_rate_limited
from famulus.channels.commands import from_bang
from famulus.channels.dialects import MARKDOWN
from famulus.channels.files import upload_of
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
from famulus.core.people import Address
from famulus.support.api import Faults, Json, JsonApi, Rule

# Mattermost's buttons. Its callbacks are unsigned, so each button carries our signature, unseen by people.


class _Context(Struct, frozen=True):
    thread: str
    data: str
    signature: str


class _Press(Struct, frozen=True):
    user_id: str
    channel_id: str
    post_id: str
    trigger_id: str
    context: _Context


def attachments(secret: str, url: str, post: Post) -> list[dict[str, Any]]:
    chat, thread, actions = post.to.chat, post.to.thread, []
    for number, button in enumerate(post.buttons):
        context = {"thread": thread, "data": button.data, "signature": _sign(secret, chat, thread, button.data)}
        integration = {"url": url, "context": context}
        actions.append({"id": f"choice{number}", "type": "button", "name": button.label, "integration": integration})
    return [{"actions": actions}]


async def handle(secret: str, inbox: Inbox, callback: Callback) -> CallbackReply:
    if not (press := payloads.read(callback.body, _Press)):
        return CallbackReply(400)
    chat, context = press.channel_id, press.context
    if not hmac.compare_digest(context.signature.encode(), _sign(secret, chat, context.thread, context.data).encode()):
        return CallbackReply(403)
    # A press does not say whether the channel is a DM, and its answer is the same either way.
    await inbox.receive(
        Incoming(
            press.trigger_id,
            chat,
            press.user_id,
            thread=context.thread,
            direct=False,
            reply_to=press.post_id,
            button=context.data,
        )
    )
    return CallbackReply(200, b"{}", "application/json")


def _sign(secret: str, *fields: str) -> str:
    return hmac.digest(secret.encode(), repr(fields).encode(), "sha256").hex()


_BAD_TOKEN = "Mattermost refuses MATTERMOST_TOKEN. Make a new one under Integrations, Bot Accounts."
_FAULTS = Faults(
    by_status={401: Rule("auth", _BAD_TOKEN)},
    wrong_address="No Mattermost server answers at MATTERMOST_URL. Give it without a team.",
)


class Api(JsonApi):
    def __init__(self, spec: ChannelSpec) -> None:
        server, token = spec.base_url(spec.variable("MATTERMOST_URL")), spec.variable("MATTERMOST_TOKEN")
        root = (server if "://" in server else f"https://{server}").removesuffix("/api/v4") + "/api/v4"
        super().__init__("Mattermost", root, spec.config.env, _FAULTS, {"Authorization": f"Bearer {token}"})

    async def read(self, path: str, **query: int) -> Any:
        """None for what the bot may not read."""
        return await retry_rate_limited(partial(self.call, "GET", path, params=query))


# Passing on Mattermost's posts, after those that were missed since the last connection.


_PAGE = 200
_DIRECT = "D"


class File(Struct, frozen=True):
    id: str
    name: str = ""
    mime_type: str = ""
    size: int = 0


class Metadata(Struct, frozen=True):
    files: tuple[File, ...] | None = None
    embeds: tuple[Json, ...] | None = None


class Message(Struct, frozen=True):
    id: str
    channel_id: str
    user_id: str
    create_at: int
    edit_at: int = 0
    message: str = ""
    root_id: str = ""
    type: str = ""
    props: dict[str, Any] | None = None
    metadata: Metadata | None = None

    @property
    def automatic(self) -> bool:
        """A webhook posts under the id of the person who made it, who may be the owner."""
        return any(f"from_{source}" in (self.props or ()) for source in ("bot", "webhook", "plugin", "oauth_app"))

    @property
    def cards(self) -> str:
        """The words of the attachments that integrations post."""
        cards = (self.props or {}).get("attachments")
        cards = [card for card in cards if isinstance(card, dict)] if isinstance(cards, list) else []
        return notes.lines(*(str(card.get(part) or "") for card in cards for part in ("pretext", "title", "text")))

    @property
    def shared(self) -> "Message | None":
        """A forward is a link to a post, which the server attaches."""
        for embed in (self.metadata.embeds if self.metadata else None) or ():
            match embed:
                case {"type": "permalink", "data": {"post": post}}:
                    return payloads.read(post, Message)
        return None

    @property
    def media(self) -> tuple[Media, ...]:
        files = (self.metadata.files if self.metadata else None) or ()
        return tuple(Media(f.id, f.name, f.mime_type, f.size, f.mime_type.startswith("audio/")) for f in files)


class Receiver:
    def __init__(self, api: Api, inbox: Inbox, watermark: Watermark, bot_id: str, bot_name: str) -> None:
        self._api, self._inbox, self._watermark, self._bot = api, inbox, watermark, bot_id
        self._handle = rf"(?ai:(?<![\w@])@{re.escape(bot_name)}(?![.-]*\w))"
        self._people: LRUCache[str, dict[str, Any]] = LRUCache(1000)
        self._direct: set[str] = set()

    async def listen(self, socket: AsyncWebSocketSession) -> NoReturn:
        while True:
            match await socket.receive_json():
                case {"event": "posted", "data": {"post": post, "channel_type": kind}}:
                    if message := payloads.read(post, Message):
                        if kind == _DIRECT:
                            self._direct.add(message.channel_id)
                        await self._take(message)
                        await self._watermark.passed(message.create_at / 1000)
                case {"event": "post_edited", "data": {"post": post}}:  # which is also sent for a pin
                    if (message := payloads.read(post, Message)) and message.edit_at:
                        await self._take(message, edited=True)

    async def catch_up(self, since: float) -> None:
        gap, start = int(since * 1000), int((since - EDITS_REACH) * 1000)
        for channel in await self._api.read("/users/me/channels") or ():
            if channel["type"] == _DIRECT:
                self._direct.add(channel["id"])
            if channel["last_post_at"] >= start:
                for message in await self._posts_from(channel["id"], start):
                    if max(message.create_at, message.edit_at) >= gap:
                        await self._take(message)

    async def _posts_from(self, channel: str, start: int) -> list[Message]:
        """By pages, newest first, because asking with `since` gives at most 1,000."""
        found: list[Message] = []
        for number in itertools.count():
            page = await self._api.read(f"/channels/{channel}/posts", page=number, per_page=_PAGE)
            new = [post for id in page["order"] if (post := page["posts"][id])["create_at"] >= start] if page else []
            found += filter(None, (payloads.read(post, Message) for post in new))
            if len(new) < _PAGE:
                break
        return found[::-1]

    async def _take(self, message: Message, *, edited: bool = False) -> None:
        if message.user_id == self._bot or message.type.startswith("system_"):
            return
        direct, shared = message.channel_id in self._direct, message.shared
        mentioned, thread = bool(re.search(self._handle, message.message)), message.root_id
        text = re.sub(rf"^\s*{self._handle}[\s,:]*", "", message.message) or message.message
        if mentioned or thread or direct:
            text = from_bang(text)
        if mentioned and not (thread or direct or text.startswith("/")):
            thread = message.id  # the answer starts a thread
        text, media = notes.lines(text, message.cards), message.media
        if shared:
            author = _name(await self._person(shared.user_id))
            text, media = notes.lines(text, notes.forwarded(shared.message, author)), media + shared.media
        person = await self._person(message.user_id)
        incoming = Incoming(
            message.id,
            message.channel_id,
            message.user_id,
            text if text or media else notes.unreadable(message.type),
            _name(person),
            thread,
            direct=direct,
            mentioned=mentioned,
            from_bot=message.automatic or person.get("is_bot", False),
            media=media,
            untrusted=bool(shared),
            edited=str(message.edit_at or ""),
        )
        if news := notes.edit_of(incoming, message.edit_at) if edited else incoming:
            await self._inbox.receive(news)

    async def _person(self, id: str) -> Json:
        if id not in self._people:
            self._people[id] = await self._api.read(f"/users/{id}") or {}
        return self._people[id]


def _name(person: Json) -> str:
    return f"{person.get('first_name', '')} {person.get('last_name', '')}".strip() or str(person.get("username", ""))


_HELLO_SECONDS = 30
# A preview makes the server fetch a URL that the model wrote, which could carry private text away unseen.
_NO_PREVIEWS = {"unsafe_links": "true"}


class Mattermost(Channel):
    dialect = MARKDOWN

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._api, self._secret = Api(spec), spec.variable("MATTERMOST_TOKEN")
        self._presses_at = ""

    async def check(self) -> str:
        return f"@{(await self._api.call('GET', '/users/me'))['username']}"

    async def run(self, inbox: Inbox) -> None:
        me, watermark = await self._api.call("GET", "/users/me"), Watermark(self.spec.state)
        receiver, since = Receiver(self._api, inbox, watermark, me["id"], me["username"]), await watermark.since()
        reachable = self.spec.config.settings.gateway.callback_url
        presses = inbox.callbacks(partial(handle, self._secret, inbox)) if reachable else nullcontext("")
        async with (
            presses as self._presses_at,
            sockets.connect(self._api.client, f"{self._api.root}/websocket", headers=self._api.headers) as socket,
        ):
            await socket.receive_json(_HELLO_SECONDS)
            inbox.connected(f"@{me['username']}")
            await receiver.catch_up(since)
            await receiver.listen(socket)

    async def send(self, post: Post) -> str:
        body = {"channel_id": post.to.chat, "root_id": post.to.thread, **self._appearance(post)}
        body["pending_post_id"] = post.key  # the server drops a repeat, but only for a short while
        if post.file:
            file = await upload_of(post.file)
            stored = await self._api.call("POST", "/files", data={"channel_id": post.to.chat}, files={"files": file})
            body["file_ids"] = [stored["file_infos"][0]["id"]]
        return str((await self._api.call("POST", "/posts", json=body))["id"])

    async def edit(self, message_id: str, post: Post) -> None:
        await self._api.call("PUT", f"/posts/{message_id}/patch", json=self._appearance(post))

    def _appearance(self, post: Post) -> dict[str, Any]:
        """An edit replaces all props, so those that the server would add are given too."""
        props: dict[str, Any] = {**_NO_PREVIEWS, "from_bot": "true"}
        if post.buttons and self._presses_at:
            props["attachments"] = attachments(self._secret, self._presses_at, post)
        return {"message": post.text, "props": props}

    async def typing(self, to: Address) -> None:
        await self._api.call("POST", "/users/me/typing", json={"channel_id": to.chat, "parent_id": to.thread})

    def fetch(self, media: Media) -> AsyncIterator[bytes]:
        return self._api.download(f"/files/{media.ref}")

    async def locate(self, chat: str) -> str:
        name = chat[1:].lower()
        if chat.startswith("@"):
            pair = [(await self._api.call("GET", f"/users/{who}"))["id"] for who in ("me", f"username/{name}")]
            return str((await self._api.call("POST", "/channels/direct", json=pair))["id"])
        if not chat.startswith("#"):
            return chat
        channels = await self._api.call("GET", "/users/me/channels")
        if len(found := [str(channel["id"]) for channel in channels if channel["name"] == name]) != 1:
            raise ChannelError("rejected", f"The bot is in {len(found)} channels called {chat}. Use the channel's id.")
        return found[0]

    async def aclose(self) -> None:
        await self._api.aclose()
