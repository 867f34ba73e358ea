"""An adapter without the gateway, for quick tests of what it reads and writes."""

import asyncio
from contextlib import asynccontextmanager

from famulus.app.compose import open_engine
from famulus.gateway.callbacks import Callbacks
from famulus.gateway.link import open_channel
from tests.helpers import eventually


def configured(setup, world):
    setup.env |= world.env
    setup.configure(platforms={world.manifest.id: world.settings}, **world.top_settings)
    return world


class Recorder:
    """An `Inbox` that keeps each message once, or raises `failure`."""

    def __init__(self, engine, channel):
        self.channel, self.messages, self.identity, self.failure = channel, {}, None, None
        self._engine, self.strangers = engine, set()

    def connected(self, identity):
        self.identity = identity

    async def receive(self, *messages):
        if self.failure:
            raise self.failure
        for message in messages:
            self.messages.setdefault((message.chat, message.id), message)

    async def admits(self, user):
        return user not in self.strangers

    def callbacks(self, handler):
        return self._engine.shared(Callbacks).serve(self.channel.spec.manifest.id, handler)

    async def take(self, count):
        """Wait for this many in all."""
        await self.until(lambda: len(self.messages) >= count)
        return list(self.messages.values())

    async def until(self, check):
        """Raises what `run` raises meanwhile."""
        await eventually(lambda: check() or (self.running.done() and self.running.result()))


@asynccontextmanager
async def bare_channel(setup, manifest):
    async with open_engine(setup.config()) as engine, open_channel(engine, manifest) as channel:
        yield channel


@asynccontextmanager
async def listening(setup, manifest):
    """Runs the channel, and gives its `Recorder` once it is connected."""
    async with open_engine(setup.config()) as engine, open_channel(engine, manifest) as channel:
        inbox = Recorder(engine, channel)
        inbox.running = asyncio.create_task(channel.run(inbox))
        try:
            await inbox.until(lambda: inbox.identity)
            yield inbox
        finally:
            inbox.running.cancel()
            await asyncio.gather(inbox.running, return_exceptions=True)
