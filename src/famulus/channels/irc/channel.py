"""IRC's adapter. Anyone can take any nickname, so a person is their account, or else their whole nick!user@host."""

import asyncio
import base64
import itertools
import logging
import os
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from famulus.channels.commands import from_bang
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Inbox, Incoming, Post
from famulus.core.platforms import Dialect
from famulus.support.http import tls_context
from famulus.support.text import likeliest_encoding

logger = logging.getLogger(__name__)

_PATIENCE = 60
_CAPABILITIES = ("account-tag", "message-tags")
_REFUSALS = {
    "432": "The server refuses IRC_NICKNAME",
    "464": "The server refuses IRC_SERVER_PASSWORD",
    "465": "The server has banned the bot",
    **dict.fromkeys(("902", "904", "905"), "The server refuses IRC_NICKSERV_PASSWORD"),
}


class IrcLine(NamedTuple):
    tags: dict[str, str]
    source: str
    command: str
    params: list[str]

    @property
    def last(self) -> str:
        return self.params[-1] if self.params else ""


def parse(data: bytes) -> IrcLine:
    text, tags, source = data.decode(likeliest_encoding(data), "replace").rstrip("\r\n"), "", ""
    if text.startswith("@"):
        tags, _, text = text[1:].partition(" ")
    if text.startswith(":"):
        source, _, text = text[1:].partition(" ")
    middle, colon, trailing = text.partition(" :")
    command, *params = [word for word in middle.split(" ") if word] or [""]
    pairs = (tag.partition("=") for tag in tags.split(";") if tag)
    return IrcLine(
        {name: value for name, _, value in pairs}, source, command.upper(), [*params, trailing] if colon else params
    )


class Connection:
    def __init__(self, host: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._host, self._reader, self._writer = host, reader, writer
        self._messages: asyncio.Queue[IrcLine | ChannelError] = asyncio.Queue()
        self._replies: asyncio.Queue[IrcLine | ChannelError] | None = None
        self._turn, self._tokens = asyncio.Lock(), itertools.count()
        self.nickname = ""
        self.has_accounts = False

    async def message(self) -> IrcLine:
        """The next PRIVMSG. A silent server is pinged meanwhile."""
        while True:
            try:
                async with asyncio.timeout(_PATIENCE):
                    return _unless_failed(await self._messages.get())
            except TimeoutError:
                await self.ask()

    async def ask(self, *commands: str) -> list[IrcLine]:
        """IRC acknowledges nothing, but it works in order: what comes before the answer to a PING is the reply."""
        async with self._turn:
            if self._writer.is_closing():
                raise ChannelError("outage", f"The connection to {self._host} ended.")
            self._replies, token, replies = asyncio.Queue(), f"famulus{next(self._tokens)}", []
            self._write(*commands, f"PING :{token}")
            try:
                async with asyncio.timeout(_PATIENCE):
                    while (line := _unless_failed(await self._replies.get())).command != "PONG" or line.last != token:
                        replies.append(line)
            except (TimeoutError, ChannelError):
                self._writer.close()
                raise ChannelError("unsure", f"{self._host} stopped answering.") from None
            finally:
                self._replies = None
            return replies

    async def listen(self) -> None:
        try:
            while True:
                line = await self._read()
                if line.command == "PRIVMSG":
                    self._messages.put_nowait(line)
                elif line.command == "NICK" and line.source.partition("!")[0] == self.nickname:
                    self.nickname = line.last
                elif self._replies:
                    self._replies.put_nowait(line)
        except ChannelError as error:
            self._writer.close()
            for queue in filter(None, (self._messages, self._replies)):
                queue.put_nowait(error)

    async def register(self, nickname: str, server_password: str, password: str) -> None:
        self.nickname, offered = nickname, set()
        self._write("CAP LS 302", *([f"PASS :{server_password}"] if server_password else []))
        self._write(f"NICK {nickname}", "USER famulus 0 * :Famulus")
        while (line := await self._read()).command != "001":
            match line.command, line.params[1:]:
                case "CAP", ["LS", *more, names]:
                    offered |= {name.partition("=")[0] for name in names.split()}
                    if not more:
                        self._request(offered, sasl=bool(password))
                case "CAP", ["ACK" | "NAK" as answer, names]:
                    granted = names.split() if answer == "ACK" else []
                    self.has_accounts = "account-tag" in granted
                    self._write("AUTHENTICATE PLAIN" if "sasl" in granted else "CAP END")
                case "AUTHENTICATE", _:
                    proof = base64.b64encode(f"\0{nickname}\0{password}".encode()).decode()
                    self._write(
                        *(f"AUTHENTICATE {proof[at : at + 400] or '+'}" for at in range(0, len(proof) + 1, 400))
                    )
                case "903", _:
                    self._write("CAP END")
                case "433" | "437", _:  # taken, perhaps by our own last connection
                    self.nickname = f"{nickname[:6]}_{next(self._tokens)}"
                    self._write(f"NICK {self.nickname}")
                case code, _ if code in _REFUSALS:
                    raise ChannelError("auth", f"{_REFUSALS[code]}: {line.last}")
        self.nickname = line.params[0]

    def _request(self, offered: set[str], *, sasl: bool) -> None:
        if sasl and "sasl" not in offered:
            raise ChannelError("auth", f"{self._host} has no SASL. Remove IRC_NICKSERV_PASSWORD.")
        wanted = [name for name in _CAPABILITIES if name in offered] + (["sasl"] if sasl else [])
        self._write(f"CAP REQ :{' '.join(wanted)}" if wanted else "CAP END")

    async def _read(self) -> IrcLine:
        while True:
            try:
                line = parse(await self._reader.readuntil())
            except (OSError, EOFError, asyncio.LimitOverrunError):
                raise ChannelError("outage", f"The connection to {self._host} ended.") from None
            if line.command == "ERROR":
                raise ChannelError("outage", f"{self._host} closed the connection: {line.last}")
            if line.command != "PING":
                return line
            self._write(f"PONG :{line.last}")

    def _write(self, *commands: str) -> None:
        self._writer.write("".join(re.sub("[\r\n\0]", " ", command) + "\r\n" for command in commands).encode())


def _unless_failed(item: IrcLine | ChannelError) -> IrcLine:
    if isinstance(item, ChannelError):
        raise item
    return item


@asynccontextmanager
async def connect(spec: ChannelSpec) -> AsyncIterator[Connection]:
    secure = spec.variable("IRC_USE_TLS").lower() not in ("0", "false", "no", "off")
    host, port = spec.variable("IRC_SERVER"), spec.port("IRC_PORT", 6697 if secure else 6667)
    async with AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(_PATIENCE):
                reader, writer = await asyncio.open_connection(
                    host, port, ssl=tls_context(spec.config.env) if secure else None
                )
                stack.callback(writer.close)
                connection = Connection(host, reader, writer)
                await connection.register(
                    *map(spec.variable, ("IRC_NICKNAME", "IRC_SERVER_PASSWORD", "IRC_NICKSERV_PASSWORD"))
                )
        except (OSError, UnicodeError) as error:
            raise ChannelError("outage", f"No answer from {host}:{port}: {str(error) or 'timed out'}.") from None
        stack.callback(asyncio.create_task(connection.listen()).cancel)
        yield connection


_CHANNEL_SIGNS = ("#", "&")
_STYLES = re.compile(r"\x03(\d\d?(,\d\d?)?)?|[\x02\x0f\x11\x16\x1d-\x1f]")


class Irc(Channel):
    dialect = Dialect({"bold": "\x02{text}\x02", "italic": "\x1d{text}\x1d"}, mass_mentions="")
    _server: Connection

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._stack = AsyncExitStack()

    async def check(self) -> str:
        self._server = await self._stack.enter_async_context(connect(self.spec))
        return self._server.nickname

    async def run(self, inbox: Inbox) -> None:
        identity = await self.check()
        for entry in filter(None, map(str.strip, self.spec.variable("IRC_CHANNEL").split(","))):
            name = entry if entry.startswith(_CHANNEL_SIGNS) else f"#{entry}"
            if refusal := _refusal(await self._server.ask(f"JOIN {name}"), name.split()[0]):
                logger.error("IRC does not let the bot into %s: %s", name.split()[0], refusal)
        inbox.connected(identity)
        while True:
            if message := read(await self._server.message(), self._server.nickname):
                if message.direct and "!" not in message.user:
                    await self.spec.state.put(f"nickname {message.user}", message.user_name)
                await inbox.receive(message)

    async def send(self, post: Post) -> str:
        target, text = post.to.chat, post.text
        if not target.startswith(_CHANNEL_SIGNS):
            target = await self._nickname_of(target)
        elif post.plain.startswith(("!", ".")):
            text = f"\u200b{text}"  # or the channel's other bots would take it as a command
        if refusal := _refusal(await self._server.ask(f"PRIVMSG {target} :{text}"), target):
            raise ChannelError("rejected", f"IRC refuses a message to {target}: {refusal}")
        return ""

    async def _nickname_of(self, person: str) -> str:
        """Asked anew each time, so that a private reply never goes to whoever has taken the nickname since."""
        nickname = await self.spec.state.get(f"nickname {person}") or person.partition("!")[0]
        try:
            replies = {line.command: line.params[1:] for line in await self._server.ask(f"WHOIS {nickname}")}
        except ChannelError as error:
            raise ChannelError("outage", str(error)) from None
        names = replies.get("330", [])[1:2]
        if len(mask := replies.get("311", [])) > 2:
            names += [f"{mask[0]}!{mask[1]}@{mask[2]}"]
            if not self._server.has_accounts:
                names.append(nickname)
        if person not in map(str.lower, names):
            raise ChannelError("outage", f"{person} is not on IRC.")
        return nickname

    async def locate(self, chat: str) -> str:
        return chat.lower()

    async def aclose(self) -> None:
        await self._stack.aclose()


def read(line: IrcLine, own_nickname: str) -> Incoming | None:
    """Notices never get here, and so are never answered: that is how IRC's bots avoid loops."""
    nickname, text = line.source.partition("!")[0], _STYLES.sub("", line.last).strip()
    if action := re.fullmatch("\x01ACTION (.*?)\x01?", text):  # what /me sends
        text = f"* {nickname} {action[1]}"
    if len(line.params) != 2 or "!" not in line.source or nickname == own_nickname or text[:1] in ("", "\x01"):
        return None
    user, target = (line.tags.get("account") or line.source).lower(), line.params[0].lower()
    direct, name = target == own_nickname.lower(), rf"@?{re.escape(own_nickname)}(?a:(?![\w|^`-]))"
    if not direct and not target.startswith(_CHANNEL_SIGNS):
        return None
    mentioned = bool(re.search(rf"(?a:(?<![\w/.#-])){name}", text, re.IGNORECASE))
    text = re.sub(rf"^{name}[:,]?\s*", "", text, flags=re.IGNORECASE) or text
    return Incoming(
        os.urandom(12).hex(),
        user if direct else target,
        user,
        from_bang(text) if direct or mentioned else text,
        user_name=nickname,
        direct=direct,
        mentioned=mentioned,
        from_bot="bot" in line.tags,
        forgeable=not line.tags.get("account"),
    )


def _refusal(replies: list[IrcLine], target: str) -> str:
    about = (line for line in replies if target.lower() in map(str.lower, line.params[1:2]))
    return next((line.last for line in about if re.fullmatch(r"4\d\d", line.command)), "")
