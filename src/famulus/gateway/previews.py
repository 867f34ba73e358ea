"""Showing that a turn is under way: the typing indicator, and the reply as it is being written.

None of it is needed for the reply to arrive, so whatever fails here is dropped.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.entries import Input, Outgoing
from famulus.core.errors import FamulusError
from famulus.core.model import TextDelta
from famulus.core.people import Address
from famulus.engine.engine import Engine, Session
from famulus.engine.feed import Feed
from famulus.engine.hooks import BeforeModel, HandedOver, TurnEnded
from famulus.engine.turn import Turn
from famulus.engine.view import Ended, Reply, View
from famulus.gateway.limits import SLOWER_IN_GROUPS
from famulus.gateway.link import Link
from famulus.gateway.posts import text_posts
from famulus.journal.records import KEY, Space, Whose

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.4
"""Also how long a turn, or a reply, has to last before anything is shown of it."""
TYPING_SECONDS = 4.5
_UNFINISHED = " …"


class _Preview(Struct, frozen=True):
    to: Address
    message_id: str


_PREVIEWS = Space("previews", _Preview, Whose(session=KEY))


class Previews:
    def __init__(self, engine: Engine, links: Mapping[str, Link]) -> None:
        self._engine, self._links = engine, links
        # Durable, so that after a crash the reply completes its own beginning.
        self._shown = engine.journal.space(_PREVIEWS)
        self._followers: dict[str, _Follower] = {}

    async def of(self, message: Outgoing) -> str:
        """The post that shows the beginning of this reply, if there is one."""
        if not message.session or message.question or message.attachments or message.actions:
            return ""
        if follower := self._followers.get(message.session):
            follower.answered = True
            async with follower.posting:
                pass
        preview = await self._shown.get(message.session)
        return preview.message_id if preview and preview.to == message.to else ""

    async def forget(self, session: str) -> None:
        await self._shown.delete(session)

    async def follow(self, hook: BeforeModel) -> None:
        turn, known = hook.session.turn, self._followers.get(hook.session.id)
        if turn and not (known and known.turn is turn):
            self._start(hook.session, turn.input, turn)

    async def follow_worker(self, hook: HandedOver) -> None:
        if not (known := self._followers.get(hook.session.id)) or known.answered:
            hook.session.head = await self._engine.journal.sessions.head(hook.session.id)
            self._start(hook.session, hook.input, None)

    def _start(self, session: Session, input: Input, turn: Turn | None) -> None:
        if (to := input.reply_to) and input.attended and (link := self._links.get(to.platform)):
            follower = self._followers[session.id] = _Follower(self, session, input, turn, link, to)
            self._engine.spawn(self._run(follower, session.events()), f"preview in {to}")

    async def leave(self, hook: TurnEnded) -> None:
        """A stopped turn has no reply, so what was shown of it stays."""
        if hook.end.status == "cancelled" and hook.input.reply_to:
            await self.of(Outgoing(hook.input.reply_to, "", session=hook.session.id))
            await self.forget(hook.session.id)

    async def remember(self, session: str, to: Address, message_id: str) -> None:
        await self._shown.put(session, _Preview(to, message_id))

    async def current(self, session: str) -> str:
        preview = await self._shown.get(session)
        return preview.message_id if preview else ""

    async def _run(self, follower: "_Follower", feed: Feed) -> None:
        try:
            with feed:
                await follower.run(feed)
        finally:
            if self._followers.get(follower.session.id) is follower:
                del self._followers[follower.session.id]


class _Follower:
    """Without `turn`, a worker has it, and only the session's events tell how far it is."""

    def __init__(
        self, previews: Previews, session: Session, input: Input, turn: Turn | None, link: Link, to: Address
    ) -> None:
        self.session, self.turn, self.posting = session, turn, asyncio.Lock()
        self.answered = False
        """Only heeded for a worker's turn."""
        self._previews, self._input, self._link, self._to = previews, input, link, to
        self._view = View(session.engine.redactor.redact)
        self._on_screen = self._completed = ""
        self._typing_due = self._edit_due = 0.0

    @property
    def _live(self) -> bool:
        if not self.turn:
            return not self.answered
        return self.session.turn is self.turn and bool(self.turn.log.transcript.turn)

    async def run(self, feed: Feed) -> None:
        await asyncio.sleep(TICK_SECONDS)
        if not self._live or not (self.turn or await self.session.is_busy()):
            return
        streams = self._link.manifest.streams(self.session.engine.config)
        async with asyncio.TaskGroup() as tasks:
            reader = tasks.create_task(self._read(feed) if streams or not self.turn else asyncio.sleep(0))
            while self._live:
                with suppress(FamulusError):
                    await self._type()
                try:
                    if streams:
                        await self._show()
                except FamulusError as error:
                    logger.debug("No preview in %s: %s", self._to, error)
                await asyncio.sleep(TICK_SECONDS)
            reader.cancel()

    async def _read(self, feed: Feed) -> None:
        async for event in feed:
            match self._view.take(event):
                case [TextDelta(text)] if text == self._view.written:  # the first words
                    self._edit_due = max(self._edit_due, time.monotonic() + TICK_SECONDS)
                case [Reply(text=text, leads_to_calls=True), *_] if self._on_screen:
                    self._completed = self._completed or text
                case [*_, Ended(end=end)] if not self.turn:
                    self._view.written = ""
                    if end.status == "cancelled":
                        async with self.posting:
                            await self._previews.forget(self.session.id)
                    self.answered = True
                    return

    async def _type(self) -> None:
        if self._link.can("typing") and time.monotonic() >= self._typing_due:
            self._typing_due = time.monotonic() + TYPING_SECONDS
            if not (self.session.is_waiting or await self.session.open_question()):
                await self._link.up().typing(self._to)

    async def _show(self) -> None:
        """What the model said before calling tools stays as a message of its own, so the answer comes as a new one."""
        if not self._completed and (not self._view.written.strip() or time.monotonic() < self._edit_due):
            return
        link, completed = self._link, self._completed
        async with self.posting:
            # An earlier reply that is still on its way must come first.
            if await self.session.engine.journal.outbox.next_for(self._to) or not link.is_free(self._to.chat):
                return
            text = completed or self._view.written[: 2 * link.manifest.limits.text] + _UNFINISHED
            posts = text_posts(text, self._to, link.manifest, link.up().dialect)
            message_id = await self._previews.current(self.session.id)
            slower = SLOWER_IN_GROUPS if self.session.info.shared else 1
            self._edit_due = time.monotonic() + slower * link.manifest.limits.edit_interval
            if completed:
                self._completed = self._on_screen = ""
                await self._previews.forget(self.session.id)
            if not self._live or not posts or posts[0].text == self._on_screen or (completed and not message_id):
                return
            self._on_screen = "" if completed else posts[0].text
            input = self.turn.input if self.turn else self._input
            posted = await link.show(replace(posts[0], reply_to=input.message_id), replacing=message_id)
            if posted != message_id:
                await self._previews.remember(self.session.id, self._to, posted)
