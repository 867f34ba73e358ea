"""The program that `famulus model local` leaves running, to have the model read the start of the prompt."""

import asyncio
import sys
from pathlib import Path

from famulus.app.compose import open_engine
from famulus.app.logs import start_logging
from famulus.config import load_config
from famulus.core.config import Config
from famulus.features.models.warming import warm


async def _warm(config: Config) -> None:
    start_logging(config)
    async with open_engine(config) as engine:
        await warm(engine.draft_session("cli"))


if __name__ == "__main__":
    asyncio.run(_warm(load_config(Path(sys.argv[1]))))
