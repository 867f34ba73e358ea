"""What all requests share."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from famulus.core.errors import FamulusError
from famulus.engine.engine import Engine, Session
from famulus.engine.feed import Feed
from famulus.features.settings.following import ConfigFollower
from famulus.ui.dashboard import address
from famulus.ui.dashboard.errands import Errand
from famulus.ui.dashboard.login_sessions import LoginSessions

SOURCE = "dashboard"
_HEAD_START_SECONDS = 10
_REMEMBERED_SECONDS = 600


class Site:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.logins = engine, LoginSessions(engine)
        self.closing = False
        self.config_problem = ""
        self.errands: dict[str, Errand] = {}
        self._actions: dict[str, asyncio.Future[Any]] = {}
        self._early: dict[Session, Feed] = {}  # the key keeps the session alive, and so its feed connected

    async def follow_config(self) -> None:
        """Take up whatever was saved since the last request. While that is broken, the old config stays."""
        follower = self.engine.shared(ConfigFollower)
        await follower.follow()
        self.config_problem = follower.problem
        try:
            address.check(self.engine.config.settings.dashboard)
        except FamulusError as error:
            self.config_problem = self.config_problem or self.engine.redactor.redact(str(error))

    async def once(self, key: str, action: Callable[[], Awaitable[Any]]) -> Any:
        """A request that is sent again, because its answer was lost, gets the first one's answer."""
        if key not in self._actions:
            self._actions[key] = asyncio.ensure_future(action())
            asyncio.get_running_loop().call_later(_REMEMBERED_SECONDS, self._actions.pop, key)
        return await asyncio.shield(self._actions[key])

    def listen_early(self, session: Session) -> None:
        """Keep what a new conversation streams before its page has loaded."""
        if session not in self._early:
            self._early[session] = session.events()
            asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, self._stop_listening, session)

    def feed(self, session: Session, after: int) -> Feed:
        return self._early.pop(session, None) or session.events(after)

    def close(self) -> None:
        """End the open streams, which would otherwise hold the server up."""
        self.closing = True
        for errand in self.errands.values():
            errand.task.cancel()
        self.engine.journal.db.watchers.wake([self.logins.topic])

    def _stop_listening(self, session: Session) -> None:
        if feed := self._early.pop(session, None):
            feed.close()
