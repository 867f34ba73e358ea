"""Following the Drafts folder for as long as a display shows the agent's drafts."""

import asyncio
import logging
import time

from famulus.core.errors import FamulusError
from famulus.engine.engine import Engine
from famulus.features.accounts.account import accounts, provide_mail
from famulus.features.mail.drafts import Draft, waiting

logger = logging.getLogger(__name__)
_LOOK_SECONDS = 1.5
_WANTED_SECONDS = 30
_RETRY_SECONDS = 300


class Watcher:
    """Forgets the drafts that were sent, edited or deleted in a mail program, while a display keeps asking for them."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._wanted_until = 0.0

    async def waiting(self) -> list[Draft]:
        drafts = await waiting(self._engine)
        self._wanted_until = time.monotonic() + _WANTED_SECONDS
        for name in {draft.account for draft in drafts}:
            if name not in self._watches or self._watches[name].done():
                self._watches[name] = self._engine.spawn(self._watch(name), f"watching the drafts of {name}")
        return drafts

    async def _watch(self, name: str) -> None:
        """Over one connection, since providers limit how often one may log in."""
        try:
            await provide_mail()
            from famulus.features.mail import mailbox, writing

            (account,) = accounts(self._engine.config, "mail", name)
            async with mailbox.opened(account) as box:
                while await writing.forget_gone_drafts(self._engine, box) and time.monotonic() < self._wanted_until:
                    await asyncio.sleep(_LOOK_SECONDS)
        except FamulusError as error:
            logger.warning("The drafts of the account '%s' cannot be checked: %s", name, error)
            await asyncio.sleep(_RETRY_SECONDS)
