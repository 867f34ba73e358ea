"""Which session a chat message belongs to."""

import time
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Struct

from famulus.core.config import Config
from famulus.core.errors import NotFound
from famulus.core.people import Address, Principal
from famulus.core.sessions import SessionInfo, SessionOptions
from famulus.core.settings.gateway import SessionReset
from famulus.engine.engine import Engine, Session
from famulus.journal.records import Space, Whose
from famulus.support.clock import user_zone


class SessionKey(NamedTuple):
    """A place that has one current session: a DM, a person in a group, or a thread."""

    platform: str
    key: str
    person: str
    shared: bool
    group: str = ""
    """For one person's conversation in a group. One that several share has the group as its `person`."""

    def fits(self, info: SessionInfo) -> bool:
        """A conversation never passes to another person, into a group or out of one."""
        return (info.person, info.shared, info.options.group) == (self.person, self.shared, self.group)

    def in_public(self) -> "SessionKey":
        """For a DM that a forger can read. Its address may be its person's name too, so its files get another."""
        return self._replace(shared=True, group=f"{self.key}:public")


class _Route(Struct, frozen=True):
    session: str
    since: float


_ROUTES = Space("routes", _Route, Whose(session="session"))


def session_key_for(config: Config, chat: Address, principal: Principal, *, direct: bool) -> SessionKey:
    if direct:
        return SessionKey(chat.platform, str(chat), principal.id, shared=False)
    if config.settings.thread_sessions_per_user if chat.thread else config.settings.group_sessions_per_user:
        return SessionKey(chat.platform, f"{chat} {principal.id}", principal.id, shared=True, group=str(chat))
    return SessionKey(chat.platform, str(chat), str(chat), shared=True)


class Routes:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._routes = engine.journal.space(_ROUTES)

    async def session(self, session_key: SessionKey) -> tuple[Session, bool]:
        """The key's session, and whether the reset policy has just replaced the one before."""
        old = None
        if route := await self._routes.get(session_key.key):
            with suppress(NotFound):
                info = await self._engine.journal.sessions.get(route.session)
                if session_key.fits(info):
                    old = await self._engine.session(info.id)
                    if not self._expired(session_key, max(route.since, info.updated_at)) or await old.is_busy():
                        return old, False
                    await old.close()
        fresh = await self._engine.new_session(
            SessionOptions(group=session_key.group),
            source=session_key.platform,
            person=session_key.person,
            shared=session_key.shared,
        )
        await self.point(session_key, fresh)
        return fresh, bool(old and old.head)

    async def chats(self) -> set[str]:
        """The address of every chat or thread that has a conversation."""
        return {key.partition(" ")[0] for key in await self._routes.all()}

    async def groups(self) -> set[str]:
        """The addresses of the groups and threads that have a conversation."""
        return {key.partition(" ")[0] for key, info in (await self._current()).items() if info.shared}

    async def direct_chats(self, person: str) -> set[str]:
        """The addresses where the conversation is this person's, and private."""
        return {key for key, info in (await self._current()).items() if info.person == person and not info.shared}

    async def _current(self) -> dict[str, SessionInfo]:
        found = {}
        for key, route in (await self._routes.all()).items():
            with suppress(NotFound):
                found[key] = await self._engine.journal.sessions.get(route.session)
        return found

    async def point(self, session_key: SessionKey, session: Session) -> None:
        if session.info.source != session_key.platform:  # the chat has tools of its own
            await session.configure(prompt_revision=session.info.options.prompt_revision + 1)
            await session.update(source=session_key.platform)
        await self._routes.put(session_key.key, _Route(session.id, time.time()))

    def _expired(self, session_key: SessionKey, last_active: float) -> bool:
        config = self._engine.config
        own = config.settings.platforms.get(session_key.platform)
        policy = (own and own.session_reset) or config.settings.session_reset
        return policy.mode != "none" and is_due(policy, last_active, time.time(), user_zone(config))


def is_due(policy: SessionReset, last_active: float, now: float, zone: ZoneInfo) -> bool:
    boundary = datetime.fromtimestamp(now, zone).replace(hour=policy.at_hour, minute=0, second=0, microsecond=0, fold=0)
    if boundary.timestamp() > now:
        boundary -= timedelta(days=1)
    idle, daily = now - last_active > policy.idle_minutes * 60, last_active < boundary.timestamp()
    return {"none": False, "idle": idle, "daily": daily, "both": idle or daily}[policy.mode]
