"""Keeping a running engine in step with `config.yaml` and `.env`."""

import asyncio
import logging

from famulus.config import config_stamp, reload_config
from famulus.config.checks import describe_faults, new_faults
from famulus.core.errors import BadInput, FamulusError
from famulus.engine.engine import Engine
from famulus.features.settings.checks import settings_rule

logger = logging.getLogger(__name__)


class ConfigFollower:
    """Get it with `engine.shared`. While the files cannot be used, the old config stays."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._stamp = engine.config.stamp
        self._lock = asyncio.Lock()
        self.problem = ""
        """Why the files are not in use, with secrets masked."""

    async def follow(self, *, even_unchanged: bool = False) -> None:
        """Take up the files if they have changed. It is cheap enough to call for every request."""
        async with self._lock:
            stamp = config_stamp(self._engine.config.home)
            if even_unchanged or stamp not in (self._stamp, self._engine.config.stamp):
                self._stamp = stamp
                await self._take_up()

    async def reload(self) -> None:
        """For someone who asks for it, and so must hear if it fails."""
        await self.follow(even_unchanged=True)
        if self.problem:
            raise BadInput(self.problem)

    async def _take_up(self) -> None:
        engine = self._engine
        try:
            config = await asyncio.to_thread(reload_config, engine.config)
            if faults := new_faults(engine.config, config, settings_rule(lambda _: engine.registry)):
                raise BadInput("\n".join(describe_faults(config, faults)))
            await engine.reconfigure(config)
        except (FamulusError, OSError) as error:
            self.problem = engine.redactor.redact(str(error))
            logger.error("The new config cannot be used, so the old one stays: %s", self.problem)
        else:
            self.problem = ""
            logger.info("The new config is in use.")
