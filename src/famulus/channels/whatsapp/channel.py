"""The adapter for a personal WhatsApp account."""

import asyncio
import itertools
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from famulus.channels.backlog import hand_over
from famulus.channels.whatsapp.markup import WHATSAPP
from famulus.channels.whatsapp.wire import Answer, Code, Connected, Ended, Event, Received, Request
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Inbox, Media, Post
from famulus.core.people import Address
from famulus.support.extras import MissingExtra, is_installed
from famulus.support.http import proxy_for

# The adapter's end of the bridge. neonize gets a process of its own: a fault in its Go core would end the gateway.


LOG = "bridge.log"
_LINE_BYTES = 256 * 2**20
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "SSL_CERT_", "PYTHON", "LD_LIBRARY_", "DYLD_")


class Bridge:
    def __init__(self, process: asyncio.subprocess.Process, log: Path) -> None:
        assert process.stdin and process.stdout
        self._requests, self._lines = process.stdin, process.stdout
        self._gone = f"The WhatsApp bridge ended. {log} may say why."
        self._numbers, self._ended = itertools.count(), False
        self._waiting: dict[int, asyncio.Future[Answer]] = {}
        self.events: asyncio.Queue[Event] = asyncio.Queue()

    async def ask(self, *request: Any) -> bytes:
        """Takes the fields of a `Request` that follow its number."""
        if self._ended:
            raise ChannelError("outage", self._gone)
        self._waiting[number := next(self._numbers)] = asyncio.get_running_loop().create_future()
        try:
            self._requests.write(msgspec.json.encode(Request(number, *request)) + b"\n")
            answer = await self._waiting[number]
        finally:
            del self._waiting[number]
        if answer.fault:
            raise ChannelError(answer.fault, answer.problem)
        return answer.value

    async def read(self) -> None:
        decoder: msgspec.json.Decoder[Answer | Event] = msgspec.json.Decoder(Answer | Event)
        try:
            while (line := await self._lines.readline()).endswith(b"\n"):
                if isinstance(said := decoder.decode(line), Answer):
                    self._settle(said)
                else:
                    self.events.put_nowait(said)
        finally:
            self._ended = True
            self.events.put_nowait(Ended("outage", self._gone))
            for number in self._waiting:
                self._settle(Answer(number, fault="unsure", problem=self._gone))

    def _settle(self, answer: Answer) -> None:
        if (waiting := self._waiting.get(answer.number)) and not waiting.done():
            waiting.set_result(answer)


@asynccontextmanager
async def start_bridge(folder: Path, env: Mapping[str, str]) -> AsyncIterator[Bridge]:
    """It keeps the device's keys in `folder`, and sees none of Famulus's secrets."""
    folder.mkdir(mode=0o700, exist_ok=True)
    inherited = {name: value for name, value in env.items() if name.startswith(_INHERITED)}
    with (folder / LOG).open("wb") as log:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "famulus.channels.whatsapp.bridge"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            cwd=folder,
            env=inherited | {"HTTPS_PROXY": proxy_for("https://web.whatsapp.com", env) or ""},
            start_new_session=True,  # Ctrl-C must not end it while the gateway drains
            limit=_LINE_BYTES,
        )
    bridge = Bridge(process, folder / LOG)
    reading = asyncio.create_task(bridge.read())
    try:
        yield bridge
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await asyncio.gather(reading, process.wait())


LINKING_SECONDS = 150
SETTLING_SECONDS = 15.0
"""The phone gives up on a new device that leaves before it has been sent its keys."""
_NOT_LINKED = "No WhatsApp account is linked. Run `famulus gateway setup whatsapp`."


class WhatsApp(Channel):
    dialect = WHATSAPP

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        if not is_installed("neonize"):
            raise MissingExtra(spec.manifest.extra)
        self._folder = spec.config.home.root / "whatsapp"
        self._linked = self._folder / "linked"
        self._bridge: Bridge | None = None

    async def prepare(self, show: Callable[[str], None]) -> None:
        if self._linked.exists():
            return
        async with start_bridge(self._folder, self.spec.config.env) as bridge:
            try:
                async with asyncio.timeout(LINKING_SECONDS):
                    while not isinstance(event := await bridge.events.get(), Connected):
                        if isinstance(event, Ended):
                            raise ChannelError(event.fault, event.problem)
                        if isinstance(event, Code):
                            show(f"{event.picture}\nScan this within 20 seconds, or wait for the next.")
            except TimeoutError:
                raise ChannelError("auth", f"The code was not scanned in time. {_NOT_LINKED}") from None
            show("Linked. Keep WhatsApp open on the phone for a moment.")
            await asyncio.sleep(SETTLING_SECONDS)
        self._linked.write_text(f"+{event.phone}")

    async def check(self) -> str:
        """It does not connect, because that would use up the messages that wait for the gateway."""
        with suppress(FileNotFoundError):
            return self._linked.read_text()
        raise ChannelError("outage", _NOT_LINKED)  # not `auth`, so that a gateway soon notices a new link

    async def run(self, inbox: Inbox) -> None:
        identity = await self.check()
        async with start_bridge(self._folder, self.spec.config.env) as self._bridge:
            while True:
                match await self._bridge.events.get():
                    case Connected():
                        inbox.connected(identity)
                    case Received(message):
                        await hand_over(inbox, message)
                    case Code() | Ended(unlinked=True):
                        self._linked.unlink(missing_ok=True)
                        raise ChannelError("outage", _NOT_LINKED)
                    case Ended(fault, problem):
                        raise ChannelError(fault, problem)

    async def send(self, post: Post) -> str:
        return (await self._ask("send", post.to.chat, post.text, post.file)).decode()

    async def typing(self, to: Address) -> None:
        await self._ask("typing", to.chat)

    async def fetch(self, media: Media) -> AsyncIterator[bytes]:
        yield await self._ask("fetch", media.ref)

    async def _ask(self, *request: Any) -> bytes:
        if not self._bridge:
            raise ChannelError("outage", "WhatsApp is not connected.")
        return await self._bridge.ask(*request)

    async def locate(self, chat: str) -> str:
        return self.spec.manifest.user_id(chat)

    async def is_personal(self) -> bool:
        """It cannot tell a spare account from the owner's own, unless this platform itself was opened to all."""
        return not self.spec.manifest.is_open_to_all(self.spec.config)

    async def aclose(self) -> None:
        """The bridge ends with `run`."""
