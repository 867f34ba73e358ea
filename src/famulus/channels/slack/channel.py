"""Slack's adapter. The socket is read here, because the SDK's client handles envelopes in no fixed order."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from cachetools import LRUCache
from httpx2.websockets import AsyncWebSocketSession
from msgspec import Struct
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.web.async_client import AsyncWebClient

from famulus.channels import notes, payloads, sockets
from famulus.channels.backlog import EDITS_REACH, Watermark, retry_rate_limited
from famulus.channels.commands import from_bang
from famulus.channels.dialects import bare_fence, escape_html, quote_lines
from famulus.channels.files import upload_of
from famulus.channels.slack import SCOPES
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Fault, Inbox, Incoming, Media, Post
from famulus.core.platforms import Dialect
from famulus.support.api import Faults, Json, JsonApi
from famulus.support.http import proxy_for

REINSTALL = "Add that under OAuth & Permissions, and install the app again."
_BAD_TOKEN = ("invalid_auth", "not_authed", "account_inactive", "token_revoked", "token_expired")
_FAULTS: dict[str, Fault] = {
    "invalid_blocks": "markup",
    "service_unavailable": "outage",
    **dict.fromkeys(("ratelimited", "rate_limited"), "rate"),
    **dict.fromkeys(("internal_error", "fatal_error", "request_timeout"), "unsure"),
}
_INVITE = " Send /invite @Famulus in that channel."
_ADVICE = {"not_in_channel": _INVITE, "channel_not_found": _INVITE}


class Api:
    def __init__(self, spec: ChannelSpec) -> None:
        self.origin = spec.base_url("https://slack.com")
        # The SDK's own retries could post twice unmarked.
        self.web = AsyncWebClient(spec.variable("SLACK_BOT_TOKEN"), f"{self.origin}/api/", 120, retry_handlers=[])
        self.web.proxy = proxy_for(self.origin, spec.config.env)

    async def get(self, method: str, **arguments: Any) -> Json | None:
        """None for what the bot may not read."""
        return await retry_rate_limited(partial(self._get, method, arguments))

    async def pages(self, method: str, key: str, **arguments: Any) -> AsyncIterator[list[Json]]:
        while page := await self.get(method, limit=200, **arguments):
            yield page[key]
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return
            arguments["cursor"] = cursor

    async def conversations(self) -> list[Json]:
        """Those that the bot is in."""
        kinds = "public_channel,private_channel,mpim,im"
        pages = self.pages("users.conversations", "channels", types=kinds, exclude_archived=True)
        return [conversation async for page in pages for conversation in page]

    async def _get(self, method: str, arguments: Json) -> Json:
        with errors():
            return dict((await self.web.api_call(method, http_verb="GET", params=arguments)).data)  # type: ignore[arg-type]


@contextmanager
def errors(token: str = "SLACK_BOT_TOKEN") -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        raise _refusal(error.response, token) from None
    except (aiohttp.ClientError, SlackClientError, TimeoutError) as error:
        fault: Fault = "outage" if isinstance(error, aiohttp.ClientConnectorError) else "unsure"
        raise ChannelError(fault, f"No answer from Slack: {str(error) or type(error).__name__}.") from None
    except ValueError:
        raise ChannelError("auth", f"{token} holds characters that no token has. Copy it again.") from None


def _refusal(response: Any, token: str) -> ChannelError:
    """The SDK gives aiohttp's response when the body is not JSON, and its own otherwise."""
    status = getattr(response, "status_code", None) or response.status
    answer = data if isinstance(data := getattr(response, "data", None), dict) else {}
    code = answer.get("error", "")
    if code in (*_BAD_TOKEN, "not_allowed_token_type"):
        return ChannelError("auth", f"Slack refuses {token} ({code}). Copy it again from the app's settings.")
    if code == "missing_scope":
        return ChannelError("auth", f"{token} lacks the scope {answer.get('needed')}. {REINSTALL}")
    fault = _FAULTS.get(code) or ("rate" if status == 429 else "rejected" if code and status < 500 else "unsure")
    wait = str(response.headers.get("Retry-After", ""))
    message = f"Slack answered {code or status}.{_ADVICE.get(code, '')}"
    return ChannelError(fault, message, retry_after=int(wait) if wait.isdecimal() else None)


def _link(text: str, url: str) -> str:
    """In angle brackets, `!channel` or `@U123` would be a ping."""
    if url.startswith(("https://", "http://", "mailto:")):
        return f"<{url.replace('|', '%7C')}|{text}>"
    return f"{text} ({url})"


MRKDWN = Dialect(
    {
        "bold": "*{text}*",
        "italic": "_{text}_",
        "strike": "~{text}~",
        "code": "`{text}`",
        "pre": bare_fence,
        "link": _link,
        "quote": quote_lines,
    },
    escape=escape_html,
    escape_code=escape_html,
    has_plain_mode=True,
)


def readable(text: str) -> str:
    """As the person typed it."""
    text = re.sub(r"<([^<>|]+)(?:\|([^<>]*))?>", lambda match: _unwrapped(match[1], match[2]), text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _unwrapped(target: str, label: str | None) -> str:
    if target[0] in "@#!":
        return target[0].replace("!", "@") + (label or target[1:]).lstrip("@")
    if not label:
        return target
    return label if re.sub(r"^\w+:(//)?", "", target) == label or target == label else f"{label} ({target})"


# Passing on what comes over Slack's socket, after what was missed since the last one.


_WRITTEN = ("", "file_share", "thread_broadcast", "me_message", "bot_message")  # unlike joins and the like
_NAMES_PER_MESSAGE = 20
_NOT_HERE = {"text": "I cannot write in this conversation. Invite me, or use our direct messages."}


class File(Struct, frozen=True):
    url_private_download: str = ""
    name: str | None = None
    mimetype: str = ""
    size: int = 0
    subtype: str = ""


class Attached(Struct, frozen=True):
    text: str = ""
    title: str = ""
    author_name: str | None = None
    is_share: bool = False
    from_url: str = ""
    """Set for a shared message, and for the preview of a link that the text already holds."""
    files: tuple[File, ...] = ()
    blocks: list[Json] = []

    def words(self) -> str:
        text = notes.lines(self.title, readable(self.text) or _words_in(self.blocks))
        if self.is_share:
            return notes.forwarded(text, self.author_name or "")
        return "" if self.from_url else text


def _words_in(block: Any) -> str:
    """What Block Kit shows, such as a pasted table or an app's message."""
    match block:
        case {"type": "table", "rows": rows}:
            return "\n".join(" | ".join(map(_words_in, row)) for row in rows)
        case {"type": "rich_text_section", "elements": parts}:
            return "".join(map(_words_in, parts))
        case {"text": str(text)} | {"url": str(text)}:
            return text
        case dict():
            return _words_in([block.get(part) for part in ("text", "fields", "elements")])
        case list():
            return notes.lines(*map(_words_in, block))
    return ""


class Edit(Struct, frozen=True):
    ts: str = ""


class Message(Struct, frozen=True):
    ts: str
    edited: Edit = Edit()
    text: str = ""
    user: str = ""
    bot_id: str | None = None
    subtype: str = ""
    thread_ts: str = ""
    files: tuple[File, ...] = ()
    attachments: tuple[Attached, ...] = ()
    blocks: list[Json] = []


class Receiver:
    def __init__(self, api: Api, inbox: Inbox, watermark: Watermark, bot: str) -> None:
        self._api, self._inbox, self._watermark, self._bot = api, inbox, watermark, bot
        self._names: LRUCache[str, str] = LRUCache(1000)
        self._direct: LRUCache[str, bool] = LRUCache(1000)

    async def listen(self, socket: AsyncWebSocketSession) -> None:
        """Until Slack asks for a new connection, as it does every few hours."""
        while (envelope := await socket.receive_json())["type"] != "disconnect":
            if id := envelope.get("envelope_id"):
                answer = await self._open(envelope["type"], envelope["payload"])
                await socket.send_json({"envelope_id": id, **({"payload": answer} if answer else {})})

    async def catch_up(self, since: float) -> None:
        for conversation in await self._api.conversations():
            chat = conversation["id"]
            self._direct[chat] = conversation.get("is_im", False)
            for data in sorted(await self._missed(chat, since), key=lambda data: float(data["ts"])):
                await self._take(chat, data)

    async def _missed(self, chat: str, since: float) -> list[Json]:
        """History leaves replies out, and the thread of a new reply may have begun long before."""
        found, start = [], since - EDITS_REACH
        async for page in self._api.pages("conversations.history", "messages", channel=chat):
            found += page
            if page and float(page[-1]["ts"]) <= start:
                break
        for root in [message["ts"] for message in found if float(message.get("latest_reply", 0)) > start]:
            replies = self._api.pages("conversations.replies", "messages", channel=chat, ts=root, oldest=f"{start:.6f}")
            found += [reply async for page in replies for reply in page if reply["ts"] != root]
        return [message for message in found if float(message.get("edited", message)["ts"]) > since]

    async def _open(self, kind: str, payload: Json) -> Json | None:
        """Returns what to acknowledge it with."""
        match kind, payload:
            case "events_api", {"event": {"type": "message", "channel": chat, "ts": ts, **rest} as event}:
                if "channel_type" in rest:
                    self._direct[chat] = rest["channel_type"] == "im"
                await self._take(chat, event)
                await self._watermark.passed(float(ts))
            case "slash_commands", {"channel_id": chat, "user_id": user, "trigger_id": id, "command": name}:
                if not (origin := await self._origin(chat, user)):
                    return _NOT_HERE
                words = readable(payload.get("text", "")).strip().lstrip("/!") or "help"
                await self._inbox.receive(Incoming(id, text=f"/{words}", **origin))
                return {"text": f"{name} {words.split()[0]}"}
            case "interactive", {
                "actions": [{"value": value, "action_ts": at}],
                "channel": {"id": chat},
                "user": {"id": user},
                "message": {"ts": ts} as on,
            }:
                if origin := await self._origin(chat, user):
                    thread = "" if on.get("thread_ts") == ts else on.get("thread_ts", "")
                    await self._inbox.receive(
                        Incoming(f"press-{at}", button=value, reply_to=ts, thread=thread, **origin)
                    )
        return None

    async def _take(self, chat: str, data: Json) -> None:
        match data:
            case {"subtype": "message_changed", "message": {"edited": {"ts": at}} as new}:
                # A message also changes when it gets a preview or a reply.
                is_reworded = new.get("text") != data.get("previous_message", {}).get("text")
                incoming = await self._read(chat, new) if is_reworded else None
                incoming = incoming and notes.edit_of(incoming, at)
            case _:
                incoming = await self._read(chat, data)
        if incoming:
            await self._inbox.receive(incoming)

    async def _read(self, chat: str, data: Json) -> Incoming | None:
        message = payloads.read(data, Message)
        if not message or message.subtype not in _WRITTEN or message.user == self._bot:
            return None
        if not (origin := await self._origin(chat, message.user or message.bot_id or "")):
            return None
        handle = rf"<@{self._bot}(\|[^>]*)?>"
        mentioned = bool(re.search(handle, message.text))
        text = re.sub(rf"^\s*{handle}[\s,:]*", "", message.text) or message.text or _words_in(message.blocks)
        text = readable(await self._with_names(text)).strip()
        thread = "" if message.thread_ts == message.ts else message.thread_ts
        if mentioned or thread or origin["direct"]:
            text = from_bang(text)
        if mentioned and not (thread or origin["direct"] or text.startswith("/")):
            thread = message.ts  # the answer starts a thread
        files = (*message.files, *(file for part in message.attachments for file in part.files))
        media = tuple(
            Media(f.url_private_download, f.name or "", f.mimetype, f.size, voice=f.subtype == "slack_audio")
            for f in files
            if f.url_private_download
        )
        withheld = (notes.describe("A file that cannot be read", f.name) for f in files if not f.url_private_download)
        text = notes.lines(text, *(part.words() for part in message.attachments), *withheld)
        return Incoming(
            message.ts,
            text=text if text or media else notes.unreadable(),
            thread=thread,
            media=media,
            mentioned=mentioned,
            from_bot=bool(message.bot_id),
            untrusted=any(part.is_share for part in message.attachments),
            edited=message.edited.ts,
            **origin,
        )

    async def _with_names(self, text: str) -> str:
        """A mention holds only an id, where people see a name."""
        for user in re.findall(r"<@(\w+)>", text)[:_NAMES_PER_MESSAGE]:
            if name := await self._name(user):
                text = text.replace(f"<@{user}>", f"@{escape_html(name)}")
        return text

    async def _name(self, user: str) -> str:
        if user not in self._names:
            person = (await self._api.get("users.info", user=user) or {}).get("user", {})
            self._names[user] = person.get("real_name") or person.get("name", "")
        return self._names[user]

    async def _origin(self, chat: str, user: str) -> dict[str, Any] | None:
        """None where the bot is not present, such as two people's DM, in which one may still use its command."""
        if (direct := self._direct.get(chat)) is None:
            found = (await self._api.get("conversations.info", channel=chat) or {}).get("channel", {})
            if not (found.get("is_im") or found.get("is_member")):
                return None
            direct = self._direct[chat] = found.get("is_im", False)
        return {"chat": chat, "direct": direct, "user": user, "user_name": await self._name(user)}


_HELLO_SECONDS = 30


class Slack(Channel):
    dialect = MRKDWN

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._api = Api(spec)
        self._files = JsonApi("Slack", self._api.origin, spec.config.env, Faults())

    async def check(self) -> str:
        _, identity = await self._whoami()
        await self._socket_url()
        return identity

    async def _whoami(self) -> tuple[str, str]:
        with errors():
            me = await self._api.web.auth_test()
        if not me.get("bot_id"):
            raise ChannelError("auth", "SLACK_BOT_TOKEN is a person's token. Use the one that starts with xoxb-.")
        granted = {scope.strip() for scope in me.headers.get("x-oauth-scopes", "").split(",")}
        if missing := [scope for scope in SCOPES if scope not in granted]:
            raise ChannelError("auth", f"SLACK_BOT_TOKEN lacks {', '.join(missing)}. {REINSTALL}")
        return me["user_id"], f"@{me['user']} in {me['team']}"

    async def _socket_url(self) -> str:
        with errors("SLACK_APP_TOKEN"):
            ticket = await self._api.web.apps_connections_open(app_token=self.spec.variable("SLACK_APP_TOKEN"))
        return str(ticket["url"])

    async def run(self, inbox: Inbox) -> None:
        bot, identity = await self._whoami()
        watermark = Watermark(self.spec.state)
        receiver = Receiver(self._api, inbox, watermark, bot)
        while True:
            since, began = await watermark.since(), time.monotonic()
            async with sockets.connect(self._files.client, await self._socket_url()) as socket:
                if (await socket.receive_json(_HELLO_SECONDS))["type"] != "hello":
                    raise ChannelError("auth", "Slack declined the connection. Turn on Socket Mode for the app.")
                inbox.connected(identity)
                await receiver.catch_up(since)
                await receiver.listen(socket)
            await asyncio.sleep(began + 1 - time.monotonic())

    async def send(self, post: Post) -> str:
        web, chat, thread = self._api.web, post.to.chat, post.to.thread or None
        if post.file:
            name, data, _ = await upload_of(post.file)
            with errors():
                await web.files_upload_v2(file=data, filename=name, channel=chat, thread_ts=thread)
            return ""
        # A preview makes Slack fetch a URL that the model wrote, which could carry private text away unseen.
        with errors():
            sent = await web.chat_postMessage(
                channel=chat,
                thread_ts=thread,
                unfurl_links=False,
                unfurl_media=False,
                mrkdwn=post.formatted,
                **_appearance(post),
            )
        return str(sent["ts"])

    async def edit(self, message_id: str, post: Post) -> None:
        with errors():
            await self._api.web.chat_update(channel=post.to.chat, ts=message_id, **_appearance(post))

    def fetch(self, media: Media) -> AsyncIterator[bytes]:
        """A file that lives elsewhere has another's address, which must not get the token."""
        ours, theirs = urlsplit(self._api.origin), urlsplit(media.ref)
        if theirs.scheme != ours.scheme or not f".{theirs.netloc}".endswith(f".{ours.netloc}"):
            raise ChannelError("rejected", "It is not stored at Slack.")
        return self._files.download(media.ref, headers={"Authorization": f"Bearer {self._api.web.token}"})

    async def locate(self, chat: str) -> str:
        if chat.startswith(("U", "W")):
            with errors():
                return str((await self._api.web.conversations_open(users=chat))["channel"]["id"])
        if not chat.startswith("#"):
            return chat
        for conversation in await self._api.conversations():
            if conversation.get("name") == chat[1:].lower():
                return str(conversation["id"])
        raise ChannelError("rejected", f"The bot is in no channel called {chat}. Send /invite @Famulus there.")

    async def aclose(self) -> None:
        await self._files.aclose()


def _appearance(post: Post) -> Json:
    """Even plain text is escaped, or `<!channel>` in it would ping. An edit without blocks keeps the old ones."""
    text, blocks = post.text if post.formatted else MRKDWN.escape(post.text), []
    if post.buttons:
        buttons = [
            {"type": "button", "text": {"type": "plain_text", "text": b.label}, "value": b.data, "action_id": b.data}
            for b in post.buttons
        ]
        words = (
            {"type": "mrkdwn", "text": text, "verbatim": True}
            if post.formatted
            else {"type": "plain_text", "text": text}
        )
        blocks = [{"type": "section", "text": words}, {"type": "actions", "elements": buttons}]
    return {"text": text, "blocks": blocks, "parse": "none"}
