"""The resident process's parts, put together."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

from famulus.chat.access import Access
from famulus.chat.health import Part
from famulus.core.channel import CallbackHandler, Channel, ChannelError, Incoming
from famulus.core.config import Config
from famulus.core.errors import FamulusError, StorageError
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.engine.hooks import BeforeModel, HandedOver, TurnEnded
from famulus.engine.registry import Service
from famulus.gateway import recovery
from famulus.gateway.admission import Admission
from famulus.gateway.delivery import Deliverer
from famulus.gateway.dispatcher import Dispatcher
from famulus.gateway.limits import backoff
from famulus.gateway.link import Link, open_channel
from famulus.gateway.paused import Holding
from famulus.gateway.previews import Previews
from famulus.gateway.profiles import HostedProfiles

# Running the gateway's parts, so that one that fails is tried again while the rest go on.


logger = logging.getLogger(__name__)

_LONGEST_PAUSE = 60
_STABLE_SECONDS = 60
_BAD_CREDENTIALS_SECONDS = 300  # new ones are tried at once, as any change to the config is


class Supervisor:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.parts: dict[str, Part] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def start(self, part: Part, run: Callable[[], Awaitable[None]]) -> None:
        """Nothing happens if it is running. One that returns is off, until it is started again."""
        if part.name not in self._tasks or self._tasks[part.name].done():
            self.parts[part.name] = part
            self._tasks[part.name] = self._engine.spawn(self._keep_up(part, run), part.name)

    async def stop(self, *names: str) -> None:
        tasks = [self._tasks.pop(name) for name in names if name in self._tasks]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for name in names:
            self.parts.pop(name, None)

    async def _keep_up(self, part: Part, run: Callable[[], Awaitable[None]]) -> None:
        logged = ""
        while True:
            began = time.monotonic()
            if part.kind != "platform":  # which says itself when it is up
                part.state, part.detail = "running", ""
            try:
                await run()
            except Exception as error:  # noqa: BLE001
                part.failures = 1 if time.monotonic() - began > _STABLE_SECONDS else part.failures + 1
                pause, logged = self._report(part, error, logged if part.failures > 1 else ""), part.detail
            else:
                part.state = "off"
                return
            await asyncio.sleep(pause)

    def _report(self, part: Part, error: BaseException, logged: str) -> float:
        """Returns how long to pause. A failure that keeps recurring is logged once."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        expected = isinstance(error, FamulusError | OSError)
        detail = self._engine.redactor.redact(str(error) if expected else f"{type(error).__name__}: {error}")
        if detail != logged:
            logger.error(
                "%s failed, and will be tried again: %s", part.name, detail, exc_info=None if expected else error
            )
        part.state, part.detail = "failing", detail
        pause = backoff(part.failures - 1, _LONGEST_PAUSE)
        if isinstance(error, ChannelError):
            return _BAD_CREDENTIALS_SECONDS if error.fault == "auth" else max(pause, error.retry_after or 0)
        return pause


class Gateway:
    """Runs for the length of an `async with`. It holds no lock and handles no signal: see `process`."""

    def __init__(self, engine: Engine, borrowed: dict[str, Link] | None = None) -> None:
        """With another gateway's links, it connects to nothing itself: see `profiles`."""
        self.engine, self.supervisor = engine, Supervisor(engine)
        self.links, self._connects = {} if borrowed is None else borrowed, borrowed is None
        self.profiles = HostedProfiles(self)
        self._receptions: dict[str, Admission] = {}
        self._credentials: dict[str, object] = {}
        self._previews, self._holding = Previews(engine, self.links), Holding(engine)
        self._deliverer = Deliverer(engine, self.links, self._previews)
        self._dispatcher = Dispatcher(engine, self.links, self._holding)

    async def __aenter__(self) -> Self:
        engine = self.engine
        engine.registry.on(BeforeModel, self._previews.follow)
        engine.registry.on(TurnEnded, self._previews.leave)
        engine.registry.on(HandedOver, self._previews.follow_worker)
        engine.runs_turns = not engine.config.settings.journal.url
        await self.apply_config()
        self.supervisor.start(Part("outbox", "gateway"), self._deliverer.run)
        if engine.runs_turns:
            self.supervisor.start(Part("sessions", "gateway"), partial(recovery.resume_sessions, engine))
        else:
            self.supervisor.start(Part("workers", "gateway"), partial(recovery.expect_workers, engine))
        self.supervisor.start(Part("held messages", "gateway"), self._holding.run)
        self.supervisor.start(Part("tidying", "gateway"), partial(recovery.tidy, engine))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._dispatcher.closed = True
        await self._dispatcher.lanes.aclose()  # first, so that no download fails for want of its channel
        await self.profiles.aclose()
        parts = self.supervisor.parts
        await self.supervisor.stop(*(name for name in parts if name != "outbox"))
        await self.supervisor.stop("outbox")
        self.engine.registry.handlers[BeforeModel].remove(self._previews.follow)
        self.engine.registry.handlers[TurnEnded].remove(self._previews.leave)
        self.engine.registry.handlers[HandedOver].remove(self._previews.follow_worker)

    async def apply_config(self) -> None:
        """Start and stop platforms, profiles and services to match `engine.config`."""
        if self._connects:
            await self.profiles.apply_config()
            await self._match_platforms()
        for service in self.engine.registry.all(Service).values():
            self.supervisor.start(Part(service.name, "service"), partial(service.run, self.engine))
        self._deliverer.look_again()

    @property
    def draining(self) -> bool:
        return self._dispatcher.closed

    async def receive(self, channel: Channel, messages: Sequence[Incoming]) -> None:
        manifest = channel.spec.manifest
        if manifest.id not in self._receptions:
            self._receptions[manifest.id] = Admission(self.engine, manifest)
        for chat in await self._receptions[manifest.id].receive(channel, messages):
            self._dispatcher.lanes.poke(chat)

    def catch_up(self, platform: str) -> None:
        """Take up what has waited for its connection."""
        self._deliverer.look_again()
        self.engine.spawn(self._dispatcher.catch_up(platform), f"catching up on {platform}")
        for guest in self.profiles.running.values():
            guest.catch_up(platform)
        if self._connects:
            self.engine.spawn(self.profiles.catch_up(), "handing messages to profiles")

    async def _match_platforms(self) -> None:
        """Those whose connection is the same are left alone."""
        config, manifests = self.engine.config, self.engine.registry.all(Manifest)
        wanted = {id: _connection(manifest, config) for id, manifest in manifests.items() if manifest.enabled(config)}
        changed = [id for id in self.links if self._credentials[id] != wanted.get(id)]
        await self.supervisor.stop(*changed)
        self._credentials = wanted
        for id in changed:
            del self.links[id]
        for id in wanted.keys() - self.links.keys():
            link, part = self.links.setdefault(id, Link(manifests[id])), Part(id, "platform")
            self.supervisor.start(part, partial(self._connect, link, part))

    async def drain(self) -> None:
        """Start no more chat turns or jobs, and wait for those that are running and for their replies.

        A turn that waits for an answer is not waited for: its question is still open at the next start.
        """
        await asyncio.gather(self._drain(), *(guest.drain() for guest in self.profiles.running.values()))

    async def _drain(self) -> None:
        self._dispatcher.closed = True
        await self.supervisor.stop("cron")  # its runs are tasks of their own, and go on
        while self._dispatcher.lanes:
            await asyncio.sleep(0.05)
        settling = self.engine.spawn(self.engine.settle(), "settling")
        while not settling.done() and not await self._only_questions_remain():
            await asyncio.wait([settling], timeout=0.1)
        settling.cancel()
        with suppress(StorageError):
            while any(self._is_up(chat.platform) for chat in await self.engine.journal.outbox.waiting_chats()):
                await asyncio.sleep(0.05)

    async def _only_questions_remain(self) -> bool:
        questions = [await session.open_question() for session in self.engine.running_sessions()]
        return bool(questions) and all(questions)

    def _is_up(self, platform: str) -> bool:
        return platform in self.links and self.links[platform].channel is not None

    async def _connect(self, link: Link, part: Part) -> None:
        async with open_channel(self.engine, link.manifest) as channel:

            def connected(identity: str) -> None:
                if link.channel is not channel:
                    logger.info("%s is connected as %s", link.manifest.title, identity)
                    link.channel, part.state, part.detail = channel, "running", identity
                    self.catch_up(link.manifest.id)

            try:
                await channel.run(_Inbox(self.engine, channel, self.profiles, connected))
            finally:
                await link.disconnect()
        raise ChannelError("outage", "The connection was closed.")


@dataclass
class _Inbox:
    engine: Engine
    channel: Channel
    profiles: HostedProfiles
    on_connected: Callable[[str], None]

    def connected(self, identity: str) -> None:
        self.on_connected(identity)

    async def receive(self, *messages: Incoming) -> None:
        await self.profiles.deliver(self.channel, messages)

    async def admits(self, user: str) -> bool:
        return await Access(self.engine, self.channel.spec.manifest).admits(Incoming("", "", user))

    def callbacks(self, handler: CallbackHandler) -> AbstractAsyncContextManager[str]:
        from famulus.gateway.callbacks import Callbacks  # a web server costs memory

        return self.engine.shared(Callbacks).serve(self.channel.spec.manifest.id, handler)


def _connection(manifest: Manifest, config: Config) -> object:
    """All that a channel reads when it is made."""
    gateway = config.settings.gateway
    variables = [config.env.get(variable.name) for variable in manifest.variables]
    return (
        variables,
        manifest.settings(config).base_url,
        gateway.callback_host,
        gateway.callback_port,
        gateway.callback_url,
    )
