"""Requesting a monitor's address while all is well. Its silence is the alarm, so that works for a dead machine too."""

import asyncio
import logging
import time

import httpx2

from famulus.chat.gateway_status import is_held
from famulus.chat.health import read_health
from famulus.core.errors import FamulusError, StorageError
from famulus.engine.engine import Engine
from famulus.features.snapshots import damage
from famulus.journal.records import NOBODYS, Space
from famulus.support.http import client_for

logger = logging.getLogger(__name__)

_HEALTH = Space("health", float, NOBODYS)
_SERVICE = "ping"
_FIRST_SECONDS = 2
_TIMEOUT_SECONDS = 10


async def serve(engine: Engine) -> None:
    await asyncio.sleep(_FIRST_SECONDS)  # until then, the other parts have not said how they are
    logged = ""
    while (settings := engine.config.settings.health).ping_url:
        if not (problem := await trouble(engine)):
            await _request(engine, settings.ping_url)
        elif problem != logged:
            logger.warning("health.ping_url is not requested, because %s.", problem)
        logged = problem
        await asyncio.sleep(settings.ping_seconds)


async def trouble(engine: Engine) -> str:
    """Why all is not well, or nothing."""
    home = engine.config.home
    for part in health.parts if (health := read_health(home)) else ():
        is_unconnected = part.kind == "platform" and part.state == "starting"
        if is_unconnected or (part.state == "failing" and part.name != _SERVICE):
            return f"{part.name} is {part.state}"
    if damage.stands(home):
        return "the journal is damaged"
    try:
        await engine.journal.space(_HEALTH).put("written", time.time())
        return "the home was restored and waits for `famulus resume`" if await is_held(engine.journal) else ""
    except StorageError:
        return "the journal cannot be written"


async def _request(engine: Engine, url: str) -> None:
    """Whoever knows the address can fake a ping, so no message repeats it."""
    try:
        async with (
            asyncio.timeout(_TIMEOUT_SECONDS),
            client_for(url, engine.config.env) as client,
            client.stream("GET", url, follow_redirects=True) as response,
        ):
            status = response.status_code
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
        raise FamulusError(f"health.ping_url cannot be reached ({type(error).__name__}).") from None
    if status >= 400:
        raise FamulusError(f"health.ping_url answered with status {status}. Check the address.")
