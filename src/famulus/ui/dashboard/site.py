"""What all requests share."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from famulus.config.workspace import resident_workspace
from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.engine.engine import Engine
from famulus.engine.feed import Feed
from famulus.engine.session import Session
from famulus.ui.dashboard import address
from famulus.ui.dashboard.login_sessions import LoginSessions

SOURCE = "dashboard"
_HEAD_START_SECONDS = 10


class Site:
    def __init__(self, engine: Engine, reload: Callable[[], Config]) -> None:
        self.engine, self.logins = engine, LoginSessions(engine)
        self.closing = False
        self.config_problem = ""
        self._reload, self._stamps = reload, self._stamp()
        self._reloading = asyncio.Lock()
        self._early: dict[Session, Feed] = {}  # the key keeps the session alive, and so its feed connected

    async def follow_config(self) -> None:
        """Take up whatever was saved since the last request. While that is broken, the old config stays."""
        async with self._reloading:
            if (stamps := self._stamp()) == self._stamps:
                return
            self._stamps, self.config_problem = stamps, ""
            try:
                config = await asyncio.to_thread(self._reload)
                self.engine.workspace = resident_workspace(config)
                if config != self.engine.config:  # a gateway may have been first
                    await self.engine.reconfigure(config)
                address.check(config.settings.dashboard)
            except (FamulusError, OSError) as error:
                self.config_problem = self.engine.redactor.redact(str(error))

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
        self.engine.journal.db.watchers.wake([self.logins.topic])

    def _stop_listening(self, session: Session) -> None:
        if feed := self._early.pop(session, None):
            feed.close()

    def _stamp(self) -> list[tuple[int, int]]:
        stamps, home = [], self.engine.config.home
        for file in (home.config, home.env):
            with suppress(OSError):
                stamps.append(((found := file.stat()).st_mtime_ns, found.st_size))
        return stamps
