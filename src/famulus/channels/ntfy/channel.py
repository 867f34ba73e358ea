"""ntfy's adapter. A message has no sender, so the topic stands for both the chat and the person."""

import base64
import re
from collections.abc import AsyncIterator

import httpx2
from msgspec import Struct

from famulus.channels import payloads
from famulus.channels.files import upload_of
from famulus.channels.ntfy import TOPIC
from famulus.channels.tokens import signing_in
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Inbox, Incoming, Media, Post
from famulus.core.platforms import Dialect
from famulus.support.api import Faults, JsonApi, Rule

OWN_TAG = "famulus"
UNGUESSABLE = 20
_SILENCE_SECONDS = 150  # the server sends a sign of life every 45
_NO_ACCESS = "ntfy refuses access. NTFY_TOKEN must allow reading and writing the topic."
_FAULTS = Faults(reason=("error",), by_status={401: Rule("auth", _NO_ACCESS), 403: Rule("rejected", _NO_ACCESS)})


class _Attachment(Struct, frozen=True):
    url: str
    name: str = ""
    type: str = ""
    size: int = 0


class _Event(Struct, frozen=True):
    id: str
    time: int
    event: str
    title: str = ""
    message: str = ""
    tags: tuple[str, ...] = ()
    attachment: _Attachment | None = None


class Ntfy(Channel):
    dialect = Dialect(mass_mentions="")

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._origin, self._topic = spec.base_url(spec.variable("NTFY_SERVER_URL")), spec.variable("NTFY_TOPIC")
        self._answers = spec.variable("NTFY_PUBLISH_TOPIC") or self._topic
        token = spec.variable("NTFY_TOKEN")  # the server takes a token as the password of a user without a name
        proof = base64.b64encode((token if ":" in token else f":{token}").encode()).decode()
        login = {"Authorization": f"Basic {proof}"} if token else {}
        self._api = JsonApi("ntfy", self._origin, spec.config.env, _FAULTS, login)
        self._open_topics = set() if token else {self._topic, self._answers}

    async def check(self) -> str:
        for topic in {self._topic, self._answers}:
            if not re.fullmatch(TOPIC, topic):
                raise ChannelError("auth", "An ntfy topic is a name of letters, digits, - and _, not an address.")
            without_login = f"{self._origin}/{topic}/auth"
            is_open = (await self._api.request("GET", without_login)).is_success
            if is_open:
                self._open_topics.add(topic)
            if is_open and len(topic) < UNGUESSABLE:
                advice = f"Protect it, or choose a random name of {UNGUESSABLE} characters or more."
                raise ChannelError("auth", f"The ntfy topic is open to anyone who guesses its name. {advice}")
            with signing_in("Check NTFY_SERVER_URL."):
                await self._api.call("GET", f"/{topic}/auth")
        return httpx2.URL(self._origin).host

    async def run(self, inbox: Inbox) -> None:
        identity, key = await self.check(), f"since {self._origin}/{self._topic}"
        is_public = {self._topic, self._answers} <= self._open_topics
        await self.spec.state.put(f"private {self._topic}", "no" if is_public else "yes")
        since = await self.spec.state.get(key)
        query = {"since": since} if since else {}
        async with self._api.stream(f"/{self._topic}/json", params=query, timeout=_SILENCE_SECONDS) as response:
            async for line in _lines(response):
                if not (event := payloads.read(line, _Event)):
                    continue
                if event.event == "message" and OWN_TAG not in event.tags:
                    await inbox.receive(self._read(event))
                if event.event == "message" or not since:
                    await self.spec.state.put(key, since := str(event.time))
                inbox.connected(identity)

    def _read(self, event: _Event) -> Incoming:
        lines, media = [event.title, event.message], []
        if (file := event.attachment) and (name := re.search(rf"/file/({re.escape(event.id)}(\.\w+)?)$", file.url)):
            media = [Media(name[1], file.name, file.type, file.size)]
        elif file:  # on another server, which must not get our token
            lines.append(file.url)
        text = "\n".join(filter(None, lines))
        return Incoming(
            event.id,
            self._topic,
            self._topic,
            text,
            media=tuple(media),
            forgeable=self._topic in self._open_topics,
            answer_is_private=self._answers not in self._open_topics,
        )

    async def send(self, post: Post) -> str:
        topic = self._answers if post.to.chat == self._topic else post.to.chat
        data, query = post.plain.encode(), {"tags": OWN_TAG}
        if post.file:
            query["filename"], data, _ = await upload_of(post.file)
        return str((await self._api.call("PUT", f"/{topic}", content=data, params=query))["id"])

    def fetch(self, media: Media) -> AsyncIterator[bytes]:
        return self._api.download(f"/file/{media.ref}")

    async def aclose(self) -> None:
        await self._api.aclose()


async def _lines(response: httpx2.Response) -> AsyncIterator[bytes]:
    """The client's own reader would also split at the line separators that JSON allows in a string."""
    rest_of_line = b""
    async for chunk in response.aiter_bytes():
        *whole, rest_of_line = (rest_of_line + chunk).split(b"\n")
        for line in whole:
            yield line
