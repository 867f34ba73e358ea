"""What a chat platform's adapter is. It speaks the platform's protocol and nothing else: splitting, markup, retries,
rate limits, who gets in and what happens after a crash are the gateway's business.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from msgspec import Struct

from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.core.host import HostState
from famulus.core.messages import Attachment
from famulus.core.people import Address
from famulus.core.platforms import Dialect, Manifest, Span

Fault = Literal["auth", "rate", "quota", "outage", "unsure", "markup", "rejected"]


class ChannelError(FamulusError):
    """What happens next depends on the fault.

    `auth`, `rate` and `outage`: nothing was sent, so it is tried again later. `quota`: the same, but the day's or the
    month's allowance is gone, so the owner is told. `unsure`: it may have been sent, so the next try is marked as a
    possible repeat. `markup`: it is sent again as plain text. `rejected`: it is given up.
    """

    def __init__(self, fault: Fault, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.fault: Fault = fault
        self.retry_after = retry_after


class Media(Struct, frozen=True, omit_defaults=True):
    """A file that came with a message. It is fetched only if its sender is let in."""

    ref: str = ""
    """What `Channel.fetch` needs, even after a restart: an id or a URL."""
    name: str = ""
    media_type: str = ""
    size: int = 0
    voice: bool = False
    data: bytes | None = None
    """The content, where the message itself holds it."""


class Incoming(Struct, frozen=True, omit_defaults=True):
    """A message or a press of a button. Adapters pass on everyone's but the bot's own."""

    id: str
    """Unique in its chat, and the same if the platform delivers it again."""
    chat: str
    user: str
    """An id that the platform vouches for and that the person cannot change."""
    text: str = ""
    """Without the mention of the bot. A command starts with a slash."""
    user_name: str = ""
    thread: str = ""
    direct: bool = True
    """Only this person and the bot can read the chat."""
    mentioned: bool = False
    from_bot: bool = False
    reply_to: str = ""
    """The id of the message that it answers, or that the button is on."""
    quoted: str = ""
    """That message's text."""
    media: tuple[Media, ...] = ()
    album: str = ""
    """Messages that share this are one request."""
    button: str = ""
    """The `Button.data` that was pressed."""
    untrusted: bool = False
    """It passes on someone else's words, as a forwarded message does. It is then no command and no answer."""
    account: str = ""
    """The bot's id, where another bot would be given the same `id` in the same chat."""
    forgeable: bool = False
    """The platform does not vouch for `user`. Its manifest must say `forgeable` too."""
    lasting_id: str = ""
    """Where `user` is a phone number that the person can hide or show: an id of theirs that never changes."""
    answer_is_private: bool = False
    """Though `user` can be forged, the answer reaches only the real one, as with an SMS."""
    edited: str = ""
    """For a message that is read from history: the version of its latest edit, as `notes.edit_of` takes it. It counts
    as that edit if the original was received, and otherwise as the original."""

    @property
    def is_private(self) -> bool:
        """Nobody but `user` reads the answer, not even someone who poses as them."""
        return self.direct and (self.answer_is_private or not self.forgeable)


class Button(Struct, frozen=True):
    label: str
    data: str
    """At most 32 ASCII characters."""


class Post(Struct, frozen=True):
    """One message on the platform, already within its limits."""

    to: Address
    text: str
    """In the channel's dialect if `formatted`, and otherwise the same as `plain`. With a file, it may be empty."""
    plain: str
    spans: tuple[Span, ...] = ()
    """For platforms that take styles as ranges of `plain`."""
    formatted: bool = True
    key: str = ""
    """An idempotency key: 32 hex digits, the same on every try. Any part of it will do."""
    reply_to: str = ""
    part: int = 0
    """Its place among the posts that one reply was split into."""
    buttons: tuple[Button, ...] = ()
    file: Attachment | None = None
    """`audio/ogg` is a voice note."""


class Callback(Struct, frozen=True):
    """An HTTP request from the platform. The adapter checks its signature."""

    method: str
    url: str
    """The public address that it was sent to, with the query."""
    query: Mapping[str, str]
    headers: Mapping[str, str]
    """By lower-case name."""
    body: bytes


class CallbackReply(Struct, frozen=True):
    status: int = 200
    body: bytes = b""
    media_type: str = "text/plain"


CallbackHandler = Callable[[Callback], Awaitable[CallbackReply]]


class Inbox(Protocol):
    def connected(self, identity: str) -> None:
        """Say that messages can now flow both ways, and as whom. Nothing is sent before this."""

    async def receive(self, *messages: Incoming) -> None:
        """Commit them, which is quick. Acknowledge them, or move a cursor past them, only once this has returned.

        One that was seen before is dropped. A `StorageError` means that they were not saved: let it pass.
        """

    async def admits(self, user: str) -> bool:
        """Whether this person is let in, for what is no message, such as an invitation to a group."""

    def callbacks(self, handler: CallbackHandler) -> AbstractAsyncContextManager[str]:
        """Serve `/<platform id>` on the server that all platforms share. Gives that path's public URL."""


@dataclass(frozen=True)
class ChannelSpec:
    manifest: Manifest
    config: Config
    state: HostState
    """This platform's durable strings: cursors for catching up, refreshed tokens."""

    def variable(self, name: str) -> str:
        """One of the manifest's variables, or its default."""
        variable = next(variable for variable in self.manifest.variables if variable.name == name)
        return self.config.env.get(name, "").strip() or variable.default

    def port(self, name: str, default: int) -> int:
        value = self.variable(name) or str(default)
        if not (value.isdecimal() and len(value) < 6 and 0 < int(value) < 2**16):
            raise ChannelError("auth", f"{name} must be a port's number, such as {default}, not '{value}'.")
        return int(value)

    def base_url(self, default: str) -> str:
        return (self.manifest.settings(self.config).base_url or default).rstrip("/")


class Channel(ABC):
    """Failures are `ChannelError`s. After `run` fails, the channel is closed and, a little later, made anew."""

    dialect = Dialect()

    def __init__(self, spec: ChannelSpec) -> None:
        """Does no I/O."""
        self.spec = spec

    async def prepare(self, show: Callable[[str], None]) -> None:  # noqa: B027
        """The part of `gateway setup` that needs the platform, such as linking by QR code. `check` follows."""

    @abstractmethod
    async def check(self) -> str:
        """Try the credentials, without `run`. Returns the bot's name, or raises an error that says what to fix."""

    @abstractmethod
    async def run(self, inbox: Inbox) -> None:
        """Connect, catch up, and receive until cancelled. To reconnect, just return or raise."""

    @abstractmethod
    async def send(self, post: Post) -> str:
        """Returns the new message's id, as `Incoming.reply_to` would name it, or "" if it has none."""

    async def edit(self, message_id: str, post: Post) -> None:
        """For the ability `edits`. Replaces text and buttons. Changing nothing is not an error."""
        raise NotImplementedError

    async def typing(self, to: Address) -> None:
        """For the ability `typing`. Called every few seconds during a turn."""
        raise NotImplementedError

    def fetch(self, media: Media) -> AsyncIterator[bytes]:
        """For media that come without `data`. The caller enforces the size limit."""
        raise NotImplementedError

    async def is_personal(self) -> bool:
        """Whether it speaks from a person's own account, whose friends must never be answered by a bot."""
        return False

    async def locate(self, chat: str) -> str:
        """The id of a chat that a person wrote as `#name`."""
        return chat

    @abstractmethod
    async def aclose(self) -> None: ...
