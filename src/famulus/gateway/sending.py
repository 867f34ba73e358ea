"""Posting to chats from a script, through the gateway or, when there is none, without it."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

from famulus.chat import targets
from famulus.chat.gateway_status import NO_GATEWAY, gateway_running
from famulus.core.entries import Outgoing
from famulus.core.errors import FamulusError
from famulus.engine.engine import Engine
from famulus.gateway.delivery import Deliverer
from famulus.gateway.link import Link, open_channel
from famulus.gateway.previews import Previews
from famulus.journal import outbox
from famulus.journal.outbox import Delivery


async def send(engine: Engine, messages: Sequence[Outgoing], seconds: float) -> list[Delivery]:
    """Queue them and wait for their fate. What is still pending after `seconds` stays queued."""
    journal, keys = engine.journal, [f"send:{os.urandom(12).hex()}" for _ in messages]

    async def fates() -> list[Delivery]:
        return [delivery for key in keys if (delivery := await journal.outbox.delivery(key))]

    async with AsyncExitStack() as stack:
        if not gateway_running(engine.config.home):
            await _stand_in(engine, {message.to.platform for message in messages}, stack)
        changes = stack.enter_context(journal.watch(outbox.PROGRESS))
        for message, key in zip(messages, keys, strict=True):
            await journal.outbox.send(message, key)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while any(delivery.state == "pending" for delivery in await fates()):
                    await changes.wait()
    return await fates()


async def _stand_in(engine: Engine, platforms: set[str], stack: AsyncExitStack) -> None:
    links = {name: Link(targets.platform(engine, name)) for name in platforms}
    for link in links.values():
        if not link.can("standalone"):
            raise FamulusError(f"Nothing was sent: {link.manifest.title} needs the gateway's connection. {NO_GATEWAY}")
        link.channel = await stack.enter_async_context(open_channel(engine, link.manifest))
    deliverer = engine.spawn(Deliverer(engine, links, Previews(engine, links)).run(), "outbox")
    stack.push_async_callback(asyncio.wait, [deliverer])
    stack.callback(deliverer.cancel)
    for link in links.values():
        stack.push_async_callback(link.disconnect)
