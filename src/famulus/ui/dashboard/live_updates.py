"""What an open tab is sent. The server waits on the journal, so the tab never asks twice."""

import asyncio
from collections.abc import AsyncIterator

from famulus.chat.gateway_status import pause_record
from famulus.chat.health import read_health
from famulus.core.entries import Entry, Input, TurnEnd
from famulus.core.events import Event, Notice
from famulus.engine.feed import Feed
from famulus.engine.session import Session
from famulus.engine.view import Item, Undone, View
from famulus.journal import entries, inbox, jobs, ledger, outbox, sessions
from famulus.journal.database import Watch
from famulus.ui.dashboard.blocks import blocks_of
from famulus.ui.dashboard.web import KEEPALIVE_SECONDS, Call, Data

_FRAME_SECONDS = 0.06
_CALM_SECONDS = 1.0
_PROGRESS_LINES = 6


async def status_of(session: Session) -> Data:
    pending = await session.engine.journal.inbox.pending(session.id)
    waiting = [body.text for _, body in pending if isinstance(body, Input) and not body.notice]
    yolo = (await session.engine.journal.sessions.get(session.id)).options.yolo  # another process may have set it
    return {"busy": await session.is_busy(), "waiting": waiting, "draft": "", "progress": "", "yolo": yolo}


class Follower:
    """Sends a conversation's pieces as they change, from the turn that a page ended in."""

    def __init__(self, call: Call, session: Session, after: int) -> None:
        self._call, self._session, self._after = call, session, after
        self._view = View(session.engine.redactor.redact)
        self._changed: dict[Item, None] = {}
        self._status: Data = {}
        self._rewound = False

    async def updates(self) -> AsyncIterator[Data | None]:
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
                    await watch.wait(KEEPALIVE_SECONDS)
            finally:
                reading.cancel()

    async def _read(self, feed: Feed, watch: Watch) -> None:
        """A feed that listened early begins with what the history has told already."""
        is_behind = False
        async for event in feed:
            if isinstance(event, Entry):
                is_known, is_behind = event.seq <= self._view.head, event.seq < self._view.head
            else:
                is_known = is_behind and not isinstance(event, Notice)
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

    async def _news(self) -> Data | None:
        call, view, redact = self._call, self._view, self._session.engine.redactor.redact
        status = await status_of(self._session)
        lines = [line for running in view.calls.values() for line in running.progress.strip().splitlines()]
        status |= {"draft": redact(view.draft), "progress": redact(view.trouble or "\n".join(lines[-_PROGRESS_LINES:]))}
        changed = blocks_of(self._changed, call.language)
        self._changed = {}
        if not changed and status == self._status:
            return None
        self._status = status
        return {"html": call.render("messages.html", session=self._session.info, blocks=changed, status=status)}


async def changes(call: Call) -> AsyncIterator[Data | None]:
    """Says when a summary page may be out of date. It holds no data, so it is the same for every role."""
    journal, home = call.engine.journal, call.engine.config.home
    topics = (inbox.ANY_SESSION, sessions.LEASES, jobs.TOPIC, outbox.PROGRESS, ledger.TOPIC, call.site.logins.topic)

    def health() -> object:
        return (found := read_health(home)) and (found.draining, found.parts)

    with journal.watch(*topics, pause_record(journal).topic) as watch:
        news: Data | None = {"changed": True}  # since the page was made
        while await call.is_welcome():
            before, busy = health(), await journal.inbox.sessions_with_work()
            with journal.watch(*map(entries.topic, busy)) as turns:
                yield news
                waits = [asyncio.ensure_future(each.wait()) for each in (watch, turns)]
                try:
                    woken, _ = await asyncio.wait(waits, timeout=KEEPALIVE_SECONDS, return_when="FIRST_COMPLETED")
                finally:
                    for wait in waits:
                        wait.cancel()
            news = {"changed": True} if woken or health() != before else None
            await asyncio.sleep(0 if call.site.closing else _CALM_SECONDS)
