"""What a tab with an open conversation is sent."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from famulus.chat.gateway_status import goes_on_unwatched
from famulus.chat.health import read_health, state_of
from famulus.core.entries import Entry, Input, TurnEnd
from famulus.core.errors import NotFound
from famulus.core.events import Event, Notice
from famulus.engine.engine import Session
from famulus.engine.feed import Feed
from famulus.engine.view import Item, Undone, View
from famulus.features.chats.commands import SIDES
from famulus.features.status import progress
from famulus.journal import inbox
from famulus.journal.database import Watch
from famulus.ui.dashboard import waiting
from famulus.ui.dashboard.blocks import Block, blocks_of
from famulus.ui.dashboard.web import PULSE_SECONDS, Call, Data

_FRAME_SECONDS = 0.06
_PROGRESS_LINES = 6


async def status_of(session: Session, plan: list[str] | None = None) -> Data:
    """The `plan` takes a reading of the whole turn, so a stream passes on the one that it has between pulses."""
    pending = await session.engine.journal.inbox.pending(session.id)
    queued = [body.text for _, body in pending if isinstance(body, Input) and not body.notice]
    yolo = (await session.engine.journal.sessions.get(session.id)).options.yolo  # another process may have set it
    busy = await session.is_busy()
    halted = await _why_halted(session) if busy else ""
    if plan is None:
        found = await progress.of(session) if busy else None
        plan = [*found.aims, *found.checklist] if found else []
    turn = (await session.transcript()).turn if busy else ()
    status = {"busy": busy, "turn": turn[0].seq if turn else 0, "halted": halted, "plan": plan, "waiting": queued}
    return status | {"draft": "", "progress": "", "yolo": yolo}


async def _why_halted(session: Session) -> str:
    """For a turn that nothing is working on: `gateway` if one would take it up, or else `cut off`."""
    engine, info = session.engine, session.info
    if session in engine.running_sessions():
        return ""
    is_left = info.id in await engine.journal.sessions.interrupted(info.person, info.source, 0)
    if not await goes_on_unwatched(session):
        return "cut off" if is_left else ""
    gateway = state_of(read_health(engine.config.home))
    return "gateway" if gateway == "stuck" or (is_left and gateway == "stopped") else ""


async def sides_of(session: Session) -> list[Block]:
    """What `/background` started from here, each with its result once there is one."""
    blocks = []
    for id in await SIDES.of(session).get() or ():
        with suppress(NotFound):
            side = await session.engine.session(id)
            busy = await side.is_busy()
            ends = () if busy else (await side.transcript()).every(TurnEnd)
            text, state = session.redact(ends[0].text) if ends else "", "running" if busy else "ok"
            info = side.info
            blocks.append(Block(f"side-{id}", "side", text, info.created_at, summary=info.title, state=state, link=id))
    return blocks


class Follower:
    """Sends a conversation's pieces as they change, from the turn that a page ended in."""

    def __init__(self, call: Call, session: Session, after: int) -> None:
        self._call, self._session, self._after = call, session, after
        self._view = View(session.engine.redactor.redact)
        self._changed: dict[Item, None] = {}
        self._status: Data = {}
        self._rewound = False
        self._sides: list[Block] = []
        self._looked_around_at = 0.0

    async def updates(self) -> AsyncIterator[Data]:
        try:
            async for news in self._updates():
                yield news
        except NotFound:  # it was deleted
            yield {"reload": True}

    async def _updates(self) -> AsyncIterator[Data]:
        call, session = self._call, self._session
        history = await session.engine.journal.entries.history(session.id)
        ends = (entry.seq for entry in history if isinstance(entry.body, TurnEnd) and entry.seq <= self._after)
        self._view.head = max(ends, default=0)
        for entry in history:
            if entry.seq > self._view.head:
                self._take(entry)
        watch = session.engine.journal.watch(inbox.topic(session.id), call.site.logins.topic)
        with watch, call.site.feed(session, max(self._after, self._view.head)) as feed:
            reading = session.engine.spawn(self._read(feed, watch), f"dashboard's view of {session.id}")
            try:
                while await call.is_welcome() and not reading.done():
                    yield {"reload": True} if self._rewound else await self._news()
                    await asyncio.sleep(_FRAME_SECONDS + len(self._view.draft) / 200_000)  # all of it is rendered again
                    await watch.wait(PULSE_SECONDS)
            finally:
                reading.cancel()

    async def _read(self, feed: Feed, watch: Watch) -> None:
        """A feed that listened early begins with what the history has told already."""
        is_behind = False
        async for event in feed:
            if isinstance(event, Entry):
                is_known, is_behind = event.seq <= self._view.head, event.seq < self._view.head
            elif isinstance(event, Notice):  # the result of a side is shown in its own block
                is_known = any(id in event.text for id in await SIDES.of(self._session).get() or ())
            else:
                is_known = is_behind
            if not is_known:
                self._take(event)
                watch.wake()

    def _take(self, event: Event) -> None:
        view = self._view
        for change in view.take(event):
            if isinstance(change, Item):
                self._changed[change] = None
            elif isinstance(change, Undone) and view.head > self._after:
                self._rewound = True

    async def _news(self) -> Data:
        call, view, redact = self._call, self._view, self._session.engine.redactor.redact
        is_due = time.monotonic() > self._looked_around_at + PULSE_SECONDS
        status = await status_of(self._session, None if is_due else self._status.get("plan"))
        lines = [line for running in view.calls.values() for line in running.progress.strip().splitlines()]
        status |= {"draft": redact(view.draft), "progress": redact(view.trouble or "\n".join(lines[-_PROGRESS_LINES:]))}
        changed = blocks_of(self._changed, call.language)
        self._changed = {}
        news: Data = {}
        if is_due:
            self._looked_around_at, sides = time.monotonic(), await sides_of(self._session)
            changed += [side for side in sides if side not in self._sides]
            self._sides = sides
            title = (await call.engine.journal.sessions.get(self._session.id)).title
            news = {"waiting": len(await waiting.gather(call.caller)), "title": title}
        if changed or status != self._status:
            self._status = status
            news["html"] = call.render("messages.html", session=self._session.info, blocks=changed, status=status)
        return news
