"""One profile at work in a gateway: it takes in messages, answers them and runs its services."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Self

from famulus.chat.health import Part
from famulus.core.channel import Channel, Incoming
from famulus.core.errors import StorageError
from famulus.engine.engine import Engine
from famulus.engine.hooks import BeforeModel, HandedOver, TurnEnded
from famulus.engine.registry import Service
from famulus.gateway import recovery
from famulus.gateway.admission import Admission
from famulus.gateway.delivery import Deliverer
from famulus.gateway.dispatcher import Dispatcher
from famulus.gateway.link import Link
from famulus.gateway.paused import Holding
from famulus.gateway.previews import Previews
from famulus.gateway.progress import ProgressMessages
from famulus.gateway.supervisor import Supervisor


class ServedProfile:
    """Runs for the length of an `async with`. It uses the gateway's links, and connects to nothing itself."""

    def __init__(self, engine: Engine, links: dict[str, Link]) -> None:
        self.engine, self.links, self.supervisor = engine, links, Supervisor(engine)
        self._admissions: dict[str, Admission] = {}
        self._hooks = ExitStack()
        self._previews, self._holding = Previews(engine, self.links), Holding(engine)
        self._progress = ProgressMessages(engine, self.links)
        self._deliverer = Deliverer(engine, self.links, self._previews)
        self._dispatcher = Dispatcher(engine, self.links, self._holding)

    async def __aenter__(self) -> Self:
        engine = self.engine
        self._hooks.enter_context(engine.registry.during(BeforeModel, self._previews.follow))
        self._hooks.enter_context(engine.registry.during(TurnEnded, self._previews.leave))
        self._hooks.enter_context(engine.registry.during(HandedOver, self._previews.follow_worker))
        self._hooks.enter_context(engine.registry.during(BeforeModel, self._progress.follow))
        self._hooks.enter_context(engine.registry.during(TurnEnded, self._progress.leave))
        self._hooks.enter_context(engine.registry.during(HandedOver, self._progress.follow_worker))
        self.start_services()
        self.supervisor.start(Part("outbox", "gateway"), self._deliverer.run)
        if engine.runs_turns:
            self.supervisor.start(Part("sessions", "gateway"), partial(recovery.resume_sessions, engine))
        else:
            self.supervisor.start(Part("workers", "gateway"), partial(recovery.expect_workers, engine))
        self.supervisor.start(Part("held messages", "gateway"), self._holding.run)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop_dispatching()
        await self.supervisor.stop(*(name for name in self.supervisor.parts if name != "outbox"))
        await self.supervisor.stop("outbox")
        self._hooks.close()

    async def stop_dispatching(self) -> None:
        self._dispatcher.closed = True
        await self._dispatcher.lanes.aclose()

    def start_services(self) -> None:
        """Those that are off start again, and look at `engine.config` to see whether they are wanted now."""
        for service in self.engine.registry.all(Service).values():
            self.supervisor.start(Part(service.name, "service"), partial(service.run, self.engine))
        self._deliverer.look_again()

    @property
    def draining(self) -> bool:
        return self._dispatcher.closed

    async def receive(self, channel: Channel, messages: Sequence[Incoming]) -> None:
        manifest = channel.spec.manifest
        if manifest.id not in self._admissions:
            self._admissions[manifest.id] = Admission(self.engine, manifest)
        for chat in await self._admissions[manifest.id].receive(channel, messages):
            self._dispatcher.lanes.poke(chat)

    def catch_up(self, platform: str) -> None:
        """Take up what has waited for its connection."""
        self._deliverer.look_again()
        self.engine.spawn(self._dispatcher.catch_up(platform), f"catching up on {platform}")

    async def drain(self) -> None:
        """Start no more chat turns or jobs, and wait for those that are running and for their replies.

        A turn that waits for an answer or for an outage to pass is not waited for: it goes on at the next start.
        """
        self._dispatcher.closed = True
        await self.supervisor.stop("cron")  # its runs are tasks of their own, and go on
        while self._dispatcher.lanes:
            await asyncio.sleep(0.05)
        settling = self.engine.spawn(self.engine.settle(), "settling")
        while not settling.done() and not await self._all_are_waiting():
            await asyncio.wait([settling], timeout=0.1)
        settling.cancel()
        with suppress(StorageError):
            while any(self._is_up(chat.platform) for chat in await self.engine.journal.outbox.waiting_chats()):
                await asyncio.sleep(0.05)

    async def _all_are_waiting(self) -> bool:
        sessions = self.engine.running_sessions()
        return bool(sessions) and all([session.is_waiting or await session.open_question() for session in sessions])

    def _is_up(self, platform: str) -> bool:
        return platform in self.links and self.links[platform].channel is not None
