"""Reviews for someone who runs no gateway and only single turns, so that no process lives long enough for them."""

import asyncio
import logging
import subprocess
import sys
import time
from pathlib import Path

from famulus.app.compose import open_engine
from famulus.app.logs import start_logging
from famulus.config import load_config
from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.features.skills.review.queue import Reviews

logger = logging.getLogger("famulus.app.catching_up")

INTERVAL_SECONDS = 1800


def start_if_due(config: Config) -> None:
    """In a process of its own, so that neither the answer nor the exit waits. The first call only starts the clock."""
    settings, stamp = config.settings, config.home.run / "caught-up"
    if config.safe_mode or not (settings.skills.reviews_per_day or settings.memory.review):
        return
    try:
        if not stamp.exists():
            stamp.parent.mkdir(exist_ok=True)
            stamp.touch()
        elif abs(time.time() - stamp.stat().st_mtime) >= INTERVAL_SECONDS:
            from famulus.chat.gateway_status import gateway_running

            stamp.touch()
            if not gateway_running(config.home):
                command = [sys.executable, "-P", "-m", __name__, str(config.home.root)]
                null = subprocess.DEVNULL
                subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True)
    except OSError as error:
        logger.warning("The reviews were put off: %s", error)


async def _catch_up(config: Config) -> None:
    from famulus.features.memory.review import sweep

    start_logging(config)
    try:
        async with open_engine(config) as engine:
            await engine.shared(Reviews).run(announce=True)
            if config.settings.memory.review:
                await sweep(engine)
    except FamulusError as error:
        logger.warning("The reviews were put off: %s", error)


if __name__ == "__main__":
    asyncio.run(_catch_up(load_config(Path(sys.argv[1]))))
