"""One message in the chat for a long turn, which is edited in place and has a Stop button.

It is first sent through the outbox, under a key that names the turn. So its button works like any other, and after a
restart the same message goes on. The edits are not needed for anything, so one that fails is dropped.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from famulus.core.entries import Action, Entry, Input, Outgoing, TurnEnd
from famulus.core.errors import FamulusError, NotFound
from famulus.core.people import Address
from famulus.engine.engine import Engine, Session
from famulus.engine.hooks import BeforeModel, HandedOver, TurnEnded
from famulus.features.status import progress
from famulus.features.status.progress import Progress
from famulus.gateway.limits import SLOWER_IN_GROUPS
from famulus.gateway.link import Link
from famulus.gateway.posts import posts_for

logger = logging.getLogger(__name__)

LOOK_SECONDS = 3.0
_CLOCK_SECONDS = 30
"""How often the message is edited when only the time has changed. After five minutes it is ever less often."""
_ENDINGS = {"done": "Finished in", "cancelled": "Stopped after", "limit": "Paused after", "failed": "Failed after"}


class ProgressMessages:
    def __init__(self, engine: Engine, links: Mapping[str, Link]) -> None:
        self._engine, self._links = engine, links
        self._followed: dict[str, asyncio.Event] = {}
        """By session. Each is set to have its follower look at once."""

    async def follow(self, hook: BeforeModel) -> None:
        if hook.session.turn:
            self._start(hook.session, hook.session.turn.input)

    async def follow_worker(self, hook: HandedOver) -> None:
        self._start(hook.session, hook.input)

    async def leave(self, hook: TurnEnded) -> None:
        if ended := self._followed.get(hook.session.id):
            ended.set()

    def _start(self, session: Session, input: Input) -> None:
        to = input.reply_to
        link = self._links.get(to.platform) if to else None
        if self._after and to and link and link.can("edits") and input.attended and session.id not in self._followed:
            self._followed[session.id] = asyncio.Event()
            self._engine.spawn(self._run(session, link, to), f"progress in {to}")

    async def _run(self, session: Session, link: Link, to: Address) -> None:
        ended, message = self._followed[session.id], None
        pause = LOOK_SECONDS * (SLOWER_IN_GROUPS if session.info.shared else 1)
        try:
            if session.turn and self._is_old(session.turn.log.transcript.turn) and (now := await progress.of(session)):
                message = await self._open(session, link, to, now)  # after a restart it may end before the first look
            while message or await session.is_busy():
                with suppress(TimeoutError):
                    await asyncio.wait_for(ended.wait(), pause)
                ended.clear()
                now = await progress.of(session) if await session.is_busy() else None
                if message and not (now and now.turn == message.shown.turn):
                    await message.close()
                    message = None
                if now and message:
                    await message.update(now)
                elif now:
                    message = await self._open(session, link, to, now)
        except NotFound:
            pass  # the conversation was deleted
        finally:
            del self._followed[session.id]

    async def _open(self, session: Session, link: Link, to: Address, now: Progress) -> "_Message | None":
        if not (now.calls or now.aims) or time.time() - now.started_at < self._after:
            return None
        if now.step == progress.ASKING:  # it would ring the phone again, and push the question up
            return None
        await (message := _Message(session, link, now)).open(to)
        return message

    def _is_old(self, turn: list[Entry]) -> bool:
        return bool(turn) and time.time() - turn[0].at >= self._after

    @property
    def _after(self) -> float:
        return self._engine.config.settings.gateway.progress_after


class _Message:
    def __init__(self, session: Session, link: Link, shown: Progress) -> None:
        self.shown, self._session, self._link = shown, session, link
        self._outbox, self._key = session.engine.journal.outbox, f"progress:{session.id}:{shown.turn}"
        self._stop = (Action("Stop", f"/work stop {session.id} {shown.turn}"),)
        self._edited_at = time.monotonic()

    async def open(self, to: Address) -> None:
        message = Outgoing(to, self.shown.text(), session=self._session.id, actions=self._stop, verbatim=True)
        await self._outbox.send(message, self._key)

    async def update(self, now: Progress) -> None:
        interval = max(_CLOCK_SECONDS, (time.time() - now.started_at) / 10)
        is_due = now.details() != self.shown.details() or time.monotonic() - self._edited_at >= interval
        if is_due and await self._edit(now.text(), self._stop):
            self.shown, self._edited_at = now, time.monotonic()

    async def close(self) -> None:
        entries = (entry for entry in (await self._session.transcript()).entries if entry.seq > self.shown.turn)
        ends = ((entry.at, entry.body.status) for entry in entries if isinstance(entry.body, TurnEnd))
        at, status = next(ends, (time.time(), "cancelled"))
        heading = f"{_ENDINGS[status]} {progress.duration(at - self.shown.started_at)}"
        items = await progress.checklist(self._session) if self.shown.checklist else []
        for _ in range(3):  # it may still be on its way
            if await self._edit("\n".join([heading, *items]), ()):
                return
            await asyncio.sleep(LOOK_SECONDS)

    async def _edit(self, text: str, actions: tuple[Action, ...]) -> bool:
        link, delivery = self._link, await self._outbox.delivery(self._key)
        if not delivery or len(ids := await self._outbox.message_ids(delivery.id)) != 1:
            return False
        to, edited = delivery.message.to, replace(delivery.message, text=text, actions=actions)
        try:
            post = posts_for(replace(delivery, message=edited), to, link.manifest, link.up().dialect)[0]
            await link.show(post, replacing=ids[0])
        except FamulusError as error:
            logger.debug("No progress shown in %s: %s", to, error)
            return False
        return True
